package load

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// maxFrame bounds a reply, so that a port that speaks something else fails at once.
const maxFrame = 64 << 20

type connState int

const (
	greeting connState = iota // awaits the handshake's answer
	serving
	leaving // has closed its session, and awaits the server's hang-up
	dropped
)

// handler checks a reply, and must read its whole body.
type handler func(c *conn, r *reply) error

// request is what is remembered of a request until its reply comes.
type request struct {
	handle handler     // nil for a reply with no body
	allow  znode.Error // a refusal that is no failure here
	key    uint32      // for the handler
	stamp  uint32      // for the handler

	op   wire.Op
	xid  int32
	sent time.Duration
}

type reply struct {
	request
	wire.ReplyHeader
	wire.Decoder
}

// conn is one connection, and the session on it.
type conn struct {
	session
	loop    *loop
	number  uint32 // unique within the loop
	addr    netip.AddrPort
	socket  socket
	state   connState
	timeout time.Duration // as granted

	isNudge bool // is no part of the workload
	onOpen  func(*conn) error
	onLost  func() // nil makes a lost connection fail the loop

	out      []byte // requests not yet written
	partial  []byte // the start of a frame whose end has not come
	pending  []request
	answered int // how many of pending have had their reply
	xid      int32
	lastSent time.Duration

	depth int
	next  func() bool // sends a request, or reports that there are no more

	awaited watch.Event
	onEvent func() // nil unless an event is due
}

// dial starts to open, or resume, a session on the server whose turn it is.
func (l *loop) dial(turn int, s session, onOpen func(*conn) error, onLost func()) *conn {
	l.dialed++
	c := &conn{session: s, loop: l, number: l.dialed, addr: l.addrs[turn%len(l.addrs)], onOpen: onOpen, onLost: onLost, lastSent: l.now}
	hello := wire.ConnectRequest{
		LastZxid: s.zxid, Timeout: int32(sessionTimeout.Milliseconds()),
		Session: s.id, Password: s.password[:], HasReadOnly: true,
	}
	c.out = hello.Append(nil)
	l.conns[c] = struct{}{}
	l.dirty = append(l.dirty, c)
	l.owed++
	var err error
	if c.socket, err = l.network.dial(c); err != nil {
		c.lost(err)
	}
	return c
}

func (c *conn) inFlight() int { return len(c.pending) - c.answered }

// begin starts a request. Append its body to c.out, then call end.
func (c *conn) begin(op wire.Op, r request) (start int) {
	if op == wire.OpPing {
		r.xid = wire.XidPing
	} else {
		c.xid = c.xid&(1<<30-1) + 1 // never wraps into the reserved xids
		r.xid = c.xid
	}
	r.op, r.sent, c.lastSent = op, c.loop.now, c.loop.now
	c.pending = append(c.pending, r)
	c.loop.owed++
	if start = len(c.out); start == 0 {
		c.loop.dirty = append(c.loop.dirty, c)
	}
	c.out = wire.BeginRequest(c.out, r.xid, op)
	return start
}

func (c *conn) end(start int) { c.out = wire.EndFrame(c.out, start) }

// pipeline calls next whenever fewer than depth requests are in flight.
func (c *conn) pipeline(depth int, next func() bool) {
	c.depth, c.next = depth, next
	c.refill()
}

func (c *conn) refill() {
	for c.next != nil && c.inFlight() < c.depth {
		if c.loop.stopping || !c.next() {
			c.next = nil
		}
	}
}

// await makes one event due. Any event that is not due fails the loop.
func (c *conn) await(ev watch.Event, then func()) {
	c.awaited, c.onEvent = ev, then
	c.loop.owed++
}

func (c *conn) flush() {
	if c.state == dropped || len(c.out) == 0 {
		return
	}
	n, err := c.socket.write(c.out)
	if err != nil {
		c.lost(err)
		return
	}
	c.out = c.out[:copy(c.out, c.out[n:])]
}

// lost is called when the connection ends, for whatever reason.
func (c *conn) lost(err error) {
	was := c.state
	c.drop()
	switch {
	case was == leaving || was == dropped:
	case c.onLost != nil:
		c.onLost()
	case was == greeting:
		c.loop.fail(c, fmt.Errorf("no session was opened: %w", err))
	default:
		c.loop.fail(c, fmt.Errorf("the connection was lost: %w", err))
	}
}

