package client

import (
	"errors"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/watchqueue"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// watchTable holds a session's one-shot watches. The library cannot remove a
// watch, so there is one for each path and kind, shared by Watchers that can
// come and go.
type watchTable struct {
	mu      sync.Mutex
	watches map[watchKey]*sharedWatch
	closed  bool
}

type watchKey struct {
	path     string // as the server knows it
	children bool
}

type sharedWatch struct {
	table *watchTable
	key   watchKey
	turn  sync.Mutex // held across a read, so that only one sets the library's watch

	// Guarded by table.mu.
	readers  int             // calls that hold turn or wait for it
	link     *link           // where the watch was set; nil if it is not
	fired    <-chan zk.Event // the library's watch on link
	seen     mark            // the node as it was then
	watchers map[*Watcher]struct{}
}

// mark tells apart the states of a node that a watch fires between.
type mark struct {
	exists        bool
	czxid, latest int64 // latest is the Mzxid or, for a child watch, the Pzxid
}

func (s *sharedWatch) mark(v view) mark {
	if s.key.children {
		return mark{v.exists, v.stat.Czxid, v.stat.Pzxid}
	}
	return mark{v.exists, v.stat.Czxid, v.stat.Mzxid}
}

// read runs q, and has w told of the first change after it. With a nil w it
// only sets the watch for those who already wait.
func (t *watchTable) read(l *link, q *query, path string, w *Watcher) (view, error) {
	s := t.enter(watchKey{path, q.children})
	defer t.exit(s)
	t.mu.Lock()
	set := s.link == l
	t.mu.Unlock()
	if set {
		// If it fires meanwhile we cannot tell whether that was before the
		// read, so we start over with a watch of our own.
		if v, err := q.on(l, path, false); err != nil || s.share(l, v, w) {
			return v, err
		}
	}
	v, err := q.on(l, path, true)
	if err != nil {
		return v, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.isDown() || t.closed { // too late for restore or close to find it
		return view{}, errLinkDown
	}
	if now := s.mark(v); s.link != nil && now != s.seen {
		s.fire(s.missed(now))
	}
	s.link, s.fired, s.seen = l, v.fired, s.mark(v)
	s.join(w)
	s.poll(l) // the event may have come straight after the reply
	return v, nil
}

func (t *watchTable) enter(key watchKey) *sharedWatch {
	t.mu.Lock()
	s := t.watches[key]
	if s == nil {
		if t.watches == nil {
			t.watches = map[watchKey]*sharedWatch{}
		}
		s = &sharedWatch{table: t, key: key, watchers: map[*Watcher]struct{}{}}
		t.watches[key] = s
	}
	s.readers++
	t.mu.Unlock()
	s.turn.Lock()
	return s
}

func (t *watchTable) exit(s *sharedWatch) {
	s.turn.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	s.readers--
	s.dropIfIdle()
}

// notify passes on an event that the library has taken from l.
func (t *watchTable) notify(l *link, path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, children := range [...]bool{false, true} {
		if s := t.watches[watchKey{path, children}]; s != nil {
			s.poll(l)
		}
	}
}

// restore sets the watches on a new link, and fires those whose nodes have
// changed. It reads each node, as the protocol's setWatches compares against
// one zxid for all of them, and misses changes if that has moved on.
func (t *watchTable) restore(l *link) error {
	type job struct {
		*sharedWatch
		query *query
	}
	var jobs []job
	t.mu.Lock()
	for _, s := range t.watches {
		switch {
		case s.link == l:
		case len(s.watchers) == 0:
			s.finish(watch.Event{}, nil)
		case s.key.children:
			jobs = append(jobs, job{s, childrenQuery})
		case s.seen.exists:
			jobs = append(jobs, job{s, getQuery})
		default:
			jobs = append(jobs, job{s, existsQuery})
		}
	}
	t.mu.Unlock()
	return fanout.Each(len(jobs), func(i int) error {
		s := jobs[i]
		l.calls.Add(1)
		_, err := t.read(l, s.query, s.key.path, nil)
		l.calls.Add(-1)
		if err == nil || errors.Is(err, errLinkDown) {
			return err
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		// After any other refusal, the watchers' own next read will meet it.
		s.fire(s.missed(mark{exists: !errors.Is(err, znode.ErrNoNode), czxid: s.seen.czxid}))
		return nil
	})
}

// close ends every watch with err.
func (t *watchTable) close(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, s := range t.watches {
		s.finish(watch.Event{}, err)
	}
}

// share adds w to the watch if it is still set and has seen what v shows. A
// server uses up a watch silently when an ACL hides the change.
func (s *sharedWatch) share(l *link, v view, w *Watcher) bool {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	ok := s.link == l && s.seen == s.mark(v)
	if ok {
		s.join(w)
	}
	return ok
}

// Leave implements watchqueue.Source.
func (s *sharedWatch) Leave(q *watchqueue.Queue) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	delete(s.watchers, (*Watcher)(q))
}

// The methods below need table.mu.

func (s *sharedWatch) join(w *Watcher) {
	if w != nil && w.queue().Expect(s) {
		s.watchers[w] = struct{}{}
	}
}

func (s *sharedWatch) poll(l *link) {
	if s.link != l {
		return
	}
	select {
	case event := <-s.fired:
		if event.Type > 0 { // and not the library stopping
			s.fire(watch.Type(event.Type))
		}
	default:
	}
}

// missed returns the event that would have announced the change from seen to now.
func (s *sharedWatch) missed(now mark) watch.Type {
	switch {
	case !s.seen.exists:
		return watch.Created
	case !now.exists, now.czxid != s.seen.czxid:
		return watch.Deleted
	case s.key.children:
		return watch.ChildrenChanged
	}
	return watch.DataChanged
}

func (s *sharedWatch) fire(change watch.Type) {
	if s.link != nil {
		s.finish(watch.Event{Type: change, Path: s.link.session.relative(s.key.path)}, nil)
	}
}

func (s *sharedWatch) finish(event watch.Event, err error) {
	for w := range s.watchers {
		w.queue().Finish(s, event, err)
	}
	clear(s.watchers)
	s.link, s.fired = nil, nil
	s.dropIfIdle()
}

func (s *sharedWatch) dropIfIdle() {
	if s.link == nil && s.readers == 0 {
		delete(s.table.watches, s.key)
	}
}
