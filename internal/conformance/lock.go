package conformance

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/znode"
)

// Lock tests package lock.
func Lock(t *testing.T, target Target) {
	run(t, target,
		waitersAreServedInOrder, tryLockNeverWaitsOrLingers, readersShareButKeepTheirTurn, waiterOutlastsOneWhoGivesUp,
		removedWaiterIsNeverGranted, forcedReleaseReachesTheHolder, holderStillHearsAfterItsNodeIsEdited,
		lostCreateReplyLeavesNoOrphan, lostCreateIsSentAgain, createThatLandsAfterCancelIsRemoved,
		failedReleaseFinishesInTheBackground, tokensRiseWhenThePathIsMadeAgain, guardedTransactionRefusesAnOldHolder,
		holdEndsBeforeARivalGetsIt, holdSurvivesAReconnect, holdEndsWhenOnlyTheLeaderIsCutOff, waiterRejoinsInANewSession,
		closingTheClientEndsTheHold, otherClientsContendersAreRespected, predecessorMayGoBeforeItIsWatched,
		contendersSayWhoTheyAre, observersFollowTheLeader,
	)
	run(t, target, releaseWakesOneOfAThousandWaiters)
}

const lockPath = "/locks/job"

func mutex(c *client.Client) *lock.Mutex { return lock.NewMutex(c, lockPath, lock.Options{}) }

func (e *env) hold(c *client.Client) *lock.Hold {
	e.Helper()
	hold, err := mutex(c).Lock(e.ctx)
	require.NoError(e, err)
	return hold
}

func (e *env) unlock(hold *lock.Hold) {
	e.Helper()
	require.NoError(e, hold.Unlock(e.ctx))
}

func (e *env) contenders(c *client.Client) []lock.Contender {
	e.Helper()
	all, err := lock.Contenders(e.ctx, c, lockPath)
	require.NoError(e, err)
	return all
}

type waiter struct {
	result <-chan error
	cancel context.CancelFunc
	hold   *lock.Hold // set once result has been received
}

// queue returns once a new contender is waiting.
func (e *env) queue(c *client.Client, mode lock.Mode) *waiter {
	e.Helper()
	waiting := make(chan struct{}, 10)
	m := lock.NewRWMutex(c, lockPath, lock.Options{OnWait: func(int) { waiting <- struct{}{} }})
	acquire := m.Lock
	if mode == lock.Shared {
		acquire = m.RLock
	}
	ctx, cancel := context.WithCancel(e.ctx)
	w := &waiter{cancel: cancel}
	w.result = background(func() (err error) {
		w.hold, err = acquire(ctx)
		return err
	})
	select {
	case <-waiting:
	case err := <-w.result:
		require.FailNow(e, "the contender did not wait", "%v", err)
	}
	return w
}

func (e *env) granted(w *waiter) *lock.Hold {
	e.Helper()
	require.NoError(e, receive(e, w.result))
	return w.hold
}

func (e *env) stillWaiting(waiters ...*waiter) {
	e.Helper()
	<-e.brief().Done() // time for a wrong grant to show
	for _, w := range waiters {
		require.Empty(e, w.result)
	}
}

func waitersAreServedInOrder(e *env) {
	hold := e.hold(e.connect())
	var waiters []*waiter
	for range 5 {
		waiters = append(waiters, e.queue(e.connect(), lock.Exclusive))
	}
	for i, w := range waiters {
		e.stillWaiting(waiters[i:]...)
		e.unlock(hold)
		require.ErrorIs(e, hold.Err(), lock.ErrReleased)
		e.unlock(hold)
		next := e.granted(w)
		require.Greater(e, next.Token(), hold.Token())
		hold = next
	}
}

func tryLockNeverWaitsOrLingers(e *env) {
	c := e.connect()
	rw := lock.NewRWMutex(c, lockPath, lock.Options{})
	hold, err := mutex(c).TryLock(e.ctx)
	require.NoError(e, err)
	for _, try := range []func(context.Context) (*lock.Hold, error){mutex(c).TryLock, rw.TryLock, rw.TryRLock} {
		_, err = try(e.ctx)
		require.ErrorIs(e, err, lock.ErrBusy)
		require.Len(e, e.contenders(c), 1)
	}
	_, err = mutex(c).Lock(e.brief())
	require.ErrorIs(e, err, context.DeadlineExceeded)
	e.unlock(hold)
	e.awaitChildren(c, lockPath, 0)
}

func readersShareButKeepTheirTurn(e *env) {
	c := e.connect()
	first := e.hold(c)
	readers := []*waiter{e.queue(c, lock.Shared), e.queue(e.connect(), lock.Shared)}
	writer := e.queue(c, lock.Exclusive)
	lateReader := e.queue(c, lock.Shared)

	e.unlock(first)
	a, b := e.granted(readers[0]), e.granted(readers[1]) // the later writer holds up neither
	var holding []bool
	for _, contender := range e.contenders(c) {
		holding = append(holding, contender.Holding)
	}
	require.Equal(e, []bool{true, true, false, false}, holding)

	e.unlock(b)
	e.stillWaiting(writer, lateReader)
	e.unlock(a)
	hold := e.granted(writer)
	e.stillWaiting(lateReader)
	e.unlock(hold)
	e.granted(lateReader)
}

func waiterOutlastsOneWhoGivesUp(e *env) {
	c := e.connect()
	hold, quitter, patient := e.hold(c), e.queue(c, lock.Exclusive), e.queue(c, lock.Exclusive)
	quitter.cancel()
	require.ErrorIs(e, receive(e, quitter.result), context.Canceled)
	e.awaitChildren(c, lockPath, 2)
	e.stillWaiting(patient)
	e.unlock(hold)
	e.granted(patient)
}

func removedWaiterIsNeverGranted(e *env) {
	c, f := e.connect(), e.flaky(longSession)
	hold, told := e.hold(c), e.queue(c, lock.Exclusive)
	e.delete(c, e.contenders(c)[1].Path)
	require.ErrorIs(e, receive(e, told.result), lock.ErrRemoved)

	// This one does not hear of it, and is woken by the release instead.
	untold := e.queue(f.Client, lock.Exclusive)
	node := e.contenders(c)[1].Path
	f.proxy.Intercept(dropEvents(node))
	e.delete(c, node)
	e.unlock(hold)
	require.ErrorIs(e, receive(e, untold.result), lock.ErrRemoved)
}

func dropEvents(path string) func(testproxy.Frame) testproxy.Verdict {
	return func(frame testproxy.Frame) testproxy.Verdict {
		if frame.Op == testproxy.OpEvent && strings.HasSuffix(frame.Path, path) {
			return testproxy.Drop
		}
		return testproxy.Pass
	}
}

func forcedReleaseReachesTheHolder(e *env) {
	c := e.connect()
	m := mutex(c)
	hold, err := m.Lock(e.ctx)
	require.NoError(e, err)
	next := e.queue(e.connect(), lock.Exclusive)

	released, err := lock.ForceRelease(e.ctx, e.connect(), lockPath)
	require.NoError(e, err)
	require.Len(e, released, 1)
	require.Equal(e, hold.Path(), released[0].Path)

	receive(e, hold.Context().Done())
	require.ErrorIs(e, context.Cause(hold.Context()), lock.ErrRemoved)
	for range 2 {
		require.ErrorIs(e, hold.Unlock(e.ctx), lock.ErrLost)
	}
	e.unlock(e.granted(next))
	again, err := m.Lock(e.ctx)
	require.NoError(e, err)
	require.NoError(e, again.Err())
	require.ErrorIs(e, hold.Err(), lock.ErrLost)
}

func holderStillHearsAfterItsNodeIsEdited(e *env) {
	f, other := e.flaky(longSession), e.connect()
	watched := f.proxy.Await(testproxy.Reply(testproxy.OpGetData))
	hold := e.hold(f.Client)
	receive(e, watched)
	rewatched := f.proxy.Await(testproxy.Reply(testproxy.OpGetData))
	e.set(other, hold.Path(), "__REVOKE__") // as Curator's Revoker does
	receive(e, rewatched)
	require.NoError(e, hold.Err())
	e.delete(other, hold.Path())
	receive(e, hold.Context().Done())
}

func otherClientsContendersAreRespected(e *env) {
	c := e.connect()
	for _, name := range []string{"config", "leases", "lock-", "note-0000000000"} {
		e.create(c, lockPath+"/"+name, "")
	}
	rw := lock.NewRWMutex(c, lockPath, lock.Options{})
	for name, mode := range map[string]lock.Mode{
		"z-lock-": lock.Exclusive, "z__lock__": lock.Exclusive, "z-__WRIT__": lock.Exclusive,
		"z__rlock__": lock.Shared, "z-__READ__": lock.Shared,
	} {
		node := e.createWith(c, lockPath+"/"+name, "theirs", client.CreateOptions{Mode: znode.EphemeralSequential})
		_, err := rw.TryLock(e.ctx)
		require.ErrorIs(e, err, lock.ErrBusy, name)
		if hold, err := rw.TryRLock(e.ctx); mode == lock.Shared {
			require.NoError(e, err, name)
			e.unlock(hold)
		} else {
			require.ErrorIs(e, err, lock.ErrBusy, name)
		}
		all := e.contenders(c)
		require.Len(e, all, 1)
		require.Equal(e, mode, all[0].Mode)
		require.Equal(e, "theirs", all[0].Label)
		e.delete(c, node)
	}
	e.hold(c)
}

