package conformance

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

func ordersReachAnOwnerThatWasCutOff(e *env) {
	c, f := e.connect(), e.flaky(shortSession)
	operator, cache := services(c), e.cache(c, registry.Balance{})
	e.register(operator, instance("other"))
	registrations := map[string]*registry.Registration{}
	for _, id := range []string{"drained", "removed", "restored"} {
		in := instance(id)
		in.Drained = id == "restored"
		// After its first look, an owner reads its node only on an event.
		watched := f.proxy.Await(testproxy.Reply(testproxy.OpGetData))
		registrations[id] = e.register(services(f.Client), in)
		receive(e, watched)
	}

	f.proxy.Intercept(dropEvents(""))
	require.NoError(e, operator.Drain(e.ctx, service, "drained"))
	require.NoError(e, operator.Undrain(e.ctx, service, "restored"))
	require.NoError(e, operator.Deregister(e.ctx, service, "removed"))
	e.expire(f, func() {
		e.shows(cache, "other:UP")
		f.proxy.Intercept(nil)
	})
	receive(e, registrations["removed"].Done())
	require.ErrorIs(e, registrations["removed"].Err(), registry.ErrDeregistered)
	e.shows(cache, "drained:OUT_OF_SERVICE other:UP restored:UP")
}

func drainNeedsNothingOfTheServicesNode(e *env) {
	c := e.connect()
	r := services(c)
	e.create(c, "/services/web", "someone else's")
	e.register(r, instance("a"))
	require.NoError(e, r.Drain(e.ctx, service, "a"))
	require.Equal(e, "a:OUT_OF_SERVICE", describe(e.list(r)))
	data, _ := e.get(c, "/services/web")
	require.Equal(e, "someone else's", data)

	e.set(c, "/services/web", "")
	e.setACL(c, "/services/web", []znode.ACL{{Perms: znode.PermAll &^ znode.PermWrite, Scheme: znode.SchemeWorld, ID: "anyone"}})
	require.NoError(e, r.Undrain(e.ctx, service, "a"))
	require.Equal(e, "a:UP", describe(e.list(r)))
}

// An import or a restore brings a service's orders to servers that use their zxids again.
func orderFromAnotherEnsembleBindsNobody(e *env) {
	c := e.connect()
	operator := services(c)
	e.create(c, "/services/web", "")
	e.register(services(e.connect()), instance("old"))
	_, old := e.get(c, "/services/web/old")
	require.NoError(e, operator.Deregister(e.ctx, service, "old"))
	g := e.register(services(e.connect()), instance("new"))
	_, innocent := e.get(c, "/services/web/new")
	orders, _ := e.get(c, "/services/web")
	czxid := func(stat znode.Stat) string { return fmt.Sprintf(`"czxid":%d,`, stat.Czxid) }
	require.Contains(e, orders, czxid(old))
	e.set(c, "/services/web", strings.Replace(orders, czxid(old), czxid(innocent), 1))

	e.delete(c, "/services/web/new")
	require.NoError(e, g.SetHealth(e.ctx, registry.Up))
	require.Equal(e, "new:UP", describe(e.list(services(e.connect()))))
}

func deregisterSparesTheIDsNextOwner(e *env) {
	f := e.flaky(longSession)
	in := instance("a")
	in.Registered = time.Now().Add(-time.Minute)
	first := e.register(services(e.connect()), in)
	ordered, release := e.stall(f, testproxy.Reply(testproxy.OpMulti))
	removed := background(func() error { return services(f.Client).Deregister(e.ctx, service, "a") })
	receive(e, ordered)
	receive(e, first.Done())
	next := e.register(services(e.connect()), instance("a"))
	release()
	require.NoError(e, receive(e, removed))
	require.Equal(e, "a:UP", describe(e.list(services(f.Client))))
	require.NoError(e, next.Err())
}
