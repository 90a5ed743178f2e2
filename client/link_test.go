package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The library restores watches just after it starts serving, which a test cannot
// delay. So these two hold the link to what makes that moment harmless.

func TestTheLibrarysSetWatchesIsNeverSent(t *testing.T) {
	l := &link{greeted: true}
	l.calls.Store(2) // so that frames stay queued
	for _, frame := range [][]byte{requestFrame(1, opSetWatches, nil), heartbeatFrame} {
		_, err := l.Write(frame)
		require.NoError(t, err)
	}
	require.Equal(t, heartbeatFrame, l.out)
}

func TestOnlyTheSessionLearnsAReplysZxid(t *testing.T) {
	reply := func(zxid uint64) []byte {
		return appendBuffer(nil, appendInt(binary.BigEndian.AppendUint64(appendInt(nil, 1), zxid), 0))
	}
	l := &link{session: new(session), in: bufio.NewReader(bytes.NewReader(reply(77))), maxReply: replyHeaderSize}
	seen := make([]byte, len(reply(0)))
	_, err := io.ReadFull(l, seen)
	require.NoError(t, err)
	require.Equal(t, reply(0), seen)
	require.EqualValues(t, 77, l.session.lastZxid.Load())
}

// lateSocket takes a handshake and then fails every write. One more frame reaches its
// reader whenever the test says, even after Close, as a buffered one does.
type lateSocket struct {
	net.Conn
	unread     []byte
	late       chan []byte
	handshakes chan []byte
	greeted    bool
}

func (s *lateSocket) Write(frame []byte) (int, error) {
	if s.greeted {
		return 0, io.ErrClosedPipe
	}
	s.greeted = true
	s.handshakes <- frame
	s.unread = appendBuffer(nil, appendBuffer(binary.BigEndian.AppendUint64(appendInt(appendInt(nil, 0), 10_000), 1), make([]byte, 16)))
	return len(frame), nil
}

func (s *lateSocket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if s.unread = <-s.late; s.unread == nil {
			return 0, io.EOF
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (*lateSocket) Close() error                     { return nil }
func (*lateSocket) SetWriteDeadline(time.Time) error { return nil }

func TestTheNextServerIsToldOfAReplyThatOutlivedItsLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late, handshakes, dials := make(chan []byte), make(chan []byte, 2), 0
		c, err := Connect(t.Context(), Config{Dial: func(context.Context, string) (net.Conn, error) {
			if dials++; dials > 2 {
				return nil, io.ErrClosedPipe
			}
			return &lateSocket{late: late, handshakes: handshakes}, nil
		}})
		require.NoError(t, err)
		<-handshakes
		deleted := make(chan error)
		go func() { deleted <- c.Delete(t.Context(), "/a", 0) }()
		synctest.Wait()
		late <- appendBuffer(nil, appendInt(binary.BigEndian.AppendUint64(appendInt(nil, 1), 77), 0))
		require.NoError(t, <-deleted)
		close(late)
		require.EqualValues(t, 77, binary.BigEndian.Uint64((<-handshakes)[8:]))
		require.ErrorIs(t, c.Close(t.Context()), ErrCloseUnconfirmed)
	})
}

// A tunnel's Close may not end a Read until the far side answers.
func TestAReaderThatIsStuckDelaysNeitherLostNorClose(t *testing.T) {
	for _, wait := range []time.Duration{6 * time.Second, 9*time.Second + time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			never, dialed := make(chan []byte), false
			defer close(never)
			c, err := Connect(t.Context(), Config{Dial: func(context.Context, string) (net.Conn, error) {
				if dialed {
					return nil, io.ErrClosedPipe
				}
				dialed = true
				return &lateSocket{late: never, handshakes: make(chan []byte, 1)}, nil
			}})
			require.NoError(t, err)
			time.Sleep(wait)
			assert.Equal(t, wait > 9*time.Second, c.State() == Lost)
			closed := make(chan error, 1)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			go func() { closed <- c.Close(ctx) }()
			<-ctx.Done()
			synctest.Wait()
			require.Len(t, closed, 1)
		})
	}
}
