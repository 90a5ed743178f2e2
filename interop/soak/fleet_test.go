package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/registry"
)

// instance is known by its port, which every protocol shows and nothing dials.
type instance struct {
	service string
	port    int
	ttl     time.Duration
}

func (in instance) id() string { return fmt.Sprint("i", in.port) }

// lease is a registration. It has renew if it needs heartbeats, and crash if it has a connection.
type lease struct {
	renew func(context.Context) error // errNotFound means that the instance is gone
	crash func()
}

type registrar func(context.Context, instance) (lease, error)

// view lists the ports of a service's healthy instances, as one member shows them.
type view func(ctx context.Context, at faces, service string) ([]int, error)

// fleet has instances that live for the whole run, and a stream of others that crash.
type fleet struct {
	*soak
	records    *registry.Registry
	views      map[string]view
	registrars map[string]registrar
	living     []int
	renewals   []*atomic.Int64 // for each of the living that needs them
	lastPort   atomic.Int32
}

const (
	shop              = "shop"
	livingPerProtocol = 6
	// Living instances have ports below this.
	firstDoomedPort = 1000
)

func (s *soak) startFleet() *fleet {
	watcher := s.connect()
	f := &fleet{soak: s, records: registry.New(watcher, registry.Options{})}
	f.views = map[string]view{"eureka": s.eurekaView, "consul": s.consulView, "dns": dnsView, "nacos": s.nacosView, "go": f.goView}
	f.registrars = map[string]registrar{
		"eureka": s.eurekaRegistrar(), "consul": s.consulRegistrar(), "nacos": s.nacosRegistrar(), "nacos grpc": s.grpcRegistrar(), "go": s.goRegistrar(),
	}
	for name, register := range f.registrars {
		for range livingPerProtocol {
			f.keepAlive(name, register)
		}
	}
	f.requireTheLiving()
	s.clients.Go(func() { f.watchTheLiving(watcher) })
	for name, list := range f.views {
		s.repeat(name+" lookup", 500*time.Millisecond, within(attempt, func(ctx context.Context) error {
			at := s.anyMember()
			ports, err := list(ctx, at, shop)
			if missing := without(f.living, ports); err == nil && len(missing) > 0 {
				s.broken("%s at %s lacks the live instances %v", name, at.http, missing)
			}
			return err
		}))
	}
	return f
}

// startCrashes has the crew of s register instances and abandon them.
func (f *fleet) startCrashes(s *soak) {
	for name, register := range f.registrars {
		s.repeat(name+" crash", 500*time.Millisecond, func(ctx context.Context) error {
			err := f.liveAndCrash(ctx, register)
			s.unlessStopping("an instance of "+name, err)
			return err
		})
	}
}

func without(all, some []int) []int {
	return slices.DeleteFunc(slices.Clone(all), func(port int) bool { return slices.Contains(some, port) })
}

func (f *fleet) keepAlive(protocol string, register registrar) {
	in := instance{shop, len(f.living) + 1, lifetime}
	f.living = append(f.living, in.port)
	l, err := register(harness.Context(f.t), in)
	require.NoError(f.t, err, protocol)
	if l.crash != nil {
		f.t.Cleanup(func() { f.clients.Wait(); l.crash() })
	}
	if l.renew != nil {
		renewed, renewals := time.Now(), new(atomic.Int64)
		f.renewals = append(f.renewals, renewals)
		f.repeat(protocol+" heartbeat", lifetime/10, func(ctx context.Context) error {
			// As stock clients do, it goes on to another member at once.
			return retry(ctx, within(attempt/2, func(ctx context.Context) error {
				sent := time.Now()
				err := l.renew(ctx)
				if errors.Is(err, errNotFound) {
					f.broken("%s does not know %s, renewed %v ago", protocol, in.id(), time.Since(renewed))
					_, err = register(ctx, in)
				}
				if err == nil {
					renewed = sent
					renewals.Add(1)
				}
				return err
			}))
		})
	}
}

// watchTheLiving catches an eviction or a failed check that is undone between two lookups.
func (f *fleet) watchTheLiving(c *client.Client) {
	living := map[string]bool{} // by path
	for update, err := range c.WatchChildData(f.ctx, "/services/"+shop) {
		f.unlessStopping("watching the registry", err)
		// An instance that moves to another connection is deleted and created in one step.
		latest := map[string]client.Change{}
		for _, change := range update.Changes {
			latest[change.Path] = change
		}
		for path, change := range latest {
			if in, err := registry.Decode(change.Data); err == nil && in.Port < firstDoomedPort && in.Status() == registry.Up {
				living[path] = true
			} else if living[path] && f.ctx.Err() == nil {
				f.broken("a live instance is out: %v %s %s", change.Type, path, change.Data)
			}
		}
	}
}

