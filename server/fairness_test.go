package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
)

func TestASessionOutlivesAWaitForTheTree(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{})
	c, err := rawzk.Dial(s.Addr(), 4*time.Second)
	p := adopt(t, c, err)
	p.must(ephemeral("/e"))

	s.mu.Lock() // as a very long write would
	for range 5 {
		_ = p.Send(ping) // the read will fail too
		time.Sleep(time.Second)
	}
	s.mu.Unlock()
	for range 5 {
		require.NoError(t, p.next().Err())
	}
	p.must(get("/e"))
}
