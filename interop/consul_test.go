package interop

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

func consulAt(t *testing.T, addr string) *api.Client {
	t.Helper()
	c, err := api.NewClient(&api.Config{Address: addr})
	require.NoError(t, err)
	return c
}

// probed is a service for checks to dial. It answers with the status that it holds.
type probed struct {
	*httptest.Server
	status atomic.Int32
	port   int
}

func startProbed(t *testing.T) *probed {
	p := new(probed)
	p.status.Store(http.StatusOK)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(p.status.Load())) }))
	t.Cleanup(p.Close)
	p.port = int(netip.MustParseAddrPort(p.Listener.Addr().String()).Port())
	return p
}

// healthOf returns the status of each of a service's instances.
func healthOf(c *api.Client, service string) func() (map[string]string, error) {
	return func() (map[string]string, error) {
		entries, _, err := c.Health().Service(service, "", false, nil)
		statuses := map[string]string{}
		for _, e := range entries {
			statuses[e.Service.ID] = e.Checks.AggregatedStatus()
		}
		return statuses, err
	}
}

// throughFailOver runs test against one server and against three. Its client talks
// to a follower, as an application keeps talking to its agent. killLeader returns at once.
func throughFailOver(t *testing.T, test func(t *testing.T, addr string, killLeader func())) {
	t.Parallel()
	for name, size := range map[string]int{"1 server": 1, "3 servers": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := harness.Start(t, launch.Options{Program: harness.Roost(t).WithFaces(), Size: size})
			leader, err := cluster.Leader(harness.Context(t))
			require.NoError(t, err)
			test(t, listening(t, cluster.Servers[leader.ID%size], "HTTP"), func() {
				if size > 1 {
					require.NoError(t, leader.Kill())
				}
			})
		})
	}
}

// untilAnswered repeats a write whose answer an election may take.
func untilAnswered(t *testing.T, write func() error) {
	t.Helper()
	var err error
	eventually(t, false, func() (bool, error) { err = write(); return api.IsRetryableError(err), nil })
	require.NoError(t, err)
}

func TestConsulsClientKeepsItsChecksAndLocksThroughTheLossOfTheLeader(t *testing.T) {
	throughFailOver(t, func(t *testing.T, addr string, killLeader func()) {
		ctx, c, target := harness.Context(t), consulAt(t, addr), startProbed(t)
		for id, check := range map[string]*api.AgentServiceCheck{
			"http": {HTTP: target.URL, Interval: "1s"},
			"tcp":  {TCP: target.Listener.Addr().String(), Interval: "1s", DeregisterCriticalServiceAfter: "1h"},
			"ttl":  {TTL: "1h"},
		} {
			require.NoError(t, c.Agent().ServiceRegister(&api.AgentServiceRegistration{ID: id, Name: "cart", Port: target.port, Check: check}))
		}
		require.NoError(t, c.Agent().UpdateTTL("service:ttl", "", api.HealthPassing))
		eventually(t, map[string]string{"http": "passing", "tcp": "passing", "ttl": "passing"}, healthOf(c, "cart"))

		newLock := func(value string) *api.Lock {
			lock, err := c.LockOpts(&api.LockOptions{Key: "locks/report", Value: []byte(value), SessionTTL: "10m", MonitorRetries: 5})
			require.NoError(t, err)
			return lock
		}
		first, second := newLock("first"), newLock("second")
		lost, err := first.Lock(ctx.Done())
		require.NoError(t, err)
		passed := inBackground(func() (<-chan struct{}, error) { return second.Lock(ctx.Done()) })
		eventually(t, 2, func() (int, error) { sessions, _, err := c.Session().List(nil); return len(sessions), err })
		_, before, err := c.KV().Get("config/cart/data", nil)
		require.NoError(t, err)
		changed := inBackground(func() (*api.KVPair, error) {
			pair, _, err := c.KV().Get("config/cart/data", (&api.QueryOptions{WaitIndex: before.LastIndex}).WithContext(ctx))
			return pair, err
		})

		killLeader()

		untilAnswered(t, func() error {
			_, err := c.KV().Put(&api.KVPair{Key: "config/cart/data", Value: []byte("a: 1")}, nil)
			return err
		})
		require.Equal(t, "a: 1", string(changed(t).Value))
		untilAnswered(t, func() error { return c.Agent().UpdateTTL("service:ttl", "", api.HealthWarning) })
		target.status.Store(http.StatusServiceUnavailable)
		eventually(t, map[string]string{"http": "critical", "tcp": "passing", "ttl": "warning"}, healthOf(c, "cart"))
		peers, err := c.Status().Peers()
		require.NoError(t, err)
		eventually(t, true, func() (bool, error) { leader, err := c.Status().Leader(); return slices.Contains(peers, leader), err })

		holder := func() string {
			pair, _, err := c.KV().Get("locks/report", nil)
			require.NoError(t, err)
			return string(pair.Value)
		}
		require.Equal(t, "first", holder())
		select {
		case <-lost:
			require.Fail(t, "the first holder lost its lock")
		default:
		}
		require.NoError(t, first.Unlock())
		lost = passed(t)
		require.Equal(t, "second", holder())

		pair, _, err := c.KV().Get("locks/report", nil)
		require.NoError(t, err)
		_, err = c.Session().Destroy(pair.Session, nil)
		require.NoError(t, err)
		select {
		case <-lost:
		case <-ctx.Done():
			require.Fail(t, "the second holder was not told of its loss")
		}
	})
}

// inBackground starts call, and returns a function that waits for its success.
func inBackground[T any](call func() (T, error)) func(*testing.T) T {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, <-done)
		return value
	}
}
