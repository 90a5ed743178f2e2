//go:build !linux

package socket

import "net"

// Lean returns listener as it is.
func Lean(listener net.Listener) net.Listener { return listener }

// LeanConn returns conn as it is.
func LeanConn(conn net.Conn) net.Conn { return conn }
