package load

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Lock passes one lock among the connections by the standard recipe: create a
// sequential node, list, watch the predecessor, list again. A holder lets go
// at once and queues again. Latency is from queueing to holding.
func Lock(s Shape) Workload {
	return Workload{s, func(root string, s Shape) job { return &lock{Shape: s, bareRoot: bareRoot{root}} }}
}

type lock struct {
	Shape
	bareRoot
	contenders []*contender
	granted    string // the name of the latest holder's node
}

type contender struct {
	*conn
	lock   *lock
	name   string // of its node, from the create's reply until it sends the delete
	queued time.Duration
}

func (j *lock) start(ctx context.Context, l *loop) error {
	conns, err := l.open(ctx, j.Connections)
	if err != nil {
		return err
	}
	j.contenders = nil
	for _, c := range conns {
		who := &contender{conn: c, lock: j}
		j.contenders = append(j.contenders, who)
		who.queue()
	}
	return nil
}

func (c *contender) queue() {
	if c.loop.stopping {
		return
	}
	c.queued = c.loop.now
	prefix := c.lock.root + "/lock-"
	create := wire.Write{Op: wire.OpCreate, Path: prefix, ACL: openACL, Mode: znode.EphemeralSequential}
	c.write(create, request{handle: func(_ *conn, r *reply) error {
		const sequenceDigits = 10
		path := r.Text()
		if !strings.HasPrefix(path, prefix) || len(path) != len(prefix)+sequenceDigits {
			return fmt.Errorf("a sequential create of %s made %q", prefix, path)
		}
		c.name = strings.Clone(path[len(c.lock.root)+1:])
		c.list()
		return nil
	}})
}

func (c *contender) list() {
	c.read(wire.OpGetChildren, c.lock.root, false, request{handle: c.listed})
}

func (c *contender) listed(_ *conn, r *reply) error {
	var predecessor string
	present := false
	for range r.Count(wire.LengthSize) {
		name := r.Text()
		present = present || name == c.name
		if name < c.name && name > predecessor {
			predecessor = name
		}
	}
	switch {
	case !present:
		return fmt.Errorf("the lock's queue lacks %s, which was just created", c.name)
	case predecessor == "":
		return c.hold()
	}
	path := c.lock.root + "/" + predecessor
	c.read(wire.OpGetData, path, true, request{allow: znode.ErrNoNode, handle: func(_ *conn, r *reply) error {
		if r.Code == znode.ErrNoNode {
			c.list()
			return nil
		}
		r.Bytes()
		r.Stat()
		c.await(watch.Event{Type: watch.Deleted, Path: path}, c.list)
		return nil
	}})
	return nil
}

// hold checks mutual exclusion. A hold takes no time here, so two holders show
// as a grant that passes over a node whose owner has not let go.
func (c *contender) hold() error {
	if c.name <= c.lock.granted {
		return fmt.Errorf("mutual exclusion is broken: %s held the lock before %s let go", c.lock.granted, c.name)
	}
	for _, other := range c.lock.contenders {
		if other.name != "" && other.name < c.name {
			return fmt.Errorf("mutual exclusion is broken: %s holds the lock before %s has let go", c.name, other.name)
		}
	}
	c.loop.completed(c.queued)
	c.lock.granted, c.name = c.name, ""
	c.delete(c.lock.root+"/"+c.lock.granted, request{handle: func(*conn, *reply) error {
		c.queue()
		return nil
	}})
	return nil
}
