package datadir_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/datadir"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

// generate copies a server's files as a crash would leave them, with everything
// that exercise does both in the snapshot and in the log after it.
func generate(t *testing.T, dir string) {
	cfg := server.Config{DataDir: t.TempDir(), ReapInterval: 50 * time.Millisecond, EnforceQuota: true, MaxSessionTimeout: time.Hour}
	first := serve(t, cfg)
	exercise(t, first, "/snapshot")
	require.NoError(t, first.Close())
	second := serve(t, cfg)
	exercise(t, second, "/log")
	_, err := asSuper(second).Call(t.Context(), admin.Request{Op: admin.Add, Lines: []string{"server.1=127.0.0.1:2888:3888"}})
	require.NoError(t, err)
	file := backUp(t, second)

	data := filepath.Join(dir, "data")
	require.NoError(t, os.CopyFS(data, os.DirFS(cfg.DataDir)))
	require.NoError(t, datadir.Seed(t.Context(), filepath.Join(dir, "seeded"), decode(t, file), wal.Rank{Epoch: 1, Zxid: 2}))
	for _, name := range []string{"data/lock", "data/wal/lock", "data/" + admin.TokenFile, "seeded/lock"} {
		require.NoError(t, os.Remove(filepath.Join(dir, name)))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "backup"), file, 0o644))
	tree, rest := describe(t, dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "expected.txt"), []byte(rest+tree), 0o644))
}

// exercise logs every kind of record and of write, under top.
func exercise(t *testing.T, s *server.Server, top string) {
	kept := func(c *rawzk.Conn, err error) *rawzk.Conn {
		require.NoError(t, err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	send := func(c *rawzk.Conn, want znode.Error, requests ...rawzk.Request) {
		require.NoError(t, c.Send(requests...))
		for i := range requests {
			reply, err := c.Receive()
			require.NoError(t, err)
			require.Equal(t, want, reply.Code, "request %d", i)
		}
	}
	create := func(name, data string, mode znode.Mode) rawzk.Request {
		return rawzk.Create(top+name, []byte(data), mode)
	}
	write := func(op wire.Op, name string, mode znode.Mode, ttl int64, acl ...znode.ACL) rawzk.Request {
		return rawzk.Write(wire.Write{Op: op, Path: top + name, Mode: mode, TTL: ttl, ACL: wire.AppendACL(nil, acl)})
	}
	open, quota := znode.OpenACL()[0], "/zookeeper/quota"+top

	c := kept(kept(rawzk.Dial(s.Addr(), time.Hour)).Resume(s.Addr()))
	send(c, znode.OK, rawzk.Auth(znode.SchemeDigest, "amy:secret"),
		create("", "", znode.Persistent),
		rawzk.Create(quota, nil, znode.Persistent),
		rawzk.Create(quota+"/zookeeper_limits", []byte("count=-1,bytes=-1=;byteHardLimit=100;countHardLimit=-1"), znode.Persistent),
		rawzk.Create(quota+"/zookeeper_stats", nil, znode.Persistent),
		create("/ünï", "\x00\xff", znode.Persistent), create("/deleted", "", znode.Persistent), rawzk.Delete(top+"/deleted", 0),
		create("/seq-", "", znode.PersistentSequential), create("/owned", "", znode.Ephemeral), create("/owned-", "", znode.EphemeralSequential),
		create("/box", "", znode.Container), create("/box/in", "", znode.Persistent),
		write(wire.OpCreate2, "/private", znode.Persistent, 0, znode.ACL{Perms: znode.PermAll, Scheme: znode.SchemeAuth}),
		write(wire.OpSetACL, "/ünï", 0, 0, znode.ACL{Perms: znode.PermRead, Scheme: znode.SchemeIP, ID: "10.0.0.0/8"}),
		write(wire.OpCreateTTL, "/ttl", znode.TTL, znode.MaxTTL, open), write(wire.OpCreateTTL, "/ttl-", znode.TTLSequential, znode.MaxTTL, open),
		rawzk.SetData(top+"/private", []byte("set"), 0),
		rawzk.Multi(wire.OpMulti, rawzk.PathInt(wire.OpCheck, top, 0), create("/multi", "", znode.Persistent), rawzk.SetData(top+"/multi", []byte("both"), 0)),
		rawzk.Multi(wire.OpMulti, create("/undone", "", znode.Persistent), rawzk.Delete(top+"/missing", -1)),
		create("/emptied", "", znode.Container), create("/emptied/in", "", znode.Persistent), rawzk.Delete(top+"/emptied/in", -1),
		write(wire.OpCreateTTL, "/lapsed", znode.TTL, 1, open),
	)
	send(c, znode.ErrBadVersion, rawzk.SetData(top, nil, 7))
	send(c, znode.ErrNoAuth, rawzk.SetData(top+"/ünï", nil, -1))
	send(c, znode.ErrQuotaExceeded, rawzk.SetData(top, make([]byte, 101), -1))
	send(kept(rawzk.Dial(s.Addr(), time.Hour)), znode.OK, create("/closed", "", znode.Ephemeral), rawzk.Request{Op: wire.OpCloseSession})
	expired := kept(rawzk.Dial(s.Addr(), time.Hour))
	send(expired, znode.OK, create("/expired", "", znode.Ephemeral))
	require.NoError(t, s.ExpireSession(t.Context(), expired.Session.Session))
	face := new(host.Caller)
	_, err := host.Of(s).Tree(face).Create(t.Context(), top+"/sessionless", nil, client.CreateOptions{})
	require.NoError(t, err)
	_, _, err = host.Of(s).Grant(t.Context(), face, host.Terms{Class: host.Consul, TTL: time.Hour}, client.CreateOp(top+"/leased", nil, client.CreateOptions{Mode: znode.Ephemeral}))
	require.NoError(t, err)
	for _, name := range []string{"/emptied", "/lapsed"} {
		require.Eventually(t, func() bool {
			_, err := c.Call(rawzk.Read(wire.OpExists, top+name, false))
			return errors.Is(err, znode.ErrNoNode)
		}, time.Minute, 10*time.Millisecond)
	}
}
