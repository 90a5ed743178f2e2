// Package wire is ZooKeeper's codec.
//
// Everything is big-endian, with no tags or padding. A buffer, string or list
// is an int length followed by its content, and length -1 means null. Each
// message travels in a frame: an int length, then that many bytes.
//
//	first frame   ConnectRequest, answered by ConnectResponse
//	request       int xid, int op, body
//	reply         int xid, long zxid, int err, then a body only if err is 0
//	event         a reply with xid -1 and the body int type, int state, str path
//
// Encoding appends to a caller's slice and decoding returns views of its input,
// so neither allocates for the common requests.
package wire

// Op is a request's operation.
type Op int32

// The operations, each with its request body and its reply body.
const (
	OpCreate               Op = 1   // str path, buf data, [ACL], int mode -> str path
	OpDelete               Op = 2   // str path, int version
	OpExists               Op = 3   // str path, bool watch -> Stat
	OpGetData              Op = 4   // str path, bool watch -> buf data, Stat
	OpSetData              Op = 5   // str path, buf data, int version -> Stat
	OpGetACL               Op = 6   // str path -> [ACL], Stat
	OpSetACL               Op = 7   // str path, [ACL], int aversion -> Stat
	OpGetChildren          Op = 8   // str path, bool watch -> [str]
	OpSync                 Op = 9   // str path -> str path
	OpPing                 Op = 11  // nothing
	OpGetChildren2         Op = 12  // str path, bool watch -> [str], Stat
	OpCheck                Op = 13  // str path, int version; only inside a multi
	OpMulti                Op = 14  // (MultiHeader, body)... both ways
	OpCreate2              Op = 15  // as OpCreate -> str path, Stat
	OpReconfig             Op = 16  // str joining, str leaving, str members, long version -> buf config, Stat
	OpCheckWatches         Op = 17  // str path, int kind
	OpRemoveWatches        Op = 18  // str path, int kind
	OpCreateContainer      Op = 19  // as OpCreate2
	OpCreateTTL            Op = 21  // as OpCreate2, then long ttl
	OpMultiRead            Op = 22  // as OpMulti, of OpGetData and OpGetChildren
	OpAuth                 Op = 100 // int 0, str scheme, buf secret
	OpSetWatches           Op = 101 // long zxid, [str] data, [str] exist, [str] child
	OpSASL                 Op = 102 // buf token -> buf token
	OpGetEphemerals        Op = 103 // str prefix -> [str]
	OpGetAllChildrenNumber Op = 104 // str path -> int
	OpSetWatches2          Op = 105 // as OpSetWatches, then [str] persistent, [str] recursive
	OpAddWatch             Op = 106 // str path, int mode -> int 0
	OpWhoAmI               Op = 107 // nothing -> [str scheme, str user]
	OpCloseSession         Op = -11 // nothing
	OpError                Op = -1  // a failed item in a multi's reply: int err

	// OpAdmin is roost's own, and ZooKeeper refuses it: buf request -> buf response.
	OpAdmin Op = 1000
)

// The xids that have a fixed meaning. Every other xid is echoed.
const (
	XidEvent      int32 = -1
	XidPing       int32 = -2
	XidAuth       int32 = -4
	XidSetWatches int32 = -8
)

// Sizes in bytes.
const (
	LengthSize        = 4
	RequestHeaderSize = 8
	ReplyHeaderSize   = 16
	StatSize          = 68
	PasswordSize      = 16
)
