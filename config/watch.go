package config

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/roost/roost/client"
)

// A change of ACL fires no watch, and a change that an ACL hides uses one up in
// silence. So a source is read again after retryPause if it was refused, and else
// after recheckPause.
const (
	retryPause   = time.Second
	recheckPause = time.Minute
)

// Changes yields a source's settings now, and again whenever they differ. Changes in
// quick succession may be merged. It lasts through reconnects and lost sessions.
//
// A version that cannot be read, parsed or resolved is yielded as an error, once, and
// the sequence goes on. It ends after the error of ctx, or client.ErrClosed.
func Changes(ctx context.Context, tree client.Tree, source Source) iter.Seq2[*Values, error] {
	return func(yield func(*Values, error) bool) {
		var last *Values
		var lastFault string
		step := func() bool {
			w := client.NewWatcher()
			defer w.Close()
			var values *Values
			pause := retryPause
			nodes, err := source.read(ctx, tree, w)
			switch {
			case err == nil:
				pause = recheckPause
				values, err = merge(nodes, source.Profiles)
			case ctx.Err() != nil || errors.Is(err, client.ErrClosed):
				yield(nil, err)
				return false
			}
			var news bool
			if err != nil {
				news, last, lastFault = err.Error() != lastFault, nil, err.Error()
			} else {
				news, last, lastFault = last == nil || !last.equal(values), values, ""
			}
			if news && !yield(values, err) {
				return false
			}
			wait, cancel := context.WithTimeout(ctx, pause)
			defer cancel()
			_, _ = w.Next(wait) // however the wait ends, the next read tells
			return true
		}
		for more := true; more; {
			more = step()
		}
	}
}

// Live is settings that are kept up to date. It is safe for concurrent use.
type Live[T any] struct {
	state atomic.Pointer[liveState[T]]
	stop  context.CancelFunc
	done  chan struct{}
}

type liveState[T any] struct {
	value T
	err   error
}

// Watch binds a source's settings to a T, as Bind does, and keeps doing so until Close.
// It fails if the settings are not good now. ctx has no effect once it has returned.
//
// onChange, unless it is nil, is called with each later value, one call at a time. If
// a version is rejected, it is called with the last good value and the reason, and
// again with no error once that is mended.
func Watch[T any](ctx context.Context, tree client.Tree, source Source, onChange func(T, error)) (*Live[T], error) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx)) //nolint:gosec // Close calls stop.
	l, first := &Live[T]{stop: stop, done: make(chan struct{})}, make(chan error, 1)
	go func() {
		defer close(l.done)
		for values, err := range Changes(life, tree, source) {
			now, before := &liveState[T]{err: err}, l.state.Load()
			if err == nil {
				now.value, now.err = Bind[T](values)
			}
			switch {
			case life.Err() != nil:
				return
			case before == nil:
				l.state.Store(now)
				if first <- now.err; now.err != nil {
					return
				}
				continue
			case now.err != nil:
				now.value = before.value
			case before.err == nil && reflect.DeepEqual(now.value, before.value):
				continue
			}
			if l.state.Store(now); onChange != nil {
				onChange(now.value, now.err)
			}
		}
	}()
	var err error
	select {
	case err = <-first:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Get returns the last good value, also while the servers are out of reach. Its maps,
// slices and pointers are shared between callers, who must not modify them.
func (l *Live[T]) Get() T { return l.state.Load().value }

// Err says why the newest version was rejected. It is nil if Get returns that version.
func (l *Live[T]) Err() error { return l.state.Load().err }

// Close stops the updates, and waits for a running onChange, which must not call it.
func (l *Live[T]) Close() {
	l.stop()
	<-l.done
}
