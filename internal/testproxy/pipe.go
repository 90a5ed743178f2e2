package testproxy

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Op is a kind of request, by its code on the wire.
type Op int32

// The requests that tests look for, and two frames that have no code.
const (
	OpCreate      Op = 15 // the form that package client sends
	OpDelete      Op = 2
	OpExists      Op = 3
	OpGetData     Op = 4
	OpSetData     Op = 5
	OpSync        Op = 9
	OpGetChildren Op = 12
	OpMulti       Op = 14
	OpClose       Op = -11
	OpHandshake   Op = -1000
	OpEvent       Op = -1001
)

// Frame is a request, a reply or a watch event. A reply has its request's fields.
type Frame struct {
	Reply bool // from the server
	Op    Op
	Path  string // for the requests above that start with one, and for events
	Watch bool
}

// Request matches the requests of one kind.
func Request(op Op) func(Frame) bool { return func(f Frame) bool { return !f.Reply && f.Op == op } }

// Reply matches the replies to one kind of request.
func Reply(op Op) func(Frame) bool { return func(f Frame) bool { return f.Reply && f.Op == op } }

// pipe is one client's connection, and ours to the server for it.
type pipe struct {
	client, server net.Conn
	silent         atomic.Bool
	requests       sync.Map // the unanswered Frames, by xid
}

func (c *pipe) close() {
	c.client.Close()
	c.server.Close()
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	var upstream Upstream
	p.locked(func() { upstream = p.upstream })
	server, err := upstream(ctx)
	if err != nil {
		return
	}
	c := &pipe{client: client, server: server}
	defer c.close()
	var m mode
	p.locked(func() {
		m, p.pipes[c] = p.mode, struct{}{}
		c.silent.Store(m == silent)
	})
	defer p.locked(func() { delete(p.pipes, c) })
	if m == refusing {
		return
	}
	var both sync.WaitGroup
	both.Go(func() { p.relay(c, server, client, c.parseReply) })
	p.relay(c, client, server, c.parseRequest)
	both.Wait()
}

func (p *Proxy) relay(c *pipe, from, to net.Conn, parse func(body []byte) Frame) {
	defer func() {
		if !c.silent.Load() {
			to.Close()
		}
	}()
	in := bufio.NewReader(from)
	for first := true; ; first = false {
		raw, err := readFrame(in)
		if err != nil {
			return
		}
		frame := Frame{Reply: from == c.server, Op: OpHandshake}
		if !first {
			frame = parse(raw[4:])
		}
		switch verdict := p.judge(frame); {
		case verdict == Cut:
			c.close()
			return
		case verdict == Pass && !c.silent.Load():
			if _, err := to.Write(raw); err != nil {
				return
			}
		}
	}
}

// readFrame returns a frame with its length. The peers are the tests' own, and
// are trusted to be well formed.
func readFrame(in *bufio.Reader) ([]byte, error) {
	head, err := in.Peek(4)
	if err != nil {
		return nil, err
	}
	raw := make([]byte, 4+intAt(head, 0))
	_, err = io.ReadFull(in, raw)
	return raw, err
}

func (c *pipe) parseRequest(body []byte) Frame {
	frame := Frame{Op: Op(intAt(body, 4))}
	switch frame.Op {
	case OpExists, OpGetData, OpGetChildren:
		frame.Watch = body[len(body)-1] != 0
		fallthrough
	case OpCreate, OpDelete, OpSetData, OpSync:
		frame.Path = stringAt(body, 8)
	}
	c.requests.Store(intAt(body, 0), frame)
	return frame
}

func (c *pipe) parseReply(body []byte) Frame {
	const eventXid, eventPathOffset = -1, 24
	if intAt(body, 0) == eventXid {
		return Frame{Reply: true, Op: OpEvent, Path: stringAt(body, eventPathOffset)}
	}
	request, _ := c.requests.LoadAndDelete(intAt(body, 0))
	frame, _ := request.(Frame)
	frame.Reply = true
	return frame
}

func intAt(b []byte, offset int) int32 { return int32(binary.BigEndian.Uint32(b[offset:])) }

func stringAt(b []byte, offset int) string { return string(b[offset+4:][:intAt(b, offset)]) }
