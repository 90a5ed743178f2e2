package nacos

import (
	"context"
	"sync"

	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
)

// topics passes the host's changes on to those who listen to each document. Its
// mutex guards every listener too.
type topics struct {
	start  sync.Once
	mu     sync.Mutex
	byPath map[string]*topic
}

// topic is a document that somebody listens to.
type topic struct {
	path      string
	interests map[*interest]bool

	hashing sync.Mutex
	mzxid   int64
	md5     string // as of mzxid
}

// interest is one listener's in one document.
type interest struct {
	listener *listener
	key      docKey
	topic    *topic
	caller   *host.Caller
	md5      string // what its client has, or was last told to fetch
}

// listener is one connection or long poll.
type listener struct {
	f         *Face
	wake      chan struct{} // has a value when changes may have something to say
	interests map[docKey]*interest
	touched   map[*interest]bool
	unheeded  map[*interest]int // the reminders that are left, until its client listens again
	closed    bool
}

func (t *topics) find(path string) *topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byPath[path]
}

func (t *topics) apply(batch host.Batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if batch.Reset {
		for _, topic := range t.byPath {
			topic.touch()
		}
	}
	for i := range batch.Changes {
		if topic := t.byPath[batch.Changes[i].Path]; topic != nil {
			topic.touch()
		}
	}
}

func (t *topic) touch() {
	for i := range t.interests {
		i.listener.touched[i] = true
		select {
		case i.listener.wake <- struct{}{}:
		default:
		}
	}
}

// digest hashes each version once, however many listen. t may be nil.
func (t *topic) digest(node *host.Node) string {
	if t == nil || len(node.Data) == 0 {
		return digest(node.Data)
	}
	t.hashing.Lock()
	defer t.hashing.Unlock()
	if t.mzxid != node.Stat.Mzxid || t.md5 == "" {
		t.mzxid, t.md5 = node.Stat.Mzxid, digest(node.Data)
	}
	return t.md5
}

func (f *Face) newListener() *listener {
	return &listener{f: f, wake: make(chan struct{}, 1), interests: map[docKey]*interest{}, touched: map[*interest]bool{}, unheeded: map[*interest]int{}}
}

// listen follows a document, and reports whether it already differs from md5.
func (l *listener) listen(caller *host.Caller, key docKey, md5 string) (changed bool, _ error) {
	path, err := key.path()
	if err != nil {
		return false, err
	}
	if len(md5) > maxName {
		return false, badRequest("the md5 of %s is too long", key.DataID)
	}
	t := &l.f.topics
	t.start.Do(func() {
		l.f.host.Subscribe(config.DefaultRoot, host.FromNow, t.apply)
		l.f.host.Subscribe(directory.GroupDocumentsRoot, host.FromNow, t.apply)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.closed {
		return false, errNotSetUp
	}
	i := l.interests[key]
	if i == nil {
		if err := l.f.reserve(len(l.interests)); err != nil {
			return false, err
		}
		if t.byPath == nil {
			t.byPath = map[string]*topic{}
		}
		if t.byPath[path] == nil {
			t.byPath[path] = &topic{path: path, interests: map[*interest]bool{}}
		}
		i = &interest{listener: l, key: key, topic: t.byPath[path]}
		l.interests[key], i.topic.interests[i] = i, true
	}
	i.caller, i.md5 = caller, md5
	delete(l.unheeded, i)
	return i.look(), nil
}

// listenToAll returns those of docs that differ already. Most calls find none, and need
// not catch up: if this member is behind, the news follows as it comes.
func (l *listener) listenToAll(ctx context.Context, caller *host.Caller, docs []held) ([]docKey, error) {
	for caughtUp := false; ; caughtUp = true {
		changed := []docKey{}
		for _, doc := range docs {
			if differs, err := l.listen(caller, doc.docKey, doc.MD5); err != nil {
				return nil, err
			} else if differs {
				changed = append(changed, doc.docKey)
			}
		}
		if caughtUp || len(changed) == 0 && !l.f.host.Stale() {
			return changed, nil
		}
		if err := l.f.catchUp(ctx); err != nil {
			return nil, err
		}
	}
}

// look reports whether the client must fetch the document. One that it may not
// read never changes, so nobody can test guesses at its content.
func (i *interest) look() (changed bool) {
	node, err := i.listener.f.node(i.caller, i.topic.path)
	if err != nil {
		return false
	}
	had := i.md5
	i.md5 = i.topic.digest(&node)
	return i.md5 != had
}

// changes returns the documents that have changed since the client was last told.
func (l *listener) changes() (changed []docKey) {
	l.f.topics.mu.Lock()
	defer l.f.topics.mu.Unlock()
	for i := range l.touched {
		if i.look() {
			changed, l.unheeded[i] = append(changed, i.key), maxReminders
		}
	}
	clear(l.touched)
	return changed
}

// reminders returns the changes after which the client has not listened again.
func (l *listener) reminders() (changed []docKey) {
	l.f.topics.mu.Lock()
	defer l.f.topics.mu.Unlock()
	for i := range l.unheeded {
		changed = append(changed, i.key)
		if l.unheeded[i]--; l.unheeded[i] == 0 {
			delete(l.unheeded, i)
		}
	}
	return changed
}

func (l *listener) forget(key docKey) {
	l.f.topics.mu.Lock()
	defer l.f.topics.mu.Unlock()
	if i := l.interests[key]; i != nil {
		l.drop(i)
	}
}

func (l *listener) close() {
	l.f.topics.mu.Lock()
	defer l.f.topics.mu.Unlock()
	l.closed = true
	for _, i := range l.interests {
		l.drop(i)
	}
}

func (l *listener) drop(i *interest) {
	delete(l.interests, i.key)
	delete(l.touched, i)
	delete(l.unheeded, i)
	if delete(i.topic.interests, i); len(i.topic.interests) == 0 {
		delete(l.f.topics.byPath, i.topic.path)
	}
	l.f.followed.Add(-1)
}