// drop closes the socket and forgets what was due on it.
func (c *conn) drop() {
	if c.state == dropped {
		return
	}
	c.loop.owed -= c.inFlight()
	if c.state != serving {
		c.loop.owed--
	}
	if c.onEvent != nil {
		c.loop.owed--
	}
	if c.socket != nil {
		c.socket.close()
	}
	c.state, c.next = dropped, nil
	delete(c.loop.conns, c)
}

// received handles the bytes of one read, and writes the requests that follow.
func (c *conn) received(data []byte) {
	c.loop.tick()
	if len(c.partial) > 0 {
		c.partial = append(c.partial, data...)
		data = c.partial
	}
	for len(data) >= wire.LengthSize {
		size := binary.BigEndian.Uint32(data)
		if size > maxFrame {
			c.loop.fail(c, fmt.Errorf("a reply starts with %q, which is not ZooKeeper's protocol", data[:wire.LengthSize]))
			return
		}
		end := wire.LengthSize + int(size)
		if len(data) < end {
			break
		}
		if err := c.frame(data[wire.LengthSize:end]); err != nil {
			c.loop.fail(c, err)
			return
		}
		data = data[end:]
	}
	c.partial = append(c.partial[:0], data...)
	c.pending, c.answered = c.pending[:copy(c.pending, c.pending[c.answered:])], 0
	c.refill()
	c.loop.flush()
}

func (c *conn) frame(b []byte) error {
	l, r := c.loop, &c.loop.reply
	r.Decoder = wire.NewDecoder(b)
	if c.state == greeting {
		return c.greeted(r)
	}
	r.ReplyHeader = r.Decoder.ReplyHeader()
	if r.Xid != wire.XidPing {
		c.heard()
	}
	if r.Xid == wire.XidEvent {
		return c.event(r)
	}
	if c.inFlight() == 0 {
		return fmt.Errorf("a reply with xid %d answers no request", r.Xid)
	}
	r.request = c.pending[c.answered]
	c.answered++
	l.owed--
	switch {
	case r.Xid != r.xid:
		return fmt.Errorf("a reply has xid %d, but %d is next", r.Xid, r.xid)
	case r.Code != znode.OK && r.Code != r.allow:
		return fmt.Errorf("operation %d was refused: %w", r.op, r.Code)
	case r.Zxid < c.zxid:
		return fmt.Errorf("a reply's zxid went back from %#x to %#x", c.zxid, r.Zxid)
	}
	c.zxid = r.Zxid
	var err error
	if r.handle != nil {
		err = r.handle(c, r)
	}
	if r.Failed() || err == nil && len(r.Rest()) > 0 {
		return fmt.Errorf("the reply to operation %d has the wrong size, %d bytes", r.op, len(b))
	}
	return err
}

func (c *conn) greeted(r *reply) error {
	answer := r.ConnectResponse()
	switch {
	case r.Failed() || len(answer.Password) != wire.PasswordSize:
		return errors.New("the answer to the handshake is malformed")
	case answer.Timeout <= 0 || answer.Session == 0:
		return znode.ErrSessionExpired
	case c.id != 0 && answer.Session != c.id:
		return fmt.Errorf("session %#x was resumed as %#x", c.id, answer.Session)
	}
	c.id, c.password = answer.Session, [wire.PasswordSize]byte(answer.Password)
	c.state, c.timeout = serving, time.Duration(answer.Timeout)*time.Millisecond
	c.loop.owed--
	c.heard()
	return c.onOpen(c)
}

func (c *conn) heard() {
	if !c.isNudge {
		c.loop.heard = c.loop.now
	}
}

func (c *conn) event(r *reply) error {
	kind, _, path := watch.Type(r.Int()), r.Int(), r.Text()
	then := c.onEvent
	if then == nil || c.awaited != (watch.Event{Type: kind, Path: path}) {
		return fmt.Errorf("an event that was not due: %q %v", path, kind)
	}
	c.onEvent = nil
	c.loop.owed--
	then()
	return nil
}
