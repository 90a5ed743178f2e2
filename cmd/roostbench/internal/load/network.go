package load

import (
	"bytes"
	"context"
	"net"
	"time"
)

// portableNetwork works on any system. Goroutines block on each socket and hand
// their results to the loop, which costs wake-ups that epoll does not.
type portableNetwork struct {
	ready chan func()
}

type portableSocket struct {
	cancel  context.CancelFunc
	writes  chan []byte
	writing bool
}

func newPortableNetwork() (network, error) {
	return &portableNetwork{ready: make(chan func(), 256)}, nil
}

func (n *portableNetwork) dial(c *conn) (socket, error) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &portableSocket{cancel: cancel, writes: make(chan []byte, 1)}
	post := func(job func()) {
		select {
		case n.ready <- func() {
			if ctx.Err() == nil {
				job()
			}
		}:
		case <-ctx.Done():
		}
	}
	go func() {
		tcp, err := new(net.Dialer).DialContext(ctx, "tcp", c.addr.String())
		if err != nil {
			post(func() { c.lost(err) })
			return
		}
		context.AfterFunc(ctx, func() { _ = tcp.Close() })
		go readInto(c, tcp, post)
		for {
			select {
			case b := <-s.writes:
				if _, err := tcp.Write(b); err != nil {
					return // the reader reports it, after the replies that came first
				}
				post(func() { s.writing = false; c.flush() })
			case <-ctx.Done():
				return
			}
		}
	}()
	return s, nil
}

func readInto(c *conn, tcp net.Conn, post func(func())) {
	buf := make([]byte, 16<<10)
	for {
		n, err := tcp.Read(buf)
		if err != nil {
			post(func() { c.lost(err) })
			return
		}
		data := bytes.Clone(buf[:n])
		post(func() { c.received(data) })
	}
}

func (n *portableNetwork) wait(timeout time.Duration) error {
	select {
	case job := <-n.ready:
		job()
		for range len(n.ready) {
			(<-n.ready)()
		}
	case <-time.After(timeout):
	}
	return nil
}

func (*portableNetwork) close() {}

func (s *portableSocket) write(b []byte) (int, error) {
	if s.writing {
		return 0, nil
	}
	s.writing = true
	s.writes <- bytes.Clone(b)
	return len(b), nil
}

func (s *portableSocket) close() { s.cancel() }
