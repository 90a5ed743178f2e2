package server

import (
	"errors"
	"fmt"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// A connection's requests must take effect in order. Its writes are proposed
// without waiting. A read behind them may see those writes but no later one, and
// waiting for them would cost a sync to disk at each change between reading and
// writing. So the read is parked, and the applier answers it right after the
// write that it follows.

const (
	// At maxQueuedRequests or maxQueuedBytes of unanswered requests, we stop
	// reading a connection until all are answered.
	maxQueuedRequests = 1000
	maxQueuedBytes    = 4 << 20
	// maxParkedChildren is the longest child list that the applier will make. A
	// longer one holds up its own connection instead of every write.
	maxParkedChildren = 512
	// parkedChildBytes is what each name in a parked list counts towards
	// maxQueuedBytes. The lists are built all at once, and would otherwise pass
	// maxUnaskedBytes before the client had the chance to read any.
	parkedChildBytes = 128
	// maxReadsPerHold are answered before a waiting write gets its turn.
	maxReadsPerHold = 256
	// flushBytes of replies are sent without waiting for the end of a burst.
	flushBytes = 2 * bufferSize
)

// handle takes one request's whole frame.
func (c *conn) handle(frame []byte) error {
	d := wire.NewDecoder(frame[wire.LengthSize:])
	xid, op := d.Int(), wire.Op(d.Int())
	if d.Failed() {
		return c.finish(errors.New("it sent a request with no header"))
	}
	c.latest.op, c.latest.xid = op, xid
	c.tally.count(op)
	switch {
	case op == wire.OpAuth:
		return c.auth(xid, &d)
	case op == wire.OpSASL:
		return c.sasl(xid, &d)
	case op == wire.OpAdmin:
		return c.administer(xid, &d)
	case !c.authenticated:
		return c.refuse(xid, 0, znode.ErrAuthRequired, nil, fmt.Errorf("it did not authenticate with any of %q", c.srv.cfg.RequireAuth))
	case isRead(op), op == wire.OpSync && c.srv.replica.Alone(): // alone, we are never behind
		return c.read(op, frame)
	case state.IsLogged(op):
		return c.write(xid, op, frame)
	case op == wire.OpReconfig:
		return c.reconfig(xid, &d)
	}
	return c.refuse(xid, -1, znode.ErrUnimplemented, nil, fmt.Errorf("it sent the unknown operation %d", op))
}

func (c *conn) write(xid int32, op wire.Op, frame []byte) error {
	if op == wire.OpCloseSession {
		return c.closeSession(xid, frame)
	}
	if c.readOnly {
		return c.respond(xid, znode.ErrNotReadOnly, nil)
	}
	c.endReading()
	if c.staged == nil {
		c.staged = borrowBuffer()
		c.staged.b = c.sender.BeginRequests(c.staged.b)
	}
	c.staged.b = append(c.staged.b, frame...)
	return c.admit(len(frame))
}

func (c *conn) closeSession(xid int32, frame []byte) error {
	if c.readOnly {
		return errors.Join(c.respond(xid, znode.OK, nil), c.finish(nil))
	}
	if err := c.yield(); err != nil {
		return err
	}
	c.mu.Lock()
	c.leaving = true
	c.mu.Unlock()
	c.staged = borrowBuffer()
	c.staged.b = append(c.sender.BeginRequests(c.staged.b), frame...)
	c.admitted++
	return c.finish(nil)
}

// admit counts a request that the applier will answer.
func (c *conn) admit(size int) error {
	queued := c.admitted - c.finished.Load()
	if queued <= 0 {
		c.admittedBytes = 0
	}
	c.admitted++
	if c.admittedBytes += size; queued+1 >= maxQueuedRequests || c.admittedBytes >= maxQueuedBytes {
		return c.drain()
	}
	return nil
}

func (c *conn) isIdle() bool { return c.finished.Load() >= c.admitted }

func (c *conn) read(op wire.Op, frame []byte) error {
	if !c.isIdle() {
		if replyBytes, cheap := c.isCheap(op, frame); !cheap {
			if err := c.drain(); err != nil {
				return err
			}
		} else if c.park(frame) {
			return c.admit(len(frame) + replyBytes)
		}
	}
	c.beginReading()
	c.answer(frame[wire.LengthSize:])
	switch {
	case op == wire.OpGetEphemerals, op == wire.OpGetAllChildrenNumber:
		// A few bytes ask for a walk of many nodes, so a burst of these can take
		// minutes. The client's pings wait behind it.
		c.resume()
		return c.yield()
	case c.out.backlog >= flushBytes:
		return c.yield()
	case c.received%maxReadsPerHold == 0:
		c.endReading()
	}
	return nil
}

// isCheap reports whether a read takes little time and has a reply that is small
// or shared. For a list it guesses the size, as if each request ahead added a child.
func (c *conn) isCheap(op wire.Op, frame []byte) (replyBytes int, cheap bool) {
	switch op {
	case wire.OpGetData, wire.OpExists, wire.OpPing, wire.OpSync:
		return 0, true
	case wire.OpGetChildren, wire.OpGetChildren2:
		d := wire.NewDecoder(frame[wire.LengthSize+wire.RequestHeaderSize:])
		c.srv.mu.RLock()
		defer c.srv.mu.RUnlock()
		tree, children := c.srv.state.Tree(), 0
		if ref := tree.Find(d.Text()); ref != znode.None {
			children = tree.NumChildren(ref)
		}
		return (children + int(c.admitted-c.finished.Load())) * parkedChildBytes, children <= maxParkedChildren
	}
	return 0, false
}

// parkedReads is a queue of long position, frame. A position counts the
// requests admitted before.
type parkedReads struct {
	b    []byte
	head int
}

// park leaves a read to the applier, unless that has just caught up.
func (c *conn) park(frame []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isIdle() {
		return false
	}
	c.parked.b = append(wire.AppendLong(c.parked.b, c.admitted), frame...)
	return true
}

// writeAnswered counts a write as finished, and answers the reads parked behind
// it. The applier calls it under both locks.
func (c *conn) writeAnswered() {
	position := c.finished.Load() + 1
	for ; c.parked.head < len(c.parked.b) && !c.closed.Load(); position++ {
		d := wire.NewDecoder(c.parked.b[c.parked.head:])
		if d.Long() != position {
			break
		}
		request := d.Bytes()
		c.parked.head = len(c.parked.b) - len(d.Rest())
		if built := c.answer(request); built > 0 {
			c.chargeUnasked(built)
		}
	}
	if c.parked.head > 0 && c.parked.head == len(c.parked.b) {
		if c.parked = (parkedReads{b: c.parked.b[:0]}); cap(c.parked.b) > maxCopiedBytes {
			c.parked.b = nil
		}
	}
	c.finished.Store(position)
}

// beginReading takes the locks for answering. They are kept across a burst of
// reads, until endReading.
func (c *conn) beginReading() {
	if !c.reading {
		c.srv.mu.RLock()
		c.mu.Lock()
		c.reading = true
	}
}

func (c *conn) endReading() {
	if c.reading {
		c.reading = false
		c.mu.Unlock()
		c.srv.mu.RUnlock()
	}
}

// yield lets go of all that the reader has in hand: locks, writes and replies.
// It then waits while the client is too far behind in reading.
func (c *conn) yield() error {
	if c.reading {
		c.reading = false
		c.srv.mu.RUnlock()
	} else {
		c.mu.Lock()
	}
	c.traffic.arrived(c.received, c.latest.arrived)
	c.received, c.latest.admitted = 0, c.admitted
	c.last = c.latest
	if c.burstEnded {
		c.burstEnded = false
		c.tally.moveTo(&c.srv.meters)
		c.timeBurst()
	}
	c.flushLocked()
	room := c.out.hasRoom()
	c.mu.Unlock()

	if c.staged != nil {
		c.propose(wire.EndFrame(c.staged.b, 0))
		c.staged.release()
		c.staged = nil
	}
	if room && !c.closed.Load() {
		return nil
	}
	return c.await(c.out.hasRoom)
}

// propose waits if the server is overloaded. A failure means that the replica
// has stopped or begun anew, and either ends every connection.
func (c *conn) propose(record []byte) {
	c.stalled.Store(true)
	if c.closed.Load() || c.srv.replica.ProposeHere(c.boot, record) != nil {
		c.abort(nil)
	}
	c.resume()
}

// resume ends a wait for the server. The client's pings went unread meanwhile,
// so that time does not count against its session.
func (c *conn) resume() {
	if c.sender.Session != 0 && !c.closed.Load() {
		c.session.heardAt(c.srv.now())
	}
	c.stalled.Store(false)
}

// drain waits until every request so far has been answered.
func (c *conn) drain() error {
	if err := c.yield(); err != nil || c.isIdle() {
		return err
	}
	c.stalled.Store(true)
	err := c.await(c.isIdle)
	c.resume()
	if err != nil {
		return err
	}
	return c.yield()
}

// respond answers a request that the reader has dealt with itself.
func (c *conn) respond(xid int32, code znode.Error, body []byte) error {
	if err := c.drain(); err != nil {
		return err
	}
	c.beginReading()
	c.reply(xid, code, body)
	return nil
}

// respondAside is respond for the replies that carry a fixed zxid.
func (c *conn) respondAside(xid int32, zxid int64, code znode.Error, body []byte) error {
	if err := c.drain(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	buf := c.beginReply(xid, zxid, code, len(body))
	buf.b = append(buf.b, body...)
	return nil
}

// refuse answers with an error and ends the connection. The session lives on.
func (c *conn) refuse(xid int32, zxid int64, code znode.Error, body []byte, fault error) error {
	if err := c.respondAside(xid, zxid, code, body); err != nil {
		return err
	}
	return c.finish(fault)
}
