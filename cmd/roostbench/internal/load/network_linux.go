package load

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// epoll serves all sockets from the loop's own goroutine, so a blocking request
// costs one write, one read and a share of one epoll_wait. The sockets are not
// package net's: the runtime's poller would wake a thread for every reply.
type epoll struct {
	fd      int
	sockets map[int32]*epollSocket
	events  [256]unix.EpollEvent
	buf     [readSize]byte
}

type epollSocket struct {
	epoll   *epoll
	conn    *conn
	fd      int
	blocked bool // is registered for room to write
}

func newFastestNetwork() (network, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	return &epoll{fd: fd, sockets: map[int32]*epollSocket{}}, nil
}

func (e *epoll) dial(c *conn) (socket, error) {
	ip, port := c.addr.Addr(), int(c.addr.Port())
	family, to := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: ip.As16(), Port: port})
	if ip.Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	s := &epollSocket{epoll: e, conn: c, fd: fd}
	if err = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1); err == nil {
		err = unix.Connect(fd, to)
	}
	if err == nil || errors.Is(err, unix.EINPROGRESS) {
		err = s.register(unix.EPOLL_CTL_ADD)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	e.sockets[int32(fd)] = s
	return s, nil
}

func (e *epoll) wait(timeout time.Duration) error {
	n, err := unix.EpollWait(e.fd, e.events[:], int((timeout + time.Millisecond - 1).Milliseconds()))
	if err != nil && !again(err) {
		return os.NewSyscallError("epoll_wait", err)
	}
	for _, ev := range e.events[:max(n, 0)] {
		s := e.sockets[ev.Fd]
		switch {
		case s == nil: // closed earlier in this batch
		case ev.Events == unix.EPOLLOUT:
			s.conn.flush()
		default:
			s.read()
		}
	}
	return nil
}

func (e *epoll) close() { _ = unix.Close(e.fd) }

func (s *epollSocket) register(op int) error {
	ev := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(s.fd)}
	if s.blocked {
		ev.Events |= unix.EPOLLOUT
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.epoll.fd, op, s.fd, &ev))
}

// read reads once. If more is waiting, the next wait says so.
func (s *epollSocket) read() {
	switch n, err := unix.Read(s.fd, s.epoll.buf[:]); {
	case n > 0:
		s.conn.received(s.epoll.buf[:n])
	case err == nil:
		s.conn.lost(io.EOF)
	case !again(err):
		s.conn.lost(err)
	}
}

func (s *epollSocket) write(b []byte) (int, error) {
	n, err := unix.Write(s.fd, b)
	if err != nil && !again(err) {
		return 0, err
	}
	n = max(n, 0)
	if blocked := n < len(b); blocked != s.blocked {
		s.blocked = blocked
		return n, s.register(unix.EPOLL_CTL_MOD)
	}
	return n, nil
}

func (s *epollSocket) close() {
	delete(s.epoll.sockets, int32(s.fd))
	_ = unix.Close(s.fd)
}

func again(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }
