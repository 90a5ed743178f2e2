package zkimport

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// database is ZooKeeper's state, in a form that need not make sense until the
// last transaction has been replayed.
type database struct {
	root     *node
	nodes    map[string]*node
	sessions map[int64]int32 // their timeouts
	owned    map[int64]map[*node]struct{}
	recent   []znode.ACL // the last that a transaction gave, which is usually the next too

	last int64 // the zxid up to which every change is in
	seen int64 // the newest zxid that a snapshot shows to have been used
}

// node's ACL is nil while it is unknown.
type node struct {
	znode.Record
	path             string
	parent           *node
	oldest, youngest *node // of its children
	previous, next   *node // its siblings
}

func newDatabase() *database {
	return &database{nodes: map[string]*node{}, sessions: map[int64]int32{}, owned: map[int64]map[*node]struct{}{}}
}

// parentOf returns nil for the root, and for a path that is not absolute.
func (db *database) parentOf(path string) *node {
	if parent, name := znode.Split(path); name != "" && path[0] == '/' {
		return db.nodes[parent]
	}
	return nil
}

func (db *database) attach(parent, n *node) {
	_, n.Name = znode.Split(n.path)
	db.nodes[n.path] = n
	if owner := n.Lifetime.Value; n.Lifetime.Kind == znode.WithSession {
		if db.owned[owner] == nil {
			db.owned[owner] = map[*node]struct{}{}
		}
		db.owned[owner][n] = struct{}{}
	}
	if parent == nil {
		db.root = n
		return
	}
	if n.parent, n.previous = parent, parent.youngest; n.previous == nil {
		parent.oldest = n
	} else {
		n.previous.next = n
	}
	parent.youngest = n
	parent.Children++
}

// detach removes top and all below it.
func (db *database) detach(top *node) {
	for n := top; n != nil; n = n.following(top) {
		delete(db.nodes, n.path)
		delete(db.owned[n.Lifetime.Session()], n)
	}
	if top.previous == nil {
		top.parent.oldest = top.next
	} else {
		top.previous.next = top.next
	}
	if top.next == nil {
		top.parent.youngest = top.previous
	} else {
		top.next.previous = top.previous
	}
	top.parent.Children--
}

// following returns the next node at or below top, parents first.
func (n *node) following(top *node) *node {
	if n.oldest != nil {
		return n.oldest
	}
	for ; n != top; n = n.parent {
		if n.next != nil {
			return n.next
		}
	}
	return nil
}

// addBuiltIns supplies those that an older release lacks.
func (db *database) addBuiltIns() {
	fresh := state.New().Tree()
	for ref := range fresh.Subtree(znode.Root) {
		if path := fresh.Path(ref); db.nodes[path] == nil {
			var stat znode.Stat
			fresh.Stat(ref, &stat)
			db.attach(db.parentOf(path), &node{path: path, Record: znode.Record{Data: fresh.Data(ref), ACL: fresh.ACL(ref), Aversion: stat.Aversion}})
		}
	}
}

// apply makes a transaction's changes to a tree that may have them already, and
// later ones too. Whatever it undoes of those, a later transaction will do again.
// A node that is missing was deleted later.
func (db *database) apply(t *txn) {
	for i := range t.changes {
		switch c := &t.changes[i]; c.op {
		case wire.OpCreate, wire.OpCreate2, wire.OpCreateContainer, wire.OpCreateTTL:
			db.create(c, t.Stamp)
		case wire.OpDelete, opDeleteContainer:
			db.delete(c.path, t.Zxid)
		case wire.OpSetData, wire.OpReconfig:
			if n := db.nodes[c.path]; n != nil {
				n.Data, n.Version, n.Modified = bytes.Clone(c.data), c.version, t.Stamp
			}
		case wire.OpSetACL:
			if n := db.nodes[c.path]; n != nil {
				n.ACL, n.Aversion = db.keep(c.acl), c.version
			}
		case opCreateSession:
			db.sessions[t.session] = c.timeout
		case wire.OpCloseSession:
			for _, path := range c.paths {
				db.delete(path, t.Zxid)
			}
			db.endSession(t.session, t.Zxid)
		}
	}
}

func (db *database) create(c *change, at znode.Stamp) {
	parent, old := db.parentOf(c.path), db.nodes[c.path]
	if parent == nil {
		return
	}
	if old != nil {
		db.detach(old)
	}
	creates := c.version
	if creates == unknownCreates && old == nil && parent.Creates < math.MaxInt32 {
		creates = parent.Creates + 1
	}
	if creates > parent.Creates {
		parent.Creates, parent.Pzxid = creates, at.Zxid
	}
	db.attach(parent, &node{path: strings.Clone(c.path), Record: znode.Record{
		Data: bytes.Clone(c.data), ACL: db.keep(c.acl), Lifetime: c.life, Created: at, Modified: at, Pzxid: at.Zxid,
	}})
}

func (db *database) delete(path string, zxid int64) {
	parent := db.parentOf(path)
	if parent == nil {
		return
	}
	parent.Pzxid = max(parent.Pzxid, zxid)
	if n := db.nodes[path]; n != nil {
		db.detach(n)
	}
}

func (db *database) endSession(id, zxid int64) {
	for n := range db.owned[id] {
		db.delete(n.path, zxid)
	}
	delete(db.owned, id)
	delete(db.sessions, id)
}

// keep returns a copy of a transaction's access list.
func (db *database) keep(acl []znode.ACL) []znode.ACL {
	if acl = orOpen(acl); !slices.Equal(acl, db.recent) {
		own := wire.NewDecoder(wire.AppendACL(nil, acl))
		db.recent = own.ACL()
	}
	return db.recent
}

// orOpen spells out what an empty list means to ZooKeeper.
func orOpen(acl []znode.ACL) []znode.ACL {
	if len(acl) == 0 {
		return znode.OpenACL()
	}
	return acl
}
