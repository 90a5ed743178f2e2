package server

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// bufferSize is how much is read from a socket at once, in bytes.
	bufferSize = 64 << 10
	// maxHeldBytes bounds, for all connections together, the requests that clients
	// have not finished and the output that they have not taken.
	maxHeldBytes = 1 << 30
	// heldInterval is how often that is added up.
	heldInterval = 250 * time.Millisecond
)

// buffer is lent to a connection only while it has bytes in hand, so that an
// idle one costs little.
type buffer struct {
	b    []byte
	refs []reference // used for output only
}

var buffers = sync.Pool{New: func() any { return &buffer{b: make([]byte, 0, bufferSize)} }}

func borrowBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) release() {
	if cap(b.b) <= 4*bufferSize {
		b.b, b.refs = b.b[:0], nil
		buffers.Put(b)
	}
}

// held leaves out what replies only refer to, which costs no memory.
func (c *conn) held() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return 0
	}
	held := int(c.in.partial.Load()) + c.out.slow
	if c.out.queued != nil {
		held += len(c.out.queued.b)
	}
	return held
}

// shed closes the connections that hold most, until the rest are within limit.
func (s *Server) shed(limit int) {
	type holder struct {
		*conn
		bytes int
	}
	var holders []holder
	var total int64
	for _, c := range s.conns.all() {
		if bytes := c.held(); bytes > 0 {
			holders, total = append(holders, holder{c, bytes}), total+int64(bytes)
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for ; total > int64(limit); total, holders = total-int64(holders[0].bytes), holders[1:] {
		s.meters.hit(limitBuffers)
		holders[0].abort(fmt.Errorf("unfinished requests and unread replies take over %d MiB in all, and it had the most", limit>>20))
	}
}
