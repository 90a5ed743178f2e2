package backup

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

var (
	taken    = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	password = session.Password([]byte("a secret of 16 b"))
)

func sample(t testing.TB) (*state.State, []byte) {
	tree := state.New().Tree()
	tree.Add(znode.Root, "owned", []byte("data"), znode.OpenACL(), znode.Lifetime{Kind: znode.WithSession, Value: 7}, znode.Stamp{Zxid: 2})
	s, err := state.Adopt(tree, []session.Session{{ID: 7, Password: password, Timeout: time.Second}}, 9)
	require.NoError(t, err)
	var file bytes.Buffer
	require.NoError(t, Encode(&file, s.Snapshot(), taken))
	return s, file.Bytes()
}

func TestABackupHoldsEverythingButPasswords(t *testing.T) {
	want, file := sample(t)
	header, got, err := Decode(bytes.NewReader(file), "f")
	require.NoError(t, err)
	require.Equal(t, Header{9, taken.Local()}, header)
	require.Equal(t, want.Digest(), got.Digest())
	require.False(t, bytes.Contains(file, password[:]))
	live, _ := want.Sessions().Get(7)
	require.Equal(t, password, live.Password)
}

func TestAnyChangeToABackupIsNoticed(t *testing.T) {
	_, file := sample(t)
	changed := [][]byte{append(slices.Clone(file), 0)}
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		changed = append(changed, flipped, file[:i])
	}
	for _, data := range changed {
		_, _, err := Decode(bytes.NewReader(data), "f")
		require.Error(t, err)
		require.Regexp(t, "^f (is damaged: |is not a roost backup|was written by a newer roost)", err)
		require.NotContains(t, err.Error(), wal.Remedy)
	}
}

func TestSaveReplacesOnlyABackupAndOnlyByAWholeOne(t *testing.T) {
	_, file := sample(t)
	dir := t.TempDir()
	path, other := filepath.Join(dir, "backup"), filepath.Join(dir, "other")
	save := func(path string, data []byte, result error) error {
		_, err := Save(path, func(w io.Writer) error {
			_, _ = w.Write(data) // Save has its own account of what is wrong with it.
			return result
		})
		return err
	}
	require.NoError(t, os.WriteFile(path, nil, 0o644))
	require.NoError(t, os.WriteFile(other, []byte("precious"), 0o600))
	require.NoError(t, save(path, file, nil))
	require.NoError(t, save(path, file, nil))
	require.ErrorIs(t, save(path, file[:60], os.ErrDeadlineExceeded), os.ErrDeadlineExceeded)
	require.ErrorIs(t, save(path, file[:60], nil), wal.ErrDamaged)
	require.ErrorIs(t, save(other, file, nil), ErrNotBackup)
	require.ErrorIs(t, save(dir, file, nil), ErrNotBackup)

	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, file, saved)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 2)
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.True(t, info.Mode().Perm() == 0o600 || runtime.GOOS == "windows", info.Mode())
}

func TestSaveRemovesWhatAKilledBackupLeftAndNothingElse(t *testing.T) {
	_, file := sample(t)
	dir, longAgo := t.TempDir(), time.Now().Add(-2*abandonedAfter)
	var partial string
	save := func() {
		_, err := Save(filepath.Join(dir, "today"), func(w io.Writer) error {
			if names, _ := filepath.Glob(filepath.Join(dir, "today.*")); partial == "" {
				partial = names[0]
			}
			_, err := w.Write(file)
			return err
		})
		require.NoError(t, err)
	}
	plant := func(path string, data []byte, modified time.Time) string {
		require.NoError(t, os.WriteFile(path, data, 0o600))
		require.NoError(t, os.Chtimes(path, modified, modified))
		return path
	}
	save()
	plant(partial, file[:60], longAgo)
	kept := []string{
		plant(filepath.Join(dir, "running.AAAAAAAA.tmp"), file[:60], time.Now()),
		plant(filepath.Join(dir, "foreign.AAAAAAAA.tmp"), []byte("precious"), longAgo),
		plant(filepath.Join(dir, "yesterday.tmp"), file, longAgo),
	}
	save()
	require.NoFileExists(t, partial)
	for _, path := range kept {
		require.FileExists(t, path)
	}
}

func TestEachRestoreStartsAboveWhatEarlierClustersCanHaveUsed(t *testing.T) {
	const busiest = 1_000_000 // changes a second
	header := Header{Zxid: 5000 << 32, Taken: taken}
	first, err := header.NextZxid(taken.Add(time.Hour))
	require.NoError(t, err)
	require.Greater(t, first, header.Zxid+3600*busiest)
	second, err := header.NextZxid(taken.Add(time.Hour + time.Second))
	require.NoError(t, err)
	require.Greater(t, second, first+busiest)

	late, err := Header{Zxid: second + busiest, Taken: taken.Add(2 * time.Hour)}.NextZxid(taken.AddDate(80, 0, 0))
	require.NoError(t, err)
	require.Less(t, late, int64(1)<<53)

	_, err = header.NextZxid(taken.Add(-time.Hour))
	require.ErrorIs(t, err, ErrClock)
	_, err = Header{Zxid: first, Taken: taken}.NextZxid(taken.Add(2 * time.Hour))
	require.ErrorIs(t, err, ErrClock)
}

func FuzzDecode(f *testing.F) {
	s, file := sample(f)
	var contents bytes.Buffer
	_, err := s.Snapshot().WriteTo(&contents)
	require.NoError(f, err)
	f.Add(file, false)
	f.Add(contents.Bytes(), true)
	f.Fuzz(func(t *testing.T, data []byte, wrap bool) {
		if wrap { // so that changes get past the checksums
			var wrapped bytes.Buffer
			_, err := wal.EncodeAs(magic, &wrapped, wal.Position{Index: 9}, func(w io.Writer) error {
				_, err := w.Write(data)
				return err
			})
			require.NoError(t, err)
			data = wrapped.Bytes()
		}
		if _, s, err := Decode(bytes.NewReader(data), "f"); err == nil {
			s.StartOver(1 << 40)
			require.Zero(t, s.Tree().NumEphemerals()+s.Sessions().Len())
		}
	})
}
