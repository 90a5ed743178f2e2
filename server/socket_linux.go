package server

import (
	"cmp"
	"io"
	"net"
	"syscall"

	"github.com/roost/roost/internal/socket"
)

// directSocket reads and writes a TCP socket with the fewest system calls and
// wake-ups, which are what bound a client that waits for each reply.
type directSocket struct {
	raw      syscall.RawConn
	tryWrite func([]byte) int
}

func newDirectSocket(conn net.Conn) *directSocket {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	return &directSocket{raw, socket.TryWriter(tcp)}
}

// pump spends the connection's whole life in one RawConn.Read. net.Conn.Read
// must begin with a read that usually finds nothing, because it forgets any
// earlier readiness. Here nothing is forgotten, so after a short read, which
// emptied the socket, we can go straight to waiting.
func (d *directSocket) pump(c *conn) (err error) {
	waitErr := d.raw.Read(func(fd uintptr) (done bool) {
		for {
			space := c.in.space()
			switch n, errno := socket.Receive(fd, space); {
			case errno == syscall.EAGAIN:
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
