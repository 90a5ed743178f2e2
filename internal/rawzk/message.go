package rawzk

import (
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Request is an operation and its encoded body. Ping, closeSession and whoAmI
// have no body.
type Request struct {
	Op   wire.Op
	Body []byte
}

// Write encodes any of the requests that change or check one node.
func Write(w wire.Write) Request { return Request{w.Op, w.Append(nil)} }

// Create makes a node with the given ACL, or else an open one.
func Create(path string, data []byte, mode znode.Mode, acl ...znode.ACL) Request {
	if len(acl) == 0 {
		acl = znode.OpenACL()
	}
	op := wire.OpCreate
	if mode == znode.Container {
		op = wire.OpCreateContainer
	}
	return Write(wire.Write{Op: op, Path: path, Data: data, ACL: wire.AppendACL(nil, acl), Mode: mode})
}

// SetData replaces a node's data.
func SetData(path string, data []byte, version int32) Request {
	return Write(wire.Write{Op: wire.OpSetData, Path: path, Data: data, Version: version})
}

// Delete removes a node.
func Delete(path string, version int32) Request { return PathInt(wire.OpDelete, path, version) }

// Read is exists, getData, getChildren or getChildren2.
func Read(op wire.Op, path string, setWatch bool) Request {
	return Request{op, wire.AppendBool(wire.AppendString(nil, path), setWatch)}
}

// Path is getACL, sync, getEphemerals or getAllChildrenNumber.
func Path(op wire.Op, path string) Request { return Request{op, wire.AppendString(nil, path)} }

// PathInt is check, addWatch, checkWatches or removeWatches.
func PathInt(op wire.Op, path string, n int32) Request {
	return Request{op, wire.AppendInt(wire.AppendString(nil, path), n)}
}

// Auth adds an identity to the connection.
func Auth(scheme, secret string) Request {
	return Request{wire.OpAuth, wire.AppendString(wire.AppendString(wire.AppendInt(nil, 0), scheme), secret)}
}

// Multi is multi or multiRead.
func Multi(op wire.Op, items ...Request) Request {
	var b []byte
	for _, item := range items {
		b = append(wire.AppendMultiHeader(b, item.Op, -1), item.Body...)
	}
	return Request{op, wire.AppendMultiEnd(b)}
}

// SetWatches takes the data, exist and child lists. With the persistent and
// recursive lists after them, it is setWatches2.
func SetWatches(zxid int64, lists ...[]string) Request {
	r := Request{wire.OpSetWatches, wire.AppendLong(nil, zxid)}
	if len(lists) > 3 {
		r.Op = wire.OpSetWatches2
	}
	for _, list := range lists {
		r.Body = wire.AppendStrings(r.Body, list)
	}
	return r
}

// Reply is a reply or an event.
type Reply struct {
	wire.ReplyHeader
	Body []byte
}

// Err returns the reply's code, or nil if that is OK.
func (r Reply) Err() error {
	if r.Code == znode.OK {
		return nil
	}
	return r.Code
}

// Decoder returns a decoder of the body.
func (r Reply) Decoder() *wire.Decoder { return new(wire.NewDecoder(r.Body)) }

// IsEvent reports whether r is a watch event.
func (r Reply) IsEvent() bool { return r.Xid == wire.XidEvent }

// Event reads the body of a watch event.
func (r Reply) Event() watch.Event {
	d := r.Decoder()
	kind := watch.Type(d.Int())
	d.Int() // the connection's state, always "connected"
	return watch.Event{Type: kind, Path: d.Text()}
}
