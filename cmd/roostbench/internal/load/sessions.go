package load

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Sessions has each of s.Connections clients connect, open a session and close
// it, again and again. Latency is from connecting to the close's reply.
//
// With s.Keys, a session first churns that many paths that are never used again:
// it makes, watches and deletes a node, leaves an ephemeral node, and leaves a
// watch that never fires.
func Sessions(s Shape) Workload {
	return Workload{s, func(root string, s Shape) job { return &sessions{Shape: s, bareRoot: bareRoot{root}} }}
}

type sessions struct {
	Shape
	bareRoot
	paths int // used so far
}

func (j *sessions) start(_ context.Context, l *loop) error {
	for client := range j.Connections {
		j.visit(l, client, map[int64]bool{})
	}
	return nil
}

// visit opens one session. Seen holds the ids that this client was given lately.
func (j *sessions) visit(l *loop, turn int, seen map[int64]bool) {
	const remembered = 1024
	if l.stopping {
		return
	}
	began := l.now
	l.dial(turn, session{}, func(c *conn) error {
		if seen[c.id] {
			return fmt.Errorf("session id %#x was given out twice", c.id)
		}
		if len(seen) == remembered {
			clear(seen)
		}
		seen[c.id] = true
		j.work(c, j.Keys, func() {
			c.closeSession(func() {
				l.completed(began)
				j.visit(l, turn+1, seen)
			})
		})
		return nil
	}, nil)
}

func (j *sessions) work(c *conn, left int, then func()) {
	if left == 0 {
		then()
		return
	}
	j.paths++
	path, value := j.root+"/"+strconv.Itoa(j.paths), make([]byte, j.Size)
	c.create(path+"-ephemeral", value, znode.Ephemeral)
	c.read(wire.OpExists, path+"-absent", true, request{allow: znode.ErrNoNode})
	c.create(path, value, znode.Persistent)
	c.read(wire.OpGetChildren, path, true, request{handle: func(_ *conn, r *reply) error {
		if n := len(r.Texts()); n > 0 {
			return fmt.Errorf("the new node %s has %d children", path, n)
		}
		return nil
	}})
	c.delete(path, request{})
	c.await(watch.Event{Type: watch.Deleted, Path: path}, func() { j.work(c, left-1, then) })
}

// Idle opens n sessions, keeps them idle for d, and calls observe. It then
// checks that every session is still alive, and closes them.
func Idle(ctx context.Context, t Target, n int, d time.Duration, observe func() error) error {
	return t.withSessions(ctx, n, func(l *loop, conns []*conn) error {
		if err := l.runFor(ctx, d); err != nil {
			return err
		}
		if err := observe(); err != nil {
			return err
		}
		for _, c := range conns {
			c.sync()
		}
		return l.drain(ctx)
	})
}

// FirstSession knocks until a server that is starting grants a session, and
// returns when that was. It gives up only when ctx ends.
func FirstSession(ctx context.Context, t Target) (time.Time, error) {
	// While it starts, ZooKeeper can accept a connection and never answer it. So
	// an attempt that is this old gets a rival, and all are kept, up to a limit.
	const overdue = 20 * time.Millisecond
	l, err := t.newLoop()
	if err != nil {
		return time.Time{}, err
	}
	l.silenceIsNormal = true
	var (
		granted  time.Time
		attempts []*conn
		knocked  time.Duration
	)
	for granted.IsZero() && err == nil {
		// Knocking less often as time passes bounds both the error, at 1%, and
		// the work that we add to the server's start.
		pause := l.now / 100
		if len(attempts) > 0 && attempts[len(attempts)-1].state == greeting {
			pause += overdue
		}
		if l.now-knocked >= pause {
			if len(attempts) == maxHandshakes {
				attempts[0].drop()
				attempts = attempts[1:]
			}
			knocked = l.now
			attempts = append(attempts, l.dial(0, session{}, func(*conn) error {
				if granted.IsZero() {
					granted = l.began.Add(l.now)
				}
				return nil
			}, func() {}))
		}
		err = l.step(ctx, time.Millisecond)
	}
	for _, c := range attempts {
		if c.state == greeting {
			c.drop()
		}
	}
	l.silenceIsNormal = false
	return granted, l.finish(ctx, err)
}
