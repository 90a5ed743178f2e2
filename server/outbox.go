package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

const (
	// maxBacklogBytes of unsent output make us stop reading a client's requests.
	maxBacklogBytes = 4 << 20
	// maxUnaskedBytes bounds the unsent output that not reading cannot hold back:
	// watch events, above all. They cannot be dropped, so past it we close the
	// connection; the session survives.
	maxUnaskedBytes = 16 << 20
	// maxCopiedBytes is the most that a reply adds to a full buffer. Larger data is
	// referred to, so a thousand queued reads of one node cost one node.
	maxCopiedBytes = 8 << 10
	// writeChunkBytes must leave within a session timeout, or the client is dropped.
	writeChunkBytes = 256 << 10
)

// outbox is a connection's replies and events, in the order that they will be sent.
type outbox struct {
	queued  *buffer // nil if nothing is
	backlog int     // bytes queued or being written
	unasked int     // bytes queued that count towards maxUnaskedBytes
	slow    int     // the size of the buffer that writeSlowly has
	writing bool    // one goroutine is writing, and will go on to what is queued
}

// reference is immutable data that belongs at an offset in a buffer.
type reference struct {
	offset int
	data   []byte
}

func (o *outbox) isEmpty() bool { return o.backlog == 0 }

func (o *outbox) hasRoom() bool { return o.backlog < maxBacklogBytes }

// begin returns the buffer to append a frame of size bytes to. The caller holds
// mu, as for all the methods that queue.
func (c *conn) begin(size int) *buffer {
	if c.out.queued == nil {
		c.out.queued = borrowBuffer()
	}
	c.out.backlog += size
	c.traffic.sent++
	return c.out.queued
}

// beginReply queues a reply's header. The caller appends bodySize bytes.
func (c *conn) beginReply(xid int32, zxid int64, code znode.Error, bodySize int) *buffer {
	buf := c.begin(wire.LengthSize + wire.ReplyHeaderSize + bodySize)
	buf.b = wire.AppendReplyHeader(buf.b, xid, zxid, code, bodySize)
	return buf
}

// reply queues a whole reply, copying its body. The caller holds srv.mu too.
func (c *conn) reply(xid int32, code znode.Error, body []byte) {
	buf := c.beginReply(xid, c.srv.state.Zxid(), code, len(body))
	buf.b = append(buf.b, body...)
}

// share appends data that will never be modified. A buffer with no references is
// sent without a goroutine, so data that fits into a first buffer is copied too.
func (b *buffer) share(data []byte) {
	if len(data) <= maxCopiedBytes || len(b.b)+len(data) <= bufferSize {
		b.b = append(b.b, data...)
	} else {
		b.refs = append(b.refs, reference{len(b.b), data})
	}
}

// notify queues an event, and returns its size.
func (c *conn) notify(ev watch.Event, zxid int64) int {
	buf := c.begin(0)
	before := len(buf.b)
	buf.b = wire.AppendEvent(buf.b, zxid, ev)
	c.out.backlog += len(buf.b) - before
	return len(buf.b) - before
}

func (c *conn) chargeUnasked(size int) {
	if c.out.unasked += size; c.out.unasked > maxUnaskedBytes && !c.closed.Load() {
		c.srv.meters.hit(limitUnreadOutput)
		c.abortLocked(fmt.Errorf("it left over %d MiB of events and replies unread", maxUnaskedBytes>>20))
	}
}

// flush starts the queued output on its way. It never blocks: what the socket
// will not take at once is left to a goroutine. The caller holds no lock.
func (c *conn) flush() {
	c.mu.Lock()
	c.flushLocked()
	c.mu.Unlock()
}

func (c *conn) flushLocked() {
	for c.out.queued != nil && !c.out.writing && !c.closed.Load() {
		now := c.srv.now()
		if c.session != nil && !c.readOnly && !c.srv.maySend(c.session.Timeout, now) {
			break
		}
		c.traffic.answered(now)
		c.stopTiming(now)
		buf, written := c.out.queued, 0
		c.out.queued, c.out.unasked, c.out.writing = nil, 0, true
		if c.direct != nil && buf.refs == nil {
			c.mu.Unlock()
			written = c.direct.tryWrite(buf.b)
			c.mu.Lock()
			c.out.backlog -= written
		}
		if written < len(buf.b) || buf.refs != nil {
			c.out.slow = len(buf.b)
			go c.writeSlowly(buf, written)
			break
		}
		c.out.writing = false
		buf.release()
	}
	if c.waiting {
		c.changed.Broadcast()
	}
}

// writeSlowly writes buf from offset on, waiting for the client as it must.
func (c *conn) writeSlowly(buf *buffer, offset int) {
	var parts net.Buffers
	for _, ref := range buf.refs {
		parts, offset = append(parts, buf.b[offset:ref.offset], ref.data), ref.offset
	}
	parts = append(parts, buf.b[offset:])

	c.mu.Lock()
	defer c.mu.Unlock()
	patience := handshakeTimeout
	if c.session != nil {
		patience = c.session.Timeout
	}
	for len(parts) > 0 {
		var chunk net.Buffers
		chunk, parts = cutBuffers(parts, writeChunkBytes)
		c.mu.Unlock()
		n, err := c.writeWithin(chunk, patience)
		c.mu.Lock()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.srv.meters.hit(limitUnreadOutput)
			c.abortLocked(fmt.Errorf("it stopped reading for %v", patience))
		}
		if err != nil {
			c.abortLocked(nil)
			return
		}
		c.out.backlog -= n
		if c.waiting && c.session != nil {
			c.session.heardAt(c.srv.now()) // it is taking its replies, while we do not read its pings
			c.changed.Broadcast()
		}
	}
	c.out.writing, c.out.slow = false, 0
	buf.release()
	c.flushLocked()
}

func (c *conn) writeWithin(chunk net.Buffers, patience time.Duration) (int, error) {
	// Setting a deadline fails only on a closed socket, which the write reports.
	_ = c.socket.SetWriteDeadline(time.Now().Add(patience))
	n, err := chunk.WriteTo(c.socket)
	_ = c.socket.SetWriteDeadline(time.Time{})
	return int(n), err
}

// cutBuffers splits off the first size bytes, leaving out empty parts.
func cutBuffers(parts net.Buffers, size int) (first, rest net.Buffers) {
	for len(parts) > 0 && size > 0 {
		n := min(size, len(parts[0]))
		if n > 0 {
			first, size = append(first, parts[0][:n]), size-n
		}
		if parts[0] = parts[0][n:]; len(parts[0]) == 0 {
			parts = parts[1:]
		}
	}
	return first, parts
}