// liveAndCrash registers an instance, sees it listed, abandons it, and sees it go from every protocol.
// Half get a service of their own, so that anything kept for each name adds up.
func (f *fleet) liveAndCrash(ctx context.Context, register registrar) error {
	in := instance{shop, firstDoomedPort + int(f.lastPort.Add(1))%60000, 2 * time.Second}
	if rand.IntN(2) == 0 {
		in.service = fmt.Sprint("job-", in.port)
	}
	names := slices.Collect(maps.Keys(f.views))
	err := retry(ctx, func(ctx context.Context) error {
		l, err := register(ctx, in)
		if err != nil {
			return err
		}
		if l.crash != nil {
			defer l.crash()
		}
		// Registering again keeps a Consul check's status, so only this revives one that lapsed in an earlier attempt.
		if l.renew != nil {
			if err := l.renew(ctx); err != nil {
				return err
			}
		}
		sleep(ctx, 200*time.Millisecond)
		return f.listed(ctx, pick(names), in, true)
	})
	for _, name := range names {
		if err == nil {
			err = retry(ctx, func(ctx context.Context) error {
				sleep(ctx, 300*time.Millisecond)
				return f.listed(ctx, name, in, false)
			})
		}
	}
	return err
}

func (f *fleet) listed(ctx context.Context, viewName string, in instance, want bool) error {
	ports, err := f.views[viewName](ctx, f.anyMember(), in.service)
	if err == nil && slices.Contains(ports, in.port) != want {
		err = fmt.Errorf("%s lists %+v: %v", viewName, in, !want)
	}
	return err
}

// awaitRenewals waits until all who lost their connection have registered again.
func (f *fleet) awaitRenewals() {
	var before []int64
	for _, renewals := range f.renewals {
		before = append(before, renewals.Load())
	}
	for i, renewals := range f.renewals {
		require.Eventually(f.t, func() bool { return renewals.Load() > before[i] }, harness.Patience, 50*time.Millisecond, "an instance cannot renew")
	}
}

// requireTheLiving waits until every protocol on every member lists each living instance once.
func (f *fleet) requireTheLiving() {
	for name, list := range f.views {
		for _, at := range f.running() {
			require.NoError(f.t, retry(f.ctx, func(ctx context.Context) error {
				ports, err := list(ctx, at, shop)
				ports = slices.DeleteFunc(ports, func(port int) bool { return port >= firstDoomedPort })
				if slices.Sort(ports); err == nil && !slices.Equal(ports, f.living) {
					err = fmt.Errorf("%s lists %v", name, ports)
				}
				return err
			}))
		}
	}
}

// requireNoDead waits until no instance that crashed has a node, even as an unhealthy one.
func (f *fleet) requireNoDead() {
	require.NoError(f.t, retry(f.t.Context(), func(ctx context.Context) error {
		services, err := f.records.Services(ctx)
		for _, service := range services {
			left, listErr := f.records.Instances(ctx, service)
			err = errors.Join(err, listErr)
			for _, in := range left.All {
				if in.Port >= firstDoomedPort && in.Status() != registry.Up && *duration < time.Minute {
					// Consul's stay for a minute as unhealthy ones, which only a long run waits for.
					err = errors.Join(err, f.records.Deregister(ctx, service, in.ID))
				} else if in.Port >= firstDoomedPort {
					return fmt.Errorf("%s still has %+v", service, in)
				}
			}
		}
		if err == nil && len(services) > 1 {
			err = fmt.Errorf("services without instances remain: %v", services)
		}
		return err
	}))
}

func (f *fleet) goView(ctx context.Context, _ faces, service string) (ports []int, err error) {
	snapshot, err := f.records.Instances(ctx, service)
	for _, in := range snapshot.Up {
		ports = append(ports, in.Port)
	}
	return ports, errors.Join(append(snapshot.Bad, err)...)
}

// goRegistrar gives each instance a client of its own.
func (s *soak) goRegistrar() registrar {
	return func(ctx context.Context, in instance) (lease, error) {
		dial, cut := cuttable()
		c, err := client.Connect(ctx, client.Config{Servers: s.ConnectString(), SessionTimeout: in.ttl, Dial: dial})
		if err != nil {
			cut()
			return lease{}, err
		}
		crash := func() {
			cut()
			ended, end := context.WithCancel(context.Background())
			end()
			_ = c.Close(ended) // No server can hear it. It only ends the client's goroutines.
		}
		if _, err = registry.New(c, registry.Options{}).Register(ctx, registry.Instance{Service: in.service, ID: in.id(), Address: "127.0.0.1", Port: in.port}); err != nil {
			crash()
		}
		return lease{crash: crash}, err
	}
}

// cuttable returns a dialer whose connections, made and yet to be made, all fail once cut is called.
func cuttable() (dial func(ctx context.Context, addr string) (net.Conn, error), cut func()) {
	var mu sync.Mutex
	var conns []net.Conn
	var dead bool
	dial = func(ctx context.Context, addr string) (net.Conn, error) {
		mu.Lock()
		defer mu.Unlock()
		if dead {
			return nil, net.ErrClosed
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			conns = append(conns, conn)
		}
		return conn, err
	}
	return dial, func() {
		mu.Lock()
		defer mu.Unlock()
		dead = true
		for _, conn := range conns {
			conn.Close()
		}
	}
}
