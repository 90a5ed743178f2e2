package launch

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReservedPortsAreFreeToListenOnButNotToClaim(t *testing.T) {
	ports, err := ReservePorts(3)
	require.NoError(t, err)
	defer ports.Release()

	for port := ports.First; port < ports.First+3; port++ {
		require.Error(t, (&Ports{First: port}).claim(1))
		listener, err := net.Listen("tcp", loopback(port))
		require.NoError(t, err)
		listener.Close()
	}
}
