package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/lock"
	"github.com/roost/roost/znode"
)

// holders is everyone who has taken one lock and not yet been seen to lose it.
type holders struct {
	mu        sync.Mutex
	shared    map[*lock.Hold]bool
	lastWrite int64 // the highest token of an exclusive hold
}

func (s *soak) startLocks() {
	mutex, rw := &holders{shared: map[*lock.Hold]bool{}}, &holders{shared: map[*lock.Hold]bool{}}
	for range 3 {
		c := s.connect()
		s.contend("mutex", mutex, false, lock.NewMutex(c, "/locks/mutex", lock.Options{}).Lock)
		both := lock.NewRWMutex(c, "/locks/rw", lock.Options{})
		s.contend("write lock", rw, false, both.Lock)
		s.contend("read lock", rw, true, both.RLock)
	}
	s.startConsulLocks()
}

func (s *soak) contend(name string, h *holders, shared bool, take func(context.Context) (*lock.Hold, error)) {
	s.repeat(name, 300*time.Millisecond, func(ctx context.Context) error {
		hold, err := take(ctx)
		if err != nil {
			return err
		}
		s.admit(name, h, hold, shared)
		sleep(hold.Context(), rand.N(400*time.Millisecond))
		return hold.Unlock(context.WithoutCancel(ctx))
	})
}

// requireNoLocks waits until the contenders' nodes have gone, and the containers with them.
func (s *soak) requireNoLocks() {
	c := s.connect()
	require.NoError(s.t, retry(s.t.Context(), func(ctx context.Context) error {
		_, stat, err := c.Get(ctx, "/locks")
		if errors.Is(err, znode.ErrNoNode) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("/locks remains, with %d children", stat.NumChildren))
	}))
}

func (s *soak) admit(name string, h *holders, hold *lock.Hold, shared bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if hold.Err() != nil {
		return // It ended before it was used, so a later holder may have been here already.
	}
	for other, otherShared := range h.shared {
		if other.Err() != nil {
			delete(h.shared, other)
		} else if !shared || !otherShared {
			s.broken("%s: %s and %s both hold it", name, hold.Path(), other.Path())
		}
	}
	if hold.Token() <= h.lastWrite {
		s.broken("%s: token %d came after %d", name, hold.Token(), h.lastWrite)
	}
	if h.shared[hold] = shared; !shared {
		h.lastWrite = hold.Token()
	}
}
