package wal_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wal/waltest"
)

const testSegmentBytes = 1024

var (
	identityPath = filepath.Join("data", "identity")
	firstSegment = filepath.Join("data", "wal", "0000000000000001.seg")
)

func tryOpen(disk wal.FS) (*wal.Store, error) {
	return wal.Open(wal.Options{Dir: "data", FS: disk, SegmentBytes: testSegmentBytes})
}

func open(t testing.TB, disk wal.FS) *wal.Store {
	t.Helper()
	s, err := tryOpen(disk)
	require.NoError(t, err)
	require.NoError(t, s.Resume())
	return s
}

func entry(index, term uint64, data string) *pb.Entry {
	return &pb.Entry{Index: &index, Term: &term, Data: []byte(data)}
}

// add logs each text in a frame of its own.
func add(t testing.TB, s *wal.Store, texts ...string) {
	t.Helper()
	for _, text := range texts {
		_, last := s.Bounds()
		state := s.State()
		state.Term, state.Commit = 1, last
		require.NoError(t, s.Append(wal.Update{State: state, Entries: []*pb.Entry{entry(last+1, 1, text)}}))
		require.NoError(t, s.Maintain())
	}
}

func texts(t testing.TB, s *wal.Store) (all []string) {
	t.Helper()
	first, last := s.Bounds()
	require.NoError(t, s.Scan(first, last+1, func(e wal.Entry) bool {
		all = append(all, string(e.Data))
		return true
	}))
	return all
}

func lines(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprintf("entry %03d of the test", i))
	}
	return all
}

func contents(text string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

// checkpoint replaces the whole log with a snapshot.
func checkpoint(t testing.TB, s *wal.Store, text string) {
	t.Helper()
	_, last := s.Bounds()
	at := wal.Position{Index: last, Term: 1}
	_, err := s.SaveSnapshot(at, contents(text))
	require.NoError(t, err)
	require.NoError(t, s.Append(wal.Update{State: wal.State{Term: 1, Commit: last, Snapshot: at}}))
	s.Compact(last)
	require.NoError(t, s.Maintain())
}

func segments(files map[string][]byte) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(path string) bool { return !strings.HasSuffix(path, ".seg") })
}

func TestLogTornAtEveryOffsetKeepsAllEarlierFrames(t *testing.T) {
	// Enough frames for the torn one to fall in a growing, a zero-filled and a recycled segment, and to seal each.
	disk := new(waltest.Disk)
	s := open(t, disk)
	for i, line := range lines(40) {
		if i == 25 {
			checkpoint(t, s, "state")
		}
		_, last := s.Bounds()
		before := disk.Files()
		require.NoError(t, s.Append(wal.Update{State: s.State(), Entries: []*pb.Entry{entry(last+1, 1, line)}}))
		after := disk.Files()
		require.NoError(t, s.Maintain())

		paths := segments(after)
		path := paths[slices.IndexFunc(paths, func(path string) bool { return !bytes.Equal(before[path], after[path]) })]
		old, whole := before[path], after[path]
		padded := append(slices.Clone(old), make([]byte, len(whole)-len(old))...)
		for cut := range whole {
			if cut < len(old) && old[cut] == whole[cut] {
				continue
			}
			startWritten := slices.Concat(whole[:cut], old[min(cut, len(old)):])
			endWritten := slices.Concat(padded[:cut+1], whole[cut+1:])
			for _, torn := range [][]byte{startWritten, endWritten} {
				if bytes.Equal(torn, whole) {
					continue
				}
				before[path] = torn
				crashed := waltest.With(before)
				reopened := open(t, crashed)
				_, got := reopened.Bounds()
				require.Equal(t, last, got, "frame %d torn at byte %d of %s", i, cut, path)

				add(t, reopened, "next")
				crashed.Kill()
				all := texts(t, open(t, crashed))
				require.Equal(t, "next", all[len(all)-1])
			}
		}
	}
}

