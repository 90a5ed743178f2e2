package wal

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// ErrNoLog reports a data directory whose log is somewhere else, or lost.
var ErrNoLog = errors.New("holds no log")

// Inspect is Open for a directory that must not change, and may be on a
// read-only disk. If the directory has only a seed, the log is empty.
func Inspect(dir, logDir string) (*Store, error) {
	names, err := OS{}.List(dir)
	segments, _ := OS{}.List(filepath.Join(cmp.Or(logDir, dir), "wal"))
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(names, identityName) && len(segments) == 0:
		return nil, fmt.Errorf("%s %w", cmp.Or(logDir, dir), ErrNoLog)
	case slices.Contains(names, identityName):
		return Open(Options{Dir: dir, LogDir: logDir, FS: readOnly{}})
	case slices.Contains(names, seedName):
		return &Store{dir: dir, Log: &Log{disk: readOnly{}}}, nil
	case len(segments) > 0:
		return nil, damaged(dir, "it has a log, but no %s file", identityName)
	}
	return nil, notDataDir(dir)
}

type notDataDir string

func (d notDataDir) Error() string { return string(d) + " is not a roost data directory" }

func (notDataDir) Unwrap() error { return fs.ErrNotExist }

// readOnly is the real disk, for the calls that Open makes of one that has an identity.
type readOnly struct{ OS }

func (readOnly) MkdirAll(string) error { return nil }

func (readOnly) Create(path string) (File, error) {
	return nil, &fs.PathError{Op: "create", Path: path, Err: fs.ErrPermission}
}

func (readOnly) Open(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &osFile{File: f}, nil
}

func (readOnly) Lock(path string) (io.Closer, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil // No server has run on this copy.
	} else if err != nil {
		return nil, err
	}
	if err := lockFile(f); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// WriteFile durably makes a file that only its owner can read. Whatever happens,
// path is either as it was or complete.
func WriteFile(path string, fill func(io.Writer) error) error {
	return publish(OS{}, OS{}.Create, fmt.Sprintf("%s.%.8s%s", path, rand.Text(), tempSuffix), path, fill)
}
