package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/clitest"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// recovery is real servers, and a shell in which to save and restore them.
type recovery struct {
	*clitest.Shell
	*launch.Cluster
}

func newRecovery(t *testing.T, size int) recovery {
	s := newShell(t)
	cluster, err := launch.Start(t.Context(), launch.Options{Program: builtRoost(t), Size: size})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Logs())
		}
		require.NoError(t, cluster.Close())
	})
	return recovery{s.With("ROOST_SERVER=" + cluster.ConnectString()), cluster}
}

func (r recovery) connect(i int) (c *rawzk.Conn) {
	require.EventuallyWithT(r.T, func(t *assert.CollectT) {
		var err error
		c, err = rawzk.Dial(r.Servers[i].Addr, 40*time.Second)
		require.NoError(t, err)
	}, time.Minute, 20*time.Millisecond)
	r.T.Cleanup(func() { c.Close() })
	return c
}

// write returns the change's zxid, which is what a lock's token is.
func (r recovery) write(c *rawzk.Conn, path string, mode znode.Mode) int64 {
	reply, err := c.Call(rawzk.Create(path, nil, mode))
	require.NoError(r.T, err)
	return reply.Zxid
}

// startOver wipes every server, and restores on the last.
func (r recovery) startOver(file string) {
	for _, s := range r.Servers {
		require.NoError(r.T, s.Wipe())
	}
	r.OK("restore", file, "--data-dir", r.Servers[len(r.Servers)-1].DataDir)
	require.NoError(r.T, r.Cluster.Start(r.T.Context()))
}

func (r recovery) tokenFile(i int) string {
	return filepath.Join(r.Servers[i].DataDir, admin.TokenFile)
}

func TestAnEnsembleComesBackFromABackupAndRepeatsNoToken(t *testing.T) {
	r := newRecovery(t, 3)
	old := r.connect(0)
	r.write(old, "/kept", znode.Persistent)
	r.write(old, "/held", znode.Ephemeral)
	r.Fails(exitDenied, "--admin-token-file", "backup", "saved")
	require.NoFileExists(t, filepath.Join(r.Dir, "saved"))
	r.OK("backup", "saved", "--admin-token-file", r.tokenFile(2)) // which only the third server takes
	require.Contains(t, r.OK("verify", "saved"), "saved is sound: 6 nodes")
	token := r.write(old, "/lost", znode.Persistent)

	for range 2 {
		r.startOver("saved")
		c := r.connect(0)
		require.Equal(t, "kept\nzookeeper\n", r.OK("ls", "/", "--server", r.Servers[0].Addr))
		require.Contains(t, r.OK("get", "/zookeeper/config"), "server.3=")
		_, err := old.Resume(r.Servers[0].Addr)
		require.ErrorIs(t, err, rawzk.ErrExpired)
		first := r.write(c, "/held", znode.Ephemeral)
		require.Greater(t, first, token)
		old, token = c, r.write(c, "/lost", znode.Persistent)
	}
}

func TestAnEnsembleComesBackFromItsOneSurvivor(t *testing.T) {
	r := newRecovery(t, 3)
	c, survivor := r.connect(1), r.Servers[1]
	r.Fails(exitConflict, "stop it first", "backup", "saved", "--from-dir", survivor.DataDir)
	token := r.write(c, "/last", znode.Persistent) // No later write records that it was committed.
	require.NoError(t, survivor.Kill())

	require.Regexp(t, `up to term [1-9]\d* and zxid 0x`, r.OK("backup", "saved", "--from-dir", survivor.DataDir))
	r.Fails(exitConflict, "never overwritten", "restore", "saved", "--data-dir", survivor.DataDir)
	r.startOver("saved")

	c = r.connect(0)
	reply, err := c.Call(rawzk.Read(wire.OpExists, "/last", false))
	require.NoError(t, err)
	require.Equal(t, token, reply.Decoder().Stat().Czxid)
	require.Greater(t, r.write(c, "/next", znode.Persistent), token)
}