func TestDamageToAnyByteIsRefusedOrHarmless(t *testing.T) {
	disk := new(waltest.Disk)
	s := open(t, disk)
	want := lines(20)
	add(t, s, want...)
	require.NoError(t, s.Append(wal.Update{State: s.State()})) // Damage to the last frame looks like a tear.
	files := disk.Files()
	require.Greater(t, len(segments(files)), 2)

	refused := 0
	for _, data := range files {
		for i := range data {
			data[i] ^= 0x04
			hurt := waltest.With(files)
			if s, err := tryOpen(hurt); err == nil {
				require.Equal(t, want, texts(t, s))
			} else {
				refused++
				require.Regexp(t, "damaged.*move this member's data aside|newer roost", err.Error())
				require.Equal(t, files, hurt.Files(), "nothing is changed")
			}
			data[i] ^= 0x04
		}
	}
	require.Greater(t, refused, 20*100)
}

func TestAnyMissingFileIsRefused(t *testing.T) {
	disk := new(waltest.Disk)
	s := open(t, disk)
	add(t, s, lines(17)...)
	paths := append(segments(disk.Files()), identityPath)
	require.Len(t, paths, 4)
	for _, path := range paths {
		files := disk.Files()
		delete(files, path)
		_, err := tryOpen(waltest.With(files))
		require.ErrorIs(t, err, wal.ErrDamaged, path)
	}

	_, err := tryOpen(waltest.With(map[string][]byte{identityPath: disk.Files()[identityPath]}))
	require.ErrorContains(t, err, "check the log directory setting")
}

func TestAnotherMembersLogIsRefused(t *testing.T) {
	mine, theirs := new(waltest.Disk), new(waltest.Disk)
	add(t, open(t, mine), "mine")
	add(t, open(t, theirs), "theirs")
	files := mine.Files()
	files[firstSegment] = theirs.Files()[firstSegment]
	_, err := tryOpen(waltest.With(files))
	require.ErrorContains(t, err, "belongs to another data directory")
}

func TestNewerFormatIsRefused(t *testing.T) {
	disk := new(waltest.Disk)
	add(t, open(t, disk), "a")

	files := disk.Files()
	files[identityPath] = []byte("roost data directory\nformat 2\nsomething else\n")
	_, err := tryOpen(waltest.With(files))
	require.ErrorIs(t, err, wal.ErrNewerFormat)

	files = disk.Files()
	files[firstSegment][8] = 2
	_, err = tryOpen(waltest.With(files))
	require.ErrorIs(t, err, wal.ErrNewerFormat)
}

func TestEachAppendIsOneWriteAndOneSync(t *testing.T) {
	disk := new(waltest.Disk)
	s := open(t, disk)
	for i, line := range lines(50) {
		var calls []waltest.Op
		disk.Intercept(func(op waltest.Op, _ string) error {
			calls = append(calls, op)
			return nil
		})
		require.NoError(t, s.Append(wal.Update{Entries: []*pb.Entry{entry(uint64(i+1), 1, line)}}))
		require.Equal(t, []waltest.Op{waltest.Write, waltest.Sync}, calls)
		require.NoError(t, s.Maintain())
	}
}

func TestFrameWhoseSyncFailedIsWrittenAgainBeforeItIsUsed(t *testing.T) {
	disk := new(waltest.Disk)
	s := open(t, disk)
	disk.Intercept(func(op waltest.Op, _ string) error {
		if op == waltest.Sync {
			return syscall.EIO
		}
		return nil
	})
	update := wal.Update{Entries: []*pb.Entry{entry(1, 1, strings.Repeat("x", 200))}}
	require.ErrorIs(t, s.Append(update), syscall.EIO)
	disk.Kill()
	require.ErrorIs(t, s.Append(update), syscall.EIO, "the log stays failed")

	require.Len(t, texts(t, open(t, disk)), 1)
	disk.LosePower(rand.New(rand.NewPCG(1, 1)))
	require.Len(t, texts(t, open(t, disk)), 1)
}

