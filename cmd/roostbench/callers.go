package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/roost/roost/cmd/roostbench/internal/load"
)

// callers is a round in which goroutines call a Go library.
type callers struct {
	calls    []call // one for each goroutine
	sessions []library
}

func (c *callers) Measure(ctx context.Context, d time.Duration, total *load.Tally) error {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, d+patience)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// The bare library's calls take no context, but return once it is closed.
	defer context.AfterFunc(ctx, func() { _ = c.Stop(ctx) })()

	tallies := make([]load.Tally, len(c.calls))
	var running sync.WaitGroup
	began := time.Now()
	for i, call := range c.calls {
		running.Go(func() {
			for last := time.Since(began); last < d && ctx.Err() == nil; {
				if err := call(ctx); err != nil {
					fail(err)
					return
				}
				now := time.Since(began)
				tallies[i].Record(now - last)
				last = now
			}
		})
	}
	running.Wait()
	total.Elapsed += time.Since(began)
	for i := range tallies {
		total.Add(&tallies[i])
	}
	return context.Cause(ctx)
}

func (c *callers) Stop(ctx context.Context) error {
	var errs []error
	for _, session := range c.sessions {
		errs = append(errs, session.close(context.WithoutCancel(ctx)))
	}
	return errors.Join(errs...)
}
