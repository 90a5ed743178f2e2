package interop

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hudl/fargo"
	"github.com/op/go-logging"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

func init() {
	logging.SetLevel(logging.CRITICAL, "fargo")
	fargo.HttpClient = &http.Client{Timeout: harness.Patience} // its own gives up after a few seconds
}

func eurekaAt(t *testing.T, s *launch.Server, useJSON bool) *fargo.EurekaConnection {
	conn := fargo.NewConn("http://" + listening(t, s, "HTTP") + "/eureka/v2")
	conn.UseJson = useJSON
	return &conn
}

func eurekaInstance(service, id string) *fargo.Instance {
	in := &fargo.Instance{
		InstanceId: id, App: strings.ToUpper(service), VipAddress: service, HostName: matrixHost, IPAddr: matrixHost,
		Port: matrixPort, PortEnabled: true, Status: fargo.UP, DataCenterInfo: fargo.DataCenterInfo{Name: fargo.MyOwn},
		LeaseInfo: fargo.LeaseInfo{DurationInSecs: 600},
	}
	in.SetMetadataString("zone", "east")
	in.SetMetadataString("built", "java")
	return in
}

func eurekaSightings(conn *fargo.EurekaConnection, service string) (seen []sighting, _ error) {
	apps, err := conn.GetApps()
	if app := apps[strings.ToUpper(service)]; app != nil {
		for _, in := range app.Instances {
			zone, zoneErr := in.Metadata.GetString("zone")
			built, builtErr := in.Metadata.GetString("built")
			err = errors.Join(err, zoneErr, builtErr)
			seen = append(seen, sighting{fmt.Sprint(in.HostName, ":", in.Port), zone, built, in.Status == fargo.UP})
		}
	}
	return seen, err
}

func openEureka(t *testing.T, s *launch.Server) protocol {
	conn := eurekaAt(t, s, true)
	return protocol{
		register: func(t *testing.T, service string) enrolment {
			in := eurekaInstance(service, "host:app:9000")
			require.NoError(t, conn.RegisterInstance(in))
			return enrolment{
				setUp: func(up bool) {
					in.Status = fargo.StatusType(upOrDown(up))
					require.NoError(t, conn.ReregisterInstance(in))
				},
				remove: func() { require.NoError(t, conn.DeregisterInstance(in)) },
			}
		},
		list: func(_ *testing.T, service string) ([]sighting, error) { return eurekaSightings(conn, service) },
	}
}

// onOneAndThree runs test against one server and against three. before is the leader.
// failOver kills it if there are others, and returns a server that serves.
func onOneAndThree(t *testing.T, test func(t *testing.T, before *launch.Server, failOver func() *launch.Server)) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " servers"), func(t *testing.T) {
			t.Parallel()
			cluster := harness.Start(t, launch.Options{Program: harness.Roost(t).WithFaces(), Size: size})
			leader, err := cluster.Leader(harness.Context(t))
			require.NoError(t, err)
			test(t, leader, func() *launch.Server {
				if size == 1 {
					return leader
				}
				require.NoError(t, leader.Kill())
				next, err := cluster.Leader(harness.Context(t))
				require.NoError(t, err)
				follower := cluster.Servers[slices.IndexFunc(cluster.Servers, func(s *launch.Server) bool { return s != leader && s != next })]
				require.NoError(t, follower.WaitServing(harness.Context(t)))
				return follower
			})
		})
	}
}

// persist repeats a call while the server answers 503, as it may in an election.
func persist(t *testing.T, call func() error) (err error) {
	t.Helper()
	eventually(t, false, func() (bool, error) {
		err = call()
		status, _ := fargo.HTTPResponseStatusCode(err)
		return status == http.StatusServiceUnavailable, nil
	})
	return err
}

func TestFargoKeepsItsInstancesThroughTheLossOfTheLeader(t *testing.T) {
	onOneAndThree(t, func(t *testing.T, before *launch.Server, failOver func() *launch.Server) {
		instances := map[bool]*fargo.Instance{false: eurekaInstance("xml", "h:xml:1"), true: eurekaInstance("json", "h:json:1")}
		for useJSON, in := range instances {
			conn := eurekaAt(t, before, useJSON)
			in.SecureVipAddress, in.SecurePort, in.SecurePortEnabled = "safe-"+in.App, 9443, true
			in.DataCenterInfo = fargo.DataCenterInfo{Name: fargo.Amazon, Metadata: fargo.AmazonMetadataType{AvailabilityZone: "east-1a"}}
			require.NoError(t, persist(t, func() error { return conn.RegisterInstance(in) }))
			require.NoError(t, persist(t, func() error { return conn.HeartBeatInstance(in) }))
			require.NoError(t, persist(t, func() error { return conn.UpdateInstanceStatus(in, fargo.OUTOFSERVICE) }))
		}
		after := failOver()
		for useJSON, in := range instances {
			conn, other := eurekaAt(t, after, useJSON), eurekaAt(t, after, !useJSON)
			sees := func(want ...sighting) {
				t.Helper()
				eventually(t, want, func() ([]sighting, error) { return eurekaSightings(other, in.App) })
			}
			require.NoError(t, persist(t, func() error { return conn.HeartBeatInstance(in) }), "the lease survives")
			require.NoError(t, persist(t, func() error { return conn.ReregisterInstance(in) }))
			require.Equal(t, fargo.OUTOFSERVICE, in.Status, "and so does the override")
			require.NoError(t, persist(t, func() error { return conn.UpdateInstanceStatus(in, fargo.UP) }))
			require.NoError(t, persist(t, func() error { return conn.AddMetadataString(in, "zone", "east") }))
			require.NoError(t, persist(t, func() error { return conn.AddMetadataString(in, "built", "a<b&c") }))
			sees(sighting{matrixAddr, "east", "a<b&c", true})

			secure, err := conn.GetInstancesByVIPAddress("safe-"+in.App, true, fargo.ThatAreUp)
			require.NoError(t, err)
			require.Len(t, secure, 1)
			require.Equal(t, []any{9443, true, "east-1a"}, []any{secure[0].SecurePort, secure[0].SecurePortEnabled, secure[0].DataCenterInfo.Metadata.AvailabilityZone})
			app, err := conn.GetApp(in.App)
			require.NoError(t, err)
			require.Equal(t, in.InstanceId, app.Instances[0].Id())

			require.NoError(t, persist(t, func() error { return conn.DeregisterInstance(in) }))
			sees()
			status, _ := fargo.HTTPResponseStatusCode(persist(t, func() error { return conn.HeartBeatInstance(in) }))
			require.Equal(t, http.StatusNotFound, status)
		}

		brief, conn := eurekaInstance("brief", "b"), eurekaAt(t, after, false)
		brief.LeaseInfo.DurationInSecs = 2
		require.NoError(t, persist(t, func() error { return conn.RegisterInstance(brief) }))
		eventually(t, nil, func() ([]sighting, error) { return eurekaSightings(conn, "brief") }, "a silent instance is evicted")
	})
}
