package conformance

import (
	"context"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/znode"
)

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
	require.True(e, strings.HasSuffix(second.Path(), "_0000000000"), second.Path())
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
		switch frame.Op {
		case testproxy.OpSync:
			return testproxy.Drop
		case testproxy.OpHandshake:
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
