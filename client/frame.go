package client

import (
	"encoding/binary"

	"github.com/roost/roost/znode"
)

// The little of the protocol that the client speaks without go-zookeeper: what
// opens, keeps and ends a session.
//
//	frame:   int length, then a request or a reply
//	request: int xid, int op, body
//	reply:   int xid, long zxid, int code, body
const (
	requestHeaderSize = 8
	replyHeaderSize   = 16

	opSync       = 9
	opPing       = 11
	opAuth       = 100
	opSetWatches = 101
	opClose      = -11

	xidEvent = -1
	xidAuth  = -4
	// Servers echo any xid, and the library's own are never negative.
	xidHeartbeat = -16
	xidClose     = -17

	// codeReplyTooLarge is no server's code. It stands in for a reply that we
	// have thrown away.
	codeReplyTooLarge znode.Error = -1000
)

var (
	heartbeatFrame = requestFrame(xidHeartbeat, opSync, appendBuffer(nil, []byte("/")))
	closeFrame     = requestFrame(xidClose, opClose, nil)
)

// appendBuffer appends b with its length before it.
func appendBuffer(dst, b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(b))), b...)
}

func appendInt(dst []byte, n int32) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }

func intAt(b []byte, offset int) int32 { return int32(binary.BigEndian.Uint32(b[offset:])) }

func requestFrame(xid, op int32, body []byte) []byte {
	return appendBuffer(nil, append(appendInt(appendInt(nil, xid), op), body...))
}

func replyCode(reply []byte) znode.Error { return znode.Error(intAt(reply, 12)) }
