// Package wal keeps a member's data directory: its identity, the write-ahead
// log and the snapshot files. docs/formats.md gives the layouts.
//
// The log is the authority. Each of its frames is one write and one sync, and
// names the snapshot that the log builds on, so only the last frame can tear
// and any other file is either complete or ignored.
//
// A caller's duties, in order:
//
//  1. Open, which checks the whole log and changes nothing that exists.
//  2. Read the snapshot that State names, and Scan the entries after it.
//  3. Resume, before the first Append.
//  4. Call Maintain in the background whenever NeedsMaintenance says so.
//  5. Stop at the first error: after a failed write the disk's state is unknown.
package wal

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	formatVersion = 1

	identityName   = "identity"
	identityFormat = "roost data directory\nformat %d\nid %016x\n"
	lockName       = "lock"
	tempSuffix     = ".tmp"

	// MinID is the lowest identity. Callers may give smaller numbers other meanings.
	MinID = 2

	defaultSegmentBytes = 16 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

var (
	// ErrDamaged reports files that no crash can have left behind.
	ErrDamaged = errors.New("damaged")
	// ErrNewerFormat reports files of a later release.
	ErrNewerFormat = errors.New("written by a newer roost")
)

// Remedy tells an operator what to do about a member whose data cannot be trusted.
const Remedy = "If the other members are healthy, move this member's data aside and restart to rejoin them; otherwise restore a backup"

// Damage is an ErrDamaged with its place and cause.
type Damage struct{ Path, Cause string }

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is %v: %s. %s", d.Path, ErrDamaged, d.Cause, Remedy)
}

// Unwrap returns ErrDamaged.
func (d *Damage) Unwrap() error { return ErrDamaged }

func damaged(path, format string, args ...any) error {
	return &Damage{path, fmt.Sprintf(format, args...)}
}

func checkVersion(path string, version uint32) error {
	if version > formatVersion {
		return fmt.Errorf("%s was %w (format %d; this one reads up to %d). Run that release or a later one", path, ErrNewerFormat, version, formatVersion)
	}
	return nil
}

// Options say where a Store lives.
type Options struct {
	Dir          string
	LogDir       string        // if empty, Dir
	FS           FS            // if nil, OS
	SegmentBytes int64         // the size that log segments grow to; if 0, 16 MiB
	Random       func() uint64 // if nil, crypto/rand
}

// Store is an open, locked data directory.
type Store struct {
	*Log
	dir, snapDir string
	locks        []io.Closer
	temps        atomic.Uint64 // numbers the snapshots being written
}

// Exists reports whether dir, on the real disk, is a data directory or has a seed.
func Exists(dir string) bool {
	names, _ := OS{}.List(dir)
	return slices.Contains(names, identityName) || slices.Contains(names, seedName)
}

// Open locks the directory, creating it if it is new, and checks the log.
func Open(o Options) (*Store, error) {
	if o.FS == nil {
		o.FS = OS{}
	}
	if o.Random == nil {
		o.Random = random
	}
	s := &Store{
		dir:     o.Dir,
		snapDir: filepath.Join(o.Dir, "snap"),
		Log: &Log{
			disk:         o.FS,
			dir:          filepath.Join(cmp.Or(o.LogDir, o.Dir), "wal"),
			random:       o.Random,
			segmentBytes: cmp.Or(o.SegmentBytes, defaultSegmentBytes),
		},
	}
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func random() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return le.Uint64(b[:])
}

func (s *Store) open() error {
	if err := s.lock(s.dir); err != nil {
		return err
	}
	switch err := s.readIdentity(); {
	case errors.Is(err, fs.ErrNotExist):
		if err := s.create(); err != nil {
			return err
		}
	case err != nil:
		return err
	default:
		if names, _ := s.disk.List(s.Log.dir); len(names) == 0 {
			return damaged(s.dir, "its log is not in %s; check the log directory setting", s.Log.dir)
		}
		if err := s.lock(s.Log.dir); err != nil {
			return err
		}
	}
	if err := s.load(); err != nil {
		return err
	}
	if snapshots, _ := s.numbered(s.snapDir, snapshotSuffix); s.state == (State{}) && len(snapshots) > 0 {
		return damaged(s.Log.dir, "it is empty, though there are snapshots")
	}
	return nil
}

func (s *Store) lock(dir string) error {
	if err := s.disk.MkdirAll(dir); err != nil {
		return err
	}
	lock, err := s.disk.Lock(filepath.Join(dir, lockName))
	if errors.Is(err, ErrLocked) {
		return fmt.Errorf("%s is %w. Stop that server, or give this one a directory of its own", dir, err)
	} else if err != nil {
		return err
	}
	s.locks = append(s.locks, lock)
	return nil
}

func (s *Store) readIdentity() error {
	path := filepath.Join(s.dir, identityName)
	f, err := s.disk.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	text, err := io.ReadAll(io.NewSectionReader(f, 0, 4096))
	if err != nil {
		return err
	}
	var version uint32
	_, parseErr := fmt.Sscanf(string(text), identityFormat, &version, &s.id)
	if err := checkVersion(path, version); err != nil {
		return err
	}
	if parseErr != nil || s.id < MinID {
		return damaged(path, "it does not hold a format and an id")
	}
	return nil
}

// create writes the identity last, so a crash leaves a directory that is still new.
func (s *Store) create() error {
	if names, _ := s.disk.List(s.dir); slices.Contains(names, seedName+tempSuffix) {
		return fmt.Errorf("an import or a restore into %s was interrupted. Run it again", s.dir)
	}
	if err := s.lock(s.Log.dir); err != nil {
		return err
	}
	snapshots, _ := s.numbered(s.snapDir, snapshotSuffix)
	if used, err := s.used(); err != nil {
		return err
	} else if used || len(snapshots) > 0 {
		return damaged(s.dir, "it has no %s file, though %s or %s holds data", identityName, s.Log.dir, s.snapDir)
	}
	s.id = max(s.random()>>1, MinID)
	if err := s.makeSegment(1, 0, ""); err != nil {
		return err
	}
	path := filepath.Join(s.dir, identityName)
	return publish(s.disk, s.disk.Create, path+tempSuffix, path, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, identityFormat, formatVersion, s.id)
		return err
	})
}

// Resume readies the directory for writing. It makes durable what Open saw,
// which a killed process may have left in the kernel's cache only, and removes
// the files that were being written.
func (s *Store) Resume() error {
	if err := s.disk.MkdirAll(s.snapDir); err != nil {
		return err
	}
	if err := s.rewriteLastFrame(); err != nil {
		return err
	}
	current := numberedName(s.state.Snapshot.Index, snapshotSuffix)
	for _, dir := range []string{s.Log.dir, s.snapDir} {
		names, err := s.disk.List(dir)
		if err != nil {
			return err
		}
		for _, name := range names {
			if strings.HasSuffix(name, tempSuffix) || strings.HasSuffix(name, snapshotSuffix) && name != current {
				if err := s.disk.Remove(filepath.Join(dir, name)); err != nil {
					return err
				}
			}
		}
	}
	return errors.Join(s.disk.SyncDir(s.Log.dir), s.disk.SyncDir(s.dir))
}

// Close releases the directory. No other call may be in progress.
func (s *Store) Close() error {
	var err error
	for _, seg := range slices.Concat(s.obsolete, s.segments) {
		err = errors.Join(err, seg.file.Close())
	}
	for _, lock := range s.locks {
		err = errors.Join(err, lock.Close())
	}
	return err
}
