package znode

import (
	"hash/crc32"
	"math/bits"
	"unsafe"
)

// Lifetime says what, beside a delete, ends a node. The zero value is persistent.
type Lifetime struct {
	Kind  LifetimeKind
	Value int64 // the owning session, or the TTL in milliseconds
}

// LifetimeKind tells the lifetimes apart. Its values are stored in snapshots.
type LifetimeKind uint8

// The lifetimes.
const (
	Forever       LifetimeKind = 0
	WithSession   LifetimeKind = 1
	WithChildren  LifetimeKind = 2 // a container
	WhileModified LifetimeKind = 3 // a TTL node
)

// Session returns the owner of an ephemeral node, and 0 for any other.
func (l Lifetime) Session() int64 {
	if l.Kind == WithSession {
		return l.Value
	}
	return 0
}

// pageSize nodes fill one 8 KiB allocation. Pages never move, so a tree grows
// without copying its nodes.
const pageSize = 73

type page [pageSize]node

// node is 112 bytes with one pointer, so a large tree is cheap to hold and to
// scan. It keeps its own name only: whole paths would grow with the square of
// the depth.
type node struct {
	blob                              string // name, then data; replaced, never modified
	czxid, mzxid, pzxid, ctime, mtime int64
	lifetimeValue                     int64
	version, aversion                 int32
	creates, children                 int32
	nameSize, checksum                uint32
	acl                               aclID
	parent, first                     Ref
	next, prev                        Ref // siblings form a ring, oldest at parent.first
	lifetimeKind                      LifetimeKind
	live, nullData                    bool
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (n *node) name() string { return n.blob[:n.nameSize] }

func (n *node) lifetime() Lifetime { return Lifetime{n.lifetimeKind, n.lifetimeValue} }

func (n *node) data() []byte {
	switch data := n.blob[n.nameSize:]; {
	case n.nullData:
		return nil
	case data == "":
		return []byte{}
	default:
		return unsafe.Slice(unsafe.StringData(data), len(data)) //nolint:gosec // Callers are told not to modify it.
	}
}

// setBlob copies name and data, so that a node never pins the request they came in.
func (n *node) setBlob(name string, data []byte) {
	blob := make([]byte, len(name)+len(data))
	copy(blob[copy(blob, name):], data)
	n.blob = unsafe.String(unsafe.SliceData(blob), len(blob)) //nolint:gosec // Nothing else holds blob.
	n.nameSize, n.nullData = uint32(len(name)), data == nil
	n.checksum = crc32.Checksum(blob, castagnoli)
}

// digest is the node's term in the tree's sum. Members of different releases
// compare sums, and snapshots store them, so the formula must never change.
func (n *node) digest(acl uint32) uint64 {
	pair := func(hi, lo uint32) uint64 { return uint64(hi)<<32 | uint64(lo) }
	shape := uint32(n.lifetimeKind) << 1
	if n.nullData {
		shape |= 1
	}
	a := mix(uint64(n.czxid)+0x243f6a8885a308d3, uint64(n.ctime)+0x13198a2e03707344)
	b := mix(uint64(n.mzxid)+0xa4093822299f31d0, uint64(n.mtime)+0x082efa98ec4e6c89)
	c := mix(uint64(n.pzxid)+0x452821e638d01377, uint64(n.lifetimeValue)+0xbe5466cf34e90c6c)
	d := mix(pair(uint32(n.version), uint32(n.aversion))+0xc0ac29b7c97c50dd, pair(uint32(n.creates), uint32(n.children))+0x3f84d5b5b5470917)
	e := mix(pair(n.checksum, acl)+0x9216d5d98979fb1b, pair(n.nameSize, shape)+0xd1310ba698dfb5ac)
	return mix(a^c^e, b^d)
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}
