package client

import (
	"context"

	"github.com/roost/roost/internal/watchqueue"
	"github.com/roost/roost/watch"
)

// Watcher receives the events of one-shot watches, any number of them, in the
// order they happened. Each watch gives one event, even for a change made while
// the client was reconnecting, so no more events can wait than watches were set.
type Watcher watchqueue.Queue

// NewWatcher returns a Watcher to pass to GetW, ExistsW and ChildrenW.
func NewWatcher() *Watcher { return (*Watcher)(watchqueue.New()) }

// Next waits for the next event. If a session ends with watches of w unfired,
// Next returns ErrSessionLost or ErrClosed once, after the earlier events: read
// the nodes again. One goroutine at a time may call it.
func (w *Watcher) Next(ctx context.Context) (watch.Event, error) {
	for {
		if event, ok, err := w.poll(); ok || err != nil {
			return event, err
		}
		select {
		case <-w.queue().Ready():
		case <-ctx.Done():
			return watch.Event{}, ctx.Err()
		}
	}
}

// Close gives up the watches that have not fired. Next then returns ErrClosed.
func (w *Watcher) Close() { w.queue().Close() }

func (w *Watcher) poll() (event watch.Event, ok bool, err error) { return w.queue().Poll(ErrClosed) }

func (w *Watcher) queue() *watchqueue.Queue { return (*watchqueue.Queue)(w) }
