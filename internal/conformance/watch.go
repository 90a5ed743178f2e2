package conformance

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// waitingEvents returns the events that w has now.
func (e *env) waitingEvents(w *client.Watcher) (events []watch.Event) {
	ended, cancel := context.WithCancel(e.ctx)
	cancel()
	for event, err := w.Next(ended); err == nil; event, err = w.Next(ended) {
		events = append(events, event)
	}
	return events
}

func (e *env) expectEvents(w *client.Watcher, want ...watch.Event) {
	e.Helper()
	for _, event := range want {
		got, err := w.Next(e.ctx)
		require.NoError(e, err)
		require.Equal(e, event, got)
	}
}

func (e *env) watchData(t client.Tree, path string, w *client.Watcher) {
	e.Helper()
	_, _, err := t.ExistsW(e.ctx, path, w)
	require.NoError(e, err)
}

func (e *env) watchList(t client.Tree, path string, w *client.Watcher) {
	e.Helper()
	_, _, err := t.ChildrenW(e.ctx, path, w)
	require.NoError(e, err)
}

func oneShotWatchesFireOnce(e *env) {
	c, w := e.connect(), client.NewWatcher()
	_, _, err := c.GetW(e.ctx, "/a", w)
	require.ErrorIs(e, err, znode.ErrNoNode)
	e.create(c, "/a", "")
	require.Empty(e, e.waitingEvents(w), "a read that fails sets no watch")

	e.watchData(c, "/a", w)
	e.watchList(c, "/a", w)
	e.set(c, "/a", "1")
	e.set(c, "/a", "2")
	e.delete(c, "/a")
	require.Equal(e, []watch.Event{{Type: watch.DataChanged, Path: "/a"}, {Type: watch.Deleted, Path: "/a"}},
		e.waitingEvents(w), "an event comes before the reply to the write that caused it")
}

func watchersShareOneServerWatch(e *env) {
	f := e.flaky(longSession)
	e.create(f, "/a", "")
	var kept []*client.Watcher
	for i := range 50 {
		w := client.NewWatcher()
		if e.watchData(f, "/a", w); i%2 == 0 {
			w.Close()
		} else {
			kept = append(kept, w)
		}
	}
	require.Equal(e, 1, f.proxy.Watches())
	e.set(f, "/a", "changed")
	for _, w := range kept {
		e.expectEvents(w, watch.Event{Type: watch.DataChanged, Path: "/a"})
	}

	e.watchData(f, "/a", kept[0])
	kept[0].Close()
	e.offline(f, func() {})
	require.Equal(e, 2, f.proxy.Watches(), "a watch that nobody wants is not restored")
}

func changesMadeOfflineFire(e *env) {
	f, other, w := e.flaky(longSession), e.connect(), client.NewWatcher()
	for _, path := range []string{"/changed", "/deleted", "/replaced", "/parent", "/same"} {
		e.create(other, path, "")
		e.watchData(f, path, w)
	}
	e.watchData(f, "/created", w)
	e.watchList(f, "/parent", w)

	e.offline(f, func() {
		e.set(other, "/changed", "x")
		e.delete(other, "/deleted")
		e.delete(other, "/replaced")
		e.create(other, "/replaced", "")
		e.create(other, "/created", "")
		e.create(other, "/parent/child", "")
	})

	require.ElementsMatch(e, []watch.Event{
		{Type: watch.DataChanged, Path: "/changed"}, {Type: watch.Deleted, Path: "/deleted"}, {Type: watch.Deleted, Path: "/replaced"},
		{Type: watch.Created, Path: "/created"}, {Type: watch.ChildrenChanged, Path: "/parent"},
	}, e.waitingEvents(w))
	e.set(other, "/same", "x")
	e.expectEvents(w, watch.Event{Type: watch.DataChanged, Path: "/same"})
}

