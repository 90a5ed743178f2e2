// Package watchqueue is the inside of a client.Watcher: the side that the
// implementations of client.Tree, in the client and in the server, report to.
// A *client.Watcher converts to a *Queue.
package watchqueue

import (
	"sync"

	"github.com/roost/roost/watch"
)

// Queue holds the events of one-shot watches until they are taken. It is safe for
// concurrent use. The zero value is closed.
type Queue struct {
	ready chan struct{}

	mu      sync.Mutex
	events  []watch.Event
	watches map[Source]struct{} // those still to fire; nil once closed
	err     error
}

// Source is a watch as an implementation of client.Tree keeps it.
type Source interface {
	// Leave is called if q is closed before the watch has finished.
	Leave(q *Queue)
}

// New returns an open queue.
func New() *Queue {
	return &Queue{ready: make(chan struct{}, 1), watches: map[Source]struct{}{}}
}

// Expect notes that source will report to q, unless q is closed.
func (q *Queue) Expect(source Source) (open bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.watches != nil {
		q.watches[source] = struct{}{}
	}
	return q.watches != nil
}

// Finish ends one of q's watches with an event, or with err if that is set.
func (q *Queue) Finish(source Source, event watch.Event, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.watches, source)
	if err != nil {
		q.err = err
	} else {
		q.events = append(q.events, event)
	}
	q.wake()
}

// Poll takes the oldest event. If there is none it returns the error that a watch
// ended with, once. Once q is closed it returns ifClosed.
func (q *Queue) Poll(ifClosed error) (event watch.Event, ok bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.watches == nil:
		return event, false, ifClosed
	case len(q.events) > 0:
		event, q.events = q.events[0], q.events[1:]
		return event, true, nil
	}
	err, q.err = q.err, nil
	return event, false, err
}

// Ready has a value when Poll may have something new.
func (q *Queue) Ready() <-chan struct{} { return q.ready }

// Close drops the events, and leaves the watches that have not fired.
func (q *Queue) Close() {
	q.mu.Lock()
	watches := q.watches
	q.watches, q.events = nil, nil
	q.mu.Unlock()
	for source := range watches {
		source.Leave(q)
	}
	q.wake()
}

func (q *Queue) wake() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}
