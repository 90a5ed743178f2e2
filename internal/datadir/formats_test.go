package datadir_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/backup"
	"github.com/roost/roost/internal/datadir"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/server"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

var writeFormat = flag.Bool("write-format", false, "add the files of a new format to testdata/formats")

const (
	formatsDir = "../../testdata/formats"
	superLogin = "super:test"
)

func serve(t *testing.T, cfg server.Config) *server.Server {
	cfg.Listen, cfg.PeerListen, cfg.PeerSecret = "127.0.0.1:0", "127.0.0.1:0", []byte("what-the-members-share")
	cfg.SuperDigest = znode.DigestID(superLogin)
	s, err := server.Start(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func asSuper(s *server.Server) admin.Client {
	return admin.Client{Addr: s.Addr(), Auth: superLogin, ConnectTimeout: time.Minute}
}

func backUp(t *testing.T, s *server.Server) []byte {
	var file bytes.Buffer
	require.NoError(t, asSuper(s).Backup(t.Context(), "", &file))
	return file.Bytes()
}

func decode(t *testing.T, file []byte) *state.State {
	_, s, err := backup.Decode(bytes.NewReader(file), "the backup")
	require.NoError(t, err)
	return s
}

func describeTree(s *state.State) string {
	tree := s.Tree()
	text := fmt.Appendf(nil, "digest %016x\n", tree.Digest())
	for ref := range tree.Subtree(znode.Root) {
		var stat znode.Stat
		tree.Stat(ref, &stat)
		data := "null"
		if tree.Data(ref) != nil {
			data = fmt.Sprintf("%q", tree.Data(ref))
		}
		text = fmt.Appendf(text, "%s %s %v %v %v\n", tree.Path(ref), data, tree.ACL(ref), tree.Lifetime(ref), stat)
	}
	return string(text)
}

// describe reads one format's files offline. It returns the tree, which is the
// same in all, and what each holds beside that.
func describe(t *testing.T, dir string) (tree, rest string) {
	_, saved, err := backup.ReadFile(filepath.Join(dir, "backup"))
	require.NoError(t, err)
	states := []*state.State{saved}
	names := []string{"backup", "data", "seeded"}
	for _, name := range names[1:] {
		contents, err := datadir.Read(t.Context(), filepath.Join(dir, name), "")
		require.NoError(t, err)
		require.False(t, contents.Torn)
		states = append(states, contents.State)
	}
	for i, s := range states {
		require.Equal(t, describeTree(saved), describeTree(s), names[i])
		rest += fmt.Sprintf("%s: zxid %d, digest %016x\n", names[i], s.Zxid(), s.Digest())
		for _, live := range slices.SortedFunc(slices.Values(s.Sessions().All()), session.ByID) {
			rest += fmt.Sprintf("  session %v %x %v, member %d, generation %d\n", live.ID, live.Password[:], live.Timeout, live.Member, live.Generation)
		}
	}
	return describeTree(saved), rest
}

func currentFormat(t *testing.T) string {
	dir := t.TempDir()
	serve(t, server.Config{DataDir: dir})
	identity, err := os.ReadFile(filepath.Join(dir, "identity"))
	require.NoError(t, err)
	return strings.TrimPrefix(strings.Split(string(identity), "\n")[1], "format ")
}

func TestEveryFormatStillGivesItsTree(t *testing.T) {
	current := filepath.Join(formatsDir, currentFormat(t))
	if *writeFormat {
		require.NoDirExists(t, current, "the files of a format never change")
		generate(t, current)
	}
	require.DirExists(t, current, "add it with -write-format")
	dirs, err := filepath.Glob(filepath.Join(formatsDir, "[0-9]*"))
	require.NoError(t, err)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			want, err := os.ReadFile(filepath.Join(dir, "expected.txt"))
			require.NoError(t, err)
			tree, rest := describe(t, dir)
			require.Equal(t, string(want), rest+tree)
			require.NoFileExists(t, filepath.Join(dir, "data", "lock"), "reading offline changes nothing")

			for _, name := range []string{"data", "seeded"} {
				copied := t.TempDir()
				require.NoError(t, os.CopyFS(copied, os.DirFS(filepath.Join(dir, name))))
				require.Equal(t, tree, describeTree(decode(t, backUp(t, serve(t, server.Config{DataDir: copied})))), name)
			}
		})
	}
}
