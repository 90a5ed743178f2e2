package interop

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

// importConfig makes ZooKeeper take snapshots often, and keeps sessions through a slow move.
func importConfig() map[string]string {
	return map[string]string{
		"snapCount": "1000", "forceSync": "no", "extendedTypesEnabled": "true", "znode.container.checkIntervalMs": "200",
		"tickTime": "500", "initLimit": "60", "syncLimit": "60", "minSessionTimeout": "1000", "maxSessionTimeout": "120000",
	}
}

const importLogin = "amy:secret"

// importClient has a session that outlasts the test, and may read every node.
func importClient(t *testing.T, addr string) *rawzk.Conn {
	t.Helper()
	var c *rawzk.Conn
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		var err error
		c, err = rawzk.Dial(addr, 2*time.Minute)
		require.NoError(collect, err)
	}, harness.Patience, 50*time.Millisecond)
	t.Cleanup(func() { c.Close() })
	mustAll(t, c, rawzk.Auth(znode.SchemeDigest, importLogin))
	return c
}

// callAll pipelines the requests, whatever their results.
func callAll(c *rawzk.Conn, requests ...rawzk.Request) (replies []rawzk.Reply, err error) {
	for burst := range slices.Chunk(requests, 500) {
		if err := c.Send(burst...); err != nil {
			return nil, err
		}
		for range burst {
			reply, err := c.Receive()
			if err != nil {
				return nil, err
			}
			replies = append(replies, reply)
		}
	}
	return replies, nil
}

func mustAll(t *testing.T, c *rawzk.Conn, requests ...rawzk.Request) []rawzk.Reply {
	t.Helper()
	replies, err := callAll(c, requests...)
	require.NoError(t, err)
	for i, reply := range replies {
		require.NoError(t, reply.Err(), "request %d", i)
	}
	return replies
}

func awaitGone(t *testing.T, c *rawzk.Conn, path string) {
	t.Helper()
	require.Eventually(t, func() bool {
		_, err := c.Call(rawzk.Read(wire.OpExists, path, false))
		return errors.Is(err, znode.ErrNoNode)
	}, harness.Patience, 20*time.Millisecond, "%s is still there", path)
}

func persistent(path, data string) rawzk.Request {
	return rawzk.Create(path, []byte(data), znode.Persistent)
}

// furnish makes a tree large enough that a snapshot of it takes a while, and the
// nodes that churn works under.
func furnish(t *testing.T, c *rawzk.Conn) {
	requests := []rawzk.Request{
		persistent("/ünï cödé", "\x00\xff"), rawzk.Create("/null", nil, znode.Persistent), persistent("/empty", ""),
		persistent("/large", string(make([]byte, 900<<10))),
		rawzk.Create("/box", nil, znode.Container), persistent("/box/last", ""),
		rawzk.Create("/reaped", nil, znode.Container), persistent("/reaped/last", ""), rawzk.Delete("/reaped/last", -1),
		persistent("/zookeeper/quota/d0", ""), persistent("/zookeeper/quota/d0/zookeeper_limits", "count=100000,bytes=-1"),
		persistent("/zookeeper/quota/d0/zookeeper_stats", "count=0,bytes=0"),
	}
	for dir := range churnDirs {
		var items []rawzk.Request
		for i := range 500 {
			items = append(items, persistent(fmt.Sprintf("/d%d/bulk%d", dir, i), fmt.Sprint(i)))
		}
		requests = append(requests, persistent(fmt.Sprintf("/d%d", dir), ""), rawzk.Multi(wire.OpMulti, items...))
	}
	mustAll(t, c, requests...)
	awaitGone(t, c, "/reaped")
}

const churnDirs = 8

