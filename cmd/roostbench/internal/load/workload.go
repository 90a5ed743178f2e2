package load

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// Shape is the size of a workload. A field that is 0 does not apply to it.
type Shape struct {
	Connections int `json:"connections,omitempty"`
	Depth       int `json:"depth,omitempty"` // requests in flight on each connection
	Size        int `json:"size,omitempty"`  // bytes in a node
	Keys        int `json:"keys,omitempty"`  // nodes to choose among, or to list
}

// The largest shape.
const (
	MaxConnections = 50_000
	MaxDepth       = 10_000
	MaxSize        = 1_000_000 // fits a stock server's request limit
	MaxKeys        = 100_000_000
	// maxBytesInFlight bounds connections x depth x size, which we must buffer.
	maxBytesInFlight = 2 << 30
)

// With returns s with each field that applies replaced by that of other, if set.
func (s Shape) With(other Shape) Shape {
	pick := func(own, given int) int {
		if own == 0 {
			return 0
		}
		return cmp.Or(given, own)
	}
	return Shape{pick(s.Connections, other.Connections), pick(s.Depth, other.Depth), pick(s.Size, other.Size), pick(s.Keys, other.Keys)}
}

// Check says what is out of range in s.
func (s Shape) Check() error {
	const requestSize = 128 // what a request costs us beside its value
	for _, field := range []struct {
		name        string
		value, most int
	}{{"connections", s.Connections, MaxConnections}, {"depth", s.Depth, MaxDepth}, {"size", s.Size, MaxSize}, {"keys", s.Keys, MaxKeys}} {
		if field.value < 0 || field.value > field.most {
			return fmt.Errorf("%s is %d, but must be from 1 to %d", field.name, field.value, field.most)
		}
	}
	if int64(s.Connections)*int64(s.Depth)*int64(s.Size+requestSize) > maxBytesInFlight {
		return fmt.Errorf("%d connections x %d in flight x %d bytes is more than 2 GiB in flight", s.Connections, s.Depth, s.Size)
	}
	return nil
}

// Workload is a kind of load and its size.
type Workload struct {
	Shape
	newJob func(root string, s Shape) job
}

// job is one workload on one server. Its nodes are at most two levels below its root.
type job interface {
	// prepare makes the nodes that the job needs below its root.
	prepare(ctx context.Context, l *loop, conns []*conn) error
	// start opens sessions and sets them going until l.stopping.
	start(ctx context.Context, l *loop) error
	// verify checks what the rounds have left in the tree.
	verify(ctx context.Context, l *loop, conns []*conn) error
}

// helpers is how many sessions prepare, verify and remove nodes.
const helpers = 8

// Fixture is a workload whose nodes exist on a server.
type Fixture struct {
	target Target
	root   string
	job    job
}

// Prepare makes the workload's nodes, under a new node of the root.
func Prepare(ctx context.Context, t Target, w Workload) (*Fixture, error) {
	if err := w.Check(); err != nil {
		return nil, err
	}
	root := NewRoot()
	f := &Fixture{target: t, root: root, job: w.newJob(root, w.Shape)}
	made := false
	err := t.withSessions(ctx, helpers, func(l *loop, conns []*conn) error {
		if err := l.each(ctx, conns, 1, func(c *conn, _ int) { c.create(root, nil, znode.Persistent) }); err != nil {
			return err
		}
		made = true
		return f.job.prepare(ctx, l, conns)
	})
	if err != nil {
		if made {
			_ = f.Close(ctx) // err is the cause of whatever this would add
		}
		return nil, err
	}
	return f, nil
}

// NewRoot returns a path for one run's nodes that no other run uses.
func NewRoot() string {
	return fmt.Sprintf("/roostbench-%08x", rand.Uint32()) //nolint:gosec // A name, not a secret.
}

// Verify checks that the tree holds what the server has acknowledged. Call it
// when no round is running.
func (f *Fixture) Verify(ctx context.Context) error {
	return f.target.withSessions(ctx, helpers, func(l *loop, conns []*conn) error { return f.job.verify(ctx, l, conns) })
}

// Close removes the workload's nodes, even if ctx has ended.
func (f *Fixture) Close(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	err := f.target.withSessions(ctx, helpers, func(l *loop, conns []*conn) error {
		return removeAll(ctx, l, conns, []string{f.root}, 2)
	})
	if err != nil {
		return fmt.Errorf("removing %s: %w", f.root, err)
	}
	return nil
}

// removeAll deletes paths, and what lies up to the given levels below them.
func removeAll(ctx context.Context, l *loop, conns []*conn, paths []string, levels int) error {
	if levels > 0 {
		var children []string
		err := l.each(ctx, conns, len(paths), func(c *conn, i int) {
			c.read(wire.OpGetChildren, paths[i], false, request{allow: znode.ErrNoNode, handle: func(_ *conn, r *reply) error {
				if r.Code == znode.OK {
					for _, name := range r.Texts() {
						children = append(children, paths[i]+"/"+name)
					}
				}
				return nil
			}})
		})
		if err == nil {
			err = removeAll(ctx, l, conns, children, levels-1)
		}
		if err != nil {
			return err
		}
	}
	return l.each(ctx, conns, len(paths), func(c *conn, i int) { c.delete(paths[i], request{allow: znode.ErrNoNode}) })
}

// Round is a workload under way. It makes progress only during Measure and Stop.
type Round struct {
	loop *loop
}

// Start opens the workload's sessions. The caller must call Stop.
func (f *Fixture) Start(ctx context.Context) (*Round, error) {
	l, err := f.target.newLoop()
	if err != nil {
		return nil, err
	}
	if err := f.job.start(ctx, l); err != nil {
		return nil, l.finish(ctx, err)
	}
	return &Round{l}, nil
}

// Measure loads the server for d, and adds what completes to t. It fails at the
// first wrong reply.
func (r *Round) Measure(ctx context.Context, d time.Duration, t *Tally) error {
	r.loop.tally = t
	began := time.Now()
	err := r.loop.runFor(ctx, d)
	t.Elapsed += time.Since(began)
	r.loop.tally = nil
	return err
}

// Stop checks the replies still due, and closes the sessions.
func (r *Round) Stop(ctx context.Context) error { return r.loop.finish(ctx, nil) }

// bareRoot is the part of a job that needs no nodes, and leaves none.
type bareRoot struct {
	root string
}

func (bareRoot) prepare(context.Context, *loop, []*conn) error { return nil }

func (b bareRoot) verify(ctx context.Context, l *loop, conns []*conn) error {
	return hasChildren(ctx, l, conns, b.root, 0)
}

func hasChildren(ctx context.Context, l *loop, conns []*conn, path string, want int) error {
	return l.each(ctx, conns, 1, func(c *conn, _ int) {
		c.read(wire.OpExists, path, false, request{handle: func(_ *conn, r *reply) error {
			if got := int(r.Stat().NumChildren); got != want {
				return fmt.Errorf("%s is left with %d children instead of %d", path, got, want)
			}
			return nil
		}})
	})
}
