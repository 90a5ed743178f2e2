package eureka

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFragmentsJoinIntoOneGzipStreamAndAreEncodedOnce(t *testing.T) {
	t.Parallel()
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	var parts []*fragment
	whole, encoded := []byte{}, 0
	for range 40 {
		text := make([]byte, random.IntN(1<<random.IntN(18)))
		_, _ = source.Read(text)
		parts, whole = append(parts, newFragment(func() []byte { encoded++; return text })), append(whole, text...)
		reader, err := gzip.NewReader(bytes.NewReader(newDocument(parts...).gzipped()))
		require.NoError(t, err)
		got, err := io.ReadAll(reader) // it checks the sum and the size
		require.NoError(t, err)
		require.True(t, bytes.Equal(whole, got))
	}
	require.Equal(t, len(parts), encoded)
}
