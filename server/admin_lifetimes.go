package server

import (
	"slices"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/znode"
)

// lifetimes lists the containers and TTL nodes at and below path. It goes only
// where the caller could by listing children, so it gives no name away.
func (c *conn) lifetimes(path string) (admin.Lifetimes, error) {
	c.srv.mu.RLock()
	defer c.srv.mu.RUnlock()
	tree, size := c.srv.state.Tree(), 0
	found := admin.Lifetimes{Zxid: c.srv.state.Zxid(), Nodes: map[string]znode.Lifetime{}}
	for stack := []znode.Ref{tree.Find(path)}; len(stack) > 0; {
		ref := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; ref == znode.None || !c.caller.May(znode.PermRead, tree.ACL(ref)) {
			continue
		}
		if life := tree.Lifetime(ref); life.Kind == znode.WithChildren || life.Kind == znode.WhileModified {
			path := tree.Path(ref)
			if size += len(path); size > maxListBytes {
				return found, admin.Refuse(znode.ErrQuotaExceeded, "the paths of the containers and TTL nodes pass %d MiB: ask for smaller subtrees", maxListBytes>>20)
			}
			found.Nodes[path] = life
		}
		stack = slices.AppendSeq(stack, tree.Children(ref))
	}
	return found, nil
}

func (c *conn) sendLifetimes(xid int32, found admin.Lifetimes) error {
	out := partWriter{c, xid}
	if err := out.send(admin.Response{}.Encode()); err != nil {
		return err
	}
	if _, err := out.Write(found.Encode()); err != nil {
		return err
	}
	return out.send([]byte{})
}
