package client

import (
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"
)

// The library reads only the path from a create's reply, and a lock would pay
// another request for its token. So the link sends each create in a form whose
// reply has a Stat after the path, and lengthens the path to take that in.

const (
	opCreate          = 1
	opCreate2         = 15
	opCreateContainer = 19
	opCreateTTL       = 21

	statSize = 68
)

// unansweredCreates are a link's creates that are on their way, by xid.
type unansweredCreates struct {
	count atomic.Int32 // lets other replies pass without the lock
	mu    sync.Mutex
	xids  []int32
}

// note takes a request frame, and changes it if it is a plain create.
func (u *unansweredCreates) note(frame []byte) {
	switch intAt(frame, 8) {
	case opCreate:
		binary.BigEndian.PutUint32(frame[8:], opCreate2)
	case opCreateContainer, opCreateTTL:
	default:
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.xids = append(u.xids, intAt(frame, 4))
	u.count.Add(1)
}

// answered reports whether a reply is to a create. Replies come in order.
func (u *unansweredCreates) answered(xid int32) bool {
	if u.count.Load() == 0 {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.xids[0] != xid {
		return false
	}
	u.xids = u.xids[1:]
	u.count.Add(-1)
	return true
}

// readCreateReply reads a successful create's frame, whose body has size bytes.
func readCreateReply(in io.Reader, size int) ([]byte, error) {
	const pathAt = 4 + replyHeaderSize + 4
	frame := make([]byte, 4+size)
	if _, err := io.ReadFull(in, frame); err != nil {
		return nil, err
	}
	if len(frame) < pathAt+statSize || int(intAt(frame, pathAt-4)) != len(frame)-pathAt-statSize {
		return nil, errNotZooKeeper
	}
	binary.BigEndian.PutUint32(frame[pathAt-4:], uint32(len(frame)-pathAt))
	return frame, nil
}

// splitCreateReply takes apart what the library returns as the path.
func splitCreateReply(reply string) (made Result, err error) {
	end := len(reply) - statSize
	if end < 0 {
		return made, errNotZooKeeper
	}
	made.Path = reply[:end]
	_, err = binary.Decode([]byte(reply[end:]), binary.BigEndian, &made.Stat)
	return made, err
}
