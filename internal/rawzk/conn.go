// Package rawzk is a bare ZooKeeper-protocol client for tests. It sends exactly
// what it is told to, and shows replies and events in the order that they came.
// It never pings, retries or reconnects.
package rawzk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/roost/roost/internal/wire"
)

// ErrExpired is a server's answer to resuming a session that it does not have.
var ErrExpired = errors.New("the session has expired")

// maxFrameBytes refuses a length that can only come from a garbled stream.
const maxFrameBytes = 256 << 20

// Conn is one connection. One goroutine may send while another receives.
type Conn struct {
	// Conn is the socket, for writing malformed bytes. Closing it leaves the session open.
	net.Conn
	// Session is the server's answer to the handshake.
	Session wire.ConnectResponse
	// LastZxid is the highest zxid in any reply so far.
	LastZxid int64
	// Patience bounds each Send and Receive. It starts at 30 s.
	Patience time.Duration

	in     *bufio.Reader
	xid    int32
	events []Reply
}

// Dial opens a new session.
func Dial(addr string, timeout time.Duration) (*Conn, error) {
	return Connect(addr, wire.ConnectRequest{
		Timeout: int32(timeout.Milliseconds()), Password: make([]byte, wire.PasswordSize), HasReadOnly: true,
	})
}

// Resume returns a new connection to c's session. It leaves c open.
func (c *Conn) Resume(addr string) (*Conn, error) {
	return Connect(addr, wire.ConnectRequest{
		LastZxid: c.LastZxid, Timeout: c.Session.Timeout, Session: c.Session.Session, Password: c.Session.Password, HasReadOnly: true,
	})
}

// Connect sends any handshake. It fails with ErrExpired if the server says so.
func Connect(addr string, hello wire.ConnectRequest) (*Conn, error) {
	return ConnectWithin(addr, hello, 30*time.Second)
}

// ConnectWithin is Connect with the given Patience from the start.
func ConnectWithin(addr string, hello wire.ConnectRequest, patience time.Duration) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	return Handshake(socket, hello, patience)
}

// Handshake is ConnectWithin over a socket that is already open.
func Handshake(socket net.Conn, hello wire.ConnectRequest, patience time.Duration) (*Conn, error) {
	c := &Conn{Conn: socket, LastZxid: hello.LastZxid, Patience: patience, in: bufio.NewReader(socket)}
	if err := c.handshake(&hello); err != nil {
		socket.Close()
		return nil, fmt.Errorf("handshake with %s: %w", socket.RemoteAddr(), err)
	}
	return c, nil
}

func (c *Conn) handshake(hello *wire.ConnectRequest) error {
	if err := c.write(hello.Append(nil)); err != nil {
		return err
	}
	frame, err := c.readFrame()
	if err != nil {
		return err
	}
	d := wire.NewDecoder(frame)
	switch c.Session = d.ConnectResponse(); {
	case d.Failed() || len(d.Rest()) > 0:
		return fmt.Errorf("malformed answer %x", frame)
	case c.Session.Session == 0:
		return ErrExpired
	}
	return nil
}

// Send writes the requests in one burst. Their xids count up from 1, except
// where the protocol fixes one.
func (c *Conn) Send(requests ...Request) error {
	var b []byte
	for _, r := range requests {
		start := len(b)
		b = wire.EndFrame(append(wire.BeginRequest(b, c.nextXid(r.Op), r.Op), r.Body...), start)
	}
	return c.write(b)
}

func (c *Conn) nextXid(op wire.Op) int32 {
	switch op {
	case wire.OpPing:
		return wire.XidPing
	case wire.OpAuth:
		return wire.XidAuth
	case wire.OpSetWatches, wire.OpSetWatches2:
		return wire.XidSetWatches
	}
	c.xid++
	return c.xid
}

// Receive returns the next reply or event on the wire.
func (c *Conn) Receive() (Reply, error) {
	frame, err := c.readFrame()
	if err != nil {
		return Reply{}, err
	}
	d := wire.NewDecoder(frame)
	r := Reply{ReplyHeader: d.ReplyHeader(), Body: d.Rest()}
	if d.Failed() {
		return r, fmt.Errorf("malformed reply %x", frame)
	}
	if !r.IsEvent() {
		c.LastZxid = max(c.LastZxid, r.Zxid)
	}
	return r, nil
}

// Call sends a request and returns the next reply, keeping the events before it
// for NextEvent. If the server refuses, the error is the reply's znode.Error.
func (c *Conn) Call(request Request) (Reply, error) {
	if err := c.Send(request); err != nil {
		return Reply{}, err
	}
	return c.NextReply()
}

// NextReply is the second half of Call.
func (c *Conn) NextReply() (Reply, error) {
	for {
		r, err := c.Receive()
		if err != nil {
			return r, err
		}
		if !r.IsEvent() {
			return r, r.Err()
		}
		c.events = append(c.events, r)
	}
}

// NextEvent returns the oldest event that Call has kept, or else waits for one.
// It fails if a reply comes first.
func (c *Conn) NextEvent() (Reply, error) {
	if len(c.events) > 0 {
		r := c.events[0]
		c.events = c.events[1:]
		return r, nil
	}
	r, err := c.Receive()
	if err == nil && !r.IsEvent() {
		err = fmt.Errorf("got the reply to xid %d, not an event", r.Xid)
	}
	return r, err
}

func (c *Conn) write(b []byte) error {
	if err := c.SetWriteDeadline(time.Now().Add(c.Patience)); err != nil {
		return err
	}
	_, err := c.Write(b)
	return err
}

func (c *Conn) readFrame() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.Patience)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c.in, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxFrameBytes {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrameBytes)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.in, frame)
	return frame, err
}
