package client

import (
	"context"
	"sync"

	"github.com/roost/roost/watch"
)

// Watcher receives the events of one-shot watches, any number of them, in the
// order they happened. Each watch gives one event, even for a change made while
// the client was reconnecting, so no more events can wait than watches were set.
type Watcher struct {
	ready chan struct{} // has a value if events or err may be set

	mu      sync.Mutex
	events  []watch.Event
	watches map[WatchSource]struct{} // those still to fire; nil once closed
	err     error
}

// NewWatcher returns a Watcher to pass to GetW, ExistsW and ChildrenW.
func NewWatcher() *Watcher {
	return &Watcher{ready: make(chan struct{}, 1), watches: map[WatchSource]struct{}{}}
}

// Next waits for the next event. If a session ends with watches of w unfired,
// Next returns ErrSessionLost or ErrClosed once, after the earlier events: read
// the nodes again. One goroutine at a time may call it.
func (w *Watcher) Next(ctx context.Context) (watch.Event, error) {
	for {
		if event, ok, err := w.poll(); ok || err != nil {
			return event, err
		}
		select {
		case <-w.ready:
		case <-ctx.Done():
			return watch.Event{}, ctx.Err()
		}
	}
}

// Close gives up the watches that have not fired. Next then returns ErrClosed.
func (w *Watcher) Close() {
	w.mu.Lock()
	watches := w.watches
	w.watches, w.events = nil, nil
	w.mu.Unlock()
	for source := range watches {
		source.Leave(w)
	}
	signal(w.ready)
}

func (w *Watcher) poll() (event watch.Event, ok bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.watches == nil:
		return event, false, ErrClosed
	case len(w.events) > 0:
		event, w.events = w.events[0], w.events[1:]
		return event, true, nil
	}
	err, w.err = w.err, nil
	return event, false, err
}

// WatchSource is a watch as an implementation of Tree keeps it. Only those need
// it, with Expect and Finish.
type WatchSource interface {
	// Leave is called if w is closed before the watch has finished.
	Leave(w *Watcher)
}

// Expect notes that source will report to w, unless w is closed.
func (w *Watcher) Expect(source WatchSource) (open bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watches != nil {
		w.watches[source] = struct{}{}
	}
	return w.watches != nil
}

// Finish ends one of w's watches with an event, or with err if that is set.
func (w *Watcher) Finish(source WatchSource, event watch.Event, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.watches, source)
	if err != nil {
		w.err = err
	} else {
		w.events = append(w.events, event)
	}
	signal(w.ready)
}
