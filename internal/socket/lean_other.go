//go:build !linux

package socket

import "net"

// LeanConn returns conn as it is.
func LeanConn(conn net.Conn) net.Conn { return conn }

// TryWriter returns a function that writes nothing.
func TryWriter(net.Conn) func([]byte) int { return writeNothing }
