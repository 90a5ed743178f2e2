// Package waltest is a disk in memory that can fail and lose power.
package waltest

import (
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/roost/roost/internal/wal"
)

// sectorBytes is the unit in which unsynced writes survive or are lost. It is
// smaller than a real sector so that small frames tear too.
const sectorBytes = 64

// Op is a kind of call that changes the disk.
type Op string

// The calls that a hook sees.
const (
	Create  Op = "create"
	Write   Op = "write"
	Sync    Op = "sync"
	Rename  Op = "rename"
	Remove  Op = "remove"
	SyncDir Op = "syncdir"
)

// Disk is a wal.FS. The zero value is an empty disk.
type Disk struct {
	Quick bool // what its files claim to be
	// MayFreeze is what a file was last told by AllowFreeze.
	MayFreeze atomic.Bool

	mu      sync.Mutex
	hook    func(op Op, path string) error
	files   map[string]*inode
	durable map[string]*inode
	changes []change // to directories, since they were synced
	locks   map[string]bool
}

type inode struct {
	data, durable []byte
	dirty         map[int]bool // sectors
}

// change links a name to a file, unlinks one, or does both at once.
type change struct {
	dir, link, unlink string
	file              *inode
}

func (c change) apply(names map[string]*inode) {
	delete(names, c.unlink)
	if c.link != "" {
		names[c.link] = c.file
	}
}

// Intercept has hook called before each change, which fails instead if hook
// returns an error. A Write that fails writes half. The hook may block.
func (d *Disk) Intercept(hook func(op Op, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// begin locks the disk, whether or not the hook lets the call go ahead.
func (d *Disk) begin(op Op, path string) (err error) {
	d.mu.Lock()
	if hook := d.hook; hook != nil {
		d.mu.Unlock()
		if err = hook(op, path); err != nil {
			err = &fs.PathError{Op: string(op), Path: path, Err: err}
		}
		d.mu.Lock()
	}
	return err
}

func (d *Disk) change(c change) {
	if d.files == nil {
		d.files, d.durable = map[string]*inode{}, map[string]*inode{}
	}
	c.apply(d.files)
	d.changes = append(d.changes, c)
}

// Kill releases the locks and the hook, as the death of the process would.
func (d *Disk) Kill() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.locks, d.hook = nil, nil
}

// LosePower keeps a random part of what was not synced: any of the sectors,
// and the changes to directories up to some point.
func (d *Disk) LosePower(r *rand.Rand) {
	d.Kill()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.changes[:r.IntN(len(d.changes)+1)] {
		c.apply(d.durable)
	}
	d.files, d.changes = maps.Clone(d.durable), nil
	survival := []float64{0, 0, 0.5, 0.9}[r.IntN(4)]
	for _, path := range slices.Sorted(maps.Keys(d.files)) {
		f := d.files[path]
		for _, sector := range slices.Sorted(maps.Keys(f.dirty)) {
			if r.Float64() < survival {
				f.flush(sector)
			}
		}
		f.data, f.dirty = slices.Clone(f.durable), nil
	}
}

func (f *inode) flush(sector int) {
	start := sector * sectorBytes
	f.durable = writeAt(f.durable, f.data[start:min(start+sectorBytes, len(f.data))], start)
}

func writeAt(data, p []byte, offset int) []byte {
	data = append(data, make([]byte, max(offset+len(p)-len(data), 0))...)
	copy(data[offset:], p)
	return data
}

// Files returns a copy of every file.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for path, f := range d.files {
		files[path] = slices.Clone(f.data)
	}
	return files
}

// With returns a disk that durably holds a copy of files.
func With(files map[string][]byte) *Disk {
	d := &Disk{files: map[string]*inode{}}
	for path, data := range files {
		d.files[path] = &inode{data: slices.Clone(data), durable: slices.Clone(data)}
	}
	d.durable = maps.Clone(d.files)
	return d
}

// MkdirAll implements wal.FS. Directories exist only through their files.
func (d *Disk) MkdirAll(string) error { return nil }

type unlocker func()

func (u unlocker) Close() error {
	u()
	return nil
}

// Lock implements wal.FS.
func (d *Disk) Lock(path string) (io.Closer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locks[path] {
		return nil, wal.ErrLocked
	}
	if d.locks == nil {
		d.locks = map[string]bool{}
	}
	locks := d.locks
	locks[path] = true
	return unlocker(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(locks, path)
	}), nil
}

// List implements wal.FS.
func (d *Disk) List(dir string) (names []string, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for path := range d.files {
		if filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return names, nil
}

// Create implements wal.FS.
func (d *Disk) Create(path string) (wal.File, error) {
	defer d.mu.Unlock()
	if err := d.begin(Create, path); err != nil {
		return nil, err
	}
	d.change(change{dir: filepath.Dir(path), link: path, file: new(inode)})
	return &file{d, path, d.files[path]}, nil
}

// Open implements wal.FS.
func (d *Disk) Open(path string) (wal.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files[path] == nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return &file{d, path, d.files[path]}, nil
}

// Rename implements wal.FS.
func (d *Disk) Rename(from, to string) error { return d.move(Rename, from, to) }

// Remove implements wal.FS.
func (d *Disk) Remove(path string) error { return d.move(Remove, path, "") }

func (d *Disk) move(op Op, from, to string) error {
	defer d.mu.Unlock()
	if err := d.begin(op, from); err != nil {
		return err
	}
	if d.files[from] == nil {
		return &fs.PathError{Op: string(op), Path: from, Err: fs.ErrNotExist}
	}
	d.change(change{filepath.Dir(from), to, from, d.files[from]})
	return nil
}

// SyncDir implements wal.FS.
func (d *Disk) SyncDir(dir string) error {
	defer d.mu.Unlock()
	if err := d.begin(SyncDir, dir); err != nil {
		return err
	}
	d.changes = slices.DeleteFunc(d.changes, func(c change) bool {
		if c.dir == dir {
			c.apply(d.durable)
		}
		return c.dir == dir
	})
	return nil
}

type file struct {
	disk *Disk
	path string
	*inode
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if n := copy(p, f.data[min(offset, int64(len(f.data))):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	defer f.disk.mu.Unlock()
	err := f.disk.begin(Write, f.path)
	if err != nil {
		p = p[:len(p)/2]
	}
	if f.dirty == nil {
		f.dirty = map[int]bool{}
	}
	f.data = writeAt(f.data, p, int(offset))
	for sector := int(offset) / sectorBytes; sector*sectorBytes < int(offset)+len(p); sector++ {
		f.dirty[sector] = true
	}
	return len(p), err
}

// Sync behaves as on Linux: when it fails, the data stays readable, but no later Sync will write it.
func (f *file) Sync() error {
	defer f.disk.mu.Unlock()
	err := f.disk.begin(Sync, f.path)
	if err == nil {
		for sector := range f.dirty {
			f.flush(sector)
		}
	}
	f.dirty = nil
	return err
}

func (f *file) Quick() bool { return f.disk.Quick }

func (f *file) AllowFreeze(allow bool) { f.disk.MayFreeze.Store(allow) }

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return int64(len(f.data)), nil
}

func (f *file) Close() error { return nil }
