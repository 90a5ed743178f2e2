package soak

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

// store keeps one number, which starts at 0.
type store struct {
	// read sees every write that was acknowledged before it began.
	read func(ctx context.Context) (n, version int64, err error)
	// write fails if the version has moved on, so one that was given up cannot undo a later one.
	write func(ctx context.Context, n, version int64) error
}

// listener tells heard of each value that reaches it, until ctx ends.
type listener func(ctx context.Context, heard func(int64))

// counter is a store that one writer counts up in.
type counter struct {
	store
	s           *soak
	name        string
	acked, sent int64
	heard       map[string]*atomic.Int64 // by listener
}

func (s *soak) startCounters() (counters []*counter) {
	for i := range 3 {
		path := fmt.Sprint("/counters/busy-", i)
		counters = append(counters, s.count("zookeeper write", 80*time.Millisecond, s.nodeStore(path, 12<<10), nil))
	}
	return append(counters,
		s.count("zookeeper watched write", 200*time.Millisecond, s.nodeStore("/counters/watched", 0), map[string]listener{
			"WatchNode": s.nodeListener("/counters/watched"), "WatchTree": s.treeListener("/counters/watched"),
		}),
		s.count("consul key write", 400*time.Millisecond, s.consulStore("soak/n"), map[string]listener{
			"Consul's blocking query": s.consulListener("soak/n"), "WatchNode": s.nodeListener("/consul/kv/soak/n"),
		}),
		s.count("configuration write", 400*time.Millisecond, s.documentStore("shop.properties"), map[string]listener{
			"config.Changes": s.settingsListener("shop"), "Consul's blocking query": s.consulListener("config/shop.properties"),
			"Nacos's long poll": s.longPoller("shop.properties"),
		}),
		s.count("nacos publication", 400*time.Millisecond, s.nacosStore("till.properties"), map[string]listener{
			"config.Changes": s.settingsListener("till"), "Nacos's long poll": s.longPoller("till.properties"),
			"Nacos's push": s.grpcListener("till.properties"),
		}),
	)
}

func (s *soak) count(name string, pause time.Duration, in store, listeners map[string]listener) *counter {
	c := &counter{store: in, s: s, name: name, heard: map[string]*atomic.Int64{}}
	for who, listen := range listeners {
		latest := new(atomic.Int64)
		c.heard[who] = latest
		s.clients.Go(func() {
			listen(s.ctx, func(n int64) {
				if before := latest.Swap(n); n < before {
					s.broken("%s: %s went back from %d to %d", name, who, before, n)
				}
			})
		})
	}
	s.repeat(name, pause, func(ctx context.Context) error {
		if err := within(attempt, c.advance)(ctx); err != nil {
			return err
		}
		return c.awaitListeners(ctx)
	})
	return c
}

func (c *counter) check(ctx context.Context) (n, version int64, err error) {
	if n, version, err = c.read(ctx); err == nil && (n < c.acked || n > c.sent) {
		c.s.broken("%s: read %d, with %d acknowledged and %d sent", c.name, n, c.acked, c.sent)
	}
	return n, version, err
}

func (c *counter) advance(ctx context.Context) error {
	n, version, err := c.check(ctx)
	if err != nil {
		return err
	}
	c.sent = n + 1
	if err = c.write(ctx, n+1, version); err == nil {
		c.acked = n + 1
	}
	return err
}

// awaitListeners holds back the next write, which would make up for a lost notification.
func (c *counter) awaitListeners(ctx context.Context) error {
	deadline := time.Now().Add(harness.Patience)
	for who, latest := range c.heard {
		for ; latest.Load() < c.acked && ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
			if time.Now().After(deadline) {
				c.s.broken("%s: %s is still at %d, not %d", c.name, who, latest.Load(), c.acked)
				break
			}
		}
	}
	return ctx.Err()
}

// encode gives a properties document, so that every protocol can read it.
func encode(n int64) string { return fmt.Sprint("n=", n) }

func (s *soak) decode(data []byte) int64 {
	n, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(string(data)), "n="), 10, 64)
	if err != nil {
		s.broken("a counter holds %.40q", data)
	}
	return n
}

// nodeStore also keeps a node for each of its last writes. Their padding makes
// the log turn over several times in a long run.
func (s *soak) nodeStore(path string, padding int) store {
	const kept = 20
	c := s.connect()
	_, err := c.Create(harness.Context(s.t), path, []byte(encode(0)), client.CreateOptions{Parents: client.PersistentParents})
	require.NoError(s.t, err)
	return store{
		read: func(ctx context.Context) (int64, int64, error) {
			if err := c.Sync(ctx); err != nil {
				return 0, 0, err
			}
			data, stat, err := c.Get(ctx, path)
			if err != nil {
				return 0, 0, err
			}
			n := s.decode(data)
			if int64(stat.Version) != n || int64(stat.NumChildren) != min(n, kept) {
				s.broken("%s holds %d with %+v: a transaction was applied in part, or twice", path, n, stat)
			}
			return n, int64(stat.Version), nil
		},
		write: func(ctx context.Context, n, version int64) error {
			ops := []client.Op{
				client.SetOp(path, []byte(encode(n)), int32(version)),
				client.CreateOp(fmt.Sprint(path, "/", n), make([]byte, padding), client.CreateOptions{}),
			}
			if n > kept {
				ops = append(ops, client.DeleteOp(fmt.Sprint(path, "/", n-kept), znode.AnyVersion))
			}
			_, err := c.Multi(ctx, ops...)
			return err
		},
	}
}

func (s *soak) nodeListener(path string) listener {
	c := s.connect()
	return func(ctx context.Context, heard func(int64)) { s.follow(c.WatchNode(ctx, path), path, heard) }
}

func (s *soak) treeListener(path string) listener {
	c := s.connect()
	return func(ctx context.Context, heard func(int64)) { s.follow(c.WatchTree(ctx, path), path, heard) }
}

func (s *soak) follow(updates iter.Seq2[client.Update, error], path string, heard func(int64)) {
	for update, err := range updates {
		s.unlessStopping("watching "+path, err)
		for _, change := range update.Changes {
			if change.Path == path {
				heard(s.decode(change.Data))
			}
		}
	}
}

// unlessStopping reports an error that no fault excuses.
func (s *soak) unlessStopping(what string, err error) {
	if err != nil && s.ctx.Err() == nil {
		s.broken("%s: %v", what, err)
	}
}

func (s *soak) documentStore(name string) store {
	c := s.connect()
	documents := config.NewStore(c, config.Options{})
	_, err := documents.Set(harness.Context(s.t), name, []byte(encode(0)), config.Any)
	require.NoError(s.t, err)
	return store{
		read: func(ctx context.Context) (int64, int64, error) {
			synced := c.Sync(ctx)
			document, err := documents.Get(ctx, name)
			if err = errors.Join(synced, err); err != nil {
				return 0, 0, err
			}
			return s.decode(document.Data), int64(document.Revision), nil
		},
		write: func(ctx context.Context, n, version int64) error {
			_, err := documents.Set(ctx, name, []byte(encode(n)), config.Revision(version))
			return err
		},
	}
}

func (s *soak) settingsListener(app string) listener {
	c := s.connect()
	return func(ctx context.Context, heard func(int64)) {
		for values, err := range config.Changes(ctx, c, config.Source{App: app}) {
			if s.unlessStopping("following the settings", err); err == nil {
				n, _ := values.Get("n")
				heard(s.decode([]byte(n)))
			}
		}
	}
}
