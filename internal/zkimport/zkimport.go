// Package zkimport reads a stopped ZooKeeper's data directory, of release 3.4 to
// 3.9, into a state that roost can serve. It only ever opens files for reading.
//
// ZooKeeper writes a snapshot while it goes on serving, so the file named for
// zxid Z holds all changes up to Z and any of the later ones. Replaying the logs
// from Z makes it exact (replay.go), provided that they reach at least as far as
// the snapshot has seen. Read refuses whatever it cannot show to be whole.
package zkimport

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/roost/roost/internal/state"
)

// Source says what to read. Only DataDir is required.
type Source struct {
	DataDir string // ZooKeeper's dataDir, or the version-2 in it
	LogDir  string // its dataLogDir, likewise
	// SnapshotOnly accepts that there are no logs, and that changes made after
	// the snapshot are therefore lost.
	SnapshotOnly bool
	// Zxid is where the new service goes on from. Unset, it is the start of the
	// epoch after the highest one in the source.
	Zxid int64
	// Progress, if set, is told of every so many nodes and transactions read.
	Progress func(n int)
}

// Result is an import.
type Result struct {
	State *state.State
	// Epoch and LastZxid are what this server would have stood for election with.
	Epoch, LastZxid int64
	// Notes say what was left out or changed, and why.
	Notes []string
}

var (
	// ErrNoLogs reports a snapshot with no transaction log beside it.
	ErrNoLogs = errors.New("holds no transaction log")
	// ErrIncomplete reports files that are sound, but do not make a whole.
	ErrIncomplete = errors.New("transactions are missing")
)

// Damage is a fault in one of ZooKeeper's files.
type Damage struct {
	Path   string
	Offset int64 // in a compressed file, of the uncompressed contents
	Cause  string

	cutShort bool
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s", d.Path, d.Offset, d.Cause)
}

// importer is one run of Read.
type importer struct {
	ctx      context.Context
	progress func(n int)
	items    int
	notes    []string
	// unfinished has the zxids of the snapshots that were passed over.
	unfinished []int64
	*database
}

func (im *importer) note(format string, args ...any) {
	const maxNotes = 100
	if len(im.notes) < maxNotes {
		im.notes = append(im.notes, fmt.Sprintf(format, args...))
	} else if len(im.notes) == maxNotes {
		im.notes = append(im.notes, "further notes are left out")
	}
}

// count notes a node or a transaction, and fails if the caller has given up.
func (im *importer) count() error {
	const every = 1024
	if im.items++; im.items%every != 0 {
		return nil
	}
	if im.progress != nil {
		im.progress(every)
	}
	return im.ctx.Err()
}

// Read returns the tree and the sessions as ZooKeeper would have them on its
// next start. A fault in a file is a *Damage.
func Read(ctx context.Context, src Source) (*Result, error) {
	files, err := list(src)
	if err != nil {
		return nil, err
	}
	im := &importer{ctx: ctx, progress: src.Progress}
	err = im.load(files)
	if again, _ := list(src); again == nil || !slices.Equal(again.snapshots, files.snapshots) || !slices.Equal(again.logs, files.logs) {
		return nil, fmt.Errorf("the files in %s changed while they were being read: stop ZooKeeper first", files.logDir)
	}
	if err != nil {
		return nil, err
	}

	result := &Result{Epoch: max(files.currentEpoch, epochOf(im.last)), LastZxid: im.last}
	zxid, highest := src.Zxid, max(result.Epoch, files.acceptedEpoch)
	switch {
	case zxid == 0 && highest >= math.MaxInt32-1:
		return nil, fmt.Errorf("the epoch %d leaves no room for another", highest)
	case zxid == 0:
		zxid = (highest + 1) << 32
	case zxid <= im.last:
		return nil, fmt.Errorf("the new zxid must be above ZooKeeper's last, %#x, or its clients would be refused", im.last)
	}
	if result.State, err = im.convert(zxid); err != nil {
		return nil, err
	}
	result.Notes = im.notes
	return result, nil
}

func (im *importer) load(files *listing) error {
	if err := im.loadNewestSnapshot(files.snapshots); err != nil {
		return err
	}
	if im.database == nil { // as in 3.4, before its first snapshot
		if len(files.logs) == 0 || files.logs[0].zxid != 1 && files.logs[0].zxid != 1<<32|1 {
			return fmt.Errorf("%w: %s has no complete snapshot, and the logs do not go back to the start", ErrIncomplete, files.dataDir)
		}
		im.database = newDatabase()
	}
	im.addBuiltIns()
	if err := im.replayLogs(files.logs); err != nil {
		return err
	}
	if im.seen > im.last {
		return fmt.Errorf("%w: a snapshot in %s has seen changes up to zxid %#x, but the logs in %s end at %#x",
			ErrIncomplete, files.dataDir, im.seen, files.logDir, im.last)
	}
	return nil
}

// loadNewestSnapshot passes over those that are cut short, as stopping ZooKeeper
// leaves the one that it is writing. The logs must then make up for them.
func (im *importer) loadNewestSnapshot(snapshots []file) error {
	var reached int64
	var newest error
	for _, f := range slices.Backward(snapshots) {
		err := im.loadSnapshotFile(f)
		if damage, ok := errors.AsType[*Damage](err); !ok || !damage.cutShort {
			if err == nil {
				im.seen = max(im.seen, reached)
			}
			return err
		}
		im.note("%s was never finished, so an older snapshot and the logs stand in for it", f.path)
		im.unfinished = append(im.unfinished, f.zxid)
		if counterOf(f.zxid) != 0 { // No transaction has the zxid that opens an epoch.
			reached = max(reached, f.zxid)
		}
		if newest == nil {
			newest = err
		}
	}
	return newest
}

func epochOf(zxid int64) int64   { return zxid >> 32 }
func counterOf(zxid int64) int64 { return zxid & math.MaxUint32 }
