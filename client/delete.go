package client

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/znode"
)

// DeleteAll removes up to deleteBatch nodes in one transaction, or fewer if
// their paths pass deleteBatchBytes.
const (
	deleteBatch      = 128
	deleteBatchBytes = 256 << 10
)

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
	for {
		parents, err := d.descend(ctx, path)
		if err != nil {
			return err
		}
		slices.Reverse(parents)
		if complete, err := d.removeInOrder(ctx, parents); complete || err != nil {
			return err
		}
	}
}

type deletion struct {
	client   *Client
	progress func(int)

	mu      sync.Mutex
	removed int
}

// descend walks a subtree a level at a time, and returns the nodes that it has
// left, parents first. A wide level is mostly leaves, which it deletes unread. A
// narrow one it only lists, as even a refused delete waits for the disk.
func (d *deletion) descend(ctx context.Context, path string) (left []string, err error) {
	for level := []string{path}; len(level) > 0; {
		if len(level) >= deleteBatch {
			level, err = collect(batches(level), func(batch []string) ([]string, error) {
				if d.removeTogether(ctx, batch) {
					return nil, nil
				}
				return collect(batch, func(path string) ([]string, error) { return d.removeOne(ctx, path) })
			})
			if err != nil {
				return nil, err
			}
		}
		left = append(left, level...)
		level, err = collect(level, func(parent string) ([]string, error) {
			children, err := d.list(ctx, parent)
			if errors.Is(err, znode.ErrNoAuth) { // it may be a leaf, which needs no reading
				return nil, nil
			}
			return children, err
		})
		if err != nil {
			return nil, err
		}
	}
	return left, nil
}

// removeInOrder reports false if the subtree needs another walk, as it does
// when others have added to it.
func (d *deletion) removeInOrder(ctx context.Context, paths []string) (complete bool, err error) {
	complete = true
	for _, batch := range batches(paths) {
		if d.removeTogether(ctx, batch) {
			continue
		}
		for _, path := range batch {
			left, err := d.removeOne(ctx, path)
			if len(left) > 0 {
				complete = false
				_, err = d.list(ctx, path) // if that is refused, no walk will do better
			}
			if err != nil {
				return false, err
			}
		}
	}
	return complete, nil
}

func (d *deletion) removeTogether(ctx context.Context, paths []string) bool {
	ops := make([]Op, len(paths))
	for i, path := range paths {
		ops[i] = DeleteOp(path, znode.AnyVersion)
	}
	_, err := d.client.Multi(ctx, ops...)
	if err == nil {
		d.count(len(paths))
	}
	return err == nil
}

// removeOne returns path if the node may still be there.
func (d *deletion) removeOne(ctx context.Context, path string) (left []string, err error) {
	switch err := d.client.Delete(ctx, path, znode.AnyVersion); {
	case err == nil:
		d.count(1)
	case errors.Is(err, znode.ErrNotEmpty), errors.Is(err, errLinkDown):
		return []string{path}, nil
	case !errors.Is(err, znode.ErrNoNode):
		return nil, err
	}
	return nil, nil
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

func batches(paths []string) (all [][]string) {
	start, size := 0, 0
	for i, path := range paths {
		if size += len(path); i+1-start == deleteBatch || size >= deleteBatchBytes || i+1 == len(paths) {
			all, start, size = append(all, paths[start:i+1]), i+1, 0
		}
	}
	return all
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
