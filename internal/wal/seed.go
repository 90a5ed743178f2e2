package wal

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"
)

// A seed is the state that a new cluster is to start from. It is one file in a
// directory that is otherwise new, and goes once there is a snapshot.
const (
	seedName  = "seed"
	seedMagic = "roostsed"
)

// ErrOccupied reports a directory that a seed cannot go into.
var ErrOccupied = errors.New("already holds roost's data")

// Rank says how new a seed's source was.
type Rank struct {
	Epoch uint64 `json:"epoch"`
	Zxid  uint64 `json:"zxid"`
}

// Compare orders ranks as ZooKeeper's election does. Nil, for no seed, is the lowest.
func (r *Rank) Compare(other *Rank) int {
	switch {
	case r != nil && other != nil:
		return cmp.Or(cmp.Compare(r.Epoch, other.Epoch), cmp.Compare(r.Zxid, other.Zxid))
	case r != nil:
		return 1
	case other != nil:
		return -1
	}
	return 0
}

// CheckVacant fails with ErrOccupied if Plant would.
func CheckVacant(dir string) error {
	if Exists(dir) {
		return fmt.Errorf("%s %w, which is never overwritten. Choose another directory, or move this one aside", dir, ErrOccupied)
	}
	return nil
}

// Plant durably gives dir a seed, whose contents fill provides. If it fails, it
// leaves no seed, and no directory that it made.
func Plant(dir string, rank Rank, fill func(io.Writer) error) (err error) {
	if err := CheckVacant(dir); err != nil {
		return err
	}
	made := missing(filepath.Join(dir, lockName))
	s := &Store{dir: dir, Log: &Log{disk: OS{}}}
	defer func() {
		s.Close()
		if err != nil && !errors.Is(err, ErrLocked) {
			for _, path := range made {
				_ = os.Remove(path) // It stays if it is not empty.
			}
		}
	}()
	if err := s.lock(dir); err != nil {
		return err
	}
	if err := CheckVacant(dir); err != nil { // A server may have come and gone.
		return err
	}
	return publish(s.disk, s.disk.Create, s.SeedPath()+tempSuffix, s.SeedPath(), func(w io.Writer) error {
		_, err := EncodeAs(seedMagic, w, Position{rank.Zxid, rank.Epoch}, fill)
		return err
	})
}

// missing returns those of path and its parents that do not exist, deepest first.
func missing(path string) (paths []string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		paths = append(paths, path)
	}
	return paths
}

// SeedIn returns where dir's seed is, if it has one.
func SeedIn(dir string) string { return filepath.Join(dir, seedName) }

// Begun returns when dir's seed was planted or, once that has gone, when a server
// first opened dir. It is zero if neither has happened.
func Begun(dir string) time.Time {
	for _, name := range []string{seedName, identityName} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

// SeedPath is SeedIn the store's directory.
func (s *Store) SeedPath() string { return SeedIn(s.dir) }

// ReadSeed returns the seed's rank, or nil if there is no seed. Unless read is
// nil, it hands it the contents.
func (s *Store) ReadSeed(read func(io.Reader) error) (*Rank, error) {
	f, err := s.disk.Open(s.SeedPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	r, err := DecodeAs(seedMagic, bufio.NewReader(io.NewSectionReader(f, 0, math.MaxInt64)), s.SeedPath())
	if err == nil && read != nil {
		err = read(r)
	}
	if err != nil {
		return nil, err
	}
	return &Rank{Epoch: r.Term, Zxid: r.Index}, nil
}
