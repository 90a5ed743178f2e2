package server_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

var (
	anyone      = &host.Caller{}
	withParents = client.CreateOptions{Parents: client.ContainerParents}
	aliceOnly   = []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID("alice:pw")}}
)

func put(t testing.TB, tree client.Tree, path, data string) {
	t.Helper()
	_, err := tree.Create(t.Context(), path, []byte(data), withParents)
	require.NoError(t, err)
}

func exists(h host.Host, path string) (found bool) {
	h.Read(host.System(), func(v host.View) { _, err := v.Get(path); found = err == nil })
	return found
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 5*time.Millisecond)
}

func TestAFacesCallerHasTheStandingOfAConnection(t *testing.T) {
	t.Parallel()
	s := hosttest.Start(t, server.Config{
		RequireAuth: []string{"sasl"}, SASLUsers: map[string]string{"bob": "pw", "boss": "pw"},
		SuperUsers: []string{"boss"}, SuperDigest: znode.DigestID("super:pw"),
	})
	for _, c := range []struct {
		given host.Credentials
		admin bool
		err   error
	}{
		{given: host.Credentials{}, err: znode.ErrAuthRequired},
		{given: host.Credentials{Addr: netip.MustParseAddr("10.0.0.1")}, err: znode.ErrAuthRequired},
		{given: host.Credentials{User: "bob", Password: "wrong"}, err: znode.ErrAuthRequired},
		{given: host.Credentials{User: "nobody"}, err: znode.ErrAuthRequired},
		{given: host.Credentials{Token: "wrong"}, err: znode.ErrAuthFailed},
		{given: host.Credentials{User: strings.Repeat("x", 2000)}, err: znode.ErrAuthFailed},
		{given: host.Credentials{User: "bob", Password: "pw"}},
		{given: host.Credentials{Token: "bob:pw"}},
		{given: host.Credentials{Token: "boss:pw"}, admin: true},
		{given: host.Credentials{Token: "super:pw"}, admin: true},
		{given: host.Credentials{Token: s.AdminToken()}, admin: true},
		{given: host.Credentials{User: "any", Password: s.AdminToken()}, admin: true},
	} {
		caller, err := s.Host().Authenticate(c.given)
		if require.ErrorIs(t, err, c.err, c.given); err == nil {
			require.Equal(t, c.admin, caller.Admin, c.given)
			require.Equal(t, c.admin, caller.May(znode.PermRead, aliceOnly), c.given)
		}
	}

	lax := hosttest.Start(t, server.Config{SkipACL: true}).Caller(host.Credentials{})
	require.True(t, lax.May(znode.PermRead, aliceOnly))
	require.False(t, lax.Admin)
}

func TestAFaceObeysACLs(t *testing.T) {
	t.Parallel()
	s, ctx := hosttest.Start(t, server.Config{}), t.Context()
	h := s.Host()
	alice := h.Tree(s.Caller(host.Credentials{User: "alice", Password: "pw"}))
	put(t, alice, "/p/open", "")
	_, err := alice.Create(ctx, "/p/secret", nil, client.CreateOptions{ACL: []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeAuth}}})
	require.NoError(t, err)
	_, _, err = s.Client(client.Digest("alice", "pw")).Get(ctx, "/p/secret")
	require.NoError(t, err)

	_, _, err = h.Tree(anyone).Get(ctx, "/p/secret")
	require.ErrorIs(t, err, znode.ErrNoAuth)
	_, err = h.Tree(anyone).Create(ctx, "/p/secret/a/b", nil, withParents)
	require.ErrorIs(t, err, znode.ErrNoAuth)
	var seen []string
	h.Read(anyone, func(v host.View) {
		children, _ := v.Children("/p")
		for child := range children {
			seen = append(seen, child.Path)
		}
	})
	require.Equal(t, []string{"/p/open"}, seen)

	_, err = alice.SetACL(ctx, "/p/secret", append(slices.Clone(aliceOnly), znode.ACL{Perms: znode.PermRead, Scheme: "ip", ID: "10.0.0.0/8"}), 0)
	require.NoError(t, err)
	acl, _, err := h.Tree(s.Caller(host.Credentials{Addr: netip.MustParseAddr("::ffff:10.1.2.3")})).ACL(ctx, "/p/secret")
	require.NoError(t, err)
	require.Equal(t, "alice:x", acl[0].ID)
}

