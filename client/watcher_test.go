package client

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWatcherThatIsNotOpenNeverBlocks(t *testing.T) {
	closed := NewWatcher()
	closed.Close()
	for _, w := range []*Watcher{closed, closed, {}} {
		_, err := w.Next(t.Context())
		require.ErrorIs(t, err, ErrClosed)
	}
}
