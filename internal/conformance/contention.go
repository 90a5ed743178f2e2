package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/znode"
)

// Contention runs fifty contenders for one lock while their connections are cut,
// their sessions expire, their holds are forced from them, and killLeader kills
// and restarts a server. Each round has at least one fault of every kind.
//
// Tokens must only rise, holds must not overlap unless forced, a holder that
// carries on regardless must be refused, and no node may be left behind.
func Contention(t *testing.T, target Target, rounds int, killLeader func()) {
	e := newEnv(t, target)
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(rounds)*patience)
	defer cancel()
	e.ctx = ctx
	a := &arena{env: e, operator: e.connect(), holds: map[*lock.Hold]lock.Mode{}, faults: make(chan holderFault)}
	e.create(a.operator, "/log", "")
	for range 50 {
		a.contenders = append(a.contenders, e.flaky(shortSession))
	}
	running, stop := context.WithCancel(ctx)
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	for i, f := range a.contenders {
		all.Go(func() { a.contend(running, f, seeded(i)) })
	}
	all.Go(func() { a.cutAtRandom(running, seeded(-1)) })

	for range rounds {
		for _, fault := range []func(*flaky, *lock.Hold){a.force, a.pause, a.force} {
			a.toAHolder(fault)
		}
		killLeader()
		a.toAHolder(func(*flaky, *lock.Hold) {}) // the lock is in use again
	}
	stop()
	all.Wait()

	// The contenders' clients are still open, so it is not Close that cleans up.
	e.awaitChildren(a.operator, lockPath, 0)
	tokens := a.loggedTokens()
	require.NotEmpty(t, tokens)
	require.True(t, slices.IsSorted(tokens), "guarded writes went back to an older token: %v", tokens)
	t.Logf("%d holds, %d of them lost, %d guarded writes, %d cuts", a.granted, a.lost, len(tokens), a.cuts)
}

func seeded(n int) *rand.Rand { return rand.New(rand.NewPCG(5, uint64(n))) } //nolint:gosec // A seeded test.

type holderFault func(*flaky, *lock.Hold)

type arena struct {
	*env
	operator   *client.Client
	contenders []*flaky
	faults     chan holderFault // taken by the next exclusive holder
	cuts       int

	mu                  sync.Mutex
	holds               map[*lock.Hold]lock.Mode // those in use and not forced
	highest, lastWriter int64                    // tokens
	granted, lost       int
}

// toAHolder has fault run by an exclusive holder, after some ordinary traffic.
func (a *arena) toAHolder(fault holderFault) {
	time.Sleep(500 * time.Millisecond)
	done := make(chan struct{})
	select {
	case a.faults <- func(f *flaky, hold *lock.Hold) {
		fault(f, hold)
		close(done)
	}:
	case <-a.ctx.Done():
	}
	receive(a.env, done)
}

func (a *arena) contend(ctx context.Context, f *flaky, random *rand.Rand) {
	rw := lock.NewRWMutex(f.Client, lockPath, lock.Options{})
	for ctx.Err() == nil {
		acquire, mode, wait := mutex(f.Client).Lock, lock.Exclusive, patience
		switch random.IntN(8) {
		case 0, 1:
			acquire, mode = rw.RLock, lock.Shared
		case 2:
			acquire = rw.Lock
		case 3:
			acquire = rw.TryLock
		case 4: // cancelled at any step of acquiring
			wait = time.Duration(random.IntN(5000)) * time.Microsecond
		}
		limited, cancel := context.WithTimeout(ctx, wait)
		hold, err := acquire(limited)
		if err != nil && limited.Err() == nil && !errors.Is(err, lock.ErrBusy) {
			assert.NoError(a, err)
		}
		if cancel(); err == nil {
			a.use(f, hold, mode)
		}
	}
}

func (a *arena) use(f *flaky, hold *lock.Hold, mode lock.Mode) {
	if a.begin(hold, mode) && mode == lock.Exclusive {
		_ = a.write(hold) // it may fail under a fault; the log's order is what is checked
		select {
		case fault := <-a.faults:
			fault(f, hold)
		default:
		}
	} else {
		time.Sleep(time.Millisecond)
	}
	err := hold.Unlock(a.ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.holds, hold)
	if errors.Is(err, lock.ErrLost) {
		a.lost++
	} else {
		assert.NoError(a, err)
	}
}

// begin checks a new hold against the others, unless it has already ended.
func (a *arena) begin(hold *lock.Hold, mode lock.Mode) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if hold.Err() != nil {
		return false
	}
	for other, otherMode := range a.holds {
		if mode == lock.Exclusive || otherMode == lock.Exclusive {
			assert.Error(a, other.Err(), "%s is held along with %s", hold.Path(), other.Path())
		}
	}
	if mode == lock.Exclusive {
		assert.Greater(a, hold.Token(), a.highest)
		a.lastWriter = hold.Token()
	} else {
		assert.Greater(a, hold.Token(), a.lastWriter)
	}
	a.holds[hold], a.highest = mode, max(a.highest, hold.Token())
	a.granted++
	return true
}

func logEntry(hold *lock.Hold) client.Op {
	return client.CreateOp("/log/", strconv.AppendInt(nil, hold.Token(), 10), client.CreateOptions{Mode: znode.PersistentSequential})
}

func (a *arena) write(hold *lock.Hold) error {
	_, err := hold.Multi(a.ctx, logEntry(hold))
	return err
}

// force takes the lock from its holder, who writes on as if nothing had happened.
func (a *arena) force(_ *flaky, hold *lock.Hold) {
	a.mu.Lock()
	delete(a.holds, hold)
	a.mu.Unlock()
	for a.ctx.Err() == nil {
		if err := a.operator.Delete(a.ctx, hold.Path(), znode.AnyVersion); err == nil || errors.Is(err, znode.ErrNoNode) {
			break
		}
	}
	assert.Error(a, a.write(hold))
}

// pause silences a holder and five others until the lock has passed on.
func (a *arena) pause(f *flaky, hold *lock.Hold) {
	victims := []*flaky{f}
	for _, i := range seeded(int(hold.Token())).Perm(len(a.contenders))[:5] {
		victims = append(victims, a.contenders[i])
	}
	for _, victim := range victims {
		victim.proxy.Silence()
	}
	for passed := false; !passed && a.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		a.mu.Lock()
		passed = a.highest > hold.Token()
		a.mu.Unlock()
	}
	for _, victim := range victims {
		victim.proxy.Restore()
	}
	assert.ErrorIs(a, a.write(hold), lock.ErrLost)
	// The server refuses the same check, even from a session that is alive.
	_, err := a.operator.Multi(a.ctx, client.CheckOp(hold.Path(), znode.AnyVersion), logEntry(hold))
	assert.Error(a, err)
}

func (a *arena) cutAtRandom(ctx context.Context, random *rand.Rand) {
	for ; ctx.Err() == nil; a.cuts++ {
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		a.contenders[random.IntN(len(a.contenders))].proxy.Cut()
	}
}

// loggedTokens returns the guarded writes' tokens, in the order they committed.
func (a *arena) loggedTokens() []int64 {
	require.NoError(a, a.operator.Sync(a.ctx))
	names, _, err := a.operator.Children(a.ctx, "/log")
	require.NoError(a, err)
	slices.Sort(names)
	tokens := make([]int64, len(names))
	require.NoError(a, fanout.Each(len(names), func(i int) error {
		data, _, err := a.operator.Get(a.ctx, "/log/"+names[i])
		if err == nil {
			_, err = fmt.Sscan(string(data), &tokens[i])
		}
		return err
	}))
	return tokens
}
