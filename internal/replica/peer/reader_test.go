package peer

import (
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALinkIsReadInOrderWhileItsReaderIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out := io.Pipe()
		heard, stuck := make(chan string, 10), make(chan struct{})
		var wg sync.WaitGroup
		wg.Go(func() {
			idle := func() { heard <- "idle"; <-stuck }
			assert.ErrorIs(t, readMessages(in, func(m []byte) { heard <- string(m) }, idle, wg.Go), io.EOF)
		})
		send := func(data string, want ...string) {
			_, err := io.WriteString(out, data)
			require.NoError(t, err)
			for _, w := range want {
				require.Equal(t, w, <-heard)
			}
		}
		began := time.Now()
		send("\x01\x00\x00\x00a\x01\x00\x00\x00b\x02\x00\x00\x00c", "a", "b", "idle") // half a message must not hold up the whole ones
		send("d", "cd", "idle")
		require.Equal(t, maxAway, time.Since(began))

		close(stuck)
		send("\x01\x00\x00\x00e", "e", "idle")
		require.NoError(t, out.Close())
		wg.Wait()
		require.Empty(t, heard)
	})
}