func TestALaterLeadersDirectoryHasTheHigherTerm(t *testing.T) {
	r := newRecovery(t, 1)
	server, last := r.Servers[0], uint64(0)
	for range 2 {
		r.OK("create", "/n", "--sequential")
		require.NoError(t, server.Kill())
		saved := clitest.Decode[backupJSON](t, r.OK("backup", "saved", "--from-dir", server.DataDir, "--json"))
		require.Greater(t, saved.Term, last)
		last = saved.Term
		require.NoError(t, server.Restart(t.Context()))
	}
}

func TestVerifyNamesTheDamagedFileAndChangesNothing(t *testing.T) {
	r := newRecovery(t, 1)
	server := r.Servers[0]
	r.OK("create", "/a", "some data")
	r.OK("backup", "saved", "--admin-token-file", r.tokenFile(0))
	r.Fails(exitConflict, "stop it first", "verify", "--data-dir", server.DataDir)
	require.NoError(t, server.Kill())
	require.NoError(t, server.Restart(t.Context()))
	if server.Terminate() != nil {
		t.Skip("only a clean stop writes a snapshot, and this system has no SIGTERM")
	}
	r.OK("restore", "saved", "--data-dir", "restored", "--zxid", "0x100")
	require.Equal(t, "restored is sound: 5 nodes and 0 sessions at zxid 0x100\n", r.OK("verify", "restored"))

	for pattern, args := range map[string][]string{
		filepath.Join(r.Dir, "saved"):                   {"verify", "saved"},
		filepath.Join(r.Dir, "restored", "seed"):        {"verify", "--data-dir", "restored"},
		filepath.Join(server.DataDir, "snap", "*.snap"): {"verify", "--data-dir", server.DataDir},
		filepath.Join(server.DataDir, "wal", "*1.seg"):  {"verify", "--data-dir", server.DataDir},
	} {
		paths, _ := filepath.Glob(pattern)
		require.Len(t, paths, 1, pattern)
		sound, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		summary := r.OK(args...)
		damaged := append([]byte{}, sound...)
		damaged[100]++
		require.NoError(t, os.WriteFile(paths[0], damaged, 0o600)) //nolint:gosec // The file is the test's own.
		r.Fails(exitFailure, filepath.Base(paths[0])+" is damaged: ", args...)
		after, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		require.Equal(t, damaged, after)
		require.NoError(t, os.WriteFile(paths[0], sound, 0o600)) //nolint:gosec // The file is the test's own.
		require.Equal(t, summary, r.OK(args...))
	}

	require.NoError(t, os.Truncate(filepath.Join(r.Dir, "restored", "seed"), 9))
	r.Fails(exitFailure, "is not a roost backup", "restore", filepath.Join("restored", "seed"), "--data-dir", "new")
	r.Fails(exitUsage, "above the backup's own", "restore", "saved", "--data-dir", "new", "--zxid", "1")
	r.Fails(exitUsage, "--zxid takes", "restore", "saved", "--data-dir", "new", "--zxid", "-1")
	r.Fails(exitFailure, "--log-dir", "verify", "--data-dir", server.DataDir, "--log-dir", ".")
	r.Fails(exitNotFound, "missing", "restore", "missing", "--data-dir", "new")
	r.Fails(exitNotFound, "not a roost data directory", "verify", "--data-dir", ".")
	r.Fails(exitFailure, "none of ZooKeeper's files", "import-zookeeper", "--from", ".", "--data-dir", "new")
	r.Fails(exitFailure, "Give a directory there", "import-zookeeper", "--from", "saved", "--data-dir", "new")
	r.Fails(exitNotFound, "make that directory first", "backup", "missing/new")
	r.Fails(exitFailure, "It is the file admin-token", "backup", "new", "--admin-token-file", server.DataDir)
	r.Fails(exitUnreachable, server.Addr, "backup", "new")
	require.NoFileExists(t, filepath.Join(r.Dir, "new"))
	require.NoDirExists(t, filepath.Join(r.Dir, "new"))
}
