package replica_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
)

const benchRecordBytes = 150

// tally is a Machine that only counts, so that benchmarks measure the replica.
type tally struct {
	ready   chan replica.Boot
	window  chan struct{} // a place for each group of records in flight
	group   int
	applied int
}

func (m *tally) Apply(b replica.Batch) error {
	if b.Mine {
		m.applied += len(b.Data) / benchRecordBytes
	}
	return nil
}

func (m *tally) Settle() {
	for ; m.applied >= m.group; m.applied -= m.group {
		<-m.window
	}
}

func (*tally) Reconfigured(replica.Membership) {}
func (*tally) Digest() uint64                  { return 0 }
func (*tally) Snapshot() replica.Snapshot      { return frozen{} }
func (*tally) Restore(io.Reader) error         { return nil }
func (m *tally) Ready(boot replica.Boot)       { m.ready <- boot }

func BenchmarkPropose(b *testing.B) {
	for _, where := range []string{"alone", "leader of 3", "follower of 3"} {
		b.Run(where+"/blocking", func(b *testing.B) { benchmarkPropose(b, where, 1, 1) })
		b.Run(where+"/64 blocking", func(b *testing.B) { benchmarkPropose(b, where, 64, 1) })
		b.Run(where+"/16x64 pipelined", func(b *testing.B) { benchmarkPropose(b, where, 16, 64) })
	}
}

func benchmarkPropose(b *testing.B, where string, groups, group int) {
	configs := []replica.Config{{Dir: b.TempDir()}}
	if where != "alone" {
		configs = plan(b, 3).configs
	}
	var r *replica.Replica
	var m *tally
	for _, cfg := range configs {
		m = &tally{ready: make(chan replica.Boot, 8), window: make(chan struct{}, groups), group: group}
		var err error
		r, err = replica.Open(quiet(cfg), m)
		require.NoError(b, err)
		defer r.Close()
	}
	boot := <-m.ready
	if strings.HasPrefix(where, "leader") {
		require.NoError(b, r.Transfer(b.Context(), member.Slot(2)))
	}
	record := make([]byte, benchRecordBytes)
	b.ReportAllocs()
	b.ResetTimer()
	for sent := 0; sent < b.N; {
		m.window <- struct{}{}
		for range group {
			if err := r.Propose(boot, record); err != nil {
				b.Fatal(err)
			}
			sent++
		}
	}
	for range groups {
		m.window <- struct{}{}
	}
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
}

func openUntilReady(b *testing.B, dir string) {
	m := &tally{ready: make(chan replica.Boot, 1), group: 1}
	r, err := replica.Open(quiet(replica.Config{Dir: dir}), m)
	require.NoError(b, err)
	<-m.ready
	b.StopTimer()
	require.NoError(b, r.Close())
	b.StartTimer()
}

func BenchmarkOpenToReady(b *testing.B) {
	for b.Loop() {
		openUntilReady(b, b.TempDir())
	}
}

// BenchmarkReplay opens a copy of a running server's directory, as after kill -9.
func BenchmarkReplay(b *testing.B) {
	const records, group = 400_000, 100 // just short of a snapshot
	dir := b.TempDir()
	m := &tally{ready: make(chan replica.Boot, 1), window: make(chan struct{}, 1), group: group}
	r, err := replica.Open(quiet(replica.Config{Dir: dir}), m)
	require.NoError(b, err)
	defer r.Close()
	boot, record := <-m.ready, make([]byte, group*benchRecordBytes)
	for range records / group {
		m.window <- struct{}{}
		require.NoError(b, r.Propose(boot, record))
	}
	b.SetBytes(records * benchRecordBytes)
	for b.Loop() {
		b.StopTimer()
		killed := b.TempDir()
		require.NoError(b, os.CopyFS(killed, os.DirFS(dir)))
		b.StartTimer()
		openUntilReady(b, killed)
	}
}
