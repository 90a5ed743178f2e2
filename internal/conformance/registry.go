package conformance

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// Registry tests package registry.
func Registry(t *testing.T, target Target) {
	run(t, target,
		instanceIsListedUntilClosed, registrationHealsAfterExpiry, registrationHealsAfterADelete, registrationSurvivesALostReply,
		registrationWaitsForTheIDsLastOwner, closeSparesAnotherSessionsNode, refusedRegistrationFails, badRecordsAreSkippedAndReported,
		drainOutlastsHealthChecks, deregisterEndsARegistration, permanentInstancesOutliveTheirClient,
		otherClientsRecordsCanBeDrained, cacheKeepsItsListThroughAnOutage, cachePrefersItsZone,
		registeringWaitsForOneRequest, abandonedRegistrationIsSoughtAfterASync, closeSparesAReplacementItHasNotHeardOf,
		ordersReachAnOwnerThatWasCutOff, drainNeedsNothingOfTheServicesNode, orderFromAnotherEnsembleBindsNobody,
		deregisterSparesTheIDsNextOwner,

		transportCallsInstancesInTurnAndSkipsADeadOne, transportRetriesOnlyWhenSafe, transportLeavesOtherHostsAlone,
		transportUsesTLSWhenTheInstanceDoes,
	)
	run(t, target, oneChangeAmongFiveThousandCostsOneRead, transportForgetsUnknownServices)
}

// RegistryOnRoost tests what package registry promises only on roost.
func RegistryOnRoost(t *testing.T, target Target) { run(t, target, secondTryToCloseSparesAReplacement) }

const service = "web"

func services(c *client.Client) *registry.Registry { return registry.New(c, registry.Options{}) }

// reporting returns a registry whose registrations report their states.
func reporting(c *client.Client) (*registry.Registry, <-chan registry.State) {
	states := make(chan registry.State, 1000)
	return registry.New(c, registry.Options{OnState: func(_ *registry.Instance, s registry.State) { states <- s }}), states
}

func instance(id string) registry.Instance {
	return registry.Instance{Service: service, ID: id, Address: "127.0.0.1", Port: 8080}
}

func (e *env) register(r *registry.Registry, in registry.Instance) *registry.Registration {
	e.Helper()
	g, err := r.Register(e.ctx, in)
	require.NoError(e, err)
	return g
}

func (e *env) list(r *registry.Registry) registry.Snapshot {
	e.Helper()
	s, err := r.Instances(e.ctx, service)
	require.NoError(e, err)
	return s
}

func (e *env) cache(c *client.Client, balance registry.Balance) *registry.Cache {
	cache := services(c).Cache(service, balance)
	e.Cleanup(cache.Close)
	return cache
}

// describe returns text such as "a:UP b:DOWN".
func describe(s registry.Snapshot) string {
	var words []string
	for _, in := range s.All {
		words = append(words, in.ID+":"+string(in.Status()))
	}
	if s.Stale {
		words = append(words, "stale")
	}
	return strings.Join(words, " ")
}

func (e *env) shows(cache *registry.Cache, want string) registry.Snapshot {
	e.Helper()
	s, err := cache.Wait(e.ctx, func(s registry.Snapshot) bool { return describe(s) == want })
	require.NoError(e, err, "it shows %q, not %q", describe(s), want)
	return s
}

