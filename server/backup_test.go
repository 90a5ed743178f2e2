package server

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/backup"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

func backupClient(s *Server, auth string) admin.Client {
	return admin.Client{Addr: s.Addr(), Auth: auth, ConnectTimeout: time.Minute}
}

func TestABackupNeedsTheTokenOrTheSuperIdentity(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{SkipACL: true, SuperDigest: znode.DigestID(superLogin)})
	var file bytes.Buffer
	require.ErrorIs(t, backupClient(s, "").Backup(t.Context(), "", &file), znode.ErrNoAuth)
	require.ErrorIs(t, backupClient(s, "super:guess").Backup(t.Context(), "", &file), znode.ErrNoAuth)
	require.ErrorIs(t, backupClient(s, "").Backup(t.Context(), tokenOf(t, s)[1:], &file), znode.ErrNoAuth)
	require.Zero(t, file.Len())
	require.NoError(t, backupClient(s, superLogin).Backup(t.Context(), "", &file))
	require.NoError(t, backupClient(s, "").Backup(t.Context(), tokenOf(t, s), &file))
}

// bigNodes of a megabyte are more than the outbox and the sockets hold.
const bigNodes = 32

func makeBigNodes(p peer) {
	for i := range bigNodes {
		p.must(rawzk.Create(fmt.Sprint("/", i), bytes.Repeat([]byte("a"), 1_000_000), znode.Persistent))
	}
}

// meanwhile runs a function before its first write.
type meanwhile struct {
	io.Writer
	do func()
}

func (m *meanwhile) Write(p []byte) (int, error) {
	if m.do != nil {
		m.do()
		m.do = nil
	}
	return m.Writer.Write(p)
}

func TestWritesGoOnDuringABackupAndStayOutOfIt(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{})
	writer, path := connect(t, s.Addr()), filepath.Join(t.TempDir(), "backup")
	makeBigNodes(writer)

	_, err := backup.Save(path, func(w io.Writer) error {
		return backupClient(s, "").Backup(t.Context(), tokenOf(t, s), &meanwhile{w, func() {
			writer.must(set(fmt.Sprint("/", bigNodes-1), "b"), rawzk.Delete(fmt.Sprint("/", bigNodes-2), -1), create("/late"))
			require.ErrorContains(t, backupClient(s, "").Backup(t.Context(), tokenOf(t, s), io.Discard), "another backup")
		}})
	})
	require.NoError(t, err)

	_, saved, err := backup.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, znode.None, saved.Tree().Find("/late"))
	for i := range bigNodes {
		require.Equal(t, 1_000_000, bytes.Count(saved.Tree().Data(saved.Tree().Find(fmt.Sprint("/", i))), []byte("a")))
	}
}

func TestABackupThatIsNotReadIsGivenUp(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{MinSessionTimeout: time.Second})
	makeBigNodes(connect(t, s.Addr()))
	c, err := rawzk.Dial(s.Addr(), 3*time.Second)
	stuck := adopt(t, c, err)
	stuck.must(rawzk.Request{Op: wire.OpAdmin, Body: wire.AppendBytes(nil, admin.Request{Op: admin.Backup, Token: tokenOf(t, s)}.Encode())})

	require.Eventually(t, func() bool { return !s.backingUp.Load() }, time.Minute, tick)
	require.Less(t, expectClosed(t, stuck), int64(bigNodes*1_000_000))
	require.NoError(t, backupClient(s, "").Backup(t.Context(), tokenOf(t, s), io.Discard))
}
