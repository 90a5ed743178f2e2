package conformance

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Client tests package client.
func Client(t *testing.T, target Target) {
	run(t, target,
		nodesKeepDataAndVersions, everyCreateModeMakesItsKind, badCallsAreNotSent, parentsAreMadeOnRequest,
		transactionsAreAllOrNothing, chrootIsHiddenFromPathsAndEvents, credentialsLastThroughReconnectAndExpiry,
		badCredentialsFailConnect, oversizeRequestsKeepTheConnection, oversizeRepliesKeepTheConnection,

		lossIsAnnouncedBeforeExpiryWithNoServer, lostSessionNeverRunsAnotherCall, sessionSurvivesAReconnect,
		silentLinkIsReplacedInTime, heartbeatsKeepAnIdleSession, callsReturnWhenTheirContextEnds,
		abandonedWriteKeepsItsBytesAndItsPlace, lostReplyIsUnknownAndNotRetried, readsAreRetried,
		everyStateChangeIsReported, silentAndUnresolvableServersAreSkipped, closeReconnectsToEndTheSession,
		closeReportsWhenNoServerHeardIt, abandonedSessionIsClosedOnReturn,

		oneShotWatchesFireOnce, watchersShareOneServerWatch, changesMadeOfflineFire, watchSurvivesACutWhileRestoring,
		watchersHearOfALostSession, watchRecoversFromAHiddenChange, childWatchNeedsNoNode, nodeCreatedBetweenTwoReadsIsSeen,
		nodeWatchLastsThroughExpiry, treeWatchOrdersParentsAndChildren, continuousWatchesEndWithTheirCause,
		hiddenNodeIsShownOnceItsACLAllows,
	)
	run(t, target, concurrentCallersGetTheirOwnReplies, deleteAllRemovesAnyShape, treeWatchConvergesUnderFaults)
}

func nodesKeepDataAndVersions(e *env) {
	c := e.connect()
	require.Equal(e, "/a", e.create(c, "/a", "one"))
	_, err := c.Create(e.ctx, "/a", nil, client.CreateOptions{})
	require.ErrorIs(e, err, znode.ErrNodeExists)
	require.EqualError(e, err, "create /a: node already exists")
	require.True(e, client.Refused(err))

	stat, err := c.Set(e.ctx, "/a", []byte("two"), 0)
	require.NoError(e, err)
	data, read := e.get(c, "/a")
	require.Equal(e, "two", data)
	require.Equal(e, stat, read)
	require.EqualValues(e, 1, stat.Version)
	_, err = c.Set(e.ctx, "/a", nil, 0)
	require.ErrorIs(e, err, znode.ErrBadVersion)

	e.create(c, "/a/b", "")
	names, _, err := c.Children(e.ctx, "/a")
	require.NoError(e, err)
	require.Equal(e, []string{"b"}, names)
	require.ErrorIs(e, c.Delete(e.ctx, "/a", znode.AnyVersion), znode.ErrNotEmpty)
	require.NoError(e, c.Delete(e.ctx, "/a/b", 0))
	require.False(e, e.exists(c, "/a/b"))
	_, _, err = c.Get(e.ctx, "/a/b")
	require.ErrorIs(e, err, znode.ErrNoNode)

	for _, want := range [][]byte{nil, {}} {
		_, err = c.Set(e.ctx, "/a", want, znode.AnyVersion)
		require.NoError(e, err)
		got, _, err := c.Get(e.ctx, "/a")
		require.NoError(e, err)
		require.Equal(e, want, got, "null and empty data are kept apart")
	}
}

