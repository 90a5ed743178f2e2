package client

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/znode"
)

// deleteBatch is how many nodes DeleteAll removes in one transaction.
const deleteBatch = 128

// DeleteAll removes a node and everything below it, at any size, and carries on
// through reconnects. It is not atomic: if it fails, part of the subtree is
// gone. If progress is not nil it is given the count of nodes removed so far,
// one call at a time.
func (c *Client) DeleteAll(ctx context.Context, path string, progress func(removed int)) error {
	d := &deletion{client: c, progress: progress}
	// Trying the top first stops a caller who may not remove it before any harm.
	switch err := c.Delete(ctx, path, znode.AnyVersion); {
	case err == nil:
		d.count(1)
		return nil
	case !errors.Is(err, znode.ErrNotEmpty) && !errors.Is(err, errLinkDown):
		return err
	}
	return d.remove(ctx, []string{path})
}

type deletion struct {
	client   *Client
	progress func(int)

	mu      sync.Mutex
	removed int
}

// remove deletes subtrees a level at a time, so that a tree of any shape keeps
// the connection full.
func (d *deletion) remove(ctx context.Context, paths []string) error {
	for {
		parents, err := collect(slices.Collect(slices.Chunk(paths, deleteBatch)), func(batch []string) ([]string, error) {
			return d.removeLeaves(ctx, batch)
		})
		if err != nil || len(parents) == 0 {
			return err
		}
		children, err := collect(parents, func(parent string) ([]string, error) { return d.list(ctx, parent) })
		if err != nil {
			return err
		}
		if err := d.remove(ctx, children); err != nil {
			return err
		}
		paths = parents
	}
}

// removeLeaves deletes the paths that have no children, and returns the rest.
func (d *deletion) removeLeaves(ctx context.Context, paths []string) (left []string, err error) {
	if len(paths) > 1 {
		ops := make([]Op, len(paths))
		for i, path := range paths {
			ops[i] = DeleteOp(path, znode.AnyVersion)
		}
		if _, err := d.client.Multi(ctx, ops...); err == nil {
			d.count(len(paths))
			return nil, nil
		}
	}
	return collect(paths, func(path string) ([]string, error) {
		switch err := d.client.Delete(ctx, path, znode.AnyVersion); {
		case err == nil:
			d.count(1)
		case errors.Is(err, znode.ErrNotEmpty), errors.Is(err, errLinkDown):
			return []string{path}, nil
		case !errors.Is(err, znode.ErrNoNode):
			return nil, err
		}
		return nil, nil
	})
}

func (d *deletion) list(ctx context.Context, parent string) ([]string, error) {
	children, _, err := d.client.Children(ctx, parent)
	if errors.Is(err, znode.ErrNoNode) {
		return nil, nil
	}
	for i, name := range children {
		children[i] = znode.Join(parent, name)
	}
	return children, err
}

func (d *deletion) count(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.removed += n; d.progress != nil {
		d.progress(d.removed)
	}
}

// collect runs f on every item, concurrently, and joins the results.
func collect[T any](items []T, f func(T) ([]string, error)) ([]string, error) {
	results := make([][]string, len(items))
	err := fanout.Each(len(items), func(i int) (err error) {
		results[i], err = f(items[i])
		return err
	})
	return slices.Concat(results...), err
}
