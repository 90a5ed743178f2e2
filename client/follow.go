package client

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Update is one step of a continuous watch. The first has a Created change for
// each node that exists, and may have none. Applying every update in order
// gives a copy that keeps up with the server.
//
// Updates carry states, not history: changes that come faster than they are
// consumed, or while the client is cut off, are merged.
type Update struct {
	// Changes has a node's creation before its children's, and its deletion
	// after theirs.
	Changes []Change

	// Stale is set, on an update with no changes, when the connection fails. The
	// next update comes once the watch has caught up, even if nothing changed.
	Stale bool
}

// Change is what happened to one node.
type Change struct {
	Type watch.Type // Created, DataChanged or Deleted
	Path string
	Data []byte     // unset for Deleted, and in WatchChildren
	Stat znode.Stat // likewise
	Err  error      // why Data and Stat are missing, such as an ACL
}

// WatchNode follows one node's existence and data.
//
// Like the other continuous watches, it needs no node to exist yet, and lasts
// through reconnects and lost sessions. It runs while its caller ranges over
// it, and ends with an error: that of ctx, ErrClosed, ErrTooLarge, or the
// server's refusal to show path.
func (c *Client) WatchNode(ctx context.Context, path string) iter.Seq2[Update, error] {
	return c.follow(ctx, scope{root: path, withRoot: true})
}

// WatchChildren follows the names of a node's children, as Created and Deleted
// changes. It reads no child, so it cannot tell if one was replaced by another
// of the same name between two updates. See WatchNode for the rest.
func (c *Client) WatchChildren(ctx context.Context, path string) iter.Seq2[Update, error] {
	return c.follow(ctx, scope{root: path, depth: 1, namesOnly: true})
}

// WatchChildData follows a node's children and their data. A change to one
// child costs a read of that child, and of the list if it came or went. See
// WatchNode for the rest.
func (c *Client) WatchChildData(ctx context.Context, path string) iter.Seq2[Update, error] {
	return c.follow(ctx, scope{root: path, depth: 1})
}

// WatchTree follows a node and everything below it, with their data. See
// WatchNode for the rest.
func (c *Client) WatchTree(ctx context.Context, path string) iter.Seq2[Update, error] {
	return c.follow(ctx, scope{root: path, withRoot: true, depth: math.MaxInt})
}

func (c *Client) follow(ctx context.Context, s scope) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		m := newMirror(s)
		defer func() { m.watcher.Close() }()
		for stale, loaded := false, false; ; {
			l, err := c.await(ctx, nil)
			if err == nil {
				err = m.follow(ctx, l, func(changes []Change) bool {
					if len(changes) == 0 && loaded && !stale {
						return true
					}
					stale, loaded = false, true
					return yield(Update{Changes: changes}, nil)
				})
			}
			switch {
			case err == nil:
				return
			case !errors.Is(err, errLinkDown):
				yield(Update{}, err)
				return
			case loaded && !stale && c.ctx.Err() == nil:
				if stale = true; !yield(Update{Stale: true}, nil) {
					return
				}
			}
		}
	}
}

// follow keeps the mirror up to date over one link, and hands deliver the
// changes each time it has caught up. It returns nil if deliver asks to stop.
func (m *mirror) follow(ctx context.Context, l *link, deliver func([]Change) bool) error {
	if m.session != l.session {
		m.restart(l.session)
	}
	// Reads must fail rather than wait for the next link, or nobody would be
	// told that the copy is stale.
	t := l.session.tree
	t.pick = func(context.Context) (*link, error) {
		if l.isDown() || l.session.ctx.Err() != nil {
			return nil, errLinkDown
		}
		return l, nil
	}
	for {
		if _, err := t.pick(ctx); err != nil {
			return err
		}
		if err := m.catchUp(ctx, &t); err != nil {
			return err
		}
		changes := m.changes
		m.changes = nil
		if !deliver(changes) {
			return nil
		}
		select {
		case <-m.watcher.queue().Ready():
		case <-m.retry:
			m.retryHidden()
		case <-m.recheck:
			m.recheckAll()
		case <-l.down:
		case <-l.session.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
