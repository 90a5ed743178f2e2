package host

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

// Node is a node at one moment. Data and ACL are shared with the tree: they may
// be kept for ever, and must not be modified. ACL holds password hashes, so show
// a user only what client.Tree's ACL returns.
type Node struct {
	Path string
	Data []byte
	Stat znode.Stat
	ACL  []znode.ACL
}

// View is the tree as one caller may see it. It is valid only during Host.Read.
// Its errors are znode.ErrNoNode and znode.ErrNoAuth, unwrapped.
type View interface {
	// Zxid is the last change that the view shows.
	Zxid() int64
	// Get returns a node that the caller may read.
	Get(path string) (Node, error)
	// Children yields those children of a readable node that the caller may read
	// too, oldest first.
	Children(path string) (iter.Seq[Node], error)
	// Page lists some of a readable node's children, readable or not. Unless it
	// goes by age it looks at every name once, and copies only those that it returns.
	Page(path string, q PageQuery) (Page, error)
	// Owns reports whether a lease has a node, readable or not.
	Owns(id LeaseID) bool
}

// MakeParents returns the operations that make the missing parents of path, and the
// ACL for them and for path. The faces' clients cannot name one, so it is that of the
// nearest node above, which must be readable. The parents are persistent: one may be
// given a value, or an ACL, that must outlast its children.
func MakeParents(v View, path string) ([]client.Op, []znode.ACL, error) {
	parent, _ := znode.Split(path)
	node, err := v.Get(parent)
	if err == nil {
		return nil, node.ACL, nil
	} else if !errors.Is(err, znode.ErrNoNode) {
		return nil, nil, fmt.Errorf("%s: %w", parent, err)
	}
	ops, acl, err := MakeParents(v, parent)
	return append(ops, client.CreateOp(parent, []byte{}, client.CreateOptions{ACL: acl})), acl, err
}

// MaxPage is the most names in a Page.
const MaxPage = 10_000

// PageQuery chooses children by name.
type PageQuery struct {
	After    string // only names that sort after this one
	Contains string // only names that contain this
	Limit    int    // at most this many; unset or larger, MaxPage
	// ByAge lists the oldest first, and ignores Contains. If After has gone, it starts
	// again. It looks at no child beyond the page.
	ByAge bool
}

// Page is a run of children's names.
type Page struct {
	Names   []string // in order
	Matches int      // the children that satisfy Contains, on all pages
	More    bool     // ask again, with After set to the last name
}

// Start says what a subscription is given when it starts, or starts again.
type Start int

// The ways to start.
const (
	FromNow      Start = iota // nothing: it reads what it needs
	WithContents              // every node of the subtree as Created, parents first
)

// Batch is the changes of one or more whole transactions, in order.
type Batch struct {
	// Reset says to forget all that is known, because changes were missed: this is
	// the first batch, the handler fell 64 MiB behind, or the member has caught up
	// from a snapshot. Changes is then what the subscription's Start asks for.
	Reset   bool
	Changes []Change
	Zxid    int64 // with this batch, the subscriber knows the subtree as of here
}

// Change is one change to one node. Its Node is as the whole transaction left it;
// for Deleted, only Path and the last ACL are set. A node that one transaction
// both made and removed is only Deleted. A parent is not told of its children.
type Change struct {
	Kind ChangeKind
	Zxid int64 // in a Reset, the node's Mzxid
	Node
}

// ChangeKind says what happened to a node.
type ChangeKind int

// The kinds of change.
const (
	Created ChangeKind = iota + 1
	Deleted
	DataChanged
	ACLChanged
)

// Subscription is a running Host.Subscribe. It never holds up the server.
type Subscription interface {
	// CatchUp waits until the handler has dealt with the first batch, and with every
	// change that this member had applied when it was called. So after a write or a
	// Sync has returned, it brings a cache up to that zxid. With nothing pending it
	// costs two atomic loads. The handler itself must not call it.
	CatchUp(ctx context.Context) error
	// Close ends the subscription, without waiting for a handler that is running.
	// The server's own end closes it too.
	Close()
}
