package zkimport

import (
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// The transactions that have no request of the same number.
const (
	opCreateSession   wire.Op = -10
	opDeleteContainer wire.Op = 20
)

// txn is long session, int cxid, long zxid, long time, int op, then a body, and
// from 3.6 often a digest. Its strings and slices are views of the record.
type txn struct {
	znode.Stamp
	session int64
	changes []change // none if it failed
}

// change is a transaction's body, or one item of a multi.
type change struct {
	op      wire.Op
	path    string
	data    []byte
	acl     []znode.ACL
	life    znode.Lifetime
	version int32    // what it becomes: the node's version or aversion, or for a create the parent's count
	timeout int32    // of a new session, in milliseconds
	paths   []string // of an ended session's ephemerals, from 3.6
}

// unknownCreates stands for the parent's count in the logs of release 3.3.
const unknownCreates = -1

func decodeTxn(record []byte) (t txn, ok bool) {
	d := wire.NewDecoder(record)
	t.session, _, t.Zxid, t.Time = d.Long(), d.Int(), d.Long(), d.Long()
	op := wire.Op(d.Int())
	if op != wire.OpMulti {
		t.changes = []change{decodeChange(&d, op, t.session)}
		return t, !d.Failed()
	}
	failed := false
	for range d.Count(2 * wire.LengthSize) {
		op := wire.Op(d.Int())
		item := wire.NewDecoder(d.Bytes())
		if t.changes = append(t.changes, decodeChange(&item, op, t.session)); item.Failed() {
			return t, false
		}
		failed = failed || op == wire.OpError
	}
	if failed { // The items before the one that failed are logged as if they had succeeded.
		t.changes = nil
	}
	return t, !d.Failed()
}

func decodeChange(d *wire.Decoder, op wire.Op, session int64) change {
	c := change{op: op}
	switch op {
	case wire.OpCreate, wire.OpCreate2:
		if c.path, c.data, c.acl, c.version = d.Text(), d.Bytes(), d.ACL(), unknownCreates; d.Bool() {
			c.life = znode.Lifetime{Kind: znode.WithSession, Value: session}
		}
		if len(d.Rest()) > 0 {
			c.version = d.Int()
		}
	case wire.OpCreateContainer:
		c.path, c.data, c.acl, c.version, c.life.Kind = d.Text(), d.Bytes(), d.ACL(), d.Int(), znode.WithChildren
	case wire.OpCreateTTL:
		c.path, c.data, c.acl, c.version = d.Text(), d.Bytes(), d.ACL(), d.Int()
		c.life = znode.Lifetime{Kind: znode.WhileModified, Value: d.Long()}
	case wire.OpDelete, opDeleteContainer:
		c.path = d.Text()
	case wire.OpSetData, wire.OpReconfig:
		c.path, c.data, c.version = d.Text(), d.Bytes(), d.Int()
	case wire.OpSetACL:
		c.path, c.acl, c.version = d.Text(), d.ACL(), d.Int()
	case opCreateSession:
		c.timeout = d.Int()
	case wire.OpCloseSession:
		// Where there is no list, there is either nothing or a digest.
		const digestBytes = 12
		list := *d
		if paths := list.Texts(); !list.Failed() {
			c.paths = paths
		} else if n := len(d.Rest()); n != 0 && n != digestBytes {
			d.Fail()
		}
	case wire.OpCheck, wire.OpError:
	default:
		d.Fail()
	}
	return c
}

func hasBadTTL(c change) bool {
	return c.life.Kind == znode.WhileModified && (c.life.Value < 1 || c.life.Value > znode.MaxTTL)
}
