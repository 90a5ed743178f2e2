package directory

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// network stands in for the real one, which these tests never touch.
type network struct {
	answer  atomic.Pointer[string] // nil refuses connections
	names   sync.Map               // from a host name to its netip.Addr
	dials   atomic.Int32
	dialed  sync.Map // the addresses
	request atomic.Pointer[http.Request]
}

func (n *network) standIn(options *Options) {
	options.Resolve = func(_ context.Context, name string) ([]netip.Addr, error) {
		if addr, ok := n.names.Load(name); ok {
			return []netip.Addr{addr.(netip.Addr)}, nil
		}
		return nil, errors.New("no such host")
	}
	options.Dial = func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
		n.dials.Add(1)
		n.dialed.Store(to.String(), true)
		answer := n.answer.Load()
		if answer == nil {
			return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
		}
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			if request, err := http.ReadRequest(bufio.NewReader(theirs)); err == nil {
				n.request.Store(request)
				_, _ = io.WriteString(theirs, *answer)
			}
		}()
		return ours, nil
	}
}

func (n *network) addresses() (all []string) {
	for addr := range n.dialed.Range {
		all = append(all, addr.(string))
	}
	return all
}

func probingRig(t *testing.T, networks ...netip.Prefix) (*rig, *network) {
	n, options := new(network), Options{CheckNetworks: networks}
	n.standIn(&options)
	return newRig(t, options), n
}

func httpCheck(url string) Check {
	return Check{ID: "web", Kind: HTTP, Interval: time.Second, Probe: &Probe{Target: url}}
}

func (r *rig) untilCheck(status CheckStatus, output string) *Entry {
	r.t.Helper()
	return r.until(func(all []*Entry) bool {
		return all[0].Checks[0].Status == status && strings.Contains(all[0].Checks[0].Output, output)
	})[0]
}

func TestTheGuardPassesOnlyTheCallerAndTheListedNetworks(t *testing.T) {
	r, n := probingRig(t, netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("fe80::/10"))
	n.names.Store("own.example", netip.MustParseAddr("::ffff:10.0.0.5"))
	n.names.Store("linklocal.example", netip.MustParseAddr("169.254.7.7"))
	for target, allowed := range map[string]bool{
		"10.0.0.5:80": true, "own.example:80": true, "10.1.2.3:80": true,
		"10.0.0.6:80": false, "127.0.0.1:80": false, "[::1]:80": false, "0.0.0.0:80": false, "224.0.0.1:80": false,
		"169.254.7.7:80": false, "[::ffff:169.254.7.7]:80": false, "[fe80::1]:80": false, "linklocal.example:80": false,
	} {
		for _, check := range []Check{httpCheck("http://10.0.0.5@" + target), {ID: "tcp", Kind: TCP, Interval: time.Hour, Probe: &Probe{Target: target}}} {
			if _, err := r.d.admit(t.Context(), r.anon, []Check{check}); allowed {
				require.NoError(t, err, target)
			} else {
				require.ErrorIs(t, err, ErrRefusedCheck, target)
				require.ErrorContains(t, err, "healthCheckNetworks")
			}
		}
	}
	_, err := r.Register(t.Context(), r.anon, cart("a", httpCheck("file:///etc/hosts")))
	require.ErrorIs(t, err, registry.ErrInvalid)
	require.Zero(t, n.dials.Load())

	loopback := netip.MustParseAddr("127.0.0.1")
	require.True(t, r.d.mayDial(loopback, loopback))
	spread := &Directory{oneMachine: func() bool { return onOneMachine(host.Seat{Role: "leader", PeerAddr: "zk1:2888"}) }}
	require.False(t, spread.mayDial(loopback, loopback), "the leader's loopback is not the caller's")
}

func TestAProbeSetsTheStatusAndWritesOnlyNews(t *testing.T) {
	r, n := probingRig(t)
	check := httpCheck("http://own.example:8080/health")
	check.Probe.Header = http.Header{"x-token": {"hush"}}
	n.names.Store("own.example", r.anon.Addr)
	n.answer.Store(new("HTTP/1.1 200 secret\r\n\r\nsecret"))
	require.Equal(t, registry.Down, r.add(r.anon, cart("a", check)).Status())
	e := r.untilCheck(Passing, "")
	require.Equal(t, []any{registry.Up, "HTTP GET: 200 OK"}, []any{e.Status(), e.Checks[0].Output})
	require.Equal(t, "own.example:8080 hush", n.request.Load().Host+" "+n.request.Load().Header.Get("X-Token"))

	zxid, dials := r.Host().Zxid(), n.dials.Load()
	r.add(r.anon, cart("a", check))
	require.Eventually(t, func() bool { return n.dials.Load() >= dials+2 }, time.Minute, 10*time.Millisecond)
	require.Equal(t, zxid, r.Host().Zxid())

	n.answer.Store(new("HTTP/1.1 429 Busy\r\n\r\n"))
	require.Equal(t, registry.Up, r.untilCheck(Warning, "429").Status())
	n.names.Store("own.example", netip.MustParseAddr("10.0.0.6"))
	require.Equal(t, registry.Down, r.untilCheck(Critical, "refused").Status())
	require.Equal(t, []string{"10.0.0.5:8080"}, n.addresses())
}