func everyCreateModeMakesItsKind(e *env) {
	c := e.connect()
	for mode := znode.Persistent; mode.Valid(); mode++ {
		options := client.CreateOptions{Mode: mode}
		if mode.IsTTL() {
			options.TTL = time.Hour
		}
		path := fmt.Sprintf("/%d/n", mode)
		options.Parents = client.PersistentParents
		made, err := c.CreateStat(e.ctx, path, []byte("x"), options)
		require.NoError(e, err)
		if mode.IsSequential() {
			path += "0000000000"
		}
		_, stat := e.get(c, path)
		require.Equal(e, client.Result{Path: path, Stat: stat}, made)
		require.Equal(e, mode.IsEphemeral(), stat.EphemeralOwner == e.conn(c).ID(), "mode %d", mode)
	}
	require.Equal(e, "/0/0000000001", e.createWith(c, "/0/", "", client.CreateOptions{Mode: znode.PersistentSequential}))

	// Only their removal tells these two from plain nodes.
	e.delete(c, e.create(c, "/4/n/child", ""))
	e.awaitGone(c, "/4/n")
	e.awaitGone(c, e.createWith(c, "/brief", "", client.CreateOptions{Mode: znode.TTL, TTL: time.Millisecond}))
}

func badCallsAreNotSent(e *env) {
	f := e.flaky(longSession)
	for _, options := range []client.CreateOptions{{Mode: 7}, {Mode: znode.TTL}, {TTL: time.Second}} {
		_, err := f.Create(e.ctx, "/a", nil, options)
		require.ErrorIs(e, err, client.ErrInvalidArgument)
		require.ErrorIs(e, err, client.ErrNotSent)
	}
	for _, options := range []client.CreateOptions{
		{Mode: znode.Container}, {Mode: znode.TTL, TTL: time.Second}, {Parents: client.PersistentParents},
	} {
		_, err := f.Multi(e.ctx, client.CreateOp("/a", nil, options))
		require.ErrorIs(e, err, client.ErrInvalidArgument)
	}
	for _, path := range []string{"", "a", "/a/", "/a//b", "/..", "/\x00"} {
		_, err := f.Create(e.ctx, path, nil, client.CreateOptions{})
		require.ErrorIs(e, err, znode.ErrInvalidPath)
		_, _, err = f.Get(e.ctx, path)
		require.ErrorIs(e, err, znode.ErrInvalidPath)
	}
	_, err := f.Create(e.ctx, "/.", nil, client.CreateOptions{Mode: znode.PersistentSequential})
	require.ErrorIs(e, err, znode.ErrInvalidPath)
	require.ErrorIs(e, err, client.ErrNotSent)
	require.Zero(e, f.proxy.Count(testproxy.OpCreate)+f.proxy.Count(testproxy.OpMulti)+f.proxy.Count(testproxy.OpGetData))
}

func parentsAreMadeOnRequest(e *env) {
	c := e.connect()
	_, err := c.Create(e.ctx, "/a/b/c", nil, client.CreateOptions{})
	require.ErrorIs(e, err, znode.ErrNoNode)

	proxy := testproxy.Start(e, e.target)
	inner := e.connectWith(client.Config{Servers: proxy.Addr() + e.root + "/missing/chroot"})
	_, err = inner.Create(e.ctx, "/a/b/c", nil, client.CreateOptions{Parents: client.ContainerParents})
	require.NoError(e, err)
	e.delete(inner, "/a/b/c")
	e.awaitGone(c, "/missing/chroot/a")
	require.True(e, e.exists(c, "/missing/chroot"))
}

func transactionsAreAllOrNothing(e *env) {
	c := e.connect()
	e.create(c, "/old", "")
	results, err := c.Multi(e.ctx,
		client.CheckOp("/old", 0),
		client.CreateOp("/new-", []byte("x"), client.CreateOptions{Mode: znode.PersistentSequential}),
		client.SetOp("/old", []byte("y"), 0))
	require.NoError(e, err)
	require.Equal(e, "/new-0000000001", results[1].Path)
	require.EqualValues(e, 1, results[2].Stat.Version)

	_, err = c.Multi(e.ctx, client.DeleteOp(results[1].Path, 0), client.CheckOp("/old", 0), client.DeleteOp("/old", 1))
	require.ErrorIs(e, err, znode.ErrBadVersion)
	var fault *client.Error
	require.ErrorAs(e, err, &fault)
	require.Equal(e, 1, fault.Index)
	require.Equal(e, "/old", fault.Path)
	require.True(e, e.exists(c, results[1].Path))
}

