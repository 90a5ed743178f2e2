package wire

import (
	"encoding/binary"
	"unsafe"

	"github.com/roost/roost/znode"
)

// Decoder reads fields from one message. A field that is cut off or malformed
// reads as zero, as does every field after it, so check Failed once at the end.
//
// Slices and strings are views of the input. Clone any that outlive it.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder returns a decoder of b.
func NewDecoder(b []byte) Decoder { return Decoder{rest: b} }

// Failed reports whether any field so far was cut off or malformed.
func (d *Decoder) Failed() bool { return d.failed }

// Fail marks the message as malformed.
func (d *Decoder) Fail() { d.rest, d.failed = nil, true }

// Rest returns the bytes not yet read.
func (d *Decoder) Rest() []byte { return d.rest }

// Int reads four bytes.
func (d *Decoder) Int() int32 {
	if len(d.rest) < 4 {
		d.Fail()
		return 0
	}
	v := binary.BigEndian.Uint32(d.rest)
	d.rest = d.rest[4:]
	return int32(v)
}

// Long reads eight bytes.
func (d *Decoder) Long() int64 {
	if len(d.rest) < 8 {
		d.Fail()
		return 0
	}
	v := binary.BigEndian.Uint64(d.rest)
	d.rest = d.rest[8:]
	return int64(v)
}

// Bool reads one byte.
func (d *Decoder) Bool() bool {
	if len(d.rest) < 1 {
		d.Fail()
		return false
	}
	v := d.rest[0]
	d.rest = d.rest[1:]
	return v != 0
}

// Bytes reads a buffer. Null is nil, and empty is not.
func (d *Decoder) Bytes() []byte {
	n := int(d.Int())
	if n == -1 {
		return nil
	}
	if n < 0 || n > len(d.rest) {
		d.Fail()
		return nil
	}
	v := d.rest[:n:n]
	d.rest = d.rest[n:]
	return v
}

// Text reads a string. Null is empty.
func (d *Decoder) Text() string {
	v := d.Bytes()
	return unsafe.String(unsafe.SliceData(v), len(v)) //nolint:gosec // A view, as documented: a copy per path would dominate a read.
}

// Count reads the length of a list whose items take at least itemSize bytes.
// It fails if they could not fit, so the count is safe to allocate by. Null is 0.
func (d *Decoder) Count(itemSize int) int {
	n := int(d.Int())
	if n < -1 || n > len(d.rest)/itemSize {
		d.Fail()
		return 0
	}
	return max(n, 0)
}

// Texts reads a list of strings.
func (d *Decoder) Texts() []string {
	list := make([]string, d.Count(LengthSize))
	for i := range list {
		list[i] = d.Text()
	}
	return list
}

const minACLSize = 12

// ACL reads an access list.
func (d *Decoder) ACL() []znode.ACL {
	acl := make([]znode.ACL, d.Count(minACLSize))
	for i := range acl {
		acl[i] = znode.ACL{Perms: znode.Perm(d.Int()), Scheme: d.Text(), ID: d.Text()}
	}
	return acl
}

// rawACL checks an access list and returns it still encoded.
func (d *Decoder) rawACL() []byte {
	from := d.rest
	for range d.Count(minACLSize) {
		d.Int()
		d.Bytes()
		d.Bytes()
	}
	return from[:len(from)-len(d.rest)]
}

// Stat reads a Stat.
func (d *Decoder) Stat() znode.Stat {
	return znode.Stat{
		Czxid: d.Long(), Mzxid: d.Long(), Ctime: d.Long(), Mtime: d.Long(),
		Version: d.Int(), Cversion: d.Int(), Aversion: d.Int(),
		EphemeralOwner: d.Long(), DataLength: d.Int(), NumChildren: d.Int(), Pzxid: d.Long(),
	}
}

// ReplyHeader starts every reply and event.
type ReplyHeader struct {
	Xid  int32
	Zxid int64
	Code znode.Error
}

// ReplyHeader reads the start of a reply.
func (d *Decoder) ReplyHeader() ReplyHeader {
	return ReplyHeader{Xid: d.Int(), Zxid: d.Long(), Code: znode.Error(d.Int())}
}
