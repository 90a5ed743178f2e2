package registry

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/roost/roost/client"
)

// Cache is a local copy of one service, kept up to date by watches. Through an
// outage it keeps the last good list, marked Stale. It is safe for concurrent use.
type Cache struct {
	service string
	balance Balance
	turn    *atomic.Uint64
	view    atomic.Pointer[view]
	cancel  context.CancelFunc
	done    chan struct{}
}

// view is replaced whole at each change.
type view struct {
	Snapshot
	picker   picker
	err      error // why the watch has stopped
	replaced chan struct{}
}

// Cache starts following a service, which need not exist yet. It returns at
// once, without waiting for the first list. Close it when it is no longer needed.
func (r *Registry) Cache(service string, balance Balance) *Cache {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cache{service: service, balance: balance, turn: newTurn(), cancel: cancel, done: make(chan struct{})}
	c.view.Store(&view{replaced: make(chan struct{})})
	go c.run(ctx, r)
	return c
}

// Snapshot returns the latest list, without waiting.
func (c *Cache) Snapshot() Snapshot { return c.view.Load().Snapshot }

// Wait returns the first snapshot from now on that is loaded and satisfies
// ready, or the first loaded one if ready is nil.
func (c *Cache) Wait(ctx context.Context, ready func(Snapshot) bool) (Snapshot, error) {
	v, err := c.wait(ctx, ready)
	return v.Snapshot, err
}

// Pick chooses an instance that is up, or returns ErrNoInstance. It waits only
// for the first list, picks from a stale one as from any other, and allocates
// nothing. Do not change the instance.
func (c *Cache) Pick(ctx context.Context) (*Instance, error) {
	v, err := c.wait(ctx, nil)
	if err != nil {
		return nil, err
	}
	if in := v.picker.pick(c.turn); in != nil {
		return in, nil
	}
	return nil, fmt.Errorf("service %s: %w", c.service, ErrNoInstance)
}

// Close stops the updates. The last list stays, marked Stale.
func (c *Cache) Close() {
	c.cancel()
	<-c.done
}

func (c *Cache) wait(ctx context.Context, ready func(Snapshot) bool) (*view, error) {
	for {
		v := c.view.Load()
		if v.Loaded && (ready == nil || ready(v.Snapshot)) {
			return v, nil
		}
		if v.err != nil {
			return v, fmt.Errorf("service %s: %w", c.service, v.err)
		}
		select {
		case <-v.replaced:
		case <-ctx.Done():
			return v, fmt.Errorf("service %s: %w", c.service, ctx.Err())
		}
	}
}

func (c *Cache) run(ctx context.Context, r *Registry) {
	defer close(c.done)
	for {
		var err error
		for s, watchErr := range r.Watch(ctx, c.service) {
			if err = watchErr; err == nil {
				c.show(s, nil)
			}
		}
		if errors.Is(err, context.Canceled) {
			err = ErrClosed
		}
		last := c.Snapshot()
		last.Stale = last.Loaded
		c.show(last, err)
		if !client.Refused(err) && !errors.Is(err, client.ErrUnknownOutcome) {
			return
		}
		select { // an ACL may be put right
		case <-time.After(refusalPause):
		case <-ctx.Done():
		}
	}
}

func (c *Cache) show(s Snapshot, err error) {
	close(c.view.Swap(&view{s, newPicker(s.Up, c.balance), err, make(chan struct{})}).replaced)
}
