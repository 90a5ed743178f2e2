package replica_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/replica/core"
	"github.com/roost/roost/internal/wal"
)

func plant(t *testing.T, dir string, rank wal.Rank, line string) (path string) {
	require.NoError(t, wal.Plant(dir, rank, func(w io.Writer) error {
		_, err := io.WriteString(w, line+"\n")
		return err
	}))
	return filepath.Join(dir, "seed")
}

func awaitRemoval(t *testing.T, path string) {
	eventually(t, "the seed is removed", func() bool {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
}

func TestAStandaloneServerStartsFromItsSeedOnce(t *testing.T) {
	t.Parallel()
	cfg := replica.Config{Dir: filepath.Join(t.TempDir(), "new", "data"), LogDir: t.TempDir()}
	seed := plant(t, cfg.Dir, wal.Rank{}, "seeded")
	require.ErrorIs(t, wal.Plant(cfg.Dir, wal.Rank{}, nil), wal.ErrOccupied)
	s := start(t, cfg)
	s.write("a")
	awaitRemoval(t, seed)
	require.NoError(t, s.Close())

	require.ErrorIs(t, wal.Plant(cfg.Dir, wal.Rank{}, nil), wal.ErrOccupied)
	start(t, cfg).has("seeded", "a")
}

func TestTheNewestSeedFoundsTheEnsemble(t *testing.T) {
	t.Parallel()
	for name, ranks := range map[string][3]*wal.Rank{
		"one has a seed":    {nil, {}, nil},
		"the highest zxid":  {{Epoch: 1, Zxid: 8}, {Epoch: 1, Zxid: 9}, nil},
		"the highest epoch": {{Epoch: 1, Zxid: 9}, {Epoch: 2, Zxid: 8}, {Epoch: 1, Zxid: 9}},
		"a tie":             {nil, {Zxid: 5}, {Zxid: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := plan(t, 3)
			for i, rank := range ranks {
				if rank != nil {
					defer awaitRemoval(t, plant(t, e.configs[i].Dir, *rank, numbered("seed", 3)[i]))
				}
				e.start(i)
			}
			e.servers[0].write("a")
			e.allHave("seed1", "a")
			for _, s := range e.servers {
				s.votes()
				require.Equal(t, []replica.Membership{{Members: e.members, Version: 1}}, read(s.journal, func() []replica.Membership { return s.memberships }))
			}
			e.stop(1)
			e.servers[2].write("b")
			e.allHave("seed1", "a", "b")
		})
	}
}

func TestASeedWaitsForEveryParticipantThroughARestart(t *testing.T) {
	t.Parallel()
	e := plan(t, 3)
	plant(t, e.configs[0].Dir, wal.Rank{Zxid: 1}, "stale")
	plant(t, e.configs[2].Dir, wal.Rank{Zxid: 2}, "newest")
	log := listenTo(&e.configs[0])
	e.start(0)
	e.start(1)
	log.says(t, "waiting for every participant")
	e.stop(0)
	e.start(0)
	e.start(2)
	e.allHave("newest")
}

func TestASeedIsNeverDroppedForAnEnsembleThatDidNotWeighIt(t *testing.T) {
	t.Parallel()
	e := launch(t, 3)
	e.servers[0].write("theirs")
	e.stop(2)
	e.configs[2].Dir = t.TempDir()
	seed := plant(t, e.configs[2].Dir, wal.Rank{Zxid: 1}, "mine")

	require.ErrorIs(t, e.start(2).stopsWith(), core.ErrSeedTooLate)
	e.stop(2)
	require.NoError(t, os.Remove(seed))
	e.start(2).has("theirs")
}

func TestADamagedOrUnfinishedSeedIsNotServed(t *testing.T) {
	t.Parallel()
	cfg := replica.Config{Dir: t.TempDir()}
	seed := plant(t, cfg.Dir, wal.Rank{}, "seeded")
	require.NoError(t, os.Rename(seed, seed+".tmp"))
	require.ErrorContains(t, refusal(t, cfg), "was interrupted")

	require.NoError(t, os.Truncate(plant(t, cfg.Dir, wal.Rank{}, "seeded"), 44))
	err := start(t, cfg).stopsWith()
	require.ErrorIs(t, err, wal.ErrDamaged)
	require.ErrorContains(t, err, seed)
}

func TestAFailedSeedLeavesNothing(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	for _, dir := range []string{parent, filepath.Join(parent, "a", "b")} {
		require.ErrorIs(t, wal.Plant(dir, wal.Rank{}, func(io.Writer) error { return io.ErrShortWrite }), io.ErrShortWrite)
		left, err := os.ReadDir(parent)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}
