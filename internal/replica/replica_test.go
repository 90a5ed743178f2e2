package replica_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wal/waltest"
)

func inMemory(disk *waltest.Disk) replica.Config { return replica.Config{Dir: "data", FS: disk} }

// gate blocks its callers until it is opened.
type gate struct {
	reached, opened chan struct{}
	open            func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}, 1), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass() {
	select {
	case g.reached <- struct{}{}:
	default:
	}
	<-g.opened
}

func holdSyncs(t *testing.T, disk *waltest.Disk) *gate {
	g := newGate(t)
	disk.Intercept(func(op waltest.Op, _ string) error {
		if op == waltest.Sync {
			g.pass()
		}
		return nil
	})
	return g
}

func TestStandaloneServerLeadsAlone(t *testing.T) {
	t.Parallel()
	s := start(t, replica.Config{Dir: t.TempDir(), Slot: 7})
	s.write("a")
	require.True(t, s.Alone())
	status := s.Status()
	require.Equal(t, "leader", status.Role.String())
	require.EqualValues(t, 7, status.Leader)
	require.Equal(t, []replica.Membership{{Version: 1}}, s.memberships)
	require.ErrorIs(t, refusal(t, s.cfg), wal.ErrLocked)
}

func TestCleanRestartLoadsASnapshotAndStartsANewBoot(t *testing.T) {
	t.Parallel()
	s := start(t, replica.Config{Dir: t.TempDir(), LogDir: t.TempDir()})
	s.write("a", "b")
	old := s.ready()
	require.NoError(t, s.Close())
	require.ErrorIs(t, s.Propose(old, []byte("late\n")), replica.ErrClosed)

	s = start(t, s.cfg)
	require.Equal(t, []string{"a", "b"}, s.lines(), "before Open returns")
	require.Equal(t, 1, s.restores)
	require.Greater(t, s.ready(), old)
	require.ErrorIs(t, s.Propose(old, []byte("stale\n")), replica.ErrStaleBoot)
}

func TestSyncPrecedesApply(t *testing.T) {
	t.Parallel()
	disk := new(waltest.Disk)
	s := start(t, inMemory(disk))
	boot := s.ready()
	syncs := holdSyncs(t, disk)
	require.NoError(t, s.Propose(boot, []byte("a\n")))
	<-syncs.reached
	for range 3 { // The replica is running, and has had every chance to apply.
		<-s.Renewed()
	}
	require.Empty(t, s.lines())
	syncs.open()
	s.has("a")
}

func TestOneBlockingWriterCostsOneSyncEach(t *testing.T) {
	t.Parallel()
	var syncs atomic.Int64
	disk := new(waltest.Disk)
	s := start(t, inMemory(disk))
	s.ready()
	disk.Intercept(func(op waltest.Op, _ string) error {
		if op == waltest.Sync {
			syncs.Add(1)
		}
		return nil
	})
	for _, line := range numbered("r", 50) {
		s.write(line)
	}
	require.EqualValues(t, 50, syncs.Load())
}

func TestFailedWriteOrSyncIsNeverAppliedAndTheServerComesBack(t *testing.T) {
	for _, failing := range []waltest.Op{waltest.Write, waltest.Sync} {
		t.Run(string(failing), func(t *testing.T) {
			t.Parallel()
			disk := new(waltest.Disk)
			s := start(t, inMemory(disk))
			s.write("kept")
			disk.Intercept(func(op waltest.Op, _ string) error {
				if op == failing {
					return syscall.ENOSPC
				}
				return nil
			})
			require.NoError(t, s.Propose(s.ready(), []byte("lost\n")))
			require.ErrorIs(t, s.stopsWith(), syscall.ENOSPC)
			require.ErrorIs(t, s.Propose(s.ready(), []byte("refused\n")), syscall.ENOSPC)
			require.NoError(t, s.Close())
			require.Equal(t, []string{"kept"}, s.lines())
			require.ErrorIs(t, refusal(t, s.cfg), syscall.ENOSPC)

			disk.LosePower(rand.New(rand.NewPCG(1, 1)))
			s = start(t, s.cfg)
			s.write("more")
			s.has("kept", "more")
		})
	}
}

func TestConcurrentWritersLoseNothingAppliedWhenPowerFails(t *testing.T) {
	t.Parallel()
	disk := new(waltest.Disk)
	cfg := inMemory(disk)
	cfg.SnapshotBytes = 8 << 10
	applied := []string{}
	for round := range 20 {
		s := start(t, cfg)
		boot := s.ready()
		require.Equal(t, applied, s.lines()[:len(applied):len(applied)])

		var calls atomic.Int64
		disk.Intercept(func(waltest.Op, string) error {
			if calls.Add(1) > int64(10+3*round) {
				return syscall.EIO
			}
			return nil
		})
		var writers sync.WaitGroup
		for w := range 4 {
			writers.Go(func() {
				for i := 0; s.Propose(boot, fmt.Appendf(nil, "%d.%d:%d\n", round, w, i)) == nil; i++ {
					if i%20 == 19 {
						time.Sleep(100 * time.Microsecond) // keeps the journal small
					}
				}
			})
		}
		writers.Wait()
		require.NoError(t, s.Close())
		applied = s.lines()
		disk.LosePower(rand.New(rand.NewPCG(uint64(round), 0)))
	}
	requireEachWriterInOrder(t, applied)
}

