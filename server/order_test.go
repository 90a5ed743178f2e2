package server

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func TestAPipelinedReadSeesTheWritesBeforeItAndNoneAfter(t *testing.T) {
	s := serve(t, Config{})
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			p, path := connect(t, s.Addr()), fmt.Sprint("/n", seed)
			p.must(create(path))
			random := rand.New(rand.NewPCG(seed, 0))
			var requests []rawzk.Request
			var checks []func(*wire.Decoder)
			data, children := "", 0
			for i := range 3000 {
				request, check := ping, func(*wire.Decoder) {}
				switch wantData, wantChildren := data, children; random.IntN(12) {
				case 0, 1, 2:
					data = strconv.Itoa(i) + strings.Repeat(".", random.IntN(2)*random.IntN(3*maxCopiedBytes))
					request = set(path, data)
				case 3, 4, 5: // passes maxParkedChildren on the way
					children++
					request = rawzk.Create(path+"/", nil, znode.PersistentSequential)
				case 6:
					request, check = list(path), func(d *wire.Decoder) { require.Len(t, d.Texts(), wantChildren) }
				case 7:
					request = rawzk.Path(wire.OpGetAllChildrenNumber, path)
					check = func(d *wire.Decoder) { require.EqualValues(t, wantChildren, d.Int()) }
				case 8, 9, 10:
					request, check = get(path), func(d *wire.Decoder) { require.Equal(t, wantData, d.Text()) }
				}
				requests, checks = append(requests, request), append(checks, check)
			}
			go func() { assert.NoError(t, p.Send(requests...)) }()
			var zxid int64
			for _, check := range checks {
				reply := p.next()
				require.NoError(t, reply.Err())
				require.GreaterOrEqual(t, reply.Zxid, zxid)
				zxid = reply.Zxid
				check(reply.Decoder())
			}
		})
	}
}

func TestAnEventFollowsTheReplyThatSetItsWatchAndPrecedesTheData(t *testing.T) {
	s := serve(t, Config{})
	reader, writer := connect(t, s.Addr()), connect(t, s.Addr())
	writer.must(create("/n"))
	const writes = 1000
	var writing sync.WaitGroup
	defer writing.Wait() // the reader can see the last write before the writer has its reply
	writing.Go(func() {
		for range writes {
			if _, err := writer.Call(set("/n", "")); !assert.NoError(t, err) {
				return
			}
		}
	})
	for armed, version := false, int32(0); version < writes; {
		require.NoError(t, reader.Send(getW("/n")))
		reply := reader.next()
		if reply.IsEvent() {
			require.True(t, armed, "an event came with no watch set")
			armed, reply = false, reader.next()
		}
		d := reply.Decoder()
		d.Bytes()
		now := d.Stat().Version
		require.False(t, armed && now != version, "new data came before its event")
		armed, version = true, now
	}
}

func TestAWritersOwnEventComesBeforeItsReplyAndOnlyOnce(t *testing.T) {
	p := connect(t, serve(t, Config{}).Addr())
	require.NoError(t, p.Send(create("/n"), getW("/n"), listW("/n"), rawzk.Delete("/n", -1), create("/n")))
	var got []string
	for range 6 {
		if reply := p.next(); reply.IsEvent() {
			got = append(got, fmt.Sprint(reply.Event().Type, " at ", reply.Zxid))
		} else {
			got = append(got, fmt.Sprint("reply at ", reply.Zxid))
		}
	}
	require.Equal(t, []string{"reply at 2", "reply at 2", "reply at 2", "deleted at 3", "reply at 3", "reply at 4"}, got)
}

func TestRestoredWatchesFireForWhatWasMissed(t *testing.T) {
	s := serve(t, Config{})
	p := connect(t, s.Addr())
	p.must(create("/same"), create("/changed"), create("/parent"))
	seen := p.LastZxid
	p.must(set("/changed", "x"), create("/parent/child"), create("/new"), create("/secret"),
		rawzk.Write(wire.Write{Op: wire.OpSetACL, Path: "/secret", Version: -1, ACL: wire.AppendACL(nil, []znode.ACL{{Perms: znode.PermAll, Scheme: "digest", ID: "u:h"}})}))

	p = p.resume(s.Addr())
	p.must(rawzk.SetWatches(seen, []string{"/same", "/changed", "/gone", "/secret"}, []string{"/new", "/later"}, []string{"/parent"}))
	p.expectEvent(watch.DataChanged, "/changed")
	p.expectEvent(watch.Deleted, "/gone")
	p.expectEvent(watch.Created, "/new")
	p.expectEvent(watch.ChildrenChanged, "/parent")
	p.must(set("/changed", "y"), set("/same", "y"), create("/later"))
	p.expectEvent(watch.DataChanged, "/same")
	p.expectEvent(watch.Created, "/later")
}

func TestPersistentWatchesLastUntilRemoved(t *testing.T) {
	s := serve(t, Config{})
	p, other := connect(t, s.Addr()), connect(t, s.Addr())
	p.must(rawzk.PathInt(wire.OpAddWatch, "/a", 1))
	other.refused(znode.ErrNoWatcher, rawzk.PathInt(wire.OpCheckWatches, "/a", 3))
	other.must(create("/a"), create("/a/b"), set("/a/b", "1"), set("/a/b", "2"))
	p.expectEvent(watch.Created, "/a")
	p.expectEvent(watch.Created, "/a/b")
	p.expectEvent(watch.DataChanged, "/a/b")
	p.expectEvent(watch.DataChanged, "/a/b")

	p.refused(znode.ErrNoWatcher, rawzk.PathInt(wire.OpRemoveWatches, "/a", 2))
	p.must(rawzk.PathInt(wire.OpRemoveWatches, "/a", 5))
	other.must(set("/a/b", "3"))
	p.expectNoEvent()
}

func TestAListIsNeverServedStaleFromTheCache(t *testing.T) {
	p := connect(t, serve(t, Config{}).Addr())
	p.must(create("/p"))
	for i := range 3 * minCachedChildren {
		require.Len(t, p.must(create(fmt.Sprint("/p/", i)), list("/p"), list("/p")).Texts(), i+1)
	}
	swap := rawzk.Multi(wire.OpMulti, rawzk.Delete("/p/0", -1), create("/p/new"))
	require.Contains(t, p.must(swap, list("/p")).Texts(), "new")
}
