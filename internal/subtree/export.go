// Package subtree lists, exports and imports a node with everything below it.
// It pipelines reads and batches writes, so that size costs few round trips.
package subtree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/aclspec"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/znode"
)

// A walk reads nodes in batches, which it holds in memory. One ends at readBatch nodes,
// or with the reads that are in flight once its data passes readBytes.
const (
	readBatch = 512
	readBytes = 8 << 20
)

var (
	// errSkip leaves a node out of a walk, with all below it.
	errSkip      = errors.New("skip this node")
	errBatchFull = errors.New("the batch is full")
)

// walk goes down from root a level at a time, siblings sorted. read runs for
// many nodes at once and names their children; visit gets its results in order.
// A node that is removed meanwhile is left out.
func walk[T interface{ dataBytes() int }](root string, read func(path string) (T, []string, error), visit func(T) error) error {
	type result struct {
		value    T
		children []string
		err      error
	}
	for queue := []string{root}; len(queue) > 0; {
		batch := queue[:min(len(queue), readBatch)]
		results := make([]result, len(batch))
		var begun, held atomic.Int64
		_ = fanout.Each(len(batch), func(i int) error { // an error only ends the batch, and is in results
			begun.Add(1)
			r := &results[i]
			switch r.value, r.children, r.err = read(batch[i]); {
			case errors.Is(r.err, znode.ErrNoNode) && batch[i] != root, errors.Is(r.err, errSkip):
				r.err = errSkip
				return nil
			case r.err == nil && held.Add(int64(r.value.dataBytes())) > readBytes:
				return errBatchFull
			}
			return r.err
		})
		queue = queue[begun.Load():]
		for i, r := range results[:begun.Load()] {
			if errors.Is(r.err, errSkip) {
				continue
			} else if r.err != nil {
				return r.err
			}
			if err := visit(r.value); err != nil {
				return err
			}
			slices.Sort(r.children)
			for _, name := range r.children {
				queue = append(queue, znode.Join(batch[i], name))
			}
		}
	}
	return nil
}

// Node is a node's place in a listing.
type Node struct {
	Path     string
	Children []*Node // sorted
	Denied   bool    // its ACL hides its children
}

func (*Node) dataBytes() int { return 0 }

// List returns the names under root, calling progress for each node.
func List(ctx context.Context, tree client.Tree, root string, progress func(nodes int)) (*Node, error) {
	nodes := map[string]*Node{}
	err := walk(root, func(path string) (*Node, []string, error) {
		children, _, err := tree.Children(ctx, path)
		if errors.Is(err, znode.ErrNoAuth) && path != root {
			return &Node{Path: path, Denied: true}, nil, nil
		}
		return &Node{Path: path}, children, err
	}, func(node *Node) error {
		if parent, _ := znode.Split(node.Path); node.Path != root {
			nodes[parent].Children = append(nodes[parent].Children, node)
		}
		nodes[node.Path] = node
		progress(1)
		return nil
	})
	return nodes[root], err
}

// ErrHiddenACL means that the server masked an ACL's password hashes, as it does
// for a reader without the admin permission.
var ErrHiddenACL = errors.New("its ACL is shown in full only to those with the admin permission")

// ExportOptions narrow an export.
type ExportOptions struct {
	NoACL bool
	Skip  string // a path to leave out, with all below it
	// Lifetimes lists the containers and TTL nodes at and below a path.
	Lifetimes func(path string) (admin.Lifetimes, error)
}

// Export hands emit the records of root's subtree, without its ephemeral nodes.
// It is no snapshot: each node is as it was when it was read.
func Export(ctx context.Context, tree client.Tree, root string, options ExportOptions, emit func(Record) error) error {
	e := exporter{tree, root, &lifetimes{tree: tree, root: root, ask: options.Lifetimes, lists: map[string]admin.Lifetimes{}}, options}
	err := walk(root, func(path string) (Record, []string, error) { return e.read(ctx, path) }, func(r Record) error {
		if r.Path == "/" { // only now, so that a bad root gives no output
			if err := emit(Record{Format: formatName, Version: formatVersion}); err != nil {
				return err
			}
		}
		return emit(r)
	})
	if err != nil {
		return err
	}
	return emit(Record{End: true})
}

type exporter struct {
	tree  client.Tree
	root  string
	nodes *lifetimes
	ExportOptions
}

func (e exporter) read(ctx context.Context, path string) (r Record, children []string, err error) {
	if path == e.Skip && path != e.root {
		return r, nil, errSkip
	}
	data, stat, life, err := e.nodes.get(ctx, path)
	switch {
	case err != nil:
		return r, nil, err
	case stat.EphemeralOwner != 0 && path == e.root:
		return r, nil, fmt.Errorf("%s is ephemeral, and ephemeral nodes are not exported", path)
	case stat.EphemeralOwner != 0:
		return r, nil, errSkip
	}
	r = Record{Path: rebase(path, e.root, "/"), Data: NewData(data), Container: life.Kind == znode.WithChildren}
	if life.Kind == znode.WhileModified {
		r.TTL = life.Value
	}
	if !e.NoACL {
		acl, _, err := e.tree.ACL(ctx, path)
		if err != nil {
			return r, nil, err
		}
		for _, entry := range acl {
			if entry.Scheme == znode.SchemeDigest && strings.HasSuffix(entry.ID, ":x") {
				return r, nil, fmt.Errorf("%s: %w", path, ErrHiddenACL)
			}
			r.ACL = append(r.ACL, aclspec.Format(entry))
		}
	}
	if stat.NumChildren > 0 {
		children, _, err = e.tree.Children(ctx, path)
	}
	return r, children, err
}

// rebase moves a path from under one root to under another.
func rebase(path, from, to string) string {
	if path == from {
		return to
	}
	return znode.Join(to, strings.TrimPrefix(path[len(from):], "/"))
}