func TestAFacesTransactionMakesItsParentsOrNothing(t *testing.T) {
	t.Parallel()
	s, ctx := hosttest.Start(t, server.Config{}), t.Context()
	tree := s.Host().Tree(anyone)
	ops := []client.Op{
		client.CreateOp("/a/b/one", []byte("1"), withParents),
		client.CreateOp("/a/b/n-", nil, client.CreateOptions{Mode: znode.PersistentSequential, Parents: client.ContainerParents}),
		client.SetOp("/a/b/one", []byte("22"), 0),
	}
	_, err := tree.Multi(ctx, append(ops, client.CheckOp("/missing", 0))...)
	require.ErrorIs(t, err, znode.ErrNoNode)
	fault, _ := errors.AsType[*client.Error](err)
	require.Equal(t, 3, fault.Index)
	require.False(t, exists(s.Host(), "/a"))

	results, err := tree.Multi(ctx, ops...)
	require.NoError(t, err)
	require.Equal(t, "/a/b/one", results[0].Path)
	require.Equal(t, s.Host().Zxid(), results[0].Stat.Czxid)
	require.Equal(t, "/a/b/n-0000000001", results[1].Path)
	require.EqualValues(t, 2, results[2].Stat.DataLength)

	for want, op := range map[error]client.Op{
		client.ErrInvalidArgument: client.CreateOp("/e", nil, client.CreateOptions{Mode: znode.Ephemeral}),
		client.ErrTooLarge:        client.CreateOp("/big", make([]byte, 1<<20), withParents),
		znode.ErrInvalidPath:      client.CreateOp("/a/../b", nil, withParents),
		znode.ErrNodeExists:       ops[0],
	} {
		_, err = tree.Multi(ctx, op)
		require.ErrorIs(t, err, want)
	}
}

