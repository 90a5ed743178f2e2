package interop

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/registry"
)

// protocols are the registry's clients. Each is opened once, on the same server.
var protocols = []struct {
	name string
	open func(*testing.T, *launch.Server) protocol
}{
	{"Curator", openCurator},
	{"Go", openGoAPI},
	{"Eureka", openEureka},
	{"Consul", openConsul},
	{"Nacos gRPC", openNacosGRPC},
	{"Nacos HTTP", openNacosHTTP},
	{"DNS", openDNS},
}

// Every protocol registers this instance, with the metadata zone=east and built=java.
// It is never dialed.
const (
	matrixHost = "10.0.0.9"
	matrixPort = 9000
	matrixAddr = "10.0.0.9:9000"
)

type protocol struct {
	// register lists the instance as up. It is nil if the protocol only reads.
	register func(t *testing.T, service string) enrolment
	// list returns a service's instances, of which there may be none.
	list func(t *testing.T, service string) ([]sighting, error)

	hidesDown    bool // it does not list an instance that is down
	hidesDrained bool // nor one that is drained
	noMetadata   bool
}

// enrolment is what an instance's own client can do with it.
type enrolment struct {
	setUp  func(up bool) // as its own health would
	remove func()
}

type sighting struct {
	addr        string
	zone, built string
	up          bool
}

// eventually waits until get returns want.
func eventually[T any](t *testing.T, want T, get func() (T, error), about ...any) {
	t.Helper()
	got, err := get()
	for deadline := time.Now().Add(harness.Patience); (err != nil || !assert.ObjectsAreEqual(want, got)) && time.Now().Before(deadline); got, err = get() {
		time.Sleep(20 * time.Millisecond)
	}
	require.NoError(t, err, about...)
	require.Equal(t, want, got, about...)
}

func listening(t *testing.T, s *launch.Server, protocol string) string {
	t.Helper()
	addr, err := s.Listening(harness.Context(t), protocol)
	require.NoError(t, err)
	return addr
}

func registryAt(t *testing.T, servers string) *registry.Registry {
	t.Helper()
	c, err := client.Connect(harness.Context(t), client.Config{Servers: servers, SessionTimeout: harness.Patience})
	require.NoError(t, err)
	ctx := harness.Context(t)
	t.Cleanup(func() { _ = c.Close(ctx) })
	return registry.New(c, registry.Options{})
}

func TestEveryProtocolSeesEveryOthersInstances(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, launch.Options{Program: harness.Roost(t).WithFaces()}).Servers[0]
	operator := registryAt(t, server.Addr)
	var clients []protocol
	for _, p := range protocols {
		clients = append(clients, p.open(t, server))
	}
	for i, writer := range clients {
		if writer.register == nil {
			continue
		}
		t.Run(protocols[i].name, func(t *testing.T) {
			ctx, service := harness.Context(t), "from-"+strings.ToLower(strings.ReplaceAll(protocols[i].name, " ", "-"))
			allSee := func(state string) {
				t.Helper()
				for j, reader := range clients {
					want := []sighting{{matrixAddr, "east", "java", state == "up"}}
					if reader.noMetadata {
						want[0].zone, want[0].built = "", ""
					}
					if state == "gone" || state == "down" && reader.hidesDown || state == "drained" && (reader.hidesDown || reader.hidesDrained) {
						want = nil
					}
					eventually(t, want, func() ([]sighting, error) {
						seen, err := reader.list(t, service)
						return append([]sighting(nil), seen...), err
					}, "%s should see that it is %s", protocols[j].name, state)
				}
			}
			instance := writer.register(t, service)
			allSee("up")
			instance.setUp(false)
			if list, err := operator.Instances(ctx, service); assert.NoError(t, err) && len(list.All) == 1 && list.All[0].Drained {
				allSee("drained") // its protocol has no other way to step back
			} else {
				allSee("down")
			}
			instance.setUp(true)
			allSee("up")

			list, err := operator.Instances(ctx, service)
			require.NoError(t, err)
			require.NoError(t, operator.Drain(ctx, service, list.All[0].ID))
			allSee("drained")
			require.NoError(t, operator.Undrain(ctx, service, list.All[0].ID))
			allSee("up")

			instance.remove()
			allSee("gone")
		})
	}
}
