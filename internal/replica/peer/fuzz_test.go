package peer

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzLink(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x00hi\x00\x00\x00\x00\x09\x00\x00\x00cut"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var echo link
		require.Error(t, readMessages(bytes.NewReader(data), func(message []byte) { echo.queue(message) }, func() {}, func(read func()) { read() }))
		require.True(t, bytes.HasPrefix(data, echo.queued))
	})
}

func FuzzIntro(f *testing.F) {
	valid, err := binary.Append(nil, binary.LittleEndian, intro{Magic: magic, Version: protocolVersion, From: 1, ID: 9})
	require.NoError(f, err)
	f.Add(valid)
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := readIntro(bytes.NewReader(data)); err == nil {
			require.True(t, bytes.HasPrefix(data, valid[:12]))
		}
	})
}