// randomWrite picks among few paths, so that nodes are deleted and made again
// while a snapshot is being written, and many writes fail.
func randomWrite(r *rand.Rand, inMulti bool) rawzk.Request {
	path := fmt.Sprintf("/d%d/n%d", r.IntN(churnDirs), r.IntN(4))
	if r.IntN(3) == 0 {
		path += fmt.Sprintf("/c%d", r.IntN(2))
	}
	data := [][]byte{nil, {}, fmt.Append(nil, r.Uint64())}[r.IntN(3)]
	acl := []znode.ACL{
		{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID(importLogin)},
		{Perms: znode.PermRead, Scheme: znode.SchemeIP, ID: fmt.Sprintf("10.0.%d.%d", r.IntN(256), r.IntN(256))},
	}[:1+r.IntN(2)]
	w := wire.Write{Op: wire.OpCreate, Path: path, Data: data, ACL: wire.AppendACL(nil, acl), Version: znode.AnyVersion}
	switch n := r.IntN(20); {
	case n < 3:
	case n < 4 && !inMulti:
		w.Op = wire.OpCreate2
	case n < 6:
		w.Mode = znode.Ephemeral
	case n < 7:
		w.Path, w.Mode = fmt.Sprintf("/d%d/seq-", r.IntN(churnDirs)), []znode.Mode{znode.PersistentSequential, znode.EphemeralSequential}[r.IntN(2)]
	case n < 8:
		w.Op, w.Mode, w.TTL = wire.OpCreateTTL, znode.TTL, time.Hour.Milliseconds()
	case n < 13:
		w.Op = wire.OpDelete
	case n < 16:
		w.Op = wire.OpSetData
	case inMulti:
		w.Op = wire.OpCheck
	case n < 18:
		w.Op = wire.OpSetACL
	default:
		return rawzk.Multi(wire.OpMulti, persistent(fmt.Sprintf("/d%d/multi%d", r.IntN(churnDirs), r.Uint32()), ""), randomWrite(r, true), randomWrite(r, true))
	}
	return rawzk.Write(w)
}

// churn has four clients write at once. Each closes every session but its last.
func churn(t *testing.T, addr string, seed uint64) {
	const clients, sessions, writes = 4, 5, 250
	var running sync.WaitGroup
	for client := range uint64(clients) {
		var conns []*rawzk.Conn
		for range sessions {
			conns = append(conns, importClient(t, addr))
		}
		running.Go(func() {
			r := rand.New(rand.NewPCG(seed, client))
			for i, c := range conns {
				var requests []rawzk.Request
				for range writes {
					requests = append(requests, randomWrite(r, false))
				}
				_, err := callAll(c, requests...)
				if err == nil && i < sessions-1 {
					_, err = c.Call(rawzk.Request{Op: wire.OpCloseSession})
				}
				assert.NoError(t, err)
			}
		})
	}
	running.Wait()
}

// seenNode is all that a client can learn of a node.
type seenNode struct {
	Data []byte // nil if null
	ACL  []znode.ACL
	Stat znode.Stat
}

func readTree(t *testing.T, c *rawzk.Conn) map[string]seenNode {
	t.Helper()
	mustAll(t, c, rawzk.Path(wire.OpSync, "/"))
	tree := map[string]seenNode{}
	for level := []string{"/"}; len(level) > 0; {
		var requests []rawzk.Request
		for _, path := range level {
			requests = append(requests, rawzk.Read(wire.OpGetData, path, false), rawzk.Path(wire.OpGetACL, path))
		}
		replies := mustAll(t, c, requests...)
		var next []string
		for i, path := range level {
			d := replies[2*i].Decoder()
			n := seenNode{Data: d.Bytes(), Stat: d.Stat(), ACL: replies[2*i+1].Decoder().ACL()}
			if tree[path] = n; n.Stat.NumChildren > 0 {
				for _, name := range mustAll(t, c, rawzk.Read(wire.OpGetChildren, path, false))[0].Decoder().Texts() {
					next = append(next, znode.Join(path, name))
				}
			}
		}
		level = next
	}
	return tree
}

func requireSameTree(t *testing.T, want, got map[string]seenNode) {
	t.Helper()
	for path, n := range want {
		require.Equal(t, n, got[path], path)
	}
	require.Equal(t, len(want), len(got), "nodes")
}