func TestAProbeFollowsNoRedirectAndRepeatsNothingThatItRead(t *testing.T) {
	r, n := probingRig(t)
	for answer, want := range map[string]string{
		"HTTP/1.1 302 Found\r\nLocation: http://10.0.0.5:81/\r\n\r\n": "HTTP GET: 302 Found",
		"secret banner\r\n\r\n": "it gave no valid answer",
	} {
		n.answer.Store(&answer)
		status, output := r.d.probe(t.Context(), &errand{Probe{Target: "http://10.0.0.5/"}, HTTP, r.anon.Addr})
		require.Equal(t, []any{Critical, want}, []any{status, output})
	}
	require.Equal(t, []string{"10.0.0.5:80"}, n.addresses())
}

func TestAZooKeeperClientCanNeitherReadNorForgeAProbe(t *testing.T) {
	r, n := probingRig(t)
	ctx, zk := t.Context(), r.Client()
	_, err := zk.Create(ctx, keyPath, nil, client.CreateOptions{ACL: newKeyACL()})
	require.ErrorIs(t, err, znode.ErrNoAuth)
	check := httpCheck("http://10.0.0.5/?token=hush")
	check.Status = Passing
	n.answer.Store(new("HTTP/1.1 200 OK\r\n\r\n"))
	e := r.add(r.anon, cart("z", check))
	_, _, err = zk.Children(ctx, keyPath)
	require.NoError(t, err, "walking the tree still works")
	acl, _, err := zk.ACL(ctx, keyPath)
	require.NoError(t, err)
	require.Equal(t, keyUser+"x", acl[1].ID)
	_, err = zk.SetACL(ctx, keyPath, newKeyACL(), znode.AnyVersion)
	require.ErrorIs(t, err, znode.ErrNoAuth)
	require.ErrorIs(t, zk.Delete(ctx, keyPath, znode.AnyVersion), znode.ErrNoAuth)

	data, _, err := zk.Get(ctx, e.Path)
	require.NoError(t, err)
	require.NotContains(t, string(data), "hush")
	_, err = zk.Create(ctx, "/services/cart/copy", data, client.CreateOptions{})
	require.NoError(t, err)
	require.Equal(t, "/services/cart/copy", r.untilCheck(Critical, "register the instance again").Path)
}

func TestATCPCheckThatStaysCriticalRemovesItsInstance(t *testing.T) {
	r, n := probingRig(t)
	n.answer.Store(new(""))
	r.add(r.anon, cart("a", Check{ID: "c", Kind: TCP, Interval: time.Second, Status: Warning, DeregisterAfter: time.Second, Probe: &Probe{Target: "10.0.0.5:80"}}))
	r.untilCheck(Passing, "Success")
	n.answer.Store(nil)
	r.until(none)
}

func TestALapsedTTLChangesTheStatusAndKeepsTheInstance(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	e := r.add(r.anon, cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Second, Status: Passing}))
	require.Equal(t, registry.Down, r.untilCheck(Critical, "TTL expired").Status())

	r.add(r.anon, cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Hour, Status: Passing}))
	require.Equal(t, Critical, r.cart(r.anon).Instances[0].Checks[0].Status, "a check keeps its status")
	require.NoError(t, r.Report(ctx, r.anon, host.Consul, e, "beat", Passing, "fine"))
	require.Equal(t, registry.Up, r.cart(r.anon).Instances[0].Status())
	zxid := r.Host().Zxid()
	require.NoError(t, r.Report(ctx, r.anon, host.Consul, e, "beat", Passing, "still fine"))
	require.Equal(t, zxid, r.Host().Zxid())
	require.ErrorIs(t, r.Report(ctx, r.anon, host.Consul, e, "other", Passing, ""), registry.ErrNotFound)
}

func TestASilentLeaseGoesDownUntilItsNextRenewal(t *testing.T) {
	r := newRig(t, Options{})
	reg := cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Second, Status: Passing})
	reg.TTL = time.Hour
	r.add(r.anon, reg)
	e := r.untilCheck(Critical, "TTL expired")
	require.NoError(t, r.Renew(t.Context(), r.anon, host.Consul, e))
	require.Greater(t, r.cart(r.anon).Instances[0].Stat.Version, e.Stat.Version)

	reg.TTL = time.Second
	e = r.add(r.anon, reg)
	r.until(none)
	require.ErrorIs(t, r.Renew(t.Context(), r.anon, host.Consul, e), registry.ErrNotFound)
}

