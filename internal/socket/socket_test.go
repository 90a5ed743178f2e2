package socket_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/socket"
)

func TestALeanConnectionBehavesLikeAnyOther(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	plain, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer plain.Close()
	lean, err := socket.Lean(listener).Accept()
	require.NoError(t, err)

	require.NoError(t, lean.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err = lean.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.True(t, os.IsTimeout(err))
	require.NoError(t, lean.SetReadDeadline(time.Time{}))

	data := bytes.Repeat([]byte("more than a socket holds"), 1<<20)
	go func() {
		_, err := io.Copy(plain, io.LimitReader(plain, int64(len(data))))
		assert.NoError(t, err)
		assert.NoError(t, plain.Close())
	}()
	go func() {
		n, err := lean.Write(data)
		assert.NoError(t, err)
		assert.Equal(t, len(data), n)
	}()
	echoed, err := io.ReadAll(lean)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, echoed))

	require.NoError(t, lean.Close())
	_, err = lean.Write(data)
	require.ErrorIs(t, err, net.ErrClosed)
}