func TestFacesThatRaceToMakeTheSameParentsAllSucceed(t *testing.T) {
	t.Parallel()
	e := hosttest.StartEnsemble(t, server.Config{})
	var writers sync.WaitGroup
	for i := range 60 {
		writers.Go(func() {
			_, err := e[i%3].Host().Tree(anyone).Create(t.Context(), fmt.Sprintf("/a/%d/%d", i%4, i), nil, withParents)
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	require.NoError(t, e[0].Host().Sync(t.Context()))
	require.Equal(t, 4+1+4+60, e[0].Host().Self().Nodes)
}

func TestRecipesAndWatchesWorkThroughAFacesTree(t *testing.T) {
	t.Parallel()
	s, ctx := hosttest.Start(t, server.Config{}), t.Context()
	tree := s.Host().Tree(anyone)
	registration, err := registry.New(s.Client(), registry.Options{}).Register(ctx, registry.Instance{Service: "cart", ID: "c1", Address: "10.0.0.1", Port: 80})
	require.NoError(t, err)

	w := client.NewWatcher()
	defer w.Close()
	_, _, err = tree.ChildrenW(ctx, "/services/cart", w)
	require.NoError(t, err)
	_, _, err = tree.ExistsW(ctx, "/later", w)
	require.NoError(t, err)

	require.NoError(t, registry.NewRecords(tree, registry.Options{}).Deregister(ctx, "cart", "c1"))
	<-registration.Done()
	put(t, tree, "/later", "")
	for _, want := range []watch.Event{{Type: watch.ChildrenChanged, Path: "/services/cart"}, {Type: watch.Created, Path: "/later"}} {
		event, err := w.Next(ctx)
		require.NoError(t, err)
		require.Equal(t, want, event)
	}
}

func TestPagesListEveryMatchingChildOnceInOrder(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, server.Config{}).Host()
	var ops []client.Op
	var want []string
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(2000) {
		name := fmt.Sprint(n)
		if ops = append(ops, client.CreateOp("/p/"+name, nil, withParents)); strings.Contains(name, "7") {
			want = append(want, name)
		}
	}
	_, err := h.Tree(anyone).Multi(t.Context(), ops...)
	require.NoError(t, err)
	slices.Sort(want)
	for _, limit := range []int{1, 17, len(want) / 2, len(want), 0} {
		var got []string
		for q, page := (host.PageQuery{Contains: "7", Limit: limit}), (host.Page{More: true}); page.More; q.After = got[len(got)-1] {
			h.Read(anyone, func(v host.View) { page, err = v.Page("/p", q) })
			require.NoError(t, err)
			require.NotEmpty(t, page.Names)
			require.Equal(t, len(want), page.Matches)
			got = append(got, page.Names...)
		}
		require.Equal(t, want, got)
	}
}

// mirror is a cache as a face would keep it.
type mirror struct {
	host.Subscription
	mu     sync.Mutex
	nodes  map[string]string
	resets int
}

func describe(n host.Node) string {
	return fmt.Sprint(string(n.Data[:min(len(n.Data), 8)]), n.Stat.Mzxid, n.ACL)
}

func newMirror(h host.Host, path string) *mirror {
	m := &mirror{}
	m.Subscription = h.Subscribe(path, host.WithContents, func(b host.Batch) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if b.Reset {
			m.nodes, m.resets = map[string]string{}, m.resets+1
		}
		for _, c := range b.Changes {
			if m.nodes[c.Path] = describe(c.Node); c.Kind == host.Deleted {
				delete(m.nodes, c.Path)
			}
		}
	})
	return m
}

func (m *mirror) requireEqualToTree(t *testing.T, h host.Host, top string) {
	t.Helper()
	require.NoError(t, m.CatchUp(t.Context()))
	want := map[string]string{}
	h.Read(host.System(), func(v host.View) {
		var walk func(host.Node)
		walk = func(n host.Node) {
			want[n.Path] = describe(n)
			children, _ := v.Children(n.Path)
			for child := range children {
				walk(child)
			}
		}
		if n, err := v.Get(top); err == nil {
			walk(n)
		}
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	require.Equal(t, want, maps.Clone(m.nodes))
}

func TestACacheThatHasCaughtUpEqualsTheTree(t *testing.T) {
	t.Parallel()
	h, random := hosttest.Start(t, server.Config{}).Host(), rand.New(rand.NewPCG(3, 4))
	tree := h.Tree(host.System())
	put(t, tree, "/s/early", "x")
	m := newMirror(h, "/s")
	path := func() string { return []string{"/s/a", "/s/b", "/s/a/x", "/s/a/y", "/sibling"}[random.IntN(5)] }
	applied := 0
	for i := range 400 {
		var ops []client.Op
		for range 1 + random.IntN(3) {
			data := fmt.Append(nil, i)
			ops = append(ops, []client.Op{client.CreateOp(path(), data, withParents), client.SetOp(path(), data, -1), client.DeleteOp(path(), -1)}[random.IntN(3)])
		}
		_, err := tree.Multi(t.Context(), ops...)
		if i%10 == 0 {
			_, err = tree.SetACL(t.Context(), path(), aliceOnly, -1)
		}
		if err == nil {
			applied++
		}
		m.requireEqualToTree(t, h, "/s")
	}
	require.Greater(t, applied, 50)
	require.Equal(t, 1, m.resets)
}

func TestAStalledSubscriberHoldsUpNoWriteAndStartsAgain(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, server.Config{}).Host()
	m := newMirror(h, "/s")
	require.NoError(t, m.CatchUp(t.Context()))
	m.mu.Lock()
	put(t, h.Tree(anyone), "/s/big", "")
	touches := slices.Repeat([]client.Op{client.SetOp("/s/big", nil, -1)}, 100)
	for range 2 { // each change counts as the data that its transaction left
		_, err := h.Tree(anyone).Multi(t.Context(), append(touches, client.SetOp("/s/big", make([]byte, 900_000), -1))...)
		require.NoError(t, err)
	}
	brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, m.CatchUp(brief), context.DeadlineExceeded)
	m.mu.Unlock()
	m.requireEqualToTree(t, h, "/s")
	require.Greater(t, m.resets, 1)
}

func TestASyncShowsEveryAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	e, ctx := hosttest.StartEnsemble(t, server.Config{}), t.Context()
	for i := range 24 {
		path, reader := fmt.Sprint("/n", i), e[(i+1)%3].Host()
		eventually(t, func() bool {
			_, err := e[i%3].Host().Tree(anyone).Create(ctx, path, nil, withParents)
			return err == nil || errors.Is(err, znode.ErrNodeExists)
		})
		for sync := [...]func(context.Context) error{reader.Sync, reader.SyncQuietly}[i%2]; sync(ctx) != nil; {
			e.Roles() // a loaded machine can cause an election
		}
		require.True(t, exists(reader, path))
	}
}