// The first reconnect shows the client a zxid newer than the change, and fails
// before the changed node is looked at.
func watchSurvivesACutWhileRestoring(e *env) {
	f, other, w := e.flaky(longSession), e.connect(), client.NewWatcher()
	e.watchData(f, e.create(other, "/a", ""), w)
	e.watchData(f, e.create(other, "/b", ""), w)
	var interrupted <-chan struct{}
	e.offline(f, func() {
		e.set(other, "/a", "x")
		e.set(other, "/b", "x")
		replies := 0
		interrupted = f.proxy.Once(func(frame testproxy.Frame) bool {
			if !testproxy.Reply(testproxy.OpGetData)(frame) {
				return false
			}
			replies++
			return replies == 2
		}, cut)
	})
	receive(e, interrupted)
	require.ElementsMatch(e, []watch.Event{{Type: watch.DataChanged, Path: "/a"}, {Type: watch.DataChanged, Path: "/b"}}, e.waitingEvents(w))
}

func watchersHearOfALostSession(e *env) {
	f, w := e.flaky(shortSession), client.NewWatcher()
	e.watchData(f, "/a", w)
	f.proxy.Refuse()
	_, err := w.Next(e.ctx)
	require.ErrorIs(e, err, client.ErrSessionLost)

	f.proxy.Restore()
	e.watchData(f, "/a", w)
	require.NoError(e, f.Close(e.ctx))
	_, err = w.Next(e.ctx)
	require.ErrorIs(e, err, client.ErrClosed)
}

// A server uses up a watch without an event if an ACL hides the change. Later
// watchers must not be left sharing it.
func watchRecoversFromAHiddenChange(e *env) {
	c, owner := e.connect(), e.connectWith(client.Config{Credentials: []client.Credential{privateCredential()}})
	e.watchData(c, e.create(owner, "/a", ""), client.NewWatcher())
	e.setACL(owner, "/a", privateACL())
	e.set(owner, "/a", "hidden")
	e.setACL(owner, "/a", znode.OpenACL())

	w := client.NewWatcher()
	e.watchData(c, "/a", w)
	e.set(owner, "/a", "shown")
	e.expectEvents(w, watch.Event{Type: watch.DataChanged, Path: "/a"})
}

// updates returns a function that gives a continuous watch's next update, as text.
func (e *env) updates(sequence iter.Seq2[client.Update, error]) func() string {
	next := pull(e, sequence)
	signs := map[watch.Type]string{watch.Created: "+", watch.DataChanged: "~", watch.Deleted: "-"}
	return func() string {
		e.Helper()
		update := next()
		if update.Stale {
			return "stale"
		}
		var words []string
		for _, c := range update.Changes {
			words = append(words, strings.TrimSuffix(signs[c.Type]+c.Path+"="+string(c.Data), "="))
		}
		return strings.Join(words, " ")
	}
}

func childWatchNeedsNoNode(e *env) {
	c := e.connect()
	next := e.updates(c.WatchChildren(e.ctx, "/a/b"))
	require.Empty(e, next())
	for range 2 {
		e.create(c, "/a/b/x", "unread")
		e.create(c, "/a/b/y", "")
		require.Equal(e, "+/a/b/x +/a/b/y", next())
		require.NoError(e, c.DeleteAll(e.ctx, "/a", nil))
		require.Equal(e, "-/a/b/x -/a/b/y", next())
	}
}

func nodeCreatedBetweenTwoReadsIsSeen(e *env) {
	f, other := e.flaky(longSession), e.connect()
	f.proxy.Once(testproxy.Request(testproxy.OpExists), func() testproxy.Verdict {
		_, _ = other.Create(e.ctx, "/a", []byte("1"), client.CreateOptions{}) // checked by what the watch shows
		return testproxy.Pass
	})
	require.Equal(e, "+/a=1", e.updates(f.WatchNode(e.ctx, "/a"))())
}

func nodeWatchLastsThroughExpiry(e *env) {
	f, other := e.flaky(shortSession), e.connect()
	e.create(other, "/a", "1")
	next := e.updates(f.WatchNode(e.ctx, "/a"))
	require.Equal(e, "+/a=1", next())

	e.offline(f, func() { require.Equal(e, "stale", next()) })
	require.Empty(e, next())

	e.expire(f, func() {
		require.Equal(e, "stale", next())
		e.set(other, "/a", "2")
	})
	require.Equal(e, "~/a=2", next())
	e.delete(other, "/a")
	require.Equal(e, "-/a", next())
}

