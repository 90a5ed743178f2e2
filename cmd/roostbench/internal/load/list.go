package load

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// List lists the children of one node, which has s.Keys of them.
func List(s Shape) Workload {
	return Workload{s, func(root string, s Shape) job {
		names := make([]string, s.Keys)
		for i := range names {
			names[i] = fmt.Sprintf("child-%010d", i)
		}
		return &list{s, root, names}
	}}
}

type list struct {
	Shape
	root  string
	names []string // sorted
}

func (j *list) prepare(ctx context.Context, l *loop, conns []*conn) error {
	return l.each(ctx, conns, j.Keys, func(c *conn, i int) { c.create(j.root+"/"+j.names[i], nil, znode.Persistent) })
}

func (j *list) start(ctx context.Context, l *loop) error {
	conns, err := l.open(ctx, j.Connections)
	if err != nil {
		return err
	}
	// Sorting every list would cost more than serving it, so a list that is
	// byte for byte one already checked is accepted at once.
	checked := make([][]byte, len(l.addrs))
	for i, c := range conns {
		known := &checked[i%len(checked)]
		check := func(_ *conn, r *reply) error {
			if body := r.Rest(); *known != nil && bytes.Equal(body, *known) {
				r.Decoder = wire.NewDecoder(nil)
			} else {
				names := r.Texts()
				if slices.Sort(names); !slices.Equal(names, j.names) {
					return fmt.Errorf("a list of %d names is not the %d children of %s", len(names), j.Keys, j.root)
				}
				*known = bytes.Clone(body)
			}
			l.completed(r.sent)
			return nil
		}
		c.pipeline(j.Depth, func() bool {
			c.read(wire.OpGetChildren, j.root, false, request{handle: check})
			return true
		})
	}
	return nil
}

func (j *list) verify(ctx context.Context, l *loop, conns []*conn) error {
	return hasChildren(ctx, l, conns, j.root, j.Keys)
}
