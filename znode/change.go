package znode

import (
	"math"
	"slices"
)

// Stamp says when a change happened.
type Stamp struct {
	Zxid int64
	Time int64 // Unix milliseconds
}

// Add makes parent's child name, which must not exist. It copies its arguments.
func (t *Tree) Add(parent Ref, name string, data []byte, acl []ACL, life Lifetime, at Stamp) Ref {
	p := t.open(parent)
	p.pzxid = at.Zxid
	if p.creates < math.MaxInt32 {
		p.creates++
	}
	t.close(p)
	return t.insert(parent, &Record{Name: name, Data: data, ACL: acl, Lifetime: life, Created: at, Modified: at, Pzxid: at.Zxid})
}

// insert stores r as parent's youngest child.
func (t *Tree) insert(parent Ref, r *Record) Ref {
	ref := t.allocate()
	n := t.writable(ref)
	*n = node{
		czxid: r.Created.Zxid, ctime: r.Created.Time, mzxid: r.Modified.Zxid, mtime: r.Modified.Time, pzxid: r.Pzxid,
		version: r.Version, aversion: r.Aversion, creates: r.Creates,
		lifetimeKind: r.Lifetime.Kind, lifetimeValue: r.Lifetime.Value,
		acl: t.acls.acquire(r.ACL), parent: parent, next: ref, prev: ref, live: true,
	}
	n.setBlob(r.Name, r.Data)
	t.close(n)
	t.enter(ref, n)
	if parent == None {
		return ref
	}
	p := t.open(parent)
	if p.children++; p.first == None {
		p.first = ref
	} else {
		oldest := t.writable(p.first)
		n.next, n.prev = p.first, oldest.prev
		t.writable(oldest.prev).next = ref
		oldest.prev = ref
	}
	t.close(p)
	return ref
}

// Remove deletes a node that has no children and is not the root.
func (t *Tree) Remove(ref Ref, zxid int64) {
	n := t.open(ref)
	p := t.open(n.parent)
	p.pzxid = zxid
	if p.children--; p.children == 0 {
		p.first = None
	} else {
		t.writable(n.prev).next = n.next
		t.writable(n.next).prev = n.prev
		if p.first == ref {
			p.first = n.next
		}
	}
	t.close(p)
	t.leave(ref, n)
	if t.journal.open {
		t.journal.removed = append(t.journal.removed, removal{ref, n.acl})
	} else {
		t.recycle(removal{ref, n.acl})
	}
	*n = node{}
}

// SetData replaces the node's data with a copy of data.
func (t *Tree) SetData(ref Ref, data []byte, version int32, at Stamp) {
	n := t.open(ref)
	n.setBlob(n.name(), data)
	n.version, n.mzxid, n.mtime = version, at.Zxid, at.Time
	t.close(n)
}

// SetACL replaces the node's access list. It cannot be rolled back, so it must
// not be called between Begin and Commit.
func (t *Tree) SetACL(ref Ref, acl []ACL, aversion int32) {
	n := t.open(ref)
	old := n.acl
	n.acl, n.aversion = t.acls.acquire(acl), aversion
	t.acls.release(old)
	t.close(n)
}

// open takes a node out of the totals so that it can be changed, and close puts
// it back. A change of links alone needs only writable.
func (t *Tree) open(ref Ref) *node {
	n := t.writable(ref)
	t.totals.nodes--
	t.totals.bytes -= int64(len(n.blob))
	t.totals.digest -= n.digest(t.acls.entries[n.acl].checksum)
	return n
}

func (t *Tree) close(n *node) {
	t.totals.nodes++
	t.totals.bytes += int64(len(n.blob))
	t.totals.digest += n.digest(t.acls.entries[n.acl].checksum)
}

// writable returns a node that may be changed: the views and the journal have
// what they need of it.
func (t *Tree) writable(ref Ref) *node {
	n := t.node(ref)
	if len(t.views) > 0 {
		t.views = slices.DeleteFunc(t.views, func(f *Frozen) bool { return f.preserve(ref, n) })
	}
	if t.journal.open {
		t.journal.remember(ref, n)
	}
	return n
}

func (t *Tree) allocate() Ref {
	if last := len(t.free) - 1; last >= 0 {
		ref := t.free[last]
		t.free = t.free[:last]
		return ref
	}
	if int(t.unused/pageSize) == len(t.pages) {
		t.pages = append(t.pages, new(page))
	}
	t.unused++
	return t.unused - 1
}

func (t *Tree) recycle(r removal) {
	t.acls.release(r.acl)
	t.free = append(t.free, r.ref)
}

// enter lists a node in the derived tables, and leave takes it out.
func (t *Tree) enter(ref Ref, n *node) {
	t.index.add(n.parent, n.name(), ref)
	switch n.lifetimeKind {
	case WithSession:
		owned := t.ephemerals[n.lifetimeValue]
		if owned == nil {
			owned = map[Ref]struct{}{}
			t.ephemerals[n.lifetimeValue] = owned
		}
		owned[ref] = struct{}{}
		t.totals.ephemerals++
	case WithChildren, WhileModified:
		t.reapable[ref] = struct{}{}
	}
}

func (t *Tree) leave(ref Ref, n *node) {
	t.index.remove(n.parent, n.name(), ref)
	switch n.lifetimeKind {
	case WithSession:
		owned := t.ephemerals[n.lifetimeValue]
		if delete(owned, ref); len(owned) == 0 {
			delete(t.ephemerals, n.lifetimeValue)
		}
		t.totals.ephemerals--
	case WithChildren, WhileModified:
		delete(t.reapable, ref)
	}
}
