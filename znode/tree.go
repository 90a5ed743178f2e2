package znode

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Ref names a node of one Tree until that node is removed.
type Ref uint32

// The references that every tree has.
const (
	None Ref = 0
	Root Ref = 1
)

// Tree stores nodes. It keeps their links, counters and digest right, and leaves
// every rule about what may be done, and by whom, to its caller.
//
// Any number of goroutines may read a Tree while none changes it. What a read
// returns is never modified afterwards, so it may be kept.
type Tree struct {
	pages  []*page
	views  []*Frozen // one that is released goes at the next change
	unused Ref       // the first reference never handed out
	free   []Ref

	totals  totals
	journal journal

	// These are derived from the nodes, and rebuilt on load.
	index      index
	acls       aclTable
	ephemerals map[int64]map[Ref]struct{} // by owner
	reapable   map[Ref]struct{}           // containers and TTL nodes
}

type totals struct {
	nodes, ephemerals int
	bytes             int64 // of names and data
	digest            uint64
}

// NewTree returns a tree with only a root, which has empty data and is open to all.
func NewTree() *Tree {
	t := newEmptyTree()
	t.insert(None, &Record{Data: []byte{}, ACL: OpenACL()})
	return t
}

func newEmptyTree() *Tree {
	return &Tree{
		unused:     Root,
		index:      newIndex(),
		acls:       newACLTable(),
		ephemerals: map[int64]map[Ref]struct{}{},
		reapable:   map[Ref]struct{}{},
	}
}

func (t *Tree) node(ref Ref) *node { return &t.pages[ref/pageSize][ref%pageSize] }

// Find returns the node at path, or None. It takes path literally, so an
// invalid path is simply missing.
func (t *Tree) Find(path string) Ref {
	if path == "" || path[0] != '/' {
		return None
	}
	if path == "/" {
		return Root
	}
	ref, rest := Root, path[1:]
	for ref != None {
		end := strings.IndexByte(rest, '/')
		if end < 0 {
			return t.Child(ref, rest)
		}
		ref, rest = t.Child(ref, rest[:end]), rest[end+1:]
	}
	return None
}

// Child returns parent's child name, or None.
func (t *Tree) Child(parent Ref, name string) Ref {
	return t.index.find(parent, name, t)
}

// Path returns the node's whole path.
func (t *Tree) Path(ref Ref) string {
	size := 0
	for at := ref; at != Root; at = t.node(at).parent {
		size += 1 + int(t.node(at).nameSize)
	}
	path := make([]byte, max(size, 1))
	for at := ref; at != Root; at = t.node(at).parent {
		name := t.node(at).name()
		size -= 1 + len(name)
		path[size] = '/'
		copy(path[size+1:], name)
	}
	path[0] = '/'
	return string(path)
}

// Parent returns the node's parent, which is None for the root.
func (t *Tree) Parent(ref Ref) Ref { return t.node(ref).parent }

// Name returns the last part of the node's path.
func (t *Tree) Name(ref Ref) string { return t.node(ref).name() }

// Data returns the node's data, which is nil if it was set to null. The caller
// must not modify it.
func (t *Tree) Data(ref Ref) []byte { return t.node(ref).data() }

// ACL returns the node's access list. The caller must not modify it.
func (t *Tree) ACL(ref Ref) []ACL { return t.acls.entries[t.node(ref).acl].list }

// Stat fills in the node's metadata.
func (t *Tree) Stat(ref Ref, s *Stat) {
	n := t.node(ref)
	s.Czxid, s.Mzxid, s.Pzxid, s.Ctime, s.Mtime = n.czxid, n.mzxid, n.pzxid, n.ctime, n.mtime
	s.Version, s.Aversion, s.NumChildren = n.version, n.aversion, n.children
	s.Cversion = 2*n.creates - n.children // one for each create, one for each delete
	s.DataLength = int32(len(n.blob)) - int32(n.nameSize)
	s.EphemeralOwner = n.lifetime().Session()
}

// Version returns the count of the node's data changes.
func (t *Tree) Version(ref Ref) int32 { return t.node(ref).version }

// NumChildren returns how many children the node has.
func (t *Tree) NumChildren(ref Ref) int { return int(t.node(ref).children) }

// Creates returns how many children the node has ever had, which is also the
// suffix of its next sequential child. It stops at the largest int32.
func (t *Tree) Creates(ref Ref) int32 { return t.node(ref).creates }

// Lifetime says what ends the node.
func (t *Tree) Lifetime(ref Ref) Lifetime { return t.node(ref).lifetime() }

// Children yields the node's children, oldest first.
func (t *Tree) Children(parent Ref) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		n := t.node(parent)
		ref := n.first
		for range n.children {
			if !yield(ref) {
				return
			}
			ref = t.node(ref).next
		}
	}
}

// Subtree yields top and every node below it, parents first. It follows the links
// alone, so depth costs it no memory.
func (t *Tree) Subtree(top Ref) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for ref := top; yield(ref); {
			if first := t.node(ref).first; first != None {
				ref = first
				continue
			}
			for ref != top && t.node(ref).next == t.node(t.node(ref).parent).first {
				ref = t.node(ref).parent
			}
			if ref == top {
				return
			}
			ref = t.node(ref).next
		}
	}
}

// Ephemerals returns the nodes that a session owns, oldest first. Equal trees
// give the same order, though their references may differ.
func (t *Tree) Ephemerals(session int64) []Ref {
	type dated struct { // comparing the nodes themselves would miss the cache each time
		czxid int64
		ref   Ref
	}
	owned := make([]dated, 0, len(t.ephemerals[session]))
	for ref := range t.ephemerals[session] {
		owned = append(owned, dated{t.node(ref).czxid, ref})
	}
	slices.SortFunc(owned, func(a, b dated) int {
		if a.czxid != b.czxid {
			return cmp.Compare(a.czxid, b.czxid)
		}
		return t.compareNames(a.ref, b.ref) // one multi made both
	})
	refs := make([]Ref, len(owned))
	for i := range owned {
		refs[i] = owned[i].ref
	}
	return refs
}

// compareNames orders nodes by their own names, then by their parents'. Only the
// root has an empty name, so it ends there at the latest.
func (t *Tree) compareNames(a, b Ref) int {
	for ; a != b; a, b = t.Parent(a), t.Parent(b) {
		if order := strings.Compare(t.Name(a), t.Name(b)); order != 0 {
			return order
		}
	}
	return 0
}

// Reapable yields the containers and TTL nodes, in no particular order.
func (t *Tree) Reapable() iter.Seq[Ref] { return maps.Keys(t.reapable) }

// Len returns the number of nodes, the root included.
func (t *Tree) Len() int { return t.totals.nodes }

// NumEphemerals returns the number of ephemeral nodes.
func (t *Tree) NumEphemerals() int { return t.totals.ephemerals }

// Bytes returns the size of all names and data.
func (t *Tree) Bytes() int64 { return t.totals.bytes }

// Digest summarises every node. Equal trees have equal digests, however they
// were built.
func (t *Tree) Digest() uint64 { return t.totals.digest }