func treeWatchOrdersParentsAndChildren(e *env) {
	c := e.connect()
	e.create(c, "/t/a/b", "1")
	next := e.updates(c.WatchTree(e.ctx, "/t"))
	require.Equal(e, "+/t +/t/a +/t/a/b=1", next())
	e.set(c, "/t/a/b", "2")
	require.Equal(e, "~/t/a/b=2", next())

	require.NoError(e, c.DeleteAll(e.ctx, "/t/a", nil))
	e.create(c, "/t/a/c", "3")
	require.Equal(e, "-/t/a/b -/t/a +/t/a +/t/a/c=3", next())
}

func hiddenNodeIsShownOnceItsACLAllows(e *env) {
	c, owner := e.connect(), e.connectWith(client.Config{Credentials: []client.Credential{privateCredential()}})
	e.createWith(owner, "/t/a", "1", client.CreateOptions{ACL: privateACL()})
	e.create(owner, "/t/a/b", "2")
	next := e.updates(c.WatchTree(e.ctx, "/t"))
	require.Equal(e, "+/t +/t/a", next())

	e.setACL(owner, "/t/a", znode.OpenACL())
	require.Equal(e, "~/t/a=1 +/t/a/b=2", next())
	e.set(owner, "/t/a", "3")
	require.Equal(e, "~/t/a=3", next())
}

func continuousWatchesEndWithTheirCause(e *env) {
	c := e.connect()
	e.createWith(c, "/private", "", client.CreateOptions{ACL: privateACL()})
	last := func(updates iter.Seq2[client.Update, error], each func()) (err error) {
		for _, err = range updates {
			each()
		}
		return err
	}
	require.ErrorIs(e, last(c.WatchTree(e.ctx, "/private"), func() {}), znode.ErrNoAuth)
	require.ErrorIs(e, last(c.WatchTree(e.ctx, "bad"), func() {}), znode.ErrInvalidPath)
	require.ErrorIs(e, pull(e, c.WatchChildData(e.ctx, "/"))().Changes[0].Err, znode.ErrNoAuth, "a hidden child ends nothing")

	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	require.ErrorIs(e, last(c.WatchNode(ctx, "/"), cancel), context.Canceled)
	require.ErrorIs(e, last(c.WatchNode(e.ctx, "/"), func() { require.NoError(e, c.Close(e.ctx)) }), client.ErrClosed)
}

func treeWatchConvergesUnderFaults(e *env) {
	f, c := e.flaky(longSession), e.connect()
	want := map[string]string{}
	writer := background(func() error {
		random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // A seeded test.
		for step := range 600 {
			path, data := "/t", fmt.Sprint(step)
			for range random.IntN(4) {
				path += fmt.Sprint("/", random.IntN(2))
			}
			if random.IntN(60) == 0 {
				f.proxy.Cut()
			}
			var err error
			if _, exists := want[path]; !exists {
				_, err = c.Create(e.ctx, path, []byte(data), client.CreateOptions{})
			} else if random.IntN(3) == 0 {
				_, err = c.Set(e.ctx, path, []byte(data), znode.AnyVersion)
			} else if err = c.Delete(e.ctx, path, znode.AnyVersion); err == nil {
				delete(want, path)
				continue
			}
			if err == nil {
				want[path] = data
			} else if !client.Refused(err) {
				return err
			}
		}
		if _, exists := want["/t"]; !exists {
			want["/t"] = "" // made as a parent
		}
		want["/t/end"] = ""
		_, err := c.Create(e.ctx, "/t/end", nil, client.CreateOptions{Parents: client.PersistentParents})
		return err
	})

	got := map[string]string{}
	written := false
	for update, err := range f.WatchTree(e.ctx, "/t") {
		require.NoError(e, err, "the copy is %v", got)
		for _, change := range update.Changes {
			parent, _ := znode.Split(change.Path)
			_, known := got[change.Path]
			_, parentKnown := got[parent]
			require.Equal(e, change.Type != watch.Created, known, "%v", change)
			require.True(e, parentKnown || change.Path == "/t", "%v", change)
			if got[change.Path] = string(change.Data); change.Type == watch.Deleted {
				delete(got, change.Path)
			}
		}
		if _, ended := got["/t/end"]; ended && !written {
			require.NoError(e, receive(e, writer))
			written = true
		}
		if written && fmt.Sprint(got) == fmt.Sprint(want) {
			return
		}
	}
}
