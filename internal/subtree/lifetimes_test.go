package subtree_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/subtree"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func connect(t *testing.T) (*client.Client, admin.Client) {
	t.Parallel()
	srv, err := server.Start(server.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", ReapInterval: time.Hour})
	require.NoError(t, err)
	t.Cleanup(func() { srv.Close() })
	c, err := client.Connect(t.Context(), client.Config{Servers: srv.Addr(), SessionTimeout: 40 * time.Second})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close(context.Background()) })
	return c, admin.Client{Addr: srv.Addr(), ConnectTimeout: time.Minute}
}

func create(t *testing.T, c *client.Client, path string, options client.CreateOptions) {
	_, err := c.Create(t.Context(), path, nil, options)
	require.NoError(t, err)
}

func TestNodesMadeDuringAnExportKeepTheirKind(t *testing.T) {
	c, server := connect(t)
	create(t, c, "/a/replaced", client.CreateOptions{Mode: znode.Container, Parents: client.PersistentParents})
	var asked []string
	options := subtree.ExportOptions{NoACL: true, Lifetimes: func(path string) (admin.Lifetimes, error) {
		list, err := server.Lifetimes(t.Context(), path)
		if asked = append(asked, path); len(asked) == 1 {
			require.NoError(t, c.Delete(t.Context(), "/a/replaced", znode.AnyVersion))
			create(t, c, "/a/replaced", client.CreateOptions{})
			create(t, c, "/a/box", client.CreateOptions{Mode: znode.Container})
			create(t, c, "/a/brief", client.CreateOptions{Mode: znode.TTL, TTL: time.Hour})
		}
		return list, err
	}}
	var got []subtree.Record
	require.NoError(t, subtree.Export(t.Context(), c, "/a", options, func(r subtree.Record) error {
		got = append(got, r)
		return nil
	}))
	require.Equal(t, []subtree.Record{{Path: "/box", Container: true}, {Path: "/brief", TTL: 3_600_000}, {Path: "/replaced"}}, got[2:len(got)-1])
	require.Equal(t, []string{"/a", "/a"}, asked, "one more list serves all the new siblings")
}

func TestLifetimesGiveNoHiddenNameAway(t *testing.T) {
	c, server := connect(t)
	box := client.CreateOptions{Mode: znode.Container}
	create(t, c, "/open", box)
	create(t, c, "/hidden", client.CreateOptions{ACL: []znode.ACL{{Perms: znode.PermCreate, Scheme: znode.SchemeWorld, ID: "anyone"}}})
	create(t, c, "/hidden/name", box)
	list, err := server.Lifetimes(t.Context(), "/")
	require.NoError(t, err)
	require.Equal(t, map[string]znode.Lifetime{"/open": {Kind: znode.WithChildren}}, list.Nodes)
}

type countedTransactions struct {
	client.Tree
	count atomic.Int64
}

func (c *countedTransactions) Multi(ctx context.Context, ops ...client.Op) ([]client.Result, error) {
	c.count.Add(1)
	return c.Tree.Multi(ctx, ops...)
}

func TestContainersDoNotBreakUpAnImportsBatches(t *testing.T) {
	const boxes = 300
	c, server := connect(t)
	entries := []subtree.Entry{{Path: "/"}}
	for i := range boxes {
		path := fmt.Sprintf("/%03d", i)
		entries = append(entries, subtree.Entry{Path: path, Mode: znode.Container}, subtree.Entry{Path: path + "/plain"},
			subtree.Entry{Path: path + "/plain/" + strings.Repeat("x", 4000), Mode: znode.TTL, TTL: time.Hour})
	}
	tree := &countedTransactions{Tree: c}
	summary, err := subtree.Import(t.Context(), tree, "/a", entries, subtree.ImportOptions{MaxRequestSize: client.DefaultMaxRequestSize, Progress: func(int) {}})
	require.NoError(t, err)
	require.Equal(t, subtree.Summary{Created: len(entries)}, summary)
	require.EqualValues(t, 1, tree.count.Load())

	list, err := server.Lifetimes(t.Context(), "/a") // which is too long for one reply
	require.NoError(t, err)
	require.Len(t, list.Nodes, 2*boxes)
}
