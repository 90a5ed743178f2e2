package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/znode"
)

func TestBadConfigNamesTheCause(t *testing.T) {
	for cause, config := range map[string]Config{
		"names no server":     {Servers: " , /app"},
		"no scheme":           {Servers: "zk://a:1"},
		"only a port":         {Servers: "2181"},
		`"a:0"`:               {Servers: "a:0"},
		`"a:http"`:            {Servers: "a:http"},
		`":1"`:                {Servers: ":1"},
		`"a:1 b:2"`:           {Servers: "a:1 b:2"},
		"must not end with /": {Servers: "a:1/app/"},
		"session timeout":     {SessionTimeout: 10},
		"MaxRequestSize":      {MaxRequestSize: -1},
	} {
		_, err := Connect(t.Context(), config)
		require.ErrorIs(t, err, ErrInvalidConfig)
		require.ErrorContains(t, err, cause)
	}
}

// answering returns a Dial whose peer answers a handshake with the given bytes.
func answering(answer []byte) func(context.Context, string) (net.Conn, error) {
	return func(context.Context, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			if _, err := io.ReadFull(theirs, make([]byte, 48)); err == nil {
				_, _ = theirs.Write(answer) // the client may hang up first
			}
		}()
		return ours, nil
	}
}

func TestUnreachableServersAreNamedWithTheirCause(t *testing.T) {
	_, err := Connect(t.Context(), Config{Servers: "a:1,b:2,c:3", FailFast: true,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			switch address {
			case "a:1":
				return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
			case "b:2":
				return answering([]byte("HTTP/1.1 400 Bad Request\r\n"))(ctx, address)
			}
			return answering(nil)(ctx, address)
		}})
	require.ErrorIs(t, err, ErrUnreachable)
	require.EqualError(t, err, "no server is reachable "+
		"(a:1: connection refused; b:2: the peer does not speak the ZooKeeper protocol; c:3: the server hung up)")
}

// lateContext has passed its deadline, and ends only when told.
type lateContext struct {
	context.Context
	deadline time.Time
}

func (c *lateContext) Deadline() (time.Time, bool) { return c.deadline, true }

func TestADialCutShortByTheDeadlineHidesNoEarlierCause(t *testing.T) {
	inner, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx, dials := &lateContext{inner, time.Now().Add(time.Hour)}, 0
	_, err := Connect(ctx, Config{Dial: func(context.Context, string) (net.Conn, error) {
		switch dials++; dials {
		case 1:
			return nil, errors.New("the real cause")
		case 2:
			ctx.deadline = time.Now()
		default:
			cancel()
		}
		return nil, errors.New("i/o timeout")
	}})
	require.ErrorContains(t, err, "the real cause")
}

// go-zookeeper sleeps a second after each pass over the servers.
func TestRetriesStartAtOnceAndBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries []time.Duration
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := Connect(ctx, Config{Dial: func(context.Context, string) (net.Conn, error) {
			tries = append(tries, time.Since(start))
			return nil, errors.New("down")
		}})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, time.Minute, time.Since(start))
		require.Zero(t, tries[0])
		require.LessOrEqual(t, tries[1], minRetryPause)
		require.InDelta(t, 95, len(tries), 35, "pauses grow to between a half and a whole second")
	})
}

func FuzzHandshake(f *testing.F) {
	f.Add(appendBuffer(nil, appendBuffer([]byte{0, 0, 0, 0, 0, 0, 9, 9, 1, 2, 3, 4, 5, 6, 7, 8}, make([]byte, 16))))
	f.Fuzz(func(t *testing.T, answer []byte) {
		socket, err := answering(answer)(t.Context(), "")
		require.NoError(t, err)
		defer socket.Close()
		s := &session{password: make([]byte, 16)}
		if greeting, err := handshake(socket, s); err == nil {
			require.Equal(t, answer[:len(greeting)], greeting)
			require.NotZero(t, s.id)
			require.Positive(t, s.Timeout())
		}
	})
}

func TestEveryRefusalKeepsItsCode(t *testing.T) {
	l := &link{}
	require.Equal(t, znode.ErrNoNode, l.translate(zk.ErrNoNode))
	require.Equal(t, znode.ErrQuotaExceeded, l.translate(fmt.Errorf("unknown error: %v", zk.ErrCode(-125))))
}
