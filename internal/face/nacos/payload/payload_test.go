package payload

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// It has a client's address, another header and a number, none of which matters.
const sample = "\x00\x00\x00\x00\x2a" + "\x12\x20" + "\x1a\x01T" + "\x42\x01h" + "\x3a\x10\x0a\x0baccessToken\x12\x01k" + "\x3a\x06\x0a\x01a\x12\x01b" +
	"\x08\x01" + "\x1a\x04\x12\x02{}"

func TestAFrameIsReadWholeOrRefused(t *testing.T) {
	m, err := Read(strings.NewReader(sample), 42)
	require.NoError(t, err)
	require.Equal(t, Message{"T", "k", []byte("{}")}, m)
	for frame, want := range map[string]error{
		"": io.EOF, sample[:5]: io.ErrUnexpectedEOF, sample[:40]: io.ErrUnexpectedEOF, "\x01" + sample[1:]: ErrCompressed, "\x00\xff\xff\xff\xff": ErrTooLarge,
	} {
		_, err := Read(strings.NewReader(frame), 42)
		require.ErrorIs(t, err, want)
	}
	_, err = Read(strings.NewReader("\x00\x00\x00\x00\x04\x12\x02\x1a\x05"), 42)
	require.ErrorContains(t, err, "no Payload")
}

func FuzzWhatIsReadSurvivesWriting(f *testing.F) {
	f.Add([]byte(sample[frameHeader:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decode(data)
		if err != nil {
			return
		}
		again, err := Read(bytes.NewReader(m.Frame()), maxAnswer)
		require.NoError(t, err)
		require.Equal(t, []string{m.Type, m.Token, string(m.Body)}, []string{again.Type, again.Token, string(again.Body)})
	})
}