func predecessorMayGoBeforeItIsWatched(e *env) {
	f := e.flaky(longSession)
	hold := e.hold(e.connect())
	reached, release := e.stall(f, func(frame testproxy.Frame) bool { return strings.HasSuffix(frame.Path, hold.Path()) })
	w := e.queue(f.Client, lock.Exclusive)
	receive(e, reached)
	e.unlock(hold)
	release()
	e.granted(w)
}

func contendersSayWhoTheyAre(e *env) {
	c := e.connect()
	require.Empty(e, e.contenders(c))
	hold, err := lock.NewMutex(c, lockPath, lock.Options{Label: "nightly report"}).Lock(e.ctx)
	require.NoError(e, err)
	host, err := os.Hostname()
	require.NoError(e, err)

	got := e.contenders(c)[0]
	require.Equal(e, []any{host, os.Getpid(), "nightly report", hold.Token(), e.conn(c).ID(), true},
		[]any{got.Host, got.PID, got.Label, got.Token, got.Session, got.Holding})
	require.WithinDuration(e, time.Now(), got.Since, patience)
}

func observersFollowTheLeader(e *env) {
	f := e.flaky(longSession)
	observer, election := lock.NewElection(f.Client, lockPath), lock.NewElection(e.connect(), lockPath)
	next := pull(e, observer.Observe(e.ctx))
	require.Nil(e, next().Leader)
	_, err := observer.Leader(e.ctx)
	require.ErrorIs(e, err, lock.ErrNoLeader)

	first, err := election.Campaign(e.ctx, "a:1")
	require.NoError(e, err)
	require.Equal(e, "a:1", next().Leader.Label)
	second := &waiter{}
	second.result = background(func() (err error) {
		second.hold, err = election.Campaign(e.ctx, "b:2")
		return err
	})
	e.awaitChildren(f.Client, lockPath, 2)

	e.offline(f, func() {
		last := next()
		require.True(e, last.Stale)
		require.Equal(e, "a:1", last.Leader.Label)
		e.unlock(first)
	})
	now := next()
	require.False(e, now.Stale)
	require.Equal(e, e.granted(second).Token(), now.Leader.Token)
	leader, err := observer.Leader(e.ctx)
	require.NoError(e, err)
	require.Equal(e, "b:2", leader.Label)
}

func releaseWakesOneOfAThousandWaiters(e *env) {
	const waiters, sessions = 1000, 20
	proxy := testproxy.Start(e, e.target)
	clients := make([]*client.Client, sessions)
	for i := range clients {
		clients[i] = e.connectWith(client.Config{Servers: proxy.Addr() + e.root})
	}
	hold := e.hold(e.connect())
	var watching sync.WaitGroup // each waiter reads its own node and the one ahead
	watching.Add(2 * waiters)
	proxy.Intercept(func(frame testproxy.Frame) testproxy.Verdict {
		if testproxy.Reply(testproxy.OpGetData)(frame) {
			watching.Done()
		}
		return testproxy.Pass
	})
	granted := make(chan *lock.Hold, waiters)
	for i := range waiters {
		go func() {
			if hold, err := mutex(clients[i%sessions]).Lock(e.ctx); err == nil {
				granted <- hold
			}
		}()
	}
	allWatching := make(chan struct{})
	go func() {
		watching.Wait()
		close(allWatching)
	}()
	receive(e, allWatching)
	proxy.Intercept(nil)
	lists := proxy.Count(testproxy.OpGetChildren)

	e.unlock(hold)

	receive(e, granted)
	for _, c := range clients {
		require.NoError(e, c.Sync(e.ctx)) // any other event would come before this reply
	}
	require.Equal(e, 1, proxy.Count(testproxy.OpEvent))
	require.Equal(e, lists+1, proxy.Count(testproxy.OpGetChildren))
	require.Empty(e, granted)
	for _, c := range clients {
		require.NoError(e, c.Close(e.ctx))
	}
}
