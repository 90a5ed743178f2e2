package wal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrLocked reports that another process holds a directory.
var ErrLocked = errors.New("in use by another roost server")

// FS is the disk. Tests replace it to inject faults and to observe syncs.
type FS interface {
	// MkdirAll durably creates dir and its parents, for their owner only.
	MkdirAll(dir string) error
	// Lock creates the file if need be and holds it until it is closed or the
	// process dies. It fails with ErrLocked if somebody else holds it.
	Lock(path string) (io.Closer, error)
	// List returns the names in dir, sorted.
	List(dir string) ([]string, error)
	// Create makes an empty file that only its owner can read.
	Create(path string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	Rename(from, to string) error
	Remove(path string) error
	// SyncDir makes earlier calls of Create, Rename and Remove in dir durable.
	SyncDir(dir string) error
}

// File is an open file of an FS.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Sync makes the file's contents and size durable.
	Sync() error
	// Quick reports whether a small write and a Sync have lately taken less time than it is worth handing them to another thread.
	Quick() bool
	// AllowFreeze lets a Quick file save time, at the risk that the whole process
	// stands still for as long as the disk stalls. It starts out false.
	AllowFreeze(allow bool)
}

// OS is the real disk.
type OS struct{}

// MkdirAll implements FS.
func (o OS) MkdirAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := o.MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return o.SyncDir(parent)
}

// Lock implements FS.
func (OS) Lock(path string) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lockFile(f); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// List implements FS.
func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

// Create implements FS.
func (OS) Create(path string) (File, error) { return openFile(path, os.O_CREATE|os.O_TRUNC) }

// Open implements FS.
func (OS) Open(path string) (File, error) { return openFile(path, 0) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// SyncDir implements FS.
func (OS) SyncDir(dir string) error { return syncDir(dir) }

func openFile(path string, flags int) (File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return &osFile{File: f}, nil
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// syncEvery bounds the dirty bytes that a large file leaves in the kernel.
// The log's next sync may have to wait for all of them.
const syncEvery = 2 << 20

// pacedWriter fills a file from its start, syncing as it goes.
type pacedWriter struct {
	file           File
	offset, synced int64
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	n, err := w.file.WriteAt(p, w.offset)
	w.offset += int64(n)
	if err == nil && w.offset-w.synced >= syncEvery {
		w.synced, err = w.offset, w.file.Sync()
	}
	return n, err
}

// publish fills the file at temp, which open creates or reuses, and moves it
// to path. After a crash, path either does not exist or is complete.
func publish(disk FS, open func(string) (File, error), temp, path string, fill func(io.Writer) error) error {
	f, err := open(temp)
	if err != nil {
		return err
	}
	if err = fill(&pacedWriter{file: f}); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = disk.Rename(temp, path)
	}
	if err != nil {
		_ = disk.Remove(temp) // Gives a full disk its room back. The next start tries again.
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}
