package wire

import (
	"encoding/binary"

	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// AppendInt appends four bytes.
func AppendInt[T ~int32 | ~uint32 | ~int](b []byte, v T) []byte {
	return binary.BigEndian.AppendUint32(b, uint32(v))
}

// AppendLong appends eight bytes.
func AppendLong[T ~int64 | ~uint64](b []byte, v T) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(v))
}

// AppendBool appends one byte.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendBytes appends a buffer, which is null if v is nil.
func AppendBytes(b, v []byte) []byte { return append(AppendLength(b, v), v...) }

// AppendLength appends only the length that precedes the buffer v.
func AppendLength(b, v []byte) []byte {
	if v == nil {
		return AppendInt(b, -1)
	}
	return AppendInt(b, len(v))
}

// AppendString appends a string.
func AppendString(b []byte, v string) []byte { return append(AppendInt(b, len(v)), v...) }

// AppendStrings appends a list of strings.
func AppendStrings(b []byte, list []string) []byte {
	b = AppendInt(b, len(list))
	for _, v := range list {
		b = AppendString(b, v)
	}
	return b
}

// AppendACL appends an access list.
func AppendACL(b []byte, acl []znode.ACL) []byte {
	b = AppendInt(b, len(acl))
	for _, entry := range acl {
		b = AppendString(AppendString(AppendInt(b, entry.Perms), entry.Scheme), entry.ID)
	}
	return b
}

// AppendStat appends a Stat.
func AppendStat(b []byte, s *znode.Stat) []byte {
	b = append(b, make([]byte, StatSize)...)
	to := (*[StatSize]byte)(b[len(b)-StatSize:])
	binary.BigEndian.PutUint64(to[0:], uint64(s.Czxid))
	binary.BigEndian.PutUint64(to[8:], uint64(s.Mzxid))
	binary.BigEndian.PutUint64(to[16:], uint64(s.Ctime))
	binary.BigEndian.PutUint64(to[24:], uint64(s.Mtime))
	binary.BigEndian.PutUint32(to[32:], uint32(s.Version))
	binary.BigEndian.PutUint32(to[36:], uint32(s.Cversion))
	binary.BigEndian.PutUint32(to[40:], uint32(s.Aversion))
	binary.BigEndian.PutUint64(to[44:], uint64(s.EphemeralOwner))
	binary.BigEndian.PutUint32(to[52:], uint32(s.DataLength))
	binary.BigEndian.PutUint32(to[56:], uint32(s.NumChildren))
	binary.BigEndian.PutUint64(to[60:], uint64(s.Pzxid))
	return b
}

// BeginRequest appends the start of a request's frame. Append the body, then
// call EndFrame with the length that b had before.
func BeginRequest(b []byte, xid int32, op Op) []byte {
	return AppendInt(AppendInt(AppendInt(b, 0), xid), op)
}

// EndFrame fills in the length of the frame that starts at b[start].
func EndFrame(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-LengthSize))
	return b
}

// AppendReplyHeader appends the start of a reply's frame, which the caller
// follows with bodySize bytes.
func AppendReplyHeader(b []byte, xid int32, zxid int64, code znode.Error, bodySize int) []byte {
	return AppendInt(AppendLong(AppendInt(AppendInt(b, ReplyHeaderSize+bodySize), xid), zxid), code)
}

// AppendEvent appends the whole frame of a watch event.
func AppendEvent(b []byte, zxid int64, ev watch.Event) []byte {
	const stateConnected = 3
	b = AppendReplyHeader(b, XidEvent, zxid, znode.OK, 12+len(ev.Path))
	return AppendString(AppendInt(AppendInt(b, ev.Type), stateConnected), ev.Path)
}