func TestAFacesSyncStaysOutOfTheLog(t *testing.T) {
	t.Parallel()
	s := hosttest.StartEnsemble(t, server.Config{})[0]
	diskSyncs := func() (n int) {
		var page strings.Builder
		require.NoError(t, s.WriteMetrics(&page))
		_, count, _ := strings.Cut(page.String(), "\nroost_fsync_duration_seconds_count ")
		_, err := fmt.Sscan(count, &n)
		require.NoError(t, err)
		return n
	}
	const calls = 200
	before := diskSyncs()
	for range calls {
		for s.Host().Sync(t.Context()) != nil { // an election logs a little
			eventually(t, func() bool { return !s.Host().Stale() })
		}
	}
	require.Less(t, diskSyncs()-before, calls/4)
}

func TestWithoutAQuorumFacesReadButDoNotWrite(t *testing.T) {
	t.Parallel()
	e, ctx := hosttest.StartEnsemble(t, server.Config{}), t.Context()
	leader, followers := e.Roles()
	h := leader.Host()
	id := grant(t, h, host.Terms{Class: host.Eureka, TTL: 3 * time.Second}, "/kept")
	granted := time.Now()
	leading, changed := h.Leading()
	require.True(t, leading)
	followers[0].Stop()
	followers[1].Stop()

	_, err := h.Tree(anyone).Create(ctx, "/maybe", nil, withParents)
	require.ErrorIs(t, err, host.ErrNoQuorum)
	<-changed
	require.True(t, h.Stale())
	_, err = h.Tree(anyone).Create(ctx, "/never", nil, withParents)
	require.ErrorIs(t, err, client.ErrNotSent)
	require.ErrorIs(t, h.Sync(ctx), host.ErrNoQuorum)
	require.ErrorIs(t, h.SyncQuietly(ctx), host.ErrNoQuorum)
	require.ErrorIs(t, h.Renew(ctx, id), host.ErrNoQuorum)
	require.ErrorIs(t, h.Renew(ctx, 12345), host.ErrNoQuorum, "it cannot know that there is none")
	require.Equal(t, 1, len(slices.DeleteFunc(h.Members(ctx), func(m host.Member) bool { return !m.Reachable })))

	time.Sleep(time.Until(granted.Add(3500 * time.Millisecond)))
	require.True(t, exists(h, "/kept"))
	followers[0].Restart()
	eventually(t, func() bool { return h.Renew(ctx, id) == nil })
	require.False(t, exists(h, "/never"))
}

