package server

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// TestTheRealProcess holds the tests that need the roost command, built once.
func TestTheRealProcess(t *testing.T) {
	t.Parallel()
	program, err := launch.BuildRoost(t.Context(), t.TempDir())
	require.NoError(t, err)
	for name, test := range map[string]func(*testing.T, *launch.Server){
		"loses nothing to kill -9":                      losesNothingToKill,
		"stays small for clients that do not read":      staysSmallForClientsThatDoNotRead,
		"stays small for deep, wide and owned subtrees": staysSmallForLargeShapes,
	} {
		t.Run(name, func(t *testing.T) {
			cluster, err := launch.Start(t.Context(), launch.Options{Program: program, Dir: t.TempDir()})
			require.NoError(t, err)
			defer cluster.Close()
			test(t, cluster.Servers[0])
		})
	}
}

// Each writer's writes are numbered, so what survives must be a prefix that
// holds every acknowledged one. Some are large, so that kills meet new segments
// and snapshots.
func losesNothingToKill(t *testing.T, server *launch.Server) {
	const writers, depth = 6, 16
	peers, counts := make([]peer, writers), make([]int32, writers)
	for w := range peers {
		peers[w] = connect(t, server.Addr)
		peers[w].must(ephemeral(fmt.Sprint("/w", w)))
	}
	value := func(w int, n int32) string { return fmt.Sprint(n) + strings.Repeat(" ", w*w*w*400) }
	random := rand.New(rand.NewPCG(1, 2))
	for range 12 {
		var running sync.WaitGroup
		acknowledged := make(chan struct{})
		killed := make(chan struct{})
		for w, p := range peers {
			running.Go(func() {
				for sent := counts[w]; ; counts[w]++ {
					for ; sent < counts[w]+depth; sent++ {
						_ = p.Send(rawzk.SetData(fmt.Sprint("/w", w), []byte(value(w, sent+1)), sent)) // the read will fail too
					}
					reply, err := p.Receive()
					if err != nil || !assert.NoError(t, reply.Err()) {
						return
					}
					select {
					case acknowledged <- struct{}{}:
					case <-killed:
					}
				}
			})
		}
		for range 200 + random.IntN(2000) {
			<-acknowledged
		}
		close(killed)
		require.NoError(t, server.Kill())
		running.Wait()

		require.NoError(t, server.Restart(t.Context()))
		for w := range peers {
			peers[w] = peers[w].resume(server.Addr)
			d := peers[w].must(get(fmt.Sprint("/w", w)))
			data, stat := d.Text(), d.Stat()
			require.GreaterOrEqual(t, stat.Version, counts[w], "an acknowledged write is gone")
			require.Equal(t, peers[w].Session.Session, stat.EphemeralOwner)
			if counts[w] = stat.Version; stat.Version > 0 {
				require.Equal(t, value(w, stat.Version), data)
			}
		}
	}
}

func requireSmall(t *testing.T, server *launch.Server) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("peak memory is read from /proc")
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.PID()))
	require.NoError(t, err)
	peak, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	t.Logf("peak resident memory: %d MB", peak/1000)
	require.Less(t, peak, 150_000)
}

func staysSmallForClientsThatDoNotRead(t *testing.T, server *launch.Server) {
	good := connect(t, server.Addr)
	good.must(rawzk.Create("/big", make([]byte, 500_000), znode.Persistent), create("/small"))
	reads := slices.Repeat([]rawzk.Request{get("/big")}, 5000)
	var bad []peer
	for _, first := range []rawzk.Request{ping, set("/small", "")} { // a write makes the applier answer the reads
		for range 4 {
			p := connect(t, server.Addr)
			require.NoError(t, p.Send(append([]rawzk.Request{first}, reads...)...))
			bad = append(bad, p)
		}
	}
	for range 100 {
		good.must(set("/small", "x"), get("/big"))
	}
	for _, p := range []peer{bad[0], bad[len(bad)-1]} { // nothing was dropped
		require.NoError(t, p.next().Err())
		for range 1200 {
			require.Len(t, p.next().Decoder().Bytes(), 500_000)
		}
	}
	requireSmall(t, server)
}

func (p peer) pipeline(count int, request func(i int) rawzk.Request) {
	p.t.Helper()
	for done := 0; done < count; {
		burst := make([]rawzk.Request, min(100, count-done))
		for i := range burst {
			burst[i] = request(done + i)
		}
		sent := make(chan error)
		go func() { sent <- p.Send(burst...) }()
		for range burst {
			require.NoError(p.t, p.next().Err())
		}
		require.NoError(p.t, <-sent)
		done += len(burst)
	}
}

func staysSmallForLargeShapes(t *testing.T, server *launch.Server) {
	const levels, many = 5000, 100_000
	p, owner := connect(t, server.Addr), connect(t, server.Addr)
	p.must(create("/wide"), create("/owned"))
	p.pipeline(levels, func(i int) rawzk.Request { return create(strings.Repeat("/level", i+1)) })
	p.pipeline(many, func(i int) rawzk.Request { return create(fmt.Sprint("/wide/child-", i)) })
	owner.pipeline(many, func(i int) rawzk.Request { return ephemeral(fmt.Sprint("/owned/child-", i)) })
	requireSmall(t, server)

	require.NoError(t, server.Restart(t.Context()))
	p, owner = p.resume(server.Addr), owner.resume(server.Addr)
	require.EqualValues(t, levels-1, p.must(rawzk.Path(wire.OpGetAllChildrenNumber, "/level")).Int())
	require.Len(t, p.must(list("/wide")).Texts(), many)
	require.Len(t, owner.must(rawzk.Path(wire.OpGetEphemerals, "/")).Texts(), many)
	owner.must(rawzk.Request{Op: wire.OpCloseSession})
	require.Empty(t, p.must(list("/owned")).Texts())
	requireSmall(t, server)
}