func chrootIsHiddenFromPathsAndEvents(e *env) {
	inside, root := e.connect(), e.root
	e.root = ""
	outside := e.connect()
	w := client.NewWatcher()
	_, _, err := inside.ChildrenW(e.ctx, "/", w)
	require.NoError(e, err)
	_, _, err = inside.ExistsW(e.ctx, "/a", w)
	require.NoError(e, err)

	e.create(outside, root+"/a", "")

	e.expectEvents(w, watch.Event{Type: watch.Created, Path: "/a"}, watch.Event{Type: watch.ChildrenChanged, Path: "/"})
	require.Equal(e, "/0000000001", e.createWith(inside, "/", "", client.CreateOptions{Mode: znode.PersistentSequential}))
	require.True(e, e.exists(outside, root+"/0000000001"))
}

func privateACL() []znode.ACL {
	return []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID("app:secret")}}
}

func privateCredential() client.Credential { return client.Digest("app", "secret") }

func (e *env) setACL(t client.Tree, path string, acl []znode.ACL) {
	e.Helper()
	_, err := t.SetACL(e.ctx, path, acl, znode.AnyVersion)
	require.NoError(e, err)
}

func credentialsLastThroughReconnectAndExpiry(e *env) {
	f, stranger := e.flaky(shortSession, privateCredential()), e.connect()
	e.createWith(f, "/a", "private", client.CreateOptions{ACL: privateACL()})
	_, _, err := stranger.Get(e.ctx, "/a")
	require.ErrorIs(e, err, znode.ErrNoAuth)

	f.proxy.Cut()
	e.get(f, "/a")
	e.expire(f, func() {})
	acl, _, err := f.ACL(e.ctx, "/a")
	require.NoError(e, err)
	require.Equal(e, privateACL(), acl)

	e.setACL(f, "/a", znode.OpenACL())
	e.get(stranger, "/a")
}

func badCredentialsFailConnect(e *env) {
	_, err := client.Connect(e.ctx, client.Config{
		Servers: testproxy.Start(e, e.target).Addr(), Credentials: []client.Credential{{Scheme: "unheard-of"}},
	})
	require.ErrorIs(e, err, znode.ErrAuthFailed)
	require.ErrorContains(e, err, "unheard-of")
}

func oversizeRequestsKeepTheConnection(e *env) {
	f := e.flaky(longSession)
	e.create(f, "/a", "")
	path := 4 + len(e.root+"/a")
	const acl = 4 + 4 + 4 + len("world") + 4 + len("anyone")
	for _, call := range []struct {
		overhead int
		do       func(data []byte) error
	}{
		{8 + path + 4 + 4, func(data []byte) error {
			_, err := f.Set(e.ctx, "/a", data, znode.AnyVersion)
			return err
		}},
		{8 + path + 4 + acl + 4, func(data []byte) error {
			_, err := f.Create(e.ctx, "/b", data, client.CreateOptions{})
			return err
		}},
		{8 + 9 + path + 4 + 4 + 9, func(data []byte) error {
			_, err := f.Multi(e.ctx, client.SetOp("/a", data, znode.AnyVersion))
			return err
		}},
	} {
		largest := client.DefaultMaxRequestSize - call.overhead
		err := call.do(make([]byte, largest+1))
		require.ErrorIs(e, err, client.ErrTooLarge)
		require.ErrorIs(e, err, client.ErrNotSent)
		require.ErrorContains(e, err, "1048575")
		require.NoError(e, call.do(make([]byte, largest)))
	}
	require.Empty(e, f.states)
}

