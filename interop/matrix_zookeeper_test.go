package interop

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/registry"
)

func upOrDown(up bool) string {
	if up {
		return "UP"
	}
	return "DOWN"
}

// curatorInstance finds the address and metadata in the peer's description of an instance.
var curatorInstance = regexp.MustCompile(`http://(\S+) \w+ \{(.*?)\}`)

func openCurator(t *testing.T, s *launch.Server) protocol {
	curator := startCuratorPeer(t, s.Addr)
	return protocol{
		register: func(t *testing.T, service string) enrolment {
			do := func(command string) { require.Equal(t, "true", curator.ask(t, command)) }
			do("register spring " + service)
			return enrolment{
				setUp:  func(up bool) { do("update spring " + service + " " + upOrDown(up)) },
				remove: func() { do("unregister") },
			}
		},
		list: func(t *testing.T, service string) (seen []sighting, _ error) {
			for _, found := range curatorInstance.FindAllStringSubmatch(curator.ask(t, "query spring "+service), -1) {
				metadata := map[string]string{}
				for pair := range strings.SplitSeq(found[2], ", ") {
					key, value, _ := strings.Cut(pair, "=")
					metadata[key] = value
				}
				seen = append(seen, sighting{found[1], metadata["zone"], metadata["built"], metadata["instance_status"] == "UP"})
			}
			return seen, nil
		},
	}
}

func openGoAPI(t *testing.T, s *launch.Server) protocol {
	r := registryAt(t, s.Addr)
	return protocol{
		register: func(t *testing.T, service string) enrolment {
			ctx := harness.Context(t)
			kept, err := r.Register(ctx, registry.Instance{
				Service: service, Address: matrixHost, Port: matrixPort, Zone: "east", Metadata: map[string]string{"built": "java"},
			})
			require.NoError(t, err)
			return enrolment{
				setUp:  func(up bool) { require.NoError(t, kept.SetHealth(ctx, registry.Status(upOrDown(up)))) },
				remove: func() { require.NoError(t, kept.Close(ctx)) },
			}
		},
		list: func(t *testing.T, service string) (seen []sighting, _ error) {
			list, err := r.Instances(harness.Context(t), service)
			for _, in := range list.All {
				seen = append(seen, sighting{in.HostPort(), in.Zone, in.Metadata["built"], in.Status() == registry.Up})
			}
			return seen, err
		},
	}
}
