//go:build !linux

package server

import (
	"errors"
	"net"
)

// directSocket exists only on Linux. Elsewhere every connection uses net.Conn,
// as in-memory ones do everywhere.
type directSocket struct{}

func newDirectSocket(net.Conn) *directSocket { return nil }

func (*directSocket) tryWrite([]byte) int { return 0 }

func (*directSocket) pump(*conn) error { return errors.ErrUnsupported }
