package server

import (
	"cmp"
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// directSocket reads and writes a TCP socket with the fewest system calls and
// wake-ups, which are what bound a client that waits for each reply.
type directSocket struct {
	raw syscall.RawConn

	// The state of tryWrite, kept here so that a call allocates nothing.
	pending []byte
	written int
	write   func(fd uintptr) bool
}

func newDirectSocket(socket net.Conn) *directSocket {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	d := &directSocket{raw: raw}
	d.write = func(fd uintptr) bool {
		d.written, _ = transfer(unix.SYS_SENDTO, fd, d.pending, unix.MSG_NOSIGNAL)
		return true
	}
	return d
}

// transfer never blocks, so it need not tell the scheduler that it might.
func transfer(call, fd uintptr, b []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0) //nolint:gosec // The kernel stays within len(b).
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// tryWrite writes what the socket will take at once. Errors are left for the
// blocking write that follows a short one. One goroutine calls it at a time.
func (d *directSocket) tryWrite(b []byte) int {
	d.pending, d.written = b, 0
	_ = d.raw.Write(d.write)
	d.pending = nil
	return d.written
}

// pump spends the connection's whole life in one RawConn.Read. net.Conn.Read
// must begin with a read that usually finds nothing, because it forgets any
// earlier readiness. Here nothing is forgotten, so after a short read, which
// emptied the socket, we can go straight to waiting.
func (d *directSocket) pump(c *conn) (err error) {
	waitErr := d.raw.Read(func(fd uintptr) (done bool) {
		for {
			space := c.in.space()
			switch n, errno := transfer(unix.SYS_RECVFROM, fd, space, 0); {
			case errno == unix.EINTR:
				continue
			case errno == unix.EAGAIN:
			case errno != 0:
				err = errno
			case n == 0:
				err = io.EOF
			default:
				// A close that came with these bytes raises no readiness of its own. Our
				// reply will bring it to light; with half a frame there is none, so look.
				if err = c.arrived(n); err == nil && (n == len(space) || !c.in.isEmpty()) {
					continue
				}
			}
			c.in.rest()
			return err != nil
		}
	})
	return cmp.Or(err, waitErr)
}