func oversizeRepliesKeepTheConnection(e *env) {
	c := e.connect()
	e.create(c, "/list", "")
	const names = 20 // of 100 kB each: more than go-zookeeper's buffer
	for i := range names {
		e.create(c, fmt.Sprint("/list/", i, strings.Repeat("x", 100_000)), "")
	}
	children, _, err := c.Children(e.ctx, "/list")
	require.NoError(e, err)
	require.Len(e, children, names)

	changes := 0
	frugal := e.connectWith(client.Config{MaxReplySize: 1 << 20, OnState: func(client.State) { changes++ }})
	_, _, err = frugal.Children(e.ctx, "/list")
	require.ErrorIs(e, err, client.ErrTooLarge)
	require.ErrorContains(e, err, "1048576")
	require.True(e, e.exists(frugal, "/list"))
	require.Equal(e, 1, changes)
}

func concurrentCallersGetTheirOwnReplies(e *env) {
	c := e.connect()
	require.NoError(e, fanout.Each(1000, func(i int) error {
		ctx := e.ctx
		if i%2 == 0 {
			ctx = context.WithoutCancel(ctx) // which takes another path through the client
		}
		path, want := fmt.Sprint("/", i), bytes.Repeat([]byte{byte(i)}, i*7%5000+1)
		if _, err := c.Create(ctx, path, want, client.CreateOptions{}); err != nil {
			return err
		}
		got, _, err := c.Get(ctx, path)
		if err == nil && !bytes.Equal(got, want) {
			err = fmt.Errorf("%s has another node's data", path)
		}
		return err
	}))
}

// createMany makes the nodes, in order, with few requests.
func (e *env) createMany(t client.Tree, n int, node func(i int) (path string, data []byte)) {
	e.Helper()
	var ops []client.Op
	for i := range n {
		path, data := node(i)
		if ops = append(ops, client.CreateOp(path, data, client.CreateOptions{})); len(ops) == 250 || i == n-1 {
			_, err := t.Multi(e.ctx, ops...)
			require.NoError(e, err)
			ops = nil
		}
	}
}

func deleteAllRemovesAnyShape(e *env) {
	c, f := e.connect(), e.flaky(longSession)
	e.createMany(c, 1000, func(i int) (string, []byte) { return strings.Repeat("/d", i+1), nil })
	require.NoError(e, f.DeleteAll(e.ctx, "/d", nil))
	require.Less(e, f.proxy.Count(testproxy.OpDelete)+f.proxy.Count(testproxy.OpMulti), 20, "a chain costs no write for each level")

	const wide, deep, bushy = 3000, 100, 300
	e.create(c, "/top/wide", "")
	e.createMany(c, wide, func(i int) (string, []byte) { return fmt.Sprint("/top/wide/", i), nil })
	e.createMany(c, deep, func(i int) (string, []byte) { return "/top" + strings.Repeat("/d", i+1), nil })
	e.createMany(c, bushy, func(i int) (string, []byte) { return fmt.Sprint("/top/", i/3, strings.Repeat("/b", i%3)), nil })

	removed := 0
	require.NoError(e, c.DeleteAll(e.ctx, "/top", func(n int) { removed = n }))
	require.Equal(e, 2+wide+deep+bushy, removed)
	require.ErrorIs(e, c.DeleteAll(e.ctx, "/top", nil), znode.ErrNoNode)

	e.create(c, "/top", "")
	e.createMany(c, 500, func(i int) (string, []byte) { return fmt.Sprint("/top/", i), nil })
	interrupted := f.proxy.Once(testproxy.Reply(testproxy.OpMulti), cut)
	require.NoError(e, f.DeleteAll(e.ctx, "/top", nil))
	receive(e, interrupted)
	require.False(e, e.exists(c, "/top"))

	blind := client.CreateOptions{ACL: []znode.ACL{{Perms: znode.PermAll &^ znode.PermRead, Scheme: znode.SchemeWorld, ID: "anyone"}}}
	e.createWith(c, "/top/leaf", "", blind)
	require.NoError(e, c.DeleteAll(e.ctx, "/top", nil))
	e.create(c, e.createWith(c, "/top/parent", "", blind)+"/hidden", "")
	require.ErrorIs(e, c.DeleteAll(e.ctx, "/top", nil), znode.ErrNoAuth)
}