func TestOldSegmentsAndSnapshotsAreRemoved(t *testing.T) {
	disk := new(waltest.Disk)
	s := open(t, disk)
	for range 30 {
		add(t, s, lines(30)...)
		checkpoint(t, s, "state")
	}
	size := 0
	for _, data := range disk.Files() {
		size += len(data)
	}
	require.Less(t, size, 10*testSegmentBytes)
}

// The model is a list of entries. Appends, rewrites, snapshots and resets must
// leave the log equal to it, through any loss of power between them.
func TestLogMatchesAModel(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		disk := new(waltest.Disk)
		s := open(t, disk)
		model := map[uint64]*pb.Entry{}
		var state wal.State
		var last uint64
		for step := range 100 {
			u := wal.Update{}
			switch r.IntN(10) {
			case 0:
				state.Term++
				last = state.Commit + r.Uint64N(last-state.Commit+1)
			case 1:
				if state.Commit > 0 && model[state.Commit] != nil {
					state.Snapshot = wal.Position{Index: state.Commit, Term: model[state.Commit].GetTerm()}
				}
			case 2:
				last, u.Reset = state.Commit+1+r.Uint64N(5), true
				state.Snapshot, state.Commit = wal.Position{Index: last, Term: state.Term}, last
				clear(model)
			}
			for range 1 + r.IntN(3) {
				last++
				model[last] = entry(last, state.Term, strings.Repeat(fmt.Sprint(step), r.IntN(100)))
				u.Entries = append(u.Entries, model[last])
			}
			state.Commit += r.Uint64N(last - state.Commit + 1)
			u.State = state
			require.NoError(t, s.Append(u))
			s.Compact(r.Uint64N(last + 1))
			if r.IntN(2) == 0 {
				require.NoError(t, s.Maintain())
			}
			if r.IntN(5) == 0 {
				disk.LosePower(r)
				s = open(t, disk)
			}

			first, got := s.Bounds()
			require.Equal(t, last, got)
			require.Equal(t, state, s.State())
			require.LessOrEqual(t, first, state.Snapshot.Index+1)
			next := first + r.Uint64N(last-first+2)
			require.NoError(t, s.Scan(next, last+1, func(e wal.Entry) bool {
				require.Equal(t, wal.Position{Index: next, Term: model[next].GetTerm()}, e.Position)
				require.Equal(t, string(model[next].Data), string(e.Data))
				next++
				return true
			}))
			require.Equal(t, last+1, next)
			for i := first; i <= last; i++ {
				term, _ := s.Term(i)
				require.Equal(t, model[i].GetTerm(), term)
			}
		}
	}
}

func TestRealDirectoryIsLockedAndPrivate(t *testing.T) {
	root := t.TempDir()
	o := wal.Options{Dir: filepath.Join(root, "a", "data"), LogDir: filepath.Join(root, "log"), SegmentBytes: testSegmentBytes}
	require.False(t, wal.Exists(o.Dir))
	s, err := wal.Open(o)
	require.NoError(t, err)
	require.NoError(t, s.Resume())
	add(t, s, lines(20)...)
	checkpoint(t, s, "state")
	add(t, s, lines(20)...)
	require.True(t, wal.Exists(o.Dir))

	_, err = wal.Open(o)
	require.ErrorIs(t, err, wal.ErrLocked)
	_, err = wal.Open(wal.Options{Dir: filepath.Join(root, "other"), LogDir: o.LogDir})
	require.ErrorIs(t, err, wal.ErrLocked)

	require.NoError(t, s.Close())
	s, err = wal.Open(o)
	require.NoError(t, err)
	all := texts(t, s)
	require.Equal(t, lines(20), all[len(all)-20:])
	require.NoError(t, s.Close())

	require.NoError(t, filepath.Walk(root, func(path string, info os.FileInfo, err error) error {
		if err == nil && path != root && runtime.GOOS != "windows" {
			require.Zero(t, info.Mode().Perm()&0o077, path)
		}
		return err
	}))
}
