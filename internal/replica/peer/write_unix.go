//go:build unix

package peer

import (
	"net"
	"syscall"
)

// writeWithoutWaiting returns a function that writes as much as conn takes at
// once. It reports an error as nothing written: an ordinary Write will meet it too.
func writeWithoutWaiting(conn net.Conn) func([]byte) int {
	var raw syscall.RawConn
	if tcp, ok := conn.(*net.TCPConn); ok {
		raw, _ = tcp.SyscallConn()
	}
	if raw == nil {
		return func([]byte) int { return 0 }
	}
	var data []byte
	var n int
	write := func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(p []byte) int {
		data, n = p, 0
		_ = raw.Write(write)
		data = nil
		return max(n, 0)
	}
}