// requireEachWriterInOrder checks lines of the form writer:number.
func requireEachWriterInOrder(t *testing.T, lines []string) {
	t.Helper()
	require.NotEmpty(t, lines)
	next := map[string]int{}
	for _, line := range lines {
		writer, _, _ := strings.Cut(line, ":")
		require.Equal(t, fmt.Sprintf("%s:%d", writer, next[writer]), line)
		next[writer]++
	}
}

func TestSnapshotDoesNotStallWrites(t *testing.T) {
	t.Parallel()
	s := start(t, replica.Config{Dir: t.TempDir(), SnapshotBytes: 4 << 10})
	saving := newGate(t)
	s.change(func() { s.onSave = saving.pass })
	s.write(numbered("before", 1000)...)
	<-saving.reached
	s.write(numbered("during", 1000)...)
}

func TestDamagedSnapshotIsRefusedAndNothingChanges(t *testing.T) {
	t.Parallel()
	disk := new(waltest.Disk)
	s := start(t, inMemory(disk))
	s.write(numbered("r", 100)...)
	require.NoError(t, s.Close())
	files := disk.Files()
	for path, data := range files {
		if strings.HasSuffix(path, ".snap") {
			data[len(data)-20] ^= 1
		}
	}
	disk = waltest.With(files)
	require.ErrorIs(t, refusal(t, inMemory(disk)), wal.ErrDamaged)
	require.Equal(t, files, disk.Files())
}

func TestCloseUnblocksPropose(t *testing.T) {
	t.Parallel()
	s := start(t, inMemory(new(waltest.Disk)))
	boot, applying := s.ready(), newGate(t)
	s.change(func() { s.onApply = func(replica.Batch) error { applying.pass(); return errors.New("enough") } })
	outcome := make(chan error)
	go func() {
		var err error
		for record := make([]byte, 1<<20); err == nil; {
			err = s.Propose(boot, record)
		}
		outcome <- err
		applying.open()
	}()
	<-applying.reached
	go s.Close()
	require.ErrorIs(t, <-outcome, replica.ErrClosed)
}

func TestMachineErrorStopsTheReplica(t *testing.T) {
	t.Parallel()
	s := start(t, inMemory(new(waltest.Disk)))
	broken := errors.New("broken")
	s.change(func() { s.onApply = func(replica.Batch) error { return broken } })
	require.NoError(t, s.Propose(s.ready(), []byte("a\n")))
	require.ErrorIs(t, s.stopsWith(), broken)
}

func TestLeadersRecordIsVoidInAnotherTermOrAfterContact(t *testing.T) {
	t.Parallel()
	s := start(t, inMemory(new(waltest.Disk)))
	s.ready()
	term, silentSince, heardAt := s.Status().Term, s.LastContact(9), s.LastContact(0)
	eventually(t, "a later probe arrives", func() bool { return s.LastContact(0).After(heardAt) })
	s.ProposeAsLeader(term-1, []byte("deposed\n"))
	s.ProposeIfSilent(term, 0, heardAt, []byte("heard\n"))
	s.ProposeIfSilent(term, 9, silentSince, []byte("silent\n"))
	s.ProposeAsLeader(term, []byte("current\n"))
	s.has("silent", "current")
}

func TestLevelRisesWithTheBinaryAndAnOlderOneRefuses(t *testing.T) {
	t.Parallel()
	cfg := inMemory(new(waltest.Disk))
	s := start(t, cfg)
	s.write("a")
	require.EqualValues(t, 1, s.level)
	require.NoError(t, s.Close())

	cfg.Level = 2
	s = start(t, cfg)
	s.reachesLevel(2)
	require.NoError(t, s.Close())

	cfg.Level = 1
	require.ErrorIs(t, refusal(t, cfg), replica.ErrLevel)
}

func (s *server) reachesLevel(level uint32) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); read(s.journal, func() uint32 { return s.level }) != level; s.write("x") {
		require.True(s.t, time.Now().Before(deadline), "the level does not rise")
	}
}

func TestUnworkableSettingsAreRefused(t *testing.T) {
	t.Parallel()
	e := plan(t, 2)
	for want, change := range map[string]func(*replica.Config){
		"no data directory":  func(c *replica.Config) { c.Dir = "" },
		"cannot work":        func(c *replica.Config) { c.ElectionTicks = 1 },
		"cannot be negative": func(c *replica.Config) { c.SnapshotBytes = -1 },
		"not listed":         func(c *replica.Config) { c.Slot = 9 },
		"listed twice":       func(c *replica.Config) { c.Members = append(c.Members[:2:2], c.Members[0]) },
	} {
		cfg := e.configs[0]
		change(&cfg)
		require.ErrorContains(t, refusal(t, cfg), want)
	}
}
