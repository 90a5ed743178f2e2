// Package socket reads and writes TCP sockets without telling Go's scheduler.
//
// The sockets never block, yet each ordinary system call wakes the runtime's
// monitor thread in case it does. On a server that is mostly idle, that costs more
// than a small request. Only Linux has the shortcut.
package socket

import "net"

// Lean returns a listener whose connections have been through LeanConn.
func Lean(listener net.Listener) net.Listener { return leanListener{listener} }

type leanListener struct{ net.Listener }

func (l leanListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return LeanConn(conn), err
}

func writeNothing([]byte) int { return 0 }
