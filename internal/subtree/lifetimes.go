package subtree

import (
	"context"
	"sync"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/znode"
)

// lifetimes reads nodes together with what ends them, which ZooKeeper's protocol
// does not show. A list of lifetimes is good for a node that was made before the
// list and is read after it. So one for the root serves a quiet tree, and another
// is asked for under each parent that has gained a child since.
type lifetimes struct {
	tree client.Tree
	root string
	ask  func(path string) (admin.Lifetimes, error)

	mu    sync.Mutex
	lists map[string]admin.Lifetimes // by the path asked for
}

func (l *lifetimes) get(ctx context.Context, path string) ([]byte, znode.Stat, znode.Lifetime, error) {
	top := l.root
	if path != top {
		top, _ = znode.Split(path)
	}
	for made := int64(0); ; {
		list, err := l.since(ctx, top, made)
		if err != nil {
			return nil, znode.Stat{}, znode.Lifetime{}, err
		}
		data, stat, err := l.tree.Get(ctx, path)
		if made = stat.Czxid; err != nil || stat.EphemeralOwner != 0 || made <= list.Zxid {
			return data, stat, list.Nodes[path], err
		}
	}
}

// since returns a list that covers top, and is no older than zxid.
func (l *lifetimes) since(ctx context.Context, top string, zxid int64) (admin.Lifetimes, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, path := range []string{top, l.root} {
		if list, ok := l.lists[path]; ok && list.Zxid >= zxid {
			return list, nil
		}
	}
	list, err := l.ask(top)
	if err == nil {
		err = l.tree.Sync(ctx) // another member may have answered
	}
	if err == nil {
		l.lists[top] = list
	}
	return list, err
}
