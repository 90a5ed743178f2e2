// Package lock has fair distributed locks and leader election, on roost or on
// Apache ZooKeeper.
//
// Contenders for a path queue as its sequential ephemeral children and are
// served in the order they arrived. Each waiter watches one node ahead of it,
// so a release wakes only those who can go on. The locks are not reentrant, and
// a read lock cannot be upgraded: a second Lock waits for the first like anyone
// else's. They and the locks of Curator, kazoo and go-zookeeper exclude each other.
//
// A hold can be lost without Unlock. Do the work under [Hold.Context], which
// ends before the lock can pass to another client. No timer stops a process
// that is paused, so where an overlap would do harm, pass [Hold.Token] to the
// resource and have it refuse a lower one, or write through [Hold.Multi].
package lock

import (
	"context"
	"errors"

	"github.com/roost/roost/client"
)

var (
	// ErrBusy is returned by TryLock and TryRLock when they would have to wait.
	ErrBusy = errors.New("the lock is taken")
	// ErrLost means that a hold ended without Unlock. The error wraps the
	// reason too: see Hold.Context.
	ErrLost = errors.New("the lock was lost")
	// ErrRemoved means that someone deleted the node of a holder or a waiter,
	// as ForceRelease does.
	ErrRemoved = errors.New("the lock's node was removed")
	// ErrReleased is why a hold has ended after Unlock.
	ErrReleased = errors.New("the lock was released")
)

// Options adjust a lock. The zero value is fine.
type Options struct {
	// Label tells those who list the queue what the lock is wanted for. The
	// host name and process id are stored anyway.
	Label string

	// OnWait is called when an acquire finds that it has to wait, with the
	// number of contenders ahead of it. It runs on the acquiring goroutine.
	OnWait func(ahead int)
}

// Mutex is an exclusive lock. It holds no state, so any number of goroutines may
// contend through one.
type Mutex struct{ queue }

// NewMutex returns the lock at path. Missing nodes are made when needed, as
// containers.
func NewMutex(c *client.Client, path string, options Options) *Mutex {
	return &Mutex{queue{c, path, options}}
}

// Lock waits until every earlier contender has left, or ctx ends; ctx has no
// effect on the hold. A waiter whose session is lost joins the back of the queue
// in the next one. However Lock fails, its node is removed.
func (m *Mutex) Lock(ctx context.Context) (*Hold, error) {
	return m.acquire(ctx, Exclusive, untilFree)
}

// TryLock is Lock, but returns ErrBusy instead of waiting for another contender.
func (m *Mutex) TryLock(ctx context.Context) (*Hold, error) {
	return m.acquire(ctx, Exclusive, ifFree)
}

// RWMutex is a lock for one writer or many readers. Readers wait behind an
// earlier writer, even one that is itself waiting, so neither side starves.
// A Mutex on the same path is a writer.
type RWMutex struct{ Mutex }

// NewRWMutex returns the lock at path. Missing nodes are made when needed, as
// containers.
func NewRWMutex(c *client.Client, path string, options Options) *RWMutex {
	return &RWMutex{*NewMutex(c, path, options)}
}

// RLock takes the lock for reading, once every earlier writer has left. See
// Mutex.Lock for the rest.
func (m *RWMutex) RLock(ctx context.Context) (*Hold, error) {
	return m.acquire(ctx, Shared, untilFree)
}

// TryRLock is RLock, but returns ErrBusy instead of waiting for a writer.
func (m *RWMutex) TryRLock(ctx context.Context) (*Hold, error) {
	return m.acquire(ctx, Shared, ifFree)
}
