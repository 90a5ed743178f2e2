package server

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/watchqueue"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

const (
	// maxFeedBytes bounds the changes that wait for one subscriber, each counted as
	// its path, its data and changeOverhead. Past it, the subscriber starts again.
	maxFeedBytes   = 64 << 20
	changeOverhead = 160
)

// feeds tells the faces of changes. It is guarded as Server.watches is.
type feeds struct {
	subtrees      watch.Table[*subscription]
	subscriptions map[*subscription]struct{}
	oneShots      watch.Table[*faceWatcher]
	watchers      map[*watchqueue.Queue]*faceWatcher

	reached []*subscription // the applier's scratch space
}

func (f *feeds) changed(st *state.State, ev watch.Event, acl []znode.ACL) {
	for _, fw := range f.oneShots.Fire(nil, ev) {
		f.fire(fw, ev, acl)
	}
	if ev.Type != watch.ChildrenChanged {
		kind := [...]host.ChangeKind{watch.Created: host.Created, watch.Deleted: host.Deleted, watch.DataChanged: host.DataChanged}[ev.Type]
		f.publish(st, kind, ev.Path, acl)
	}
}

func (f *feeds) aclChanged(st *state.State, path string) { f.publish(st, host.ACLChanged, path, nil) }

func (f *feeds) publish(st *state.State, kind host.ChangeKind, path string, acl []znode.ACL) {
	if f.reached = f.subtrees.Fire(f.reached[:0], watch.Event{Type: watch.DataChanged, Path: path}); len(f.reached) == 0 {
		return
	}
	defer clear(f.reached)
	change := host.Change{Kind: kind, Zxid: st.Zxid(), Node: host.Node{Path: strings.Clone(path), ACL: acl}}
	if kind != host.Deleted {
		ref := st.Tree().Find(path)
		if ref == znode.None {
			return // the same transaction removed it, which is announced next
		}
		change.Node = nodeAt(st.Tree(), ref, change.Path)
	}
	for _, sub := range f.reached {
		sub.push(&change)
	}
}

// reset follows the install of a snapshot, which skips changes.
func (f *feeds) reset() {
	for sub := range f.subscriptions {
		sub.push(nil)
	}
	for q, fw := range f.watchers {
		f.forget(fw)
		q.Finish(fw, watch.Event{}, client.ErrSessionLost)
	}
}

// subscription implements host.Subscription.
type subscription struct {
	host    *faceHost
	path    string
	start   host.Start
	watcher watch.Watcher[*subscription]
	wake    chan struct{}
	ctx     context.Context
	stop    context.CancelFunc

	// The applier changes these, and so does run under Server.mu's read lock.
	queue  []host.Change
	bytes  int
	missed bool

	pushed, handled atomic.Int64 // counts of calls of push
	mu              sync.Mutex
	progress        chan struct{} // closed when handled rises; made only if someone waits
}

func (h *faceHost) Subscribe(path string, start host.Start, handle func(host.Batch)) host.Subscription {
	sub := &subscription{host: h, path: path, start: start, wake: make(chan struct{}, 1)}
	sub.watcher.Owner = sub
	sub.ctx, sub.stop = context.WithCancel(h.closing)
	sub.push(nil)
	h.withFeeds(func(f *feeds) {
		if f.subscriptions == nil {
			f.subscriptions = map[*subscription]struct{}{}
		}
		f.subscriptions[sub] = struct{}{}
		f.subtrees.Add(&sub.watcher, path, watch.Recursive)
	})
	go sub.run(handle)
	return sub
}

func (h *faceHost) withFeeds(do func(*feeds)) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	h.watchMu.Lock()
	defer h.watchMu.Unlock()
	do(&h.feeds)
}

// push queues a change. A nil one makes the subscriber start again.
func (sub *subscription) push(change *host.Change) {
	if change == nil || sub.missed || sub.bytes > maxFeedBytes {
		sub.queue, sub.bytes, sub.missed = nil, 0, true
	} else {
		sub.queue, sub.bytes = append(sub.queue, *change), sub.bytes+changeOverhead+len(change.Path)+len(change.Data)
	}
	sub.pushed.Add(1)
	select {
	case sub.wake <- struct{}{}:
	default:
	}
}

func (sub *subscription) run(handle func(host.Batch)) {
	defer sub.host.withFeeds(func(f *feeds) {
		delete(f.subscriptions, sub)
		f.subtrees.RemoveAll(&sub.watcher)
	})
	for {
		select {
		case <-sub.wake:
		case <-sub.ctx.Done():
		}
		if sub.ctx.Err() != nil {
			return
		}
		batch, pushed := sub.take()
		if pushed == sub.handled.Load() {
			continue // the last batch took what this wake-up was for
		}
		handle(batch)
		sub.mu.Lock()
		if sub.handled.Store(pushed); sub.progress != nil {
			close(sub.progress)
			sub.progress = nil
		}
		sub.mu.Unlock()
	}
}

// take shuts the applier out, so a batch never ends inside a transaction.
func (sub *subscription) take() (batch host.Batch, pushed int64) {
	h := sub.host
	h.mu.RLock()
	defer h.mu.RUnlock()
	batch = host.Batch{Reset: sub.missed, Changes: sub.queue, Zxid: h.state.Zxid()}
	sub.queue, sub.bytes, sub.missed = nil, 0, false
	tree := h.state.Tree()
	if top := tree.Find(sub.path); batch.Reset && sub.start == host.WithContents && top != znode.None {
		size := 0
		for range tree.Subtree(top) {
			size++
		}
		batch.Changes = make([]host.Change, 0, size)
		for ref := range tree.Subtree(top) {
			node := nodeAt(tree, ref, tree.Path(ref))
			batch.Changes = append(batch.Changes, host.Change{Kind: host.Created, Zxid: node.Stat.Mzxid, Node: node})
		}
	}
	return batch, sub.pushed.Load()
}

func (sub *subscription) CatchUp(ctx context.Context) error {
	for target := sub.pushed.Load(); sub.handled.Load() < target; {
		sub.mu.Lock()
		if sub.progress == nil {
			sub.progress = make(chan struct{})
		}
		progress, done := sub.progress, sub.handled.Load() >= target
		sub.mu.Unlock()
		if done {
			break
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		case <-sub.ctx.Done():
			return client.ErrClosed
		}
	}
	return nil
}

func (sub *subscription) Close() { sub.stop() }

// faceWatcher is the one-shot watches of a client.Watcher.
type faceWatcher struct {
	host    *faceHost
	caller  *znode.Caller
	to      *watchqueue.Queue
	watches watch.Watcher[*faceWatcher]
}

// watch has w, unless it is nil, told once of a change. The caller holds Server.mu.
func (t *faceTree) watch(w *client.Watcher, path string, kind watch.Kind) {
	if w == nil {
		return
	}
	t.host.watchMu.Lock()
	defer t.host.watchMu.Unlock()
	f, q := &t.host.feeds, (*watchqueue.Queue)(w)
	fw := f.watchers[q]
	if fw == nil {
		fw = &faceWatcher{host: t.host, caller: t.caller, to: q}
		if fw.watches.Owner = fw; !q.Expect(fw) {
			return
		}
		if f.watchers == nil {
			f.watchers = map[*watchqueue.Queue]*faceWatcher{}
		}
		f.watchers[q] = fw
	}
	f.oneShots.Add(&fw.watches, path, kind)
}

func (f *feeds) fire(fw *faceWatcher, ev watch.Event, acl []znode.ACL) {
	if !fw.caller.May(znode.PermRead, acl) {
		return // used up in silence, as on the wire
	}
	fw.to.Finish(fw, watch.Event{Type: ev.Type, Path: strings.Clone(ev.Path)}, nil)
	if fw.watches.Bytes() == 0 || !fw.to.Expect(fw) {
		f.forget(fw)
	}
}

func (f *feeds) forget(fw *faceWatcher) {
	f.oneShots.RemoveAll(&fw.watches)
	delete(f.watchers, fw.to)
}

// Leave implements watchqueue.Source.
func (fw *faceWatcher) Leave(*watchqueue.Queue) { fw.host.withFeeds(func(f *feeds) { f.forget(fw) }) }
