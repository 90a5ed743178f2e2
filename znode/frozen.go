package znode

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
)

// Record is all that is stored about one node. A tree is its records with
// parents first, each followed by the subtrees of its children.
type Record struct {
	Name              string // empty for the root
	Data              []byte
	ACL               []ACL
	Lifetime          Lifetime
	Created, Modified Stamp
	Pzxid             int64
	Version, Aversion int32
	Creates, Children int32
}

// Frozen is a tree as it was at one moment. It can be read on another goroutine
// while the tree goes on changing.
type Frozen struct {
	pages   []*page
	acls    []aclEntry
	readers *atomic.Int32
}

// Freeze copies only the table of pages. Until Release, the first change to each
// page copies that page.
func (t *Tree) Freeze() *Frozen {
	t.frozen.Add(1)
	for i := range t.shared {
		t.shared[i] = true
	}
	return &Frozen{slices.Clone(t.pages), slices.Clone(t.acls.entries), &t.frozen}
}

// Release ends the view. Call it once.
func (f *Frozen) Release() {
	f.pages, f.acls = nil, nil
	f.readers.Add(-1)
}

// Records yields the tree. It reuses the Record, but not what that points to.
func (f *Frozen) Records() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		var r Record
		for ref := range preorder(f.pages, Root) {
			n := &f.pages[ref/pageSize][ref%pageSize]
			r = Record{
				Name: n.name(), Data: n.data(), ACL: f.acls[n.acl].list, Lifetime: n.lifetime(),
				Created: Stamp{n.czxid, n.ctime}, Modified: Stamp{n.mzxid, n.mtime}, Pzxid: n.pzxid,
				Version: n.version, Aversion: n.aversion, Creates: n.creates, Children: n.children,
			}
			if !yield(&r) {
				return
			}
		}
	}
}

// Loader rebuilds a tree from its records. The zero value is ready.
type Loader struct {
	tree    *Tree
	parents []unfinished
}

type unfinished struct {
	ref     Ref
	missing int32 // children still to come
}

// Add takes a copy of the next record, or says why it cannot be the next.
func (l *Loader) Add(r *Record) error {
	parent := None
	switch last := len(l.parents) - 1; {
	case r.Children < 0 || r.Creates < 0 || len(r.ACL) == 0 || r.Lifetime.Kind > WhileModified,
		r.Lifetime.Kind == WithSession && r.Children > 0:
		return fmt.Errorf("node %q has impossible fields", r.Name)
	case l.tree == nil:
		if r.Name != "" || r.Lifetime != (Lifetime{}) {
			return errors.New("the first node is not the root")
		}
		l.tree = newEmptyTree()
	case last < 0:
		return fmt.Errorf("node %q has no parent", r.Name)
	default:
		parent = l.parents[last].ref
		if nameFault(r.Name) != "" || strings.Contains(r.Name, "/") || l.tree.Child(parent, r.Name) != None {
			return fmt.Errorf("the name %q is invalid or repeated", r.Name)
		}
		if l.parents[last].missing--; l.parents[last].missing == 0 {
			l.parents = l.parents[:last]
		}
	}
	if ref := l.tree.insert(parent, r); r.Children > 0 {
		l.parents = append(l.parents, unfinished{ref, r.Children})
	}
	return nil
}

// Tree returns the tree once its last record has been added, and nil before.
func (l *Loader) Tree() *Tree {
	if len(l.parents) > 0 {
		return nil
	}
	return l.tree
}
