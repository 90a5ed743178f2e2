package server

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// The whole burst is many seconds of work. The test ends at the first reply that
// shows the other client's write.
func TestABurstOfCostlyReadsHoldsUpNoWrite(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{})
	greedy, writer := connect(t, s.Addr()), connect(t, s.Addr())
	greedy.pipeline(20_000, func(i int) rawzk.Request { return ephemeral(fmt.Sprint("/e", i)) })
	greedy.must(ephemeral("/x"))
	burst := slices.Repeat([]rawzk.Request{rawzk.Path(wire.OpGetEphemerals, "/x")}, 2000)
	require.NoError(t, greedy.Send(burst...))
	require.Len(t, greedy.next().Decoder().Texts(), 1)

	writer.must(rawzk.Delete("/x", znode.AnyVersion))
	require.True(t, slices.ContainsFunc(burst[1:], func(rawzk.Request) bool { return len(greedy.next().Decoder().Texts()) == 0 }),
		"the write waited for the whole burst")
}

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

func TestAClientThatReadsItsRepliesMayPipelineListsBehindWrites(t *testing.T) {
	t.Parallel()
	p := connect(t, serve(t, Config{}).Addr())
	child := rawzk.Create("/l/"+strings.Repeat("n", 60), nil, znode.PersistentSequential)
	p.must(create("/l"))
	p.pipeline(maxParkedChildren, func(int) rawzk.Request { return child })

	const pairs = 450 // they fit one read of the socket
	sent := make(chan error, 1)
	go func() { sent <- p.Send(slices.Repeat([]rawzk.Request{child, list("/l")}, pairs)...) }()
	for i := range pairs {
		require.NoError(t, p.next().Err())
		require.EqualValues(t, maxParkedChildren+i+1, p.next().Decoder().Int())
	}
	require.NoError(t, <-sent)
}
