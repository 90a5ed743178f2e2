package server

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/roost/roost/internal/certs"
	"github.com/roost/roost/internal/wire"
)

// inbox holds the bytes that have been read and are not yet a whole frame.
type inbox struct {
	buf     *buffer
	spare   []byte       // the start of a frame, kept while buf is lent elsewhere
	partial atomic.Int32 // the bytes held for a frame that waits for its end, for other goroutines to see
}

// space returns where to read to. It grows with what has arrived, never with
// what a frame claims, and not far past that frame's end.
func (in *inbox) space() []byte {
	if in.buf == nil {
		in.buf = borrowBuffer()
		in.buf.b, in.spare = append(in.buf.b, in.spare...), nil
	}
	b := in.buf.b
	if len(b) == cap(b) {
		frameEnd := wire.LengthSize + int(binary.BigEndian.Uint32(b))
		b = append(make([]byte, 0, min(2*len(b), frameEnd+bufferSize)), b...)
		in.buf.b = b
	}
	return b[len(b):cap(b)]
}

// keep leaves the start of a frame in the buffer. That is at least half full if it
// grew for this frame, but one byte can hold on to all that an earlier frame took.
func (in *inbox) keep(start []byte) {
	held := len(start)
	if held > 0 {
		held = max(held, cap(start)/2)
	}
	in.buf.b = start
	in.partial.Store(int32(held))
}

func (in *inbox) isEmpty() bool { return len(in.buf.b) == 0 }

// rest gives the buffer up before a wait, unless it holds much.
func (in *inbox) rest() {
	if b := in.buf.b; len(b) <= bufferSize/16 {
		in.spare = append([]byte(nil), b...)
		in.partial.Store(int32(len(b)))
		in.release()
	}
}

func (in *inbox) release() {
	if in.buf != nil {
		in.buf.release()
		in.buf = nil
	}
}

// pump reads and handles requests until the connection ends.
func (c *conn) pump() error {
	if c.direct != nil {
		return c.direct.pump(c)
	}
	socket, secure := c.socket.(certs.Conn)
	if secure {
		if err := c.secureHandshake(socket); err != nil {
			return err
		}
	}
	for first := make([]byte, 1); ; {
		// TLS keeps the rest of a record, so an idle connection can wait without a buffer.
		if secure && (c.in.buf == nil || c.in.isEmpty()) {
			c.in.release()
			if _, err := io.ReadFull(socket, first); err != nil {
				return err
			}
			c.in.spare = first
		}
		n, err := c.socket.Read(c.in.space())
		if n > 0 {
			if err := c.arrived(n); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
}

// arrived handles the frames that are whole, now that n more bytes are in the
// inbox. However many they are, they cost one proposal and one write.
func (c *conn) arrived(n int) error {
	all := c.in.buf.b[:len(c.in.buf.b)+n]
	c.latest.arrived = c.srv.now()
	if c.session != nil {
		c.session.heardAt(c.latest.arrived)
	}
	rest, err := c.handleFrames(all)
	if err == nil {
		c.burstEnded = len(rest) < len(all)
		err = c.yield()
	}
	if len(rest) < len(all) {
		copy(all, rest)
	}
	c.in.keep(all[:len(rest)])
	return err
}

func (c *conn) handleFrames(b []byte) (rest []byte, err error) {
	for len(b) >= wire.LengthSize {
		size, limit := int64(int32(binary.BigEndian.Uint32(b))), c.srv.cfg.MaxRequestBytes
		if c.sender.Session == 0 {
			if word := words[string(b[:wire.LengthSize])]; word != nil {
				return nil, c.answerWord(string(b[:wire.LengthSize]), word)
			}
			limit = maxHandshakeBytes
		}
		if size < 0 || size > int64(limit) {
			return nil, c.finish(c.badLength(b[:wire.LengthSize], size))
		}
		end := wire.LengthSize + int(size)
		if end > len(b) {
			break
		}
		c.received++
		if c.sender.Session == 0 {
			c.tally.count(opConnect)
			err = c.handshake(b[wire.LengthSize:end])
		} else {
			err = c.handle(b[:end])
		}
		if err != nil {
			return nil, err
		}
		b = b[end:]
	}
	return b, nil
}

func (c *conn) badLength(start []byte, size int64) error {
	if c.sender.Session == 0 && start[0] == tlsHello && start[1] == 3 {
		return errors.New("it speaks TLS, and this is not the secure port")
	}
	if c.sender.Session == 0 {
		return fmt.Errorf("it began with %q, which is neither ZooKeeper's handshake nor a four-letter word", start)
	}
	c.srv.meters.hit(limitRequestSize)
	return fmt.Errorf("it sent a request of %d bytes, and the limit is %d (jute.maxbuffer)", size, c.srv.cfg.MaxRequestBytes)
}
