package conformance

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/znode"
)

func lossIsAnnouncedBeforeExpiryWithNoServer(e *env) {
	f, rival := e.flaky(shortSession), e.connect()
	conn := e.conn(f.Client)
	require.Equal(e, shortSession, conn.Timeout())
	e.ephemeral(conn, "/mine")

	f.proxy.Silence()

	e.awaitGone(rival, "/mine")
	require.True(e, conn.SafeUntil().Before(time.Now()), "the session expired while it was said to be safe")
	require.Equal(e, client.Suspended, receive(e, f.states))
	require.Equal(e, client.Lost, receive(e, f.states))
	require.ErrorIs(e, context.Cause(conn.Context()), client.ErrSessionLost)
}

func lostSessionNeverRunsAnotherCall(e *env) {
	f := e.flaky(shortSession)
	old := e.conn(f.Client)
	f.proxy.Refuse()
	e.reach(f, client.Suspended)
	waiting := background(func() error {
		_, err := old.Create(e.ctx, "/late", nil, client.CreateOptions{Mode: znode.Ephemeral})
		return err
	})
	e.reach(f, client.Lost)
	f.proxy.Restore()

	require.NotEqual(e, old.ID(), e.conn(f.Client).ID())
	err := receive(e, waiting)
	require.ErrorIs(e, err, client.ErrSessionLost)
	require.ErrorIs(e, err, client.ErrNotSent)
	require.NotErrorIs(e, err, context.DeadlineExceeded, "the caller's context has not ended")
	require.ErrorIs(e, old.Sync(e.ctx), client.ErrSessionLost)
	require.False(e, e.exists(f, "/late"))
}

func sessionSurvivesAReconnect(e *env) {
	f := e.flaky(longSession)
	conn := e.conn(f.Client)
	e.ephemeral(conn, "/mine")
	var waiting <-chan error
	e.offline(f, func() {
		waiting = background(func() error {
			_, err := conn.Set(e.ctx, "/mine", []byte("later"), 0)
			return err
		})
	})
	require.NoError(e, receive(e, waiting))
	_, stat := e.get(f, "/mine")
	require.Equal(e, e.conn(f.Client).ID(), stat.EphemeralOwner)
}

func silentLinkIsReplacedInTime(e *env) {
	f := e.flaky(2 * shortSession)
	conn := e.conn(f.Client)
	f.proxy.Silence()
	f.proxy.Restore()
	require.Equal(e, client.Suspended, receive(e, f.states))
	require.Equal(e, client.Connected, receive(e, f.states))
	require.NoError(e, conn.Sync(e.ctx))
}

func heartbeatsKeepAnIdleSession(e *env) {
	f := e.flaky(shortSession)
	f.proxy.Delay(10 * time.Millisecond)
	conn := e.conn(f.Client)
	e.ephemeral(conn, "/mine")
	expiry := time.Now().Add(shortSession * 5 / 4)
	receive(e, f.proxy.Await(func(frame testproxy.Frame) bool { return frame.Reply && time.Now().After(expiry) }))
	require.True(e, e.exists(conn, "/mine"))
	require.True(e, conn.SafeUntil().After(expiry))
}

func callsReturnWhenTheirContextEnds(e *env) {
	f := e.flaky(longSession)
	ctx, cancel := context.WithCancel(e.ctx)
	f.proxy.Silence()
	f.proxy.Once(testproxy.Request(testproxy.OpGetData), func() testproxy.Verdict {
		cancel()
		return testproxy.Pass
	})
	_, _, err := f.Get(ctx, "/")
	require.ErrorIs(e, err, context.Canceled)

	// Abandoned calls do not pile up behind the first.
	for range 5 {
		require.ErrorIs(e, f.Delete(e.brief(), "/a", 0), client.ErrNotSent)
	}
	require.Zero(e, f.proxy.Count(testproxy.OpDelete))

	f.proxy.Refuse()
	e.reach(f, client.Suspended)
	err = f.Delete(e.brief(), "/a", 0)
	require.ErrorIs(e, err, client.ErrNotSent)
	require.ErrorIs(e, err, context.DeadlineExceeded)
}

func abandonedWriteKeepsItsBytesAndItsPlace(e *env) {
	f := e.flaky(longSession)
	e.create(f, "/a", "")
	reached, release := e.stall(f, testproxy.Request(testproxy.OpSetData))
	ctx, cancel := context.WithCancel(e.ctx)
	data := []byte("as given")
	abandoned := background(func() error {
		_, err := f.Set(ctx, "/a", data, 0)
		copy(data, "reused")
		return err
	})
	receive(e, reached)
	cancel()
	err := receive(e, abandoned)
	require.ErrorIs(e, err, client.ErrUnknownOutcome)
	require.ErrorIs(e, err, context.Canceled)

	release()
	got, _ := e.get(f, "/a")
	require.Equal(e, "as given", got)
}

