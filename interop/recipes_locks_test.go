package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/lock"
)

// lockMix is how one of our locks and another client's treat each other. The
// table in docs/locks.md comes from these.
type lockMix struct {
	ours, theirs     string
	theyWait, weWait bool
}

var (
	curatorMixes = []lockMix{
		{"mutex", "mutex", true, true},
		{"write", "write", true, true},
		{"write", "read", true, true},
		{"read", "write", true, true},
		{"read", "read", false, false},
		{"mutex", "read", true, true},
		{"mutex", "write", true, true},
		{"write", "mutex", true, true},
		{"read", "mutex", true, true},
	}
	kazooMixes = []lockMix{
		{"mutex", "mutex", true, true},
		{"write", "mutex", true, true},
		{"read", "mutex", true, true},
		{"mutex", "write", true, true},
		{"write", "write", true, true},
		{"read", "write", true, true},
		{"mutex", "read", true, true},
		{"write", "read", true, true},
		{"read", "read", true, false},
	}
)

type acquireFunc func(context.Context) (*lock.Hold, error)

func ourLock(c *client.Client, kind, path string, options lock.Options) (wait, try acquireFunc) {
	mutex, rw := lock.NewMutex(c, path, options), lock.NewRWMutex(c, path, options)
	switch kind {
	case "read":
		return rw.RLock, rw.TryRLock
	case "write":
		return rw.Lock, rw.TryLock
	}
	return mutex.Lock, mutex.TryLock
}

func mixLocks(t *testing.T, c *client.Client, peer *recipePeer, root string, mixes []lockMix) {
	ctx := harness.Context(t)
	for _, want := range mixes {
		path := fmt.Sprintf("%s/%s-%s", root, want.ours, want.theirs)
		theirs := want.theirs + " " + path
		release := func() { require.Equal(t, "true", peer.ask(t, "unlock")) }
		wait, try := ourLock(c, want.ours, path, lock.Options{OnWait: func(int) { release() }})
		got := lockMix{ours: want.ours, theirs: want.theirs}

		hold, err := wait(ctx)
		require.NoError(t, err)
		if got.theyWait = peer.ask(t, "try "+theirs) == "false"; got.theyWait {
			peer.send(t, "lock "+theirs)
			awaitContenders(t, c, path, 2)
			require.NoError(t, hold.Unlock(ctx))
			require.Equal(t, "true", peer.answer(t), "our release wakes their waiter")
		}
		require.NoError(t, hold.Unlock(ctx))

		hold, err = try(ctx)
		if got.weWait = errors.Is(err, lock.ErrBusy); got.weWait {
			hold, err = wait(ctx) // and theirs wakes ours
		} else {
			release()
		}
		require.NoError(t, err)
		require.NoError(t, hold.Unlock(ctx))
		assert.Equal(t, want, got)
	}
}

// queueBehindAWaiter has ours arrive while theirs is still waiting. If theirs took
// ours for the earlier one, each would wait for the other.
func queueBehindAWaiter(t *testing.T, c *client.Client, peer *recipePeer, root string, mixes []lockMix) {
	ctx := harness.Context(t)
	for _, mix := range mixes {
		if !mix.weWait {
			continue
		}
		path := fmt.Sprintf("%s/%s-%s", root, mix.ours, mix.theirs)
		first, err := lock.NewMutex(c, path, lock.Options{}).Lock(ctx)
		require.NoError(t, err)
		peer.send(t, "lock "+mix.theirs+" "+path)
		awaitContenders(t, c, path, 2)
		wait, _ := ourLock(c, mix.ours, path, lock.Options{OnWait: func(ahead int) {
			require.Equal(t, 2, ahead, mix)
			require.NoError(t, first.Unlock(ctx))
			require.Equal(t, "true", peer.answer(t), mix)
			require.Equal(t, "true", peer.ask(t, "unlock"), mix)
		}})
		hold, err := wait(ctx)
		require.NoError(t, err)
		require.Equal(t, "false", peer.ask(t, "try "+mix.theirs+" "+path), mix)
		require.NoError(t, hold.Unlock(ctx))
	}
}

// contend has four of our locks and one of the peer's take turns as fast as they can.
func contend(t *testing.T, c *client.Client, peer *recipePeer, theirs, path string) {
	const turns, writer = 15, 1000
	ctx := harness.Context(t)
	var inside atomic.Int32
	use := func(kind string) {
		weight := int32(writer)
		if kind == "read" {
			weight = 1
		}
		others := inside.Add(weight) - weight
		assert.True(t, others == 0 || kind == "read" && others < writer, "a %s lock was held along with another", kind)
		assert.NoError(t, c.Sync(ctx))
		inside.Add(-weight)
	}
	var all sync.WaitGroup
	all.Go(func() {
		t.Run("their "+theirs, func(t *testing.T) {
			for range turns {
				require.Equal(t, "true", peer.ask(t, "lock "+theirs+" "+path))
				use(theirs)
				require.Equal(t, "true", peer.ask(t, "unlock"))
			}
		})
	})
	for _, kind := range []string{"mutex", "write", "read", "read"} {
		wait, _ := ourLock(c, kind, path, lock.Options{})
		all.Go(func() {
			t.Run("our "+kind, func(t *testing.T) {
				for range turns {
					hold, err := wait(ctx)
					require.NoError(t, err)
					use(kind)
					require.NoError(t, hold.Unlock(ctx))
				}
			})
		})
	}
	all.Wait()
}

func awaitContenders(t *testing.T, c *client.Client, path string, n int) {
	ctx := harness.Context(t)
	for _, err := range c.WatchChildren(ctx, path) {
		require.NoError(t, err)
		all, err := lock.Contenders(ctx, c, path)
		require.NoError(t, err)
		if len(all) == n {
			return
		}
	}
}

// go-zookeeper's lock has no try, so its waiting shows as its watch on our node.
func mixGoZooKeeperLock(t *testing.T, c *client.Client, servers string) {
	ctx := harness.Context(t)
	proxy := testproxy.Start(t, testproxy.TCP(servers))
	conn, _, err := zk.Connect([]string{proxy.Addr()}, harness.Patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	require.NoError(t, err)
	defer conn.Close()
	for _, kind := range []string{"mutex", "write", "read"} {
		path := "/go-zookeeper/" + kind
		theirs := zk.NewLock(conn, path, zk.WorldACL(zk.PermAll))
		wait, try := ourLock(c, kind, path, lock.Options{OnWait: func(int) { require.NoError(t, theirs.Unlock()) }})
		hold, err := wait(ctx)
		require.NoError(t, err)

		watching := proxy.Await(func(f testproxy.Frame) bool { return f.Watch && f.Path == hold.Path() })
		locked := make(chan error, 1)
		go func() { locked <- theirs.Lock() }()
		select {
		case <-watching:
		case err := <-locked:
			require.FailNow(t, "it did not wait", "for our %s lock: %v", kind, err)
		}
		require.NoError(t, hold.Unlock(ctx))
		require.NoError(t, <-locked)

		_, err = try(ctx)
		require.ErrorIs(t, err, lock.ErrBusy)
		_, err = wait(ctx)
		require.NoError(t, err)
	}
}