func TestARefusedRegistrationTakesNoLease(t *testing.T) {
	r := newRig(t, Options{})
	readOnly := []znode.ACL{{Perms: znode.PermRead, Scheme: znode.SchemeWorld, ID: "anyone"}}
	_, err := r.Host().Tree(host.System()).Create(t.Context(), registry.DefaultRoot, nil, client.CreateOptions{ACL: readOnly})
	require.NoError(t, err)
	zxid := r.Host().Zxid()
	_, err = r.Register(t.Context(), r.anon, cart("a", Check{ID: "beat", Kind: TTL, Interval: host.MaxTTL, Status: Passing}))
	require.ErrorIs(t, err, znode.ErrNoAuth)
	require.Zero(t, r.Host().LeaseStats(host.Consul).Live)
	require.Equal(t, zxid, r.Host().Zxid())
}

func TestRegisteringAgainGivesACriticalInstanceItsFullTime(t *testing.T) {
	r := newRig(t, Options{})
	reg := cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Hour, DeregisterAfter: time.Hour})
	first := r.add(r.anon, reg).Checks[0].Since
	require.Eventually(t, func() bool { return time.Now().UnixMilli() > first }, time.Minute, time.Millisecond)
	r.add(r.anon, reg)
	require.Greater(t, r.cart(r.anon).Instances[0].Checks[0].Since, first)
}

// forge changes a record as a ZooKeeper client can.
func (r *rig) forge(e *Entry, edit func(*Entry)) *Entry {
	r.t.Helper()
	require.NoError(r.t, r.d.modify(r.t.Context(), r.anon, e, func(now *Entry) error { edit(now); return nil }))
	forged, err := r.d.load(r.anon, e.Path)
	require.NoError(r.t, err)
	return forged
}

func TestAForgedCheckRenewsNoOtherLease(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	other, _, err := r.Host().Grant(ctx, host.System(), host.Terms{Class: host.Consul, TTL: time.Hour})
	require.NoError(t, err)
	reg := cart("a", Check{ID: "beat", Kind: TTL, Interval: time.Hour, Status: Passing})
	e := r.add(r.anon, reg)
	for _, beat := range []func(*Entry){
		func(forged *Entry) {
			require.NoError(t, r.Report(ctx, r.anon, host.Consul, forged, "beat", Passing, ""))
		},
		func(*Entry) { r.add(r.anon, reg) },
	} {
		beat(r.forge(e, func(now *Entry) { now.Checks[0].Lease = other }))
		require.NotEqual(t, other, r.cart(r.anon).Instances[0].Checks[0].Lease)
	}
}

func TestTheLeaderDeletesNothingForWhoeverMayOnlyWrite(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	beat := Check{ID: "beat", Kind: TTL, Interval: time.Hour, Status: Passing}
	e := r.add(r.anon, cart("a", beat))
	noDelete := []znode.ACL{{Perms: znode.PermAll &^ znode.PermDelete, Scheme: znode.SchemeWorld, ID: "anyone"}}
	_, err := r.Host().Tree(r.anon).SetACL(ctx, "/services/cart", noDelete, znode.AnyVersion)
	require.NoError(t, err)
	beat.DeregisterAfter = 2 * maxFirstDelay
	_, err = r.Register(ctx, r.anon, cart("a", beat))
	require.ErrorIs(t, err, znode.ErrNoAuth)

	r.forge(e, func(now *Entry) { now.Checks[0].Status, now.Checks[0].DeregisterAfter = Critical, 1 })
	beat.Status = Critical
	r.add(r.anon, cart("b", beat)) // its creator may, and its going shows that the leader has looked at the other
	left := r.until(func(all []*Entry) bool { return !slices.Contains(ids(all), "b") })
	require.Equal(t, []string{"a"}, ids(left))
}

func TestAForgedRecordEndsNoSharedLease(t *testing.T) {
	r, ctx := newRig(t, Options{}), t.Context()
	lease, _, err := r.Host().Grant(ctx, r.anon, host.Terms{Class: host.Consul, TTL: time.Hour})
	require.NoError(t, err)
	a, b := cart("a"), cart("b")
	a.Lease, b.Lease = lease, lease
	r.add(r.anon, b)
	forged := r.forge(r.add(r.anon, a), func(now *Entry) { now.Shared = false })
	require.NoError(t, r.Deregister(ctx, r.anon, host.Consul, forged))
	require.Equal(t, []string{"b"}, ids(r.cart(r.anon).Instances))
}
