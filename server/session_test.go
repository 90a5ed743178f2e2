package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func TestTheTimeoutIsClampedToTheServersRange(t *testing.T) {
	s := serve(t, Config{})
	for asked, got := range map[int32]int32{-1: 4000, 0: 4000, 5001: 5001, 1 << 30: 40000} {
		c, err := rawzk.Connect(s.Addr(), wire.ConnectRequest{Timeout: asked})
		p := adopt(t, c, err)
		require.Equal(t, got, p.Session.Timeout)
		require.EqualValues(t, 1, p.Session.Session>>56)
	}
}

func TestAResumeTakesTheSessionOverButAWrongPasswordDoesNot(t *testing.T) {
	s := serve(t, Config{})
	first := connect(t, s.Addr())
	first.must(ephemeral("/e"))

	_, err := rawzk.Connect(s.Addr(), wire.ConnectRequest{Session: first.Session.Session, Password: make([]byte, 16)})
	require.ErrorIs(t, err, rawzk.ErrExpired)
	first.must(ping)

	second := first.resume(s.Addr())
	expectClosed(t, first)
	require.Equal(t, []string{"/e"}, second.must(rawzk.Path(wire.OpGetEphemerals, "")).Texts())
}

func TestAClientFromTheFutureIsTurnedAway(t *testing.T) {
	_, err := rawzk.Connect(serve(t, Config{}).Addr(), wire.ConnectRequest{LastZxid: 1 << 40})
	require.ErrorIs(t, err, io.EOF)
}

func TestClosingASessionRemovesItsEphemeralsFirst(t *testing.T) {
	s := serve(t, Config{})
	p := connect(t, s.Addr())
	p.must(ephemeral("/e"), getW("/e"))
	require.NoError(t, p.Send(rawzk.Request{Op: wire.OpCloseSession}))
	require.Equal(t, watch.Event{Type: watch.Deleted, Path: "/e"}, p.next().Event())
	require.NoError(t, p.next().Err())
	expectClosed(t, p)
	_, err := p.Resume(s.Addr())
	require.ErrorIs(t, err, rawzk.ErrExpired)
}

func TestExpireSessionEndsItAtOnce(t *testing.T) {
	s := serve(t, Config{})
	p := connect(t, s.Addr())
	p.must(ephemeral("/e"))
	require.NoError(t, s.ExpireSession(t.Context(), p.Session.Session))
	connect(t, s.Addr()).refused(znode.ErrNoNode, get("/e"))
	expectClosed(t, p)
	require.ErrorIs(t, s.ExpireSession(t.Context(), p.Session.Session), znode.ErrSessionExpired)
}

// silentListener accepts nothing, and unlike a socket lets a virtual clock advance.
type silentListener struct{ closed chan struct{} }

func (l silentListener) Accept() (net.Conn, error) { <-l.closed; return nil, net.ErrClosed }
func (l silentListener) Close() error              { close(l.closed); return nil }
func (l silentListener) Addr() net.Addr            { return &net.TCPAddr{} }

// inVirtualTime runs f against a server whose clock moves only when all is idle.
func inVirtualTime(t *testing.T, cfg Config, f func(t *testing.T, s *Server, dial func(time.Duration) peer)) {
	synctest.Test(t, func(t *testing.T) {
		s := serveIn(t, cfg, surroundings{listen: func(context.Context, string) (net.Listener, error) {
			return silentListener{make(chan struct{})}, nil
		}})
		f(t, s, func(timeout time.Duration) peer { return dialInMemory(t, s, timeout) })
	})
}

func dialInMemory(t *testing.T, s *Server, timeout time.Duration) peer {
	socket, err := s.Dial(t.Context())
	require.NoError(t, err)
	c, err := rawzk.Handshake(socket, wire.ConnectRequest{Timeout: int32(timeout.Milliseconds())}, time.Hour)
	return adopt(t, c, err)
}

func TestASessionExpiresNeverEarlyAndAtMost150msLate(t *testing.T) {
	inVirtualTime(t, Config{}, func(t *testing.T, _ *Server, dial func(time.Duration) peer) {
		watcher := dial(patientSession)
		for i := range 20 {
			timeout := 4*time.Second + time.Duration(i)*37*time.Millisecond
			owner := dial(timeout)
			owner.must(ephemeral("/e"))
			watcher.must(getW("/e"))
			for range 3 { // pings alone keep it alive, up to the last moment
				time.Sleep(timeout - time.Millisecond)
				owner.must(ping)
			}
			if i%2 == 0 {
				require.NoError(t, owner.Close())
			}
			silentSince := time.Now()
			watcher.expectEvent(watch.Deleted, "/e")
			require.GreaterOrEqual(t, time.Since(silentSince), timeout)
			require.LessOrEqual(t, time.Since(silentSince), timeout+150*time.Millisecond)
		}
	})
}

func TestAHandshakeThatNeverFinishesIsClosed(t *testing.T) {
	inVirtualTime(t, Config{}, func(t *testing.T, s *Server, dial func(time.Duration) peer) {
		socket, err := s.Dial(t.Context())
		require.NoError(t, err)
		began := time.Now()
		_, err = socket.Write([]byte{0, 0, 0, 44, 0})
		require.NoError(t, err)
		dial(patientSession).must(ping)
		expectClosed(t, socket)
		require.Equal(t, handshakeTimeout, time.Since(began))
	})
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	inVirtualTime(t, Config{}, func(t *testing.T, s *Server, dial func(time.Duration) peer) {
		p := dial(4 * time.Second)
		for range 5 { // it pings, so its session is not what ends it
			if p.Send(ping) != nil {
				break
			}
			time.Sleep(time.Second)
		}
		synctest.Wait()
		require.Empty(t, s.conns.all())
	})
}

func TestContainersAndTTLNodesAreReaped(t *testing.T) {
	inVirtualTime(t, Config{ReapInterval: time.Second}, func(t *testing.T, _ *Server, dial func(time.Duration) peer) {
		p, open := dial(patientSession), wire.AppendACL(nil, znode.OpenACL())
		for _, path := range []string{"/used", "/unused"} {
			p.must(rawzk.Write(wire.Write{Op: wire.OpCreateContainer, Path: path, ACL: open, Mode: znode.Container}))
		}
		p.must(rawzk.Write(wire.Write{Op: wire.OpCreateTTL, Path: "/ttl", ACL: open, Mode: znode.TTL, TTL: 5000}))
		created := time.Now()
		p.must(create("/used/x"), rawzk.Delete("/used/x", -1), getW("/used"), getW("/ttl"))
		p.expectEvent(watch.Deleted, "/used")
		p.expectEvent(watch.Deleted, "/ttl")
		require.Greater(t, time.Since(created), 5*time.Second)
		p.must(get("/unused"))
	})
}

func TestSessionsAndDataSurviveARestart(t *testing.T) {
	cfg := Config{DataDir: t.TempDir()}
	s := serve(t, cfg)
	p := connect(t, s.Addr())
	for round := range 3 {
		p.must(ephemeral(fmt.Sprint("/e", round)))
		require.NoError(t, s.Close())
		s = serve(t, cfg)
		p = p.resume(s.Addr())
		require.Len(t, p.must(rawzk.Path(wire.OpGetEphemerals, "/e")).Texts(), round+1)
	}
}
