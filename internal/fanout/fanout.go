// Package fanout keeps many blocking calls in flight at once, so that a large
// job costs a few round trips instead of one for each call.
package fanout

import (
	"sync"
	"sync/atomic"
)

// width is the most calls in flight. It fills a connection, and stays far below
// the 1,000 requests at which servers stop reading one.
const width = 64

// Each calls f(0) to f(n-1) concurrently and waits for them. After a call has
// failed it starts no more, and returns that call's error.
func Each(n int, f func(i int) error) error {
	var (
		next    atomic.Int64
		failure atomic.Pointer[error]
		workers sync.WaitGroup
	)
	work := func() {
		for failure.Load() == nil {
			i := int(next.Add(1)) - 1
			if i >= n {
				return
			}
			if err := f(i); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	}
	for range min(n, width) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
