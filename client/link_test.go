package client

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"testing"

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