func instanceIsListedUntilClosed(e *env) {
	c, provider := e.connect(), e.connect()
	cache := e.cache(c, registry.Balance{})
	e.shows(cache, "")
	in := instance("a/1%")
	in.Zone, in.Weight, in.Metadata = "east", 2.5, map[string]string{"version": "7"}

	g := e.register(services(provider), in)
	require.Equal(e, registry.Registered, g.State())
	got := e.shows(cache, "a/1%:UP").Up[0]
	require.Equal(e, []any{"127.0.0.1:8080", in.Zone, in.Weight, in.Metadata}, []any{got.HostPort(), got.Zone, got.Weight, got.Metadata})
	names, err := services(c).Services(e.ctx)
	require.NoError(e, err)
	require.Equal(e, []string{service}, names)

	require.NoError(e, g.Close(e.ctx))
	require.Equal(e, registry.Ended, g.State())
	require.Empty(e, e.list(services(c)).All)

	// The empty parents go, and both sides carry on without them.
	e.awaitGone(c, "/services")
	g = e.register(services(provider), instance("b"))
	e.shows(cache, "b:UP")
	require.NoError(e, provider.Close(e.ctx))
	require.Empty(e, e.list(services(c)).All)
	receive(e, g.Done())
	require.ErrorIs(e, g.Err(), client.ErrClosed)
}

func registrationHealsAfterExpiry(e *env) {
	f, operator := e.flaky(shortSession), services(e.connect())
	r, states := reporting(f.Client)
	g := e.register(r, instance("a"))
	require.Equal(e, registry.Registered, receive(e, states))
	require.NoError(e, operator.Drain(e.ctx, service, "a"))
	require.Equal(e, registry.Registered, receive(e, states))

	e.expire(f, func() {
		require.Equal(e, registry.Pending, receive(e, states))
		require.Empty(e, e.list(operator).All)
		require.ErrorIs(e, g.Update(e.brief(), func(in *registry.Instance) { in.Metadata["version"] = "8" }), context.DeadlineExceeded)
	})

	require.Equal(e, registry.Registered, receive(e, states))
	got := e.list(operator).All[0]
	require.Equal(e, "8", got.Metadata["version"])
	require.True(e, got.Drained)
}

func registrationHealsAfterADelete(e *env) {
	c := e.connect()
	g := e.register(services(e.connect()), instance(""))
	path := "/services/web/" + g.Instance().ID
	e.delete(c, path)
	e.awaitChildren(c, "/services/web", 1)
	e.set(c, path, "scribble")
	e.shows(e.cache(c, registry.Balance{}), g.Instance().ID+":UP")
}

func registrationSurvivesALostReply(e *env) {
	f := e.flaky(longSession)
	e.create(f, "/services/web", "")
	lost := f.proxy.Once(testproxy.Reply(testproxy.OpCreate), cut)
	r, states := reporting(f.Client)
	g := e.register(r, instance("a"))
	receive(e, lost)
	require.Equal(e, registry.Registered, receive(e, states), "its own node is no conflict")

	f.proxy.Once(testproxy.Request(testproxy.OpDelete), cut)
	require.NoError(e, g.Close(e.ctx))
	require.Empty(e, e.list(r).All)
}

func registeringWaitsForOneRequest(e *env) {
	f := e.flaky(longSession)
	e.create(f, "/services/web", "")
	_, release := e.stall(f, testproxy.Request(testproxy.OpGetData))
	defer release()
	e.register(services(f.Client), instance("a"))
	require.Equal(e, "a:UP", describe(e.list(services(e.connect()))))
}

// Without the sync, a server that is behind would say that there is no node to remove.
func abandonedRegistrationIsSoughtAfterASync(e *env) {
	f := e.flaky(longSession)
	e.create(f, "/services/web", "")
	r, states := reporting(f.Client)
	lost := f.proxy.Once(testproxy.Reply(testproxy.OpCreate), f.outage)
	ctx, cancel := context.WithCancel(e.ctx)
	result := background(func() error {
		_, err := r.Register(ctx, instance("a"))
		return err
	})
	receive(e, lost)
	cancel()
	require.ErrorIs(e, receive(e, result), context.Canceled)

	syncsBefore, syncsAtLook := f.proxy.Count(testproxy.OpSync), make(chan int, 1)
	f.proxy.Once(testproxy.Request(testproxy.OpExists), func() testproxy.Verdict {
		syncsAtLook <- f.proxy.Count(testproxy.OpSync)
		return testproxy.Pass
	})
	f.proxy.Restore()
	require.Greater(e, receive(e, syncsAtLook), syncsBefore)
	require.Equal(e, registry.Ended, receive(e, states))
	require.Empty(e, e.list(r).All)
}

