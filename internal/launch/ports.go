package launch

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
)

const host = "127.0.0.1"

// Ports come from below the range that kernels use for outgoing connections and
// for port 0, so a stopped server's ports are still free when it starts again.
const lowestPort, highestPort = 10000, 32000

// Ports is a run of free loopback TCP ports.
//
// Each is claimed by holding the UDP port of the same number. That keeps other
// users of this package off it, in any process, and ends when this process does.
type Ports struct {
	First  int
	claims []net.PacketConn
}

// ReservePorts claims n consecutive ports until Release is called.
func ReservePorts(n int) (*Ports, error) {
	var err error
	for range 200 {
		p := &Ports{First: lowestPort + rand.IntN(highestPort-lowestPort-n)} //nolint:gosec // Only to spread the claims.
		if err = p.claim(n); err == nil {
			return p, nil
		}
		p.Release()
	}
	return nil, fmt.Errorf("cannot find %d free ports in a row: %w", n, err)
}

func (p *Ports) claim(n int) error {
	for port := p.First; port < p.First+n; port++ {
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			return err
		}
		p.claims = append(p.claims, claim)
		probe, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return err
		}
		probe.Close()
	}
	return nil
}

// Release frees the ports.
func (p *Ports) Release() {
	for _, claim := range p.claims {
		claim.Close()
	}
	p.claims = nil
}

func loopback(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }
