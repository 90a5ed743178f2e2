package directory

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

// rig is one member's directory, and an anonymous caller at 10.0.0.5.
type rig struct {
	Catalog
	*hosttest.Server
	t    *testing.T
	anon *host.Caller
}

func newRig(t *testing.T, options Options) *rig {
	t.Parallel()
	return rigOn(t, hosttest.Start(t, server.Config{}), options)
}

func rigOn(t *testing.T, s *hosttest.Server, options Options) *rig {
	if options.Dial == nil {
		new(network).standIn(&options)
	}
	return &rig{New(s.Host(), options).Default(), s, t, s.Caller(host.Credentials{Addr: netip.MustParseAddr("10.0.0.5")})}
}

func cart(id string, checks ...Check) Registration {
	return Registration{Origin: host.Consul, Checks: checks, Instance: registry.Instance{Service: "cart", ID: id, Address: "10.0.0.5", Port: 80, Weight: 1}}
}

func (r *rig) add(caller *host.Caller, reg Registration) *Entry {
	r.t.Helper()
	e, err := r.Register(r.t.Context(), caller, reg)
	require.NoError(r.t, err)
	return e
}

func (r *rig) cart(caller *host.Caller) *Service {
	r.t.Helper()
	s, err := r.Merged(r.t.Context(), caller, "cart")
	require.NoError(r.t, err)
	return s
}

func ids(entries []*Entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	return ids
}

// until waits for the service cart to satisfy ok.
func (r *rig) until(ok func([]*Entry) bool) []*Entry {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	for {
		s := r.cart(r.anon)
		if ok(s.Instances) {
			return s.Instances
		}
		require.NoError(r.t, r.Wait(ctx, "cart", s.Index))
	}
}

func none(entries []*Entry) bool { return len(entries) == 0 }

func only(user string) []znode.ACL {
	return []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID(user + ":pw")}}
}

func TestNoNameLeavesItsPlace(t *testing.T) {
	r := newRig(t, Options{})
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{"/", ".", "..", "%", "%2F", "a", "\x00", "😀", " ", "~"}
	name := func() (text string) {
		for range 1 + random.IntN(3) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 100 {
		reg, catalog, depth := cart(name()), r.Catalog, 3
		if reg.Instance.Service = name(); random.IntN(2) == 0 {
			catalog, depth = r.d.Group(name(), name()), 6
		}
		e, err := catalog.Register(t.Context(), r.anon, reg)
		require.NoError(t, err)
		require.Equal(t, depth, strings.Count(e.Path, "/"), e.Path)
		s, err := catalog.Service(t.Context(), r.anon, reg.Instance.Service)
		require.NoError(t, err)
		require.Equal(t, []string{reg.Instance.ID}, ids(s.Instances))
		require.NoError(t, catalog.Deregister(t.Context(), r.anon, host.Consul, e))
	}
}

func TestNamesMergeOnlyForThoseWhoAsk(t *testing.T) {
	r := newRig(t, Options{})
	upper := cart("b")
	upper.Instance.Service = "Cart"
	r.add(r.anon, cart("a"))
	r.add(r.anon, upper)
	_, err := r.Host().Tree(r.anon).Create(t.Context(), "/services/cart/junk", []byte("{"), client.CreateOptions{})
	require.NoError(t, err)

	require.Equal(t, []string{"a", "b"}, ids(r.cart(r.anon).Instances))
	exact, err := r.Service(t.Context(), r.anon, "Cart")
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, ids(exact.Instances))
	l, err := r.List(t.Context(), r.anon)
	require.NoError(t, err)
	require.Equal(t, []int{2, 1}, []int{len(l.Services), len(l.Merged)})
	var page strings.Builder
	require.NoError(t, r.d.WriteMetrics(&page))
	require.Contains(t, page.String(), "\nroost_registry_instances 2\n")
	require.Contains(t, page.String(), "\nroost_registry_unreadable 1\n")
}

func TestACallerSeesOnlyWhatItMayRead(t *testing.T) {
	r := newRig(t, Options{})
	alice, tree := r.Caller(host.Credentials{User: "alice", Password: "pw"}), r.Host().Tree(host.System())
	e := r.add(r.anon, cart("a"))
	gone := r.add(r.anon, cart("gone"))
	sees := func(caller *host.Caller) (seen []string) {
		l, err := r.List(t.Context(), caller)
		require.NoError(t, err)
		seen = Remember(&l.Memo, "key", func() (all []string) {
			for _, s := range l.Services {
				all = append(all, ids(s.Instances)...)
			}
			return append(all, ids(l.Removed)...)
		})
		s := r.cart(caller)
		found, err := r.Find(t.Context(), caller, Key{ID: "a"})
		require.NoError(t, err)
		require.Equal(t, slices.Contains(seen, "a"), len(found) == 1)
		require.Equal(t, slices.Contains(seen, "a"), Remember(&s.Memo, "key", func() bool { return slices.Contains(ids(s.Instances), "a") }))
		return seen
	}
	protect := func(path string, acl []znode.ACL) {
		_, err := tree.SetACL(t.Context(), path, acl, znode.AnyVersion)
		require.NoError(t, err)
	}
	require.Equal(t, []string{"a", "gone"}, sees(r.anon))
	protect(gone.Path, only("alice"))
	require.NoError(t, tree.Delete(t.Context(), gone.Path, znode.AnyVersion))
	require.Equal(t, []string{"a", "gone"}, sees(alice))
	require.Equal(t, []string{"a"}, sees(r.anon))

	for _, path := range []string{e.Path, "/services/cart", "/services"} {
		protect(path, only("alice"))
		require.Contains(t, sees(alice), "a", path)
		require.Empty(t, sees(r.anon), path)
		protect(path, znode.OpenACL())
		require.Equal(t, []string{"a"}, sees(r.anon), path)
	}
}

func TestWritesObeyAndInheritACLs(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	alice := r.Caller(host.Credentials{User: "alice", Password: "pw"})
	acl := append(only("alice"), znode.ACL{Perms: znode.PermRead, Scheme: znode.SchemeWorld, ID: "anyone"})
	_, err := r.Host().Tree(alice).Create(ctx, "/services", nil, client.CreateOptions{ACL: acl})
	require.NoError(t, err)
	reg := cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Hour, Status: Passing})
	reg.TTL = time.Hour
	_, err = r.Register(ctx, r.anon, reg)
	require.ErrorIs(t, err, znode.ErrNoAuth)

	r.add(alice, reg)
	e := r.cart(r.anon).Instances[0]
	_, err = r.Register(ctx, r.anon, reg)
	for i, err := range []error{
		err, r.Renew(ctx, r.anon, host.Consul, e), r.Drain(ctx, r.anon, e, true),
		r.Report(ctx, r.anon, host.Consul, e, "beat", Passing, ""), r.Deregister(ctx, r.anon, host.Consul, e),
	} {
		require.ErrorIs(t, err, znode.ErrNoAuth, i)
	}
	require.NoError(t, r.Deregister(ctx, alice, host.Consul, e))
	require.Zero(t, r.Host().LeaseStats(host.Consul).Live)
}

func TestOnlyItsOwnFaceKeepsAnInstanceButAnyMayDrainIt(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	leased := cart("a")
	leased.TTL = time.Hour
	e, rival := r.add(r.anon, leased), cart("a")
	rival.Origin = host.Eureka
	_, err := r.Register(ctx, r.anon, rival)
	require.ErrorIs(t, err, registry.ErrConflict)
	require.ErrorIs(t, r.Renew(ctx, r.anon, host.Eureka, e), ErrForeign)
	require.ErrorIs(t, r.Deregister(ctx, r.anon, host.Eureka, e), ErrForeign)

	require.NoError(t, r.Drain(ctx, r.anon, e, true))
	require.True(t, r.add(r.anon, cart("a")).Drained, "a drain outlasts a new registration")
	_, err = r.Register(ctx, r.anon, leased)
	require.ErrorIs(t, err, registry.ErrConflict, "a permanent instance would go with the lease")

	zk := r.Client()
	_, err = zk.Create(ctx, "/services/cart/curator", []byte(`{"address":"h","port":1}`), client.CreateOptions{Mode: znode.Ephemeral})
	require.NoError(t, err)
	_, err = registry.New(zk, registry.Options{}).Register(ctx, cart("go").Instance)
	require.NoError(t, err)
	all := r.cart(r.anon).Instances
	require.ErrorIs(t, r.Drain(ctx, r.anon, all[1], true), ErrForeign)
	require.NoError(t, r.Drain(ctx, r.anon, all[2], true))
}

func TestAnIDMayRepeatAcrossAddresses(t *testing.T) {
	r := newRig(t, Options{})
	other, reg := r.Caller(host.Credentials{Addr: netip.MustParseAddr("10.0.0.6")}), cart("a")
	reg.PerAddress = true
	first := r.add(r.anon, reg)
	r.add(other, reg)
	found, err := r.Find(t.Context(), r.anon, Key{ID: "a"})
	require.NoError(t, err)
	require.Equal(t, []string{"a", "a~10.0.0.6"}, ids(found))

	require.NoError(t, r.Deregister(t.Context(), r.anon, host.Consul, first))
	r.add(other, reg)
	require.Equal(t, []string{"a~10.0.0.6"}, ids(r.cart(r.anon).Instances))
}

func TestAChangeWakesEveryWaiterAndIsEncodedOnce(t *testing.T) {
	r := newRig(t, Options{})
	e, unrelated := r.add(r.anon, cart("a")), cart("x")
	before := r.cart(r.anon).Index
	unrelated.Instance.Service = "other"
	r.add(r.anon, unrelated)
	require.Equal(t, before, r.cart(r.anon).Index)

	var waiters sync.WaitGroup
	var builds atomic.Int32
	r.add(r.anon, cart("b"))
	before = r.cart(r.anon).Index
	for range 1000 {
		waiters.Go(func() {
			assert.NoError(t, r.Wait(t.Context(), "CART", before))
			s := r.cart(r.anon)
			assert.Equal(t, 1, Remember(&s.Memo, "count", func() int { builds.Add(1); return len(s.Instances) }))
		})
	}
	require.NoError(t, r.Deregister(t.Context(), r.anon, host.Consul, e))
	waiters.Wait()
	require.EqualValues(t, 1, builds.Load())

	before = r.cart(r.anon).Index
	require.NoError(t, r.Deregister(t.Context(), r.anon, host.Consul, r.cart(r.anon).Instances[0]))
	require.Greater(t, r.cart(r.anon).Index, before, "the last removal raises the index too")
	before = r.cart(r.anon).Index
	r.Restart()
	require.GreaterOrEqual(t, rigOn(t, r.Server, Options{}).cart(r.anon).Index, before)
}

func TestMetadataComesBackAsItWasGiven(t *testing.T) {
	r := newRig(t, Options{NoPayload: true})
	for text, weight := range map[string]float64{"2.5": 2.5, "1": 1, "3.0": 3, "heavy": 1, "0": 0, "": 1} {
		reg, given := cart("a"), map[string]string{"weight": text, "zone": "z", "a.b": "c"}
		SetMetadata(&reg.Instance, given)
		r.add(r.anon, reg)
		e := r.cart(r.anon).Instances[0]
		require.Equal(t, given, Metadata(e.Instance))
		require.Equal(t, weight, e.Weight)
		data, _, err := r.Host().Tree(r.anon).Get(t.Context(), e.Path)
		require.NoError(t, err)
		require.Contains(t, string(data), `"payload":null`)
	}
}

func TestHeartbeatsReachAnyMemberAndChecksOutliveTheLeader(t *testing.T) {
	t.Parallel()
	ensemble, rigs, ctx := hosttest.StartEnsemble(t, server.Config{}), map[*hosttest.Server]*rig{}, t.Context()
	var net network
	var options Options
	net.standIn(&options)
	net.answer.Store(new("HTTP/1.1 200 OK\r\n\r\n"))
	for _, s := range ensemble {
		rigs[s] = rigOn(t, s, options)
	}
	leader, followers := ensemble.Roles()
	a, b := rigs[followers[0]], rigs[followers[1]]
	a.add(a.anon, cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Hour}, httpCheck("http://10.0.0.5/")))
	found, err := b.Locate(ctx, b.anon, Key{ID: "beat", OfCheck: true}, func(*Entry) bool { return true })
	require.NoError(t, err)
	require.NoError(t, b.Report(ctx, b.anon, host.Consul, found[0], "beat", Passing, ""))
	a.until(func(all []*Entry) bool { return all[0].Status() == registry.Up })

	leader.Stop()
	net.answer.Store(new("HTTP/1.1 500 No\r\n\r\n"))
	e := a.until(func(all []*Entry) bool { return all[0].Status() == registry.Down })[0]
	require.Equal(t, Passing, e.Checks[0].Status)

	b.Stop()
	require.Eventually(t, a.Stale, time.Minute, 10*time.Millisecond)
	require.Equal(t, []string{"a"}, ids(a.cart(a.anon).Instances), "reads need no quorum")
	_, err = a.Locate(ctx, a.anon, Key{ID: "unknown"}, func(*Entry) bool { return true })
	require.ErrorIs(t, err, host.ErrNoQuorum)
}

func BenchmarkChangeReaches1000Waiters(b *testing.B) {
	s := hosttest.Start(b, server.Config{})
	c, ctx, caller := New(s.Host(), Options{}).Default(), b.Context(), s.Caller(host.Credentials{})
	for i := 0; b.Loop(); i++ {
		l, err := c.List(ctx, caller)
		require.NoError(b, err)
		var waiters sync.WaitGroup
		for range 1000 {
			waiters.Go(func() { assert.NoError(b, c.Wait(ctx, "cart", l.Index)) })
		}
		_, err = c.Register(ctx, caller, cart(fmt.Sprint(i)))
		require.NoError(b, err)
		waiters.Wait()
	}
}

func TestTheFirstWritesOfANewServerRaiseTheIndex(t *testing.T) {
	r := newRig(t, Options{})
	for _, id := range []string{"a", "b"} {
		before := r.cart(r.anon).Index
		require.Positive(t, before)
		r.add(r.anon, cart(id))
		require.Greater(t, r.cart(r.anon).Index, before)
	}
}

func TestAnIDThatManyHostsShareIsFoundByItsHost(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	reg := cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Hour})
	reg.PerAddress = true
	byHost := map[netip.Addr]*Entry{}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(20) {
		addr := netip.AddrFrom4([4]byte{10, 0, 1, byte(i)})
		if byHost[addr] = r.add(r.Caller(host.Credentials{Addr: addr}), reg); i%3 == 0 {
			require.NoError(t, r.Deregister(ctx, r.anon, host.Consul, byHost[addr]))
			byHost[addr] = nil
		}
	}
	for addr, e := range byHost {
		for _, k := range []Key{{ID: "a", From: addr}, {ID: "beat", OfCheck: true, From: addr}} {
			found, err := r.Find(ctx, r.anon, k)
			require.NoError(t, err)
			if e == nil {
				require.Empty(t, found)
			} else {
				require.Equal(t, []string{e.ID}, ids(found))
			}
		}
	}
	found, err := r.Find(ctx, r.anon, Key{ID: "a"})
	require.NoError(t, err)
	require.Len(t, found, 13)
}

func TestCachedInstancesShareWhatIsTheSame(t *testing.T) {
	r := newRig(t, Options{})
	for _, c := range [][2]string{{"a", "1"}, {"b", "1"}, {"c", "2"}} {
		reg := cart(c[0])
		reg.Instance.Metadata = map[string]string{"version": c[1]}
		r.add(r.anon, reg)
	}
	all := r.cart(r.anon).Instances
	require.Equal(t, reflect.ValueOf(all[0].Metadata).UnsafePointer(), reflect.ValueOf(all[1].Metadata).UnsafePointer())
	require.Equal(t, []string{"1", "2"}, []string{all[1].Metadata["version"], all[2].Metadata["version"]})
	r.Host().Read(r.anon, func(v host.View) {
		node, _ := v.Get(all[0].Path)
		raw := all[0].Extensions[extFace]
		assert.Same(t, &node.Data[bytes.LastIndex(node.Data, raw)], &raw[0])
	})
}

func TestADrainLeavesWordForAnOwnerThatIsCutOff(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	zk := r.Client()
	_, err := registry.New(zk, registry.Options{}).Register(ctx, cart("go/1").Instance)
	require.NoError(t, err)
	require.NoError(t, r.Drain(ctx, r.anon, r.cart(r.anon).Instances[0], true))
	require.True(t, r.cart(r.anon).Instances[0].Drained)
	orders, _, err := r.Host().Tree(r.anon).Get(ctx, "/services/cart")
	require.NoError(t, err)
	require.Contains(t, string(orders), `"drained":true`)
}