func registrationWaitsForTheIDsLastOwner(e *env) {
	before := e.connect()
	e.register(services(before), instance("a"))
	r, states := reporting(e.connect())
	ctx, cancel := context.WithCancel(e.ctx)
	register := func(ctx context.Context) <-chan error {
		return background(func() error {
			_, err := r.Register(ctx, instance("a"))
			return err
		})
	}
	impatient := register(ctx)
	require.Equal(e, registry.Conflict, receive(e, states))
	cancel()
	require.ErrorIs(e, receive(e, impatient), registry.ErrConflict)
	require.Equal(e, registry.Ended, receive(e, states))

	patient := register(e.ctx)
	require.Equal(e, registry.Conflict, receive(e, states))
	require.NoError(e, before.Close(e.ctx))
	require.NoError(e, receive(e, patient))
	require.Equal(e, "a:UP", describe(e.list(r)))
}

func closeSparesAnotherSessionsNode(e *env) {
	f, other := e.flaky(longSession), e.connect()
	r, states := reporting(f.Client)
	g := e.register(r, instance("a"))
	require.Equal(e, registry.Registered, receive(e, states))
	e.offline(f, func() {
		e.delete(other, "/services/web/a")
		e.register(services(other), instance("a"))
	})
	require.Equal(e, registry.Conflict, receive(e, states))
	require.NoError(e, g.Close(e.ctx))
	require.Zero(e, f.proxy.Count(testproxy.OpDelete))
	require.Equal(e, "a:UP", describe(e.list(r)))
}

func closeSparesAReplacementItHasNotHeardOf(e *env) {
	f, other := e.flaky(longSession), e.connect()
	f.proxy.Intercept(dropEvents("/a"))
	watched := f.proxy.Await(testproxy.Reply(testproxy.OpGetData))
	g := e.register(services(f.Client), instance("a"))
	receive(e, watched)
	e.delete(other, "/services/web/a")
	e.register(services(other), instance("a"))
	_, before := e.get(other, "/services/web/a")
	require.NoError(e, g.Close(e.ctx))
	_, after := e.get(f, "/services/web/a")
	require.Equal(e, before, after)
}

func secondTryToCloseSparesAReplacement(e *env) {
	f, other := e.flaky(longSession), e.connect()
	g := e.register(services(f.Client), instance("a"))
	lost := f.proxy.Once(testproxy.Request(testproxy.OpDelete), f.outage)
	closed := background(func() error { return g.Close(e.ctx) })
	receive(e, lost)
	deleting, release := e.stall(f, testproxy.Request(testproxy.OpDelete))
	f.proxy.Restore()
	receive(e, deleting)
	e.delete(other, "/services/web/a")
	e.createWith(other, "/services/web/a", "", client.CreateOptions{Mode: znode.Ephemeral})
	release()
	require.NoError(e, receive(e, closed))
	require.True(e, e.exists(f, "/services/web/a"))
}

func refusedRegistrationFails(e *env) {
	c := e.connect()
	e.createWith(c, "/services/web", "", client.CreateOptions{ACL: privateACL()})
	_, err := services(c).Register(e.ctx, instance("a"))
	require.ErrorIs(e, err, znode.ErrNoAuth)
	_, err = e.cache(c, registry.Balance{}).Pick(e.ctx)
	require.ErrorIs(e, err, znode.ErrNoAuth)
	_, err = services(c).Register(e.ctx, registry.Instance{Service: "a/b", Address: "h", Port: 1})
	require.ErrorIs(e, err, registry.ErrInvalid)
}

