//go:build !unix

package peer

import "net"

// writeWithoutWaiting leaves all writing to a goroutine, as sockets here have no such mode.
func writeWithoutWaiting(net.Conn) func([]byte) int { return func([]byte) int { return 0 } }
