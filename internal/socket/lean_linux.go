package socket

import (
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Receive reads what the socket has, or fails with EAGAIN.
func Receive(fd uintptr, b []byte) (int, syscall.Errno) { return transfer(unix.SYS_RECVFROM, fd, b, 0) }

func send(fd uintptr, b []byte) (int, syscall.Errno) {
	return transfer(unix.SYS_SENDTO, fd, b, unix.MSG_NOSIGNAL)
}

func transfer(call, fd uintptr, b []byte, flags uintptr) (int, syscall.Errno) {
	for {
		switch n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0); errno { //nolint:gosec // The kernel stays within len(b).
		case 0:
			return int(n), 0
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// LeanConn returns conn with Read and Write replaced, if it is a TCP connection.
func LeanConn(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return &leanConn{tcp, raw}
		}
	}
	return conn
}

// TryWriter returns a function that writes what conn takes at once, which is
// nothing unless it is a socket. It leaves errors for the Write that must follow
// a short one. One goroutine calls it at a time, and a call allocates nothing.
func TryWriter(conn net.Conn) func([]byte) int {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return writeNothing
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return writeNothing
	}
	var pending []byte
	var written int
	write := func(fd uintptr) bool {
		written, _ = send(fd, pending)
		return true
	}
	return func(b []byte) int {
		pending, written = b, 0
		_ = raw.Write(write)
		pending = nil
		return written
	}
}

type leanConn struct {
	*net.TCPConn
	raw syscall.RawConn
}

func (c *leanConn) Read(b []byte) (n int, err error) {
	if len(b) == 0 {
		return 0, nil
	}
	var errno syscall.Errno
	err = c.raw.Read(func(fd uintptr) bool {
		n, errno = Receive(fd, b)
		return errno != unix.EAGAIN
	})
	if err = c.failure("read", err, errno); err == nil && n == 0 {
		err = io.EOF
	}
	return n, err
}

func (c *leanConn) Write(b []byte) (written int, err error) {
	var errno syscall.Errno
	err = c.raw.Write(func(fd uintptr) bool {
		for errno = 0; errno == 0 && written < len(b); {
			var n int
			n, errno = send(fd, b[written:])
			written += n
		}
		return errno != unix.EAGAIN
	})
	return written, c.failure("write", err, errno)
}

// failure gives errors the shape that net/http knows a lost client by.
func (c *leanConn) failure(op string, waiting error, errno syscall.Errno) error {
	cause := error(errno)
	if wrapped, ok := waiting.(*net.OpError); ok { //nolint:errorlint // RawConn wraps exactly once.
		cause = wrapped.Err
	} else if errno == 0 || waiting != nil {
		return waiting
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: cause}
}