func TestAnyMemberShowsAllMembersAndSessions(t *testing.T) {
	t.Parallel()
	e, ctx := hosttest.StartEnsemble(t, server.Config{}), t.Context()
	c, w := e[1].Client(), client.NewWatcher()
	defer w.Close()
	_, err := c.Create(ctx, "/mine", nil, client.CreateOptions{Mode: znode.Ephemeral})
	require.NoError(t, err)
	_, stat, err := c.GetW(ctx, "/mine", w)
	require.NoError(t, err)
	h := e[0].Host()
	grant(t, h, host.Terms{Class: host.Nacos, TTL: time.Minute}, "/leased")

	var roles []string
	members := h.Members(ctx)
	for i, m := range members {
		require.Equal(t, []any{uint32(i + 1), i == 0, true, e[i].Addr()}, []any{m.ID, m.Self, m.Reachable, m.ClientAddr})
		roles = append(roles, m.Role)
	}
	require.ElementsMatch(t, []string{"leader", "follower", "follower"}, roles)
	require.Equal(t, []int{1, 1, 1, 1}, []int{members[0].Sessions, members[0].Leases, members[1].Connections, members[1].Watches})

	_, err = h.Sessions(ctx, anyone)
	require.ErrorIs(t, err, znode.ErrNoAuth)
	require.ErrorIs(t, h.CloseSession(ctx, anyone, stat.EphemeralOwner), znode.ErrNoAuth)
	admin := e[0].Caller(host.Credentials{Token: e[0].AdminToken()})
	sessions, err := h.Sessions(ctx, admin)
	require.NoError(t, err)
	require.Len(t, sessions, 1)
	require.Equal(t, host.Session{
		ID: stat.EphemeralOwner, Member: 2, Timeout: 30 * time.Second, Ephemerals: 1, Paths: []string{"/mine"},
		Addr: "127.0.0.1:0", Connected: sessions[0].Connected, Watches: 1,
	}, sessions[0])

	require.NoError(t, h.CloseSession(ctx, admin, stat.EphemeralOwner))
	require.False(t, exists(h, "/mine"))
	require.ErrorIs(t, h.CloseSession(ctx, admin, stat.EphemeralOwner), znode.ErrSessionExpired)
}

func BenchmarkPageOf100000Children(b *testing.B) {
	h := hosttest.Start(b, server.Config{}).Host()
	for batch := range slices.Chunk(rand.Perm(100_000), 5000) {
		var ops []client.Op
		for _, n := range batch {
			ops = append(ops, client.CreateOp(fmt.Sprint("/p/child-", n), nil, withParents))
		}
		_, err := h.Tree(anyone).Multi(b.Context(), ops...)
		require.NoError(b, err)
	}
	for b.Loop() {
		h.Read(anyone, func(v host.View) { _, _ = v.Page("/p", host.PageQuery{Limit: 200}) })
	}
}

func TestASnapshotStartsSubscribersAgainAndBringsItsLeases(t *testing.T) {
	t.Parallel()
	e, terms := hosttest.StartEnsemble(t, server.Config{}), host.Terms{Class: host.Eureka, TTL: time.Hour}
	ended := grant(t, e[2].Host(), terms, "/s/ended")
	e[2].Stop()
	e.Roles()
	require.NoError(t, e[0].Host().Revoke(t.Context(), ended))
	for i := range 3 { // only whole segments of the log are dropped
		put(t, e[0].Host().Tree(anyone), fmt.Sprint("/filler", i), strings.Repeat("x", 900_000))
	}
	var last host.LeaseID
	for i := range 3 { // each clean stop takes a snapshot, and drops the log before the previous one
		e.Roles()
		last = grant(t, e[0].Host(), terms, fmt.Sprint("/s/", i))
		for _, s := range e[:2] {
			require.NoError(t, s.Host().Sync(t.Context()))
		}
		for _, s := range e[:2] {
			s.Stop()
		}
		if i < 2 {
			e[0].Restart()
			e[1].Restart()
		}
	}

	e[2].Restart()
	h, w := e[2].Host(), client.NewWatcher()
	defer w.Close()
	m := newMirror(h, "/s")
	m.requireEqualToTree(t, h, "/s")
	require.Contains(t, m.nodes, "/s/ended", "without a quorum it serves its last state")
	_, _, err := h.Tree(anyone).GetW(t.Context(), "/s/ended", w)
	require.NoError(t, err)
	e[0].Restart()
	e[1].Restart()
	e.Roles()

	m.requireEqualToTree(t, h, "/s")
	require.Equal(t, 2, m.resets)
	_, err = w.Next(t.Context())
	require.ErrorIs(t, err, client.ErrSessionLost)
	require.Equal(t, 3, h.LeaseStats(host.Eureka).Live)
	require.NoError(t, h.Renew(t.Context(), last))
	require.ErrorIs(t, h.Renew(t.Context(), ended), host.ErrNoLease)
}
