package server

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/wal"
)

// watchedDisk is the real disk, with a copy of the bytes that have been synced.
type watchedDisk struct {
	wal.OS
	failWrites, failSyncs atomic.Bool

	mu     sync.Mutex
	synced []byte
}

var errDisk = errors.New("the disk is on fire")

func (d *watchedDisk) Create(path string) (wal.File, error) { return d.wrap(d.OS.Create(path)) }
func (d *watchedDisk) Open(path string) (wal.File, error)   { return d.wrap(d.OS.Open(path)) }

func (d *watchedDisk) wrap(f wal.File, err error) (wal.File, error) {
	if err != nil {
		return nil, err
	}
	return &watchedFile{File: f, disk: d}, nil
}

func (d *watchedDisk) hasSynced(text string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return bytes.Contains(d.synced, []byte(text))
}

type watchedFile struct {
	wal.File
	disk  *watchedDisk
	dirty []byte
}

func (f *watchedFile) WriteAt(b []byte, offset int64) (int, error) {
	if f.disk.failWrites.Load() {
		return 0, errDisk
	}
	f.dirty = append(f.dirty, bytes.Trim(b, "\x00")...)
	return f.File.WriteAt(b, offset)
}

func (f *watchedFile) Sync() error {
	time.Sleep(2 * time.Millisecond) // a slow disk gives an early reply time to be caught
	if f.disk.failSyncs.Load() {
		return errDisk
	}
	err := f.File.Sync()
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.disk.synced, f.dirty = append(f.disk.synced, f.dirty...), nil
	return err
}

func TestAWriteIsSyncedBeforeAnyoneLearnsOfIt(t *testing.T) {
	disk := &watchedDisk{}
	s := serveIn(t, Config{}, surroundings{listen: listen, disk: disk})
	reader := connect(t, s.Addr())
	reader.must(create("/n"))
	var writers sync.WaitGroup
	var left atomic.Int32
	for w := range 4 {
		p := connect(t, s.Addr())
		left.Add(1)
		writers.Go(func() {
			defer left.Add(-1)
			for i := range 50 {
				value := fmt.Sprintf("<write %d of %d>", i, w)
				_, err := p.Call(set("/n", value))
				assert.NoError(t, err)
				assert.True(t, disk.hasSynced(value), "%s was acknowledged before its sync", value)
			}
		})
	}
	for left.Load() > 0 {
		value := reader.must(get("/n")).Text()
		assert.True(t, disk.hasSynced(value), "%s was read before its sync", value)
	}
	writers.Wait()
}

func TestAWriteThatTheDiskRefusesIsNeverAcknowledged(t *testing.T) {
	for _, step := range []string{"write", "sync"} {
		t.Run(step, func(t *testing.T) {
			cfg, disk := Config{DataDir: t.TempDir()}, &watchedDisk{}
			s := serveIn(t, cfg, surroundings{listen: listen, disk: disk})
			p := connect(t, s.Addr())
			p.must(create("/before"))

			disk.failWrites.Store(step == "write")
			disk.failSyncs.Store(step == "sync")
			require.NoError(t, p.Send(create("/after")))
			require.Zero(t, expectClosed(t, p))
			<-s.Done()
			require.ErrorIs(t, s.Err(), errDisk)

			p.resume(serve(t, cfg).Addr()).must(get("/before"))
		})
	}
}
