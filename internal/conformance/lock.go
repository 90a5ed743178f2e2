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

func lostCreateReplyLeavesNoOrphan(e *env) {
	f := e.flaky(longSession)
	e.create(f, lockPath, "")
	f.proxy.Once(testproxy.Reply(testproxy.OpCreate), f.outage)
	var hold *lock.Hold
	result := background(func() (err error) {
		hold, err = mutex(f.Client).Lock(e.ctx)
		return err
	})
	e.reach(f, client.Suspended)
	f.proxy.Once(testproxy.Reply(testproxy.OpGetChildren), cut) // and the search for it is cut too
	f.proxy.Restore()

	require.NoError(e, receive(e, result))
	all := e.contenders(f.Client)
	require.Len(e, all, 1)
	require.Equal(e, hold.Path(), all[0].Path)
}

func lostCreateIsSentAgain(e *env) {
	f := e.flaky(longSession)
	lost := f.proxy.Once(testproxy.Request(testproxy.OpCreate), cut)
	e.hold(f.Client)
	receive(e, lost)
	require.Len(e, e.contenders(f.Client), 1)
}

func createThatLandsAfterCancelIsRemoved(e *env) {
	f := e.flaky(longSession)
	e.create(f, lockPath, "")
	reached, release := e.stall(f, testproxy.Request(testproxy.OpCreate))
	ctx, cancel := context.WithCancel(e.ctx)
	result := background(func() error {
		_, err := mutex(f.Client).Lock(ctx)
		return err
	})
	receive(e, reached)
	cancel()
	require.ErrorIs(e, receive(e, result), context.Canceled)

	removed := f.proxy.Await(testproxy.Reply(testproxy.OpDelete))
	release()
	receive(e, removed)
	_, stat := e.get(f, lockPath)
	require.EqualValues(e, 2, stat.Cversion, "one node came and went")
}

func failedReleaseFinishesInTheBackground(e *env) {
	f := e.flaky(longSession)
	conn, hold, next := e.conn(f.Client), e.hold(f.Client), e.queue(e.connect(), lock.Exclusive)
	e.offline(f, func() {
		err := hold.Unlock(e.brief())
		require.ErrorIs(e, err, context.DeadlineExceeded)
		require.NotErrorIs(e, err, lock.ErrLost)
	})
	e.unlock(e.granted(next))
	require.NoError(e, conn.Sync(e.ctx), "it was not the session's end that freed the lock")

	hold = e.hold(f.Client)
	f.proxy.Once(testproxy.Reply(testproxy.OpDelete), cut)
	e.unlock(hold) // a lost reply does not make it look like a forced release
}

func tokensRiseWhenThePathIsMadeAgain(e *env) {
	c := e.connect()
	first := e.hold(c)
	e.unlock(first)
	e.awaitGone(c, "/locks")
	second := e.hold(c)
	require.True(e, strings.HasSuffix(second.Path(), "lock-0000000000"), second.Path())
	require.Greater(e, second.Token(), first.Token())
	_, stat := e.get(c, second.Path())
	require.Equal(e, stat.Czxid, second.Token())
}

func guardedTransactionRefusesAnOldHolder(e *env) {
	f, other := e.flaky(longSession), e.connect()
	e.create(other, "/data", "")
	watched := f.proxy.Await(testproxy.Reply(testproxy.OpGetData))
	hold := e.hold(f.Client)
	receive(e, watched)
	results, err := hold.Multi(e.ctx, client.SetOp("/data", []byte("first"), 0))
	require.NoError(e, err)
	require.EqualValues(e, 1, results[0].Stat.Version)
	_, err = hold.Multi(e.ctx, client.DeleteOp("/missing", 0))
	var fault *client.Error
	require.ErrorAs(e, err, &fault)
	require.Zero(e, fault.Index)
	require.NotErrorIs(e, err, lock.ErrLost)

	// Like a paused holder, this one does not know that its lock has passed on.
	f.proxy.Intercept(dropEvents(hold.Path()))
	e.delete(other, hold.Path())
	e.hold(other)
	require.NoError(e, hold.Err())
	_, err = hold.Multi(e.ctx, client.SetOp("/data", []byte("stale"), znode.AnyVersion))
	require.ErrorIs(e, err, lock.ErrLost)
	data, _ := e.get(other, "/data")
	require.Equal(e, "first", data)
}

func holdEndsBeforeARivalGetsIt(e *env) {
	f := e.flaky(shortSession)
	hold, rival := e.hold(f.Client), e.queue(e.connect(), lock.Exclusive)
	f.proxy.Silence()
	e.granted(rival)
	require.Error(e, hold.Context().Err())
	require.ErrorIs(e, hold.Unlock(e.ctx), lock.ErrLost)
}

func holdSurvivesAReconnect(e *env) {
	f := e.flaky(longSession)
	hold, rival := e.hold(f.Client), e.queue(e.connect(), lock.Exclusive)
	e.offline(f, func() { e.stillWaiting(rival) })
	require.NoError(e, hold.Err())
	e.unlock(hold)
	e.granted(rival)
}

// The server answers reads, but nothing that has to pass through a leader.
func holdEndsWhenOnlyTheLeaderIsCutOff(e *env) {
	f := e.flaky(2 * shortSession)
	conn, hold, rival := e.conn(f.Client), e.hold(f.Client), e.queue(e.connect(), lock.Exclusive)
	f.proxy.Intercept(func(frame testproxy.Frame) testproxy.Verdict {
		if frame.Op == testproxy.OpSync {
			return testproxy.Drop
		} else if frame.Op == testproxy.OpHandshake {
			return testproxy.Cut
		}
		return testproxy.Pass
	})
	for hold.Context().Err() == nil {
		_, _, _ = conn.Exists(hold.Context(), "/") // these replies must not renew the hold
		time.Sleep(50 * time.Millisecond)
	}
	require.Empty(e, rival.result)
	require.ErrorIs(e, hold.Err(), client.ErrUnreachable)

	// The session may yet be saved, but the hold stays lost and gives way.
	f.proxy.Intercept(nil)
	e.granted(rival)
	require.ErrorIs(e, hold.Err(), lock.ErrLost)
}

func waiterRejoinsInANewSession(e *env) {
	c, f := e.connect(), e.flaky(shortSession)
	hold, w := e.hold(c), e.queue(f.Client, lock.Exclusive)
	e.expire(f, func() {})
	e.awaitChildren(c, lockPath, 2)
	e.stillWaiting(w)
	e.unlock(hold)
	require.NoError(e, e.granted(w).Err())
}

func closingTheClientEndsTheHold(e *env) {
	c := e.connect()
	hold, own, rival := e.hold(c), e.queue(c, lock.Exclusive), e.queue(e.connect(), lock.Exclusive)
	closed := background(func() error { return c.Close(e.ctx) })
	e.granted(rival)
	require.ErrorIs(e, hold.Err(), client.ErrClosed)
	require.ErrorIs(e, receive(e, own.result), client.ErrClosed)
	require.NoError(e, receive(e, closed))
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
	receive(e, background(func() error {
		watching.Wait()
		return nil
	}))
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
