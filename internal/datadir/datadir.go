// Package datadir reads and seeds a data directory while no server has it open.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/roost/roost/internal/replica/core"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wal"
)

// Seed makes dir the start of a new cluster whose state is s. Of the members
// that found it, the one with the highest rank provides the state. Seed fails
// with wal.ErrOccupied if dir has data, and leaves nothing behind if it fails.
func Seed(ctx context.Context, dir string, s *state.State, rank wal.Rank) error {
	snapshot := s.Snapshot()
	defer snapshot.Release()
	return wal.Plant(dir, rank, func(w io.Writer) error {
		// An earlier import's note says nothing about this seed.
		if err := os.Remove(filepath.Join(dir, sourceName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_, err := snapshot.WriteTo(interruptible{ctx, w})
		return err
	})
}

type interruptible struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptible) Write(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.w.Write(p)
}

// Contents is what a data directory holds.
type Contents struct {
	State *state.State
	// Term is that of the log's last entry. Between members it counts before the
	// zxid: a leader that was cut off may have logged more than its successor, but
	// none of that was acknowledged.
	Term uint64
	// Torn says that the log ends in a write that never finished, as after a crash.
	Torn bool
}

// Read checks every checksum in a stopped server's directory, and replays all of
// its log. It changes nothing. If logDir is empty, the log is under dir.
func Read(ctx context.Context, dir, logDir string) (Contents, error) {
	store, err := wal.Inspect(dir, logDir)
	if errors.Is(err, wal.ErrLocked) {
		return Contents{}, fmt.Errorf("%s is %w: stop it first", dir, wal.ErrLocked)
	} else if err != nil {
		return Contents{}, err
	}
	defer store.Close()
	m := &machine{ctx, state.New()}
	if err := core.Replay(store, m, state.Level); err != nil {
		return Contents{}, err
	}
	_, last := store.Bounds()
	term, _ := store.Term(last)
	return Contents{m.state, term, store.Torn()}, nil
}

// machine is a core.Machine with no clients.
type machine struct {
	ctx   context.Context
	state *state.State
}

func (m *machine) Apply(b core.Batch) error {
	err := m.ctx.Err()
	for rest := b.Data; len(rest) > 0 && err == nil; {
		rest, err = m.state.Apply(rest, state.Origin{Time: b.Time, Level: b.Level}, state.Unobserved)
	}
	return err
}

func (m *machine) Reconfigured(membership core.Membership) {
	if len(membership.Members) > 0 {
		m.state.SetConfig(membership.Text(), state.Unobserved)
	}
}

func (m *machine) Restore(r io.Reader) (err error) {
	m.state, err = state.Load(r)
	return err
}

func (m *machine) Digest() uint64          { return m.state.Digest() }
func (m *machine) Snapshot() core.Snapshot { return m.state.Snapshot() }
func (m *machine) Settle()                 {}
func (m *machine) Ready(core.Boot)         {}
