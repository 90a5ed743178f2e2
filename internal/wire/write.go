package wire

import "github.com/roost/roost/znode"

// Write is the body of a request that changes or checks one node, alone or as
// an item of a multi. Op says which of the other fields it has.
type Write struct {
	Op      Op
	Path    string
	Data    []byte
	ACL     []byte // still encoded, as AppendACL makes it: most are never parsed
	Mode    znode.Mode
	TTL     int64 // milliseconds; -1 unless Op is OpCreateTTL
	Version int32
}

// IsCreate reports whether op is one of the four that make a node.
func (op Op) IsCreate() bool {
	return op == OpCreate || op == OpCreate2 || op == OpCreateContainer || op == OpCreateTTL
}

// Write reads the body of op into w. It fails if op has no such body.
func (d *Decoder) Write(op Op, w *Write) {
	*w = Write{Op: op, Path: d.Text(), TTL: -1}
	switch {
	case op == OpSetData:
		w.Data, w.Version = d.Bytes(), d.Int()
	case op.IsCreate():
		w.Data, w.ACL, w.Mode = d.Bytes(), d.rawACL(), znode.Mode(d.Int())
		if op == OpCreateTTL {
			w.TTL = d.Long()
		}
	case op == OpDelete, op == OpCheck:
		w.Version = d.Int()
	case op == OpSetACL:
		w.ACL, w.Version = d.rawACL(), d.Int()
	default:
		d.Fail()
	}
}

// Append appends the body.
func (w *Write) Append(b []byte) []byte {
	b = AppendString(b, w.Path)
	switch {
	case w.Op.IsCreate():
		b = AppendInt(append(AppendBytes(b, w.Data), w.ACL...), w.Mode)
		if w.Op == OpCreateTTL {
			b = AppendLong(b, w.TTL)
		}
		return b
	case w.Op == OpSetData:
		b = AppendBytes(b, w.Data)
	case w.Op == OpSetACL:
		b = append(b, w.ACL...)
	}
	return AppendInt(b, w.Version)
}

// AppendMultiHeader appends what precedes an item of a multi. In a request,
// code is -1.
func AppendMultiHeader(b []byte, op Op, code znode.Error) []byte {
	return AppendInt(AppendBool(AppendInt(b, op), false), code)
}

// AppendMultiError appends a failed item of a multi's reply.
func AppendMultiError(b []byte, code znode.Error) []byte {
	return AppendInt(AppendMultiHeader(b, OpError, code), code)
}

// AppendMultiEnd appends what follows the last item of a multi.
func AppendMultiEnd(b []byte) []byte { return AppendInt(AppendBool(AppendInt(b, -1), true), -1) }

// MultiHeader reads what precedes an item of a multi. After the last item, or a
// failure, more is false.
func (d *Decoder) MultiHeader() (op Op, more bool) {
	op, done := Op(d.Int()), d.Bool()
	d.Int()
	return op, !done && !d.failed
}

// MultiItem reads the next item of an OpMulti request into w, and reports
// whether there was one. It fails on an item that a multi cannot hold.
func (d *Decoder) MultiItem(w *Write) bool {
	op, more := d.MultiHeader()
	if !more {
		return false
	}
	d.Write(op, w)
	if op == OpSetACL || op.IsCreate() && (!w.Mode.Valid() || w.Mode.IsTTL() && op != OpCreateTTL) {
		d.Fail()
	}
	return !d.failed
}
