package load

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

var (
	gets      = GetSet(Shape{Connections: 3, Depth: 8, Size: 100, Keys: 20}, 0)
	sets      = GetSet(Shape{Connections: 3, Depth: 8, Size: 100, Keys: 20}, 100)
	mixed     = GetSet(Shape{Connections: 1, Depth: 8, Size: 100, Keys: 2}, 50)
	lists     = List(Shape{Connections: 2, Depth: 2, Keys: 30})
	locks     = Lock(Shape{Connections: 5})
	watches   = Watch(Shape{Connections: 40, Size: 10})
	visits    = Sessions(Shape{Connections: 3})
	churn     = Sessions(Shape{Connections: 3, Size: 10, Keys: 2})
	tiny      = GetSet(Shape{Connections: 4, Depth: 4, Size: 1, Keys: 1100}, 50)
	oversized = GetSet(Shape{Connections: 1, Depth: 16, Size: MaxSize, Keys: 2}, 50) // fills the sockets' buffers
)

func startServer(t *testing.T, config server.Config) *server.Server {
	t.Helper()
	config.DataDir, config.Listen = cmp.Or(config.DataDir, t.TempDir()), cmp.Or(config.Listen, "127.0.0.1:0")
	s, err := server.Start(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func resolve(t *testing.T, addrs ...string) Target {
	t.Helper()
	target, err := Resolve(addrs...)
	require.NoError(t, err)
	return target
}

func newTarget(t *testing.T) Target { return resolve(t, startServer(t, server.Config{}).Addr()) }

// runRound runs until so many operations have completed, however long that takes.
func runRound(ctx context.Context, f *Fixture, ops int64) error {
	round, err := f.Start(ctx)
	if err != nil {
		return err
	}
	var tally Tally
	for tally.Ops < ops && err == nil {
		err = round.Measure(ctx, 5*time.Millisecond, &tally)
	}
	return cmp.Or(err, round.Stop(ctx))
}

func requireNoNodesLeft(t *testing.T, target Target) {
	t.Helper()
	require.NoError(t, target.withSessions(t.Context(), 1, func(l *loop, conns []*conn) error {
		return hasChildren(t.Context(), l, conns, "/", 1) // that is /zookeeper
	}))
}

func TestEveryWorkloadPassesOnAnHonestServerAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for networkName, newNetwork := range map[string]func() (network, error){"fastest": newFastestNetwork, "portable": newPortableNetwork} {
		for name, w := range map[string]Workload{
			"gets": gets, "sets": sets, "mixed": mixed, "lists": lists, "locks": locks, "watches": watches,
			"visits": visits, "churn": churn, "tiny": tiny, "oversized": oversized,
		} {
			t.Run(networkName+"/"+name, func(t *testing.T) {
				t.Parallel()
				target := newTarget(t)
				target.newNetwork = newNetwork
				f, err := Prepare(t.Context(), target, w)
				require.NoError(t, err)
				for range 2 {
					require.NoError(t, runRound(t.Context(), f, 20))
				}
				require.NoError(t, f.Verify(t.Context()))
				require.NoError(t, f.Close(t.Context()))
				requireNoNodesLeft(t, target)
			})
		}
	}
}

func TestAnInterruptedRoundLeavesNothing(t *testing.T) {
	t.Parallel()
	target := newTarget(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f, err := Prepare(ctx, target, locks)
	require.NoError(t, err)
	round, err := f.Start(ctx)
	require.NoError(t, err)

	cancel()

	require.ErrorIs(t, round.Measure(ctx, time.Hour, new(Tally)), context.Canceled)
	require.NoError(t, round.Stop(ctx))
	require.NoError(t, f.Close(ctx))
	requireNoNodesLeft(t, target)
}

func TestClientsSpreadOverAllServers(t *testing.T) {
	t.Parallel()
	addr := startServer(t, server.Config{}).Addr()
	fronts := []*liar{newLiar(t, addr), newLiar(t, addr), newLiar(t, addr)}
	target := resolve(t, fronts[0].addr, fronts[1].addr, fronts[2].addr)

	require.NoError(t, Idle(t.Context(), target, 90, 0, func() error { return nil }))

	for _, front := range fronts {
		require.GreaterOrEqual(t, front.accepted.Load(), int32(30))
	}
}

func TestIdleSessionsOutliveTheirTimeout(t *testing.T) {
	t.Parallel()
	target := resolve(t, startServer(t, server.Config{MaxSessionTimeout: 4 * time.Second}).Addr())
	require.NoError(t, Idle(t.Context(), target, 3, 4500*time.Millisecond, func() error { return nil }))
}

func TestAServerThatIsDownIsNamed(t *testing.T) {
	t.Parallel()
	addr := reserveAddr(t)
	for _, newNetwork := range []func() (network, error){newFastestNetwork, newPortableNetwork} {
		target := resolve(t, addr)
		target.newNetwork = newNetwork
		_, err := Prepare(t.Context(), target, gets)
		require.ErrorContains(t, err, addr+": no session was opened")
	}
}

// reserveAddr returns an address that stays free until the test listens on it.
func reserveAddr(t *testing.T) string {
	t.Helper()
	ports, err := launch.ReservePorts(1)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(ports.First))
}

func TestFirstSessionOutlastsAConnectionThatIsNeverAnswered(t *testing.T) {
	t.Parallel()
	front := newLiar(t, startServer(t, server.Config{}).Addr())
	var answers atomic.Int32
	front.tell(opHandshake, func(f *frame) {
		if answers.Add(1) == 1 {
			f.copies = 0
		}
	})
	began := time.Now()

	granted, err := FirstSession(t.Context(), resolve(t, front.addr))

	require.NoError(t, err)
	require.WithinRange(t, granted, began, time.Now())
	require.Greater(t, answers.Load(), int32(1))
}

func TestAnOutageLastsAsLongAsTheServerIsAway(t *testing.T) {
	t.Parallel()
	const away = 200 * time.Millisecond
	config := server.Config{DataDir: t.TempDir(), Listen: reserveAddr(t)}
	first := startServer(t, config)

	outage, err := MeasureOutage(t.Context(), resolve(t, config.Listen), func() error {
		if err := first.Close(); err != nil {
			return err
		}
		time.Sleep(away)
		second, err := server.Start(config)
		if err == nil {
			t.Cleanup(func() { _ = second.Close() })
		}
		return err
	})

	require.NoError(t, err)
	require.True(t, outage.Disconnected)
	require.GreaterOrEqual(t, outage.Pause, away/2) // the last reply before it may have been read late
}

func TestAHarmlessFaultDisconnectsNobody(t *testing.T) {
	t.Parallel()
	outage, err := MeasureOutage(t.Context(), newTarget(t), func() error { return nil })
	require.NoError(t, err)
	require.False(t, outage.Disconnected)
	require.Positive(t, outage.Pause)
}

func TestAWriteRepeatedInAnOutageIsCaught(t *testing.T) {
	t.Parallel()
	front := newLiar(t, startServer(t, server.Config{}).Addr())
	_, err := MeasureOutage(t.Context(), resolve(t, front.addr), func() error {
		front.tell(wire.OpSetData, editStat(func(s *znode.Stat) { s.Version++ }))
		return nil
	})
	require.ErrorContains(t, err, "lost or repeated")
}

func TestShapeKeepsWhatDoesNotApplyAndRefusesTheExcessive(t *testing.T) {
	require.Equal(t, Shape{Connections: 7, Size: 10}, watches.With(Shape{Connections: 7, Depth: 9, Keys: 9}))
	require.ErrorContains(t, Shape{Size: MaxSize + 1}.Check(), "size is 1000001")
	require.ErrorContains(t, Shape{Connections: 1000, Depth: 1000, Size: 10_000}.Check(), "2 GiB")
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		latencies := rapid.SliceOfN(rapid.Int64Range(0, int64(time.Hour)), 1, 200).Draw(t, "latencies")
		percent := rapid.IntRange(1, 100).Draw(t, "percent")
		var halves [2]Tally
		for i, ns := range latencies {
			halves[i%2].Record(time.Duration(ns))
		}
		halves[0].Add(&halves[1])
		slices.Sort(latencies)
		want := float64(latencies[(len(latencies)*percent+99)/100-1])
		require.InDelta(t, want, float64(halves[0].Percentile(float64(percent))), want/100)
	})
}
