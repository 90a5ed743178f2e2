package znode

import (
	"iter"
	"slices"
	"sync"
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

// Frozen is a tree as it was at one moment. It can be read once, on another
// goroutine, while the tree goes on changing.
//
// It reads the tree's own nodes. The tree sets a node aside before changing it,
// unless the view has read it already. Copying whole pages would need no lock, but
// scattered writes would then copy all of the tree, and the collections that
// follow would hold them up.
type Frozen struct {
	acls []aclEntry

	mu      sync.Mutex
	pages   []*page      // nil once released
	settled []uint64     // a bit for each Ref: the tree is free to change that node
	aside   map[Ref]node // the settled nodes that are still to be read
}

// Freeze copies no node. It counts as a change to the tree, and must not be
// called between Begin and Commit.
func (t *Tree) Freeze() *Frozen {
	f := &Frozen{acls: slices.Clone(t.acls.entries), pages: t.pages, settled: make([]uint64, t.unused/64+1), aside: map[Ref]node{}}
	t.views = append(t.views, f)
	return f
}

// Release ends the view.
func (f *Frozen) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.acls, f.pages, f.settled, f.aside = nil, nil, nil, nil
}

// settle reports whether the node was unsettled until now. The caller holds mu.
func (f *Frozen) settle(ref Ref) bool {
	word, bit := int(ref/64), uint64(1)<<(ref%64)
	if word >= len(f.settled) || f.settled[word]&bit != 0 {
		return false
	}
	f.settled[word] |= bit
	return true
}

// preserve is told of a node that is about to change, and reports whether the
// view has been released.
func (f *Frozen) preserve(ref Ref, n *node) (released bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.settle(ref) && n.live {
		f.aside[ref] = *n
	}
	return f.pages == nil
}

// siblings are children of one node that a walk has yet to reach.
type siblings struct {
	next Ref
	left int32
}

// take fills batch with the next nodes of the walk that pending describes.
func (f *Frozen) take(batch []node, pending []siblings) ([]node, []siblings) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(pending) > 0 && len(batch) < cap(batch) {
		at := &pending[len(pending)-1]
		if f.settle(at.next) {
			batch = append(batch, f.pages[at.next/pageSize][at.next%pageSize])
		} else if n, ok := f.aside[at.next]; ok {
			batch = append(batch, n)
			delete(f.aside, at.next)
		} else {
			panic("znode: a Frozen was read twice, or after its Release")
		}
		n := &batch[len(batch)-1]
		if *at = (siblings{n.next, at.left - 1}); at.left == 0 {
			pending = pending[:len(pending)-1]
		}
		if n.children > 0 {
			pending = append(pending, siblings{n.first, n.children})
		}
	}
	return batch, pending
}

// Records yields the tree. It reuses the Record, but not what that points to.
func (f *Frozen) Records() iter.Seq[*Record] {
	const nodesPerHold = 32 // few enough that a write spins for the lock, and does not sleep
	return func(yield func(*Record) bool) {
		var r Record
		for batch, pending := make([]node, 0, nodesPerHold), []siblings{{Root, 1}}; len(pending) > 0; {
			batch, pending = f.take(batch[:0], pending)
			for i := range batch {
				n := &batch[i]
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
}