func badRecordsAreSkippedAndReported(e *env) {
	c := e.connect()
	r := services(c)
	e.register(r, instance("good"))
	e.create(c, "/services/web/empty", "")
	e.create(c, "/services/web/text", "10.0.0.1:80")
	e.createWith(c, "/services/web/hidden", "{}", client.CreateOptions{ACL: privateACL()})
	for _, s := range []registry.Snapshot{e.list(r), e.shows(e.cache(c, registry.Balance{}), "good:UP")} {
		require.Len(e, s.Up, 1)
		require.Len(e, s.Bad, 3)
		require.ErrorIs(e, s.Bad[0], registry.ErrBadRecord)
		require.ErrorContains(e, s.Bad[0], "/services/web/empty")
		require.ErrorIs(e, s.Bad[1], znode.ErrNoAuth)
	}
	require.NoError(e, r.Deregister(e.ctx, service, "text"))
	require.Len(e, e.list(r).Bad, 2)
}

func drainOutlastsHealthChecks(e *env) {
	c := e.connect()
	operator, cache := services(c), e.cache(c, registry.Balance{})
	g := e.register(services(e.connect()), instance("a"))
	e.shows(cache, "a:UP")

	require.NoError(e, operator.Drain(e.ctx, service, "a"))
	require.Empty(e, e.shows(cache, "a:OUT_OF_SERVICE").Up)
	for _, health := range []registry.Status{registry.Down, registry.Up, registry.Down} {
		require.NoError(e, g.SetHealth(e.ctx, health))
		require.Equal(e, "a:OUT_OF_SERVICE", describe(e.list(operator)))
	}
	require.NoError(e, operator.Undrain(e.ctx, service, "a"))
	e.shows(cache, "a:DOWN")
	_, err := cache.Pick(e.ctx)
	require.ErrorIs(e, err, registry.ErrNoInstance)
	require.NoError(e, g.SetHealth(e.ctx, registry.Up))
	e.shows(cache, "a:UP")
	require.ErrorIs(e, operator.Drain(e.ctx, service, "b"), registry.ErrNotFound)
}

func deregisterEndsARegistration(e *env) {
	operator := services(e.connect())
	g := e.register(services(e.connect()), instance("a"))
	require.NoError(e, operator.Deregister(e.ctx, service, "a"))
	receive(e, g.Done())
	require.ErrorIs(e, g.Err(), registry.ErrDeregistered)
	require.ErrorIs(e, operator.Deregister(e.ctx, service, "a"), registry.ErrNotFound)

	// The node of an owner who cannot answer is removed all the same.
	f := e.flaky(longSession)
	e.register(services(f.Client), instance("b"))
	f.proxy.Silence()
	require.NoError(e, operator.Deregister(e.ctx, service, "b"))
	require.Empty(e, e.list(operator).All)
}

func permanentInstancesOutliveTheirClient(e *env) {
	c, r := e.connect(), services(e.connect())
	in := instance("db")
	_, err := services(c).RegisterPermanent(e.ctx, in)
	require.NoError(e, err)
	require.NoError(e, c.Close(e.ctx))
	require.True(e, e.list(r).Up[0].Permanent)

	require.NoError(e, r.Drain(e.ctx, service, "db"))
	in.Port = 9090
	_, err = r.RegisterPermanent(e.ctx, in)
	require.NoError(e, err)
	require.Equal(e, "db:OUT_OF_SERVICE", describe(e.list(r)))
	require.Equal(e, 9090, e.list(r).All[0].Port)

	_, err = r.Register(e.ctx, in)
	require.ErrorIs(e, err, registry.ErrConflict)
	require.NoError(e, r.Deregister(e.ctx, service, "db"))
	e.register(r, in)
	_, err = r.RegisterPermanent(e.ctx, in)
	require.ErrorIs(e, err, registry.ErrConflict)
}

