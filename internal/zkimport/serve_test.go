package zkimport

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/datadir"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func TestAnImportedSessionCanBeResumedOrElseExpires(t *testing.T) {
	t.Parallel()
	const returning, gone = 0x100003a2b5c0001, 0x100003a2b5c0002
	owns := func(path string) change {
		return change{op: wire.OpCreate, path: path, life: znode.Lifetime{Kind: znode.WithSession}, version: unknownCreates}
	}
	dir := files{"log.1": logOf(
		encodeTxn(1, returning, change{op: opCreateSession, timeout: 600_000}), encodeTxn(2, returning, owns("/kept")),
		encodeTxn(3, gone, change{op: opCreateSession, timeout: 100}), encodeTxn(4, gone, owns("/dropped")),
	)}.write(t)
	_, err := server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	require.ErrorContains(t, err, "roost import-zookeeper --from "+dir)

	r, err := Read(t.Context(), Source{DataDir: dir})
	require.NoError(t, err)
	require.Equal(t, []string{"kept", "dropped"}, r.names())
	require.NoError(t, datadir.Seed(t.Context(), dir, r.State, wal.Rank{}))

	log := filepath.Join(dir, Folder, "log.1")
	require.NoError(t, os.Chtimes(log, time.Time{}, time.Now().Add(time.Hour)))
	_, err = server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	require.ErrorContains(t, err, "since the import")
	require.NoError(t, os.Chtimes(log, time.Time{}, time.Now().Add(-time.Hour)))
	s, err := server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	defer s.Close()

	password := derivePassword(returning)
	c, err := rawzk.Connect(s.Addr(), wire.ConnectRequest{LastZxid: 4, Timeout: 40_000, Session: returning, Password: password[:]})
	require.NoError(t, err)
	defer c.Close()
	require.Eventually(t, func() bool {
		reply, _ := c.Call(rawzk.Read(wire.OpExists, "/dropped", false))
		return reply.Code == znode.ErrNoNode
	}, time.Minute, 20*time.Millisecond)
	reply, err := c.Call(rawzk.Read(wire.OpExists, "/kept", false))
	require.NoError(t, err)
	require.Equal(t, int64(returning), reply.Decoder().Stat().EphemeralOwner)
}

func TestAServerRefusesDataThatZooKeeperHasLeftBehindSinceItServed(t *testing.T) {
	t.Parallel()
	dir := files{"log.1": creates(1)}.write(t)
	r, err := Read(t.Context(), Source{DataDir: dir})
	require.NoError(t, err)
	require.NoError(t, datadir.Seed(t.Context(), dir, r.State, wal.Rank{}))
	serve := func() error {
		s, err := server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
		if err != nil {
			return err
		}
		defer s.Close()
		require.Eventually(t, func() bool {
			_, err := os.Stat(wal.SeedIn(dir))
			return os.IsNotExist(err)
		}, time.Minute, 20*time.Millisecond)
		return nil
	}
	require.NoError(t, serve())
	require.NoError(t, serve())

	require.NoError(t, os.Chtimes(filepath.Join(dir, Folder, "log.1"), time.Time{}, time.Now().Add(time.Hour)))
	require.ErrorContains(t, serve(), "since the import")
	require.NoError(t, os.Rename(filepath.Join(dir, Folder), filepath.Join(t.TempDir(), Folder)))
	require.NoError(t, serve())
}

func TestAnImportElsewhereIsRefusedIfZooKeeperWentOnBeforeItWasServed(t *testing.T) {
	t.Parallel()
	src, dir := Source{DataDir: files{"log.1": creates(1)}.write(t)}, t.TempDir()
	note, err := datadir.NoteSource(src.Folders())
	require.NoError(t, err)
	r, err := Read(t.Context(), src)
	require.NoError(t, err)
	require.NoError(t, datadir.Seed(t.Context(), dir, r.State, wal.Rank{}))
	require.NoError(t, note.Save(dir))
	require.NoError(t, datadir.CheckImport(dir, ""))

	require.NoError(t, os.Chtimes(filepath.Join(src.DataDir, Folder, "log.1"), time.Time{}, note.Modified.Add(time.Minute)))
	_, err = server.Start(server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	require.ErrorContains(t, err, "since the import")
	require.ErrorContains(t, err, "delete "+filepath.Join(dir, "imported-from"))

	restored := t.TempDir()
	require.NoError(t, note.Save(restored))
	require.NoError(t, datadir.Seed(t.Context(), restored, r.State, wal.Rank{}))
	require.NoError(t, datadir.CheckImport(restored, ""), "a restore where an import once was")
	require.ErrorIs(t, datadir.Seed(t.Context(), dir, r.State, wal.Rank{}), wal.ErrOccupied)
	require.Error(t, datadir.CheckImport(dir, ""), "a refused one changes nothing")

	require.NoError(t, os.RemoveAll(src.DataDir))
	require.NoError(t, datadir.CheckImport(dir, ""), "as on a new machine")
}
