package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// maxReadTries is how many connections may fail under one read. It ends the
// loop if the read itself is what makes servers hang up.
const maxReadTries = 10

// A request runs on one link and blocks until it is answered or the link fails.
// It may outlive its caller, so it shares no memory with it.
type request[T any] func(*link) (T, error)

// write sends a request of the given size once.
func write[T any](ctx context.Context, t *tree, size int, do request[T]) (T, error) {
	result, answered, err := send(ctx, t, size, do)
	if !answered && !errors.Is(err, ErrNotSent) {
		err = unknownOutcome(err)
	}
	return result, err
}

// read sends a request until it is answered.
func read[T any](ctx context.Context, t *tree, size int, do request[T]) (result T, err error) {
	for range maxReadTries {
		if result, _, err = send(ctx, t, size, do); !errors.Is(err, errLinkDown) || errors.Is(err, ErrNotSent) {
			return result, err
		}
	}
	return result, unknownOutcome(err)
}

func send[T any](ctx context.Context, t *tree, size int, do request[T]) (result T, answered bool, err error) {
	l, err := t.admit(ctx, requestHeaderSize+size)
	if err != nil {
		return result, false, notSent(err)
	}
	l.calls.Add(1)
	if ctx.Done() == nil {
		result, err = do(l)
		l.calls.Add(-1)
		return result, !errors.Is(err, errLinkDown), err
	}
	// The library's calls cannot be interrupted, so another goroutine waits.
	call := &struct {
		result T
		err    error
		done   chan struct{}
	}{done: make(chan struct{})}
	go func() {
		call.result, call.err = do(l)
		l.calls.Add(-1)
		close(call.done)
	}()
	select {
	case <-call.done:
		return call.result, !errors.Is(call.err, errLinkDown), call.err
	case <-ctx.Done():
		l.abandoned.add(call.done)
		return result, false, ctx.Err()
	}
}

// admit returns the link for a request of the given size.
func (t *tree) admit(ctx context.Context, size int) (*link, error) {
	if size > t.maxRequest {
		return nil, fmt.Errorf("request %w: it has %d bytes, and the limit is %d", ErrTooLarge, size, t.maxRequest)
	}
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		l, err := t.pick(ctx)
		if err != nil {
			return nil, err
		}
		settled := l.abandoned.pending()
		if settled == nil {
			return l, nil
		}
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
}

// abandonedCalls are those of a link that are unanswered and whose callers have
// left. New calls wait for them, which costs at most a round trip and does two
// things: no more can pile up than there were callers at one moment, and an
// abandoned write cannot overtake its caller's next one.
type abandonedCalls struct {
	mu      sync.Mutex
	count   int
	settled atomic.Pointer[chan struct{}] // nil while count is 0
}

func (a *abandonedCalls) add(done <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.count++; a.count == 1 {
		a.settled.Store(new(make(chan struct{})))
	}
	go func() {
		<-done
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.count--; a.count == 0 {
			close(*a.settled.Swap(nil))
		}
	}()
}

// pending returns nil, or a channel that is closed when none is left.
func (a *abandonedCalls) pending() <-chan struct{} {
	if settled := a.settled.Load(); settled != nil {
		return *settled
	}
	return nil
}