func otherClientsRecordsCanBeDrained(e *env) {
	c := e.connect()
	r := services(c)
	path := e.createWith(c, "/services/web/j1",
		`{"name":"web","id":"j1","address":"h","port":80,"payload":"opaque","serviceType":"DYNAMIC_SEQUENTIAL","novel":[1]}`,
		client.CreateOptions{Mode: znode.EphemeralSequential})
	require.NoError(e, r.Drain(e.ctx, service, "j1"))
	require.Equal(e, "j1:OUT_OF_SERVICE", describe(e.list(r)))
	data, _ := e.get(c, path)
	for _, field := range []string{`"enabled":false`, `"payload":"opaque"`, `"novel":[1]`, `"DYNAMIC_SEQUENTIAL"`} {
		require.Contains(e, data, field)
	}
	require.NoError(e, r.Undrain(e.ctx, service, "j1"))
	require.Equal(e, "j1:UP", describe(e.list(r)))
	require.NoError(e, r.Deregister(e.ctx, service, "j1"))
	require.False(e, e.exists(c, path))
}

func cacheKeepsItsListThroughAnOutage(e *env) {
	f, provider := e.flaky(shortSession), services(e.connect())
	a := e.register(provider, instance("a"))
	cache := e.cache(f.Client, registry.Balance{})
	e.shows(cache, "a:UP")
	var late *registry.Cache
	e.expire(f, func() {
		e.shows(cache, "a:UP stale")
		in, err := cache.Pick(e.ctx)
		require.NoError(e, err)
		require.Equal(e, "a", in.ID)

		late = e.cache(f.Client, registry.Balance{})
		_, err = late.Pick(e.brief())
		require.ErrorIs(e, err, context.DeadlineExceeded, "not loaded is not the same as empty")
		require.False(e, late.Snapshot().Loaded)

		e.register(provider, instance("b"))
		require.NoError(e, a.Close(e.ctx))
	})
	e.shows(cache, "b:UP")
	e.shows(late, "b:UP")
}

func cachePrefersItsZone(e *env) {
	c := e.connect()
	for _, zone := range []string{"east", "west"} {
		in := instance(zone)
		in.Zone = zone
		e.register(services(c), in)
	}
	cache := e.cache(c, registry.Balance{Zone: "west"})
	picks := func(want string) {
		for range 4 {
			in, err := cache.Pick(e.ctx)
			require.NoError(e, err)
			require.Equal(e, want, in.ID)
		}
	}
	picks("west")
	require.NoError(e, services(c).Drain(e.ctx, service, "west"))
	e.shows(cache, "east:UP west:OUT_OF_SERVICE")
	picks("east")
}

func oneChangeAmongFiveThousandCostsOneRead(e *env) {
	const instances = 5000
	c, f := e.connect(), e.flaky(longSession)
	r := services(c)
	e.create(c, "/services/web", "")
	e.createMany(c, instances, func(i int) (string, []byte) {
		return fmt.Sprint("/services/web/", i), fmt.Appendf(nil, `{"id":"%d","address":"h","port":80}`, i)
	})
	cache := e.cache(f.Client, registry.Balance{})
	costs := func(up, wantReads, wantLists int, change func() error) {
		e.Helper()
		reads, lists := f.proxy.Count(testproxy.OpGetData), f.proxy.Count(testproxy.OpGetChildren)
		require.NoError(e, change())
		_, err := cache.Wait(e.ctx, func(s registry.Snapshot) bool { return len(s.Up) == up })
		require.NoError(e, err)
		require.Equal(e, wantReads, f.proxy.Count(testproxy.OpGetData)-reads)
		require.LessOrEqual(e, f.proxy.Count(testproxy.OpGetChildren)-lists, wantLists)
	}
	_, err := cache.Wait(e.ctx, nil)
	require.NoError(e, err)
	costs(instances-1, 1, 0, func() error { return r.Drain(e.ctx, service, "7") })
	costs(instances, 1, 1, func() error {
		_, err := r.Register(e.ctx, instance("new"))
		return err
	})
	costs(instances-1, 1, 1, func() error { return r.Deregister(e.ctx, service, "8") })

	operator := e.flaky(longSession)
	require.NoError(e, services(operator.Client).Deregister(e.ctx, service, "new"))
	require.Less(e, operator.proxy.Count(testproxy.OpGetData), 10, "removing one instance reads no others")
}