func lostReplyIsUnknownAndNotRetried(e *env) {
	f := e.flaky(longSession)
	f.proxy.Once(testproxy.Reply(testproxy.OpCreate), cut)
	_, err := f.Create(e.ctx, "/n", nil, client.CreateOptions{Mode: znode.PersistentSequential})
	require.ErrorIs(e, err, client.ErrUnknownOutcome)
	require.NotErrorIs(e, err, client.ErrNotSent)
	require.False(e, client.Refused(err))

	require.NoError(e, f.Sync(e.ctx))
	names, _, err := f.Children(e.ctx, "/")
	require.NoError(e, err)
	require.Len(e, names, 1)
}

func readsAreRetried(e *env) {
	f := e.flaky(longSession)
	e.create(f, "/a", "data")
	f.proxy.Once(testproxy.Reply(testproxy.OpGetData), cut)
	data, _ := e.get(f, "/a")
	require.Equal(e, "data", data)
	require.Equal(e, 2, f.proxy.Count(testproxy.OpGetData))
}

// There are more changes here than go-zookeeper's event channel holds.
func everyStateChangeIsReported(e *env) {
	f := e.flaky(longSession)
	const cuts = 5
	for range cuts {
		f.proxy.Cut()
		require.NoError(e, f.Sync(e.ctx))
	}
	require.NoError(e, f.Close(e.ctx))
	for range cuts {
		require.Equal(e, client.Suspended, receive(e, f.states))
		require.Equal(e, client.Connected, receive(e, f.states))
	}
	require.Equal(e, client.Closed, receive(e, f.states))
	require.ErrorIs(e, f.Sync(e.ctx), client.ErrClosed)
}

func silentAndUnresolvableServersAreSkipped(e *env) {
	silent := testproxy.Start(e, e.target)
	silent.Silence()
	var metSilence, metBadName atomic.Bool
	c := e.connectWith(client.Config{
		Servers: "silent:1,unknown:2,good:3", SessionTimeout: shortSession,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			switch {
			case address == "silent:1":
				metSilence.Store(true)
				return testproxy.TCP(silent.Addr())(ctx)
			case address == "good:3" && metSilence.Load() && metBadName.Load():
				return e.target(ctx)
			case address == "unknown:2":
				metBadName.Store(true)
			}
			return nil, &net.DNSError{Name: address, Err: "no such host"}
		},
	})
	require.NoError(e, c.Sync(e.ctx))

	_, err := client.Connect(e.brief(), client.Config{Servers: silent.Addr()})
	require.ErrorIs(e, err, client.ErrUnreachable, "a TCP connection is not a session")
	require.ErrorContains(e, err, silent.Addr())
}

func closeReconnectsToEndTheSession(e *env) {
	f, other := e.flaky(longSession), e.connect()
	e.ephemeral(f, "/mine")
	f.proxy.Once(testproxy.Request(testproxy.OpClose), cut)
	require.NoError(e, f.Close(e.ctx))
	require.False(e, e.exists(other, "/mine"))
	require.Equal(e, 2, f.proxy.Count(testproxy.OpClose))
}

func closeReportsWhenNoServerHeardIt(e *env) {
	f := e.flaky(longSession)
	f.proxy.Refuse()
	e.reach(f, client.Suspended)
	require.ErrorIs(e, f.Close(e.brief()), client.ErrCloseUnconfirmed)
	require.Equal(e, client.Closed, f.State())
}

// The server goes on hearing the client, which hears nothing back: so the client
// gives up a session that is alive, as it does when the servers restart.
func abandonedSessionIsClosedOnReturn(e *env) {
	f := e.flaky(shortSession)
	e.ephemeral(f, "/mine")
	f.proxy.Intercept(func(frame testproxy.Frame) testproxy.Verdict {
		if frame.Reply {
			return testproxy.Cut
		}
		return testproxy.Pass
	})
	e.reach(f, client.Lost)
	closed := f.proxy.Await(testproxy.Request(testproxy.OpClose))
	receive(e, closed)
	e.awaitGone(f.Client, "/mine")
}

// Wipe tests a client whose server is replaced by an empty one. That hangs up on
// a client that has seen a later zxid, and never says that its session is gone.
func Wipe(t *testing.T, before, after Target) {
	e := newEnv(t, before)
	f := e.flaky(shortSession)
	old := e.conn(f.Client)
	for range 20 {
		e.set(f, "/", "a later zxid")
	}
	f.proxy.Redirect(after)
	f.proxy.Cut()
	e.reach(f, client.Lost)
	require.False(e, e.exists(f, "/"))
	require.Error(e, old.Context().Err())
}
