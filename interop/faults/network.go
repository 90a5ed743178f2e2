package faults

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// network carries all traffic between members. A cut link is silent, as a real
// one is: bytes and closes wait, and arrive once it heals.
type network struct {
	t *testing.T

	mu      sync.Mutex
	changed *sync.Cond
	servers []*launch.Server
	cuts    map[link]bool
}

type link struct{ from, to *launch.Server }

func newNetwork(t *testing.T) *network {
	_, err := os.Stat("/proc/net/tcp")
	harness.Need(t, err)
	n := &network{t: t, cuts: map[link]bool{}}
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(n.Heal)
	return n
}

// route is a launch.Options.Route.
func (n *network) route(to *launch.Server, addr string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(n.t, err)
	n.t.Cleanup(func() { listener.Close() })
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Contains(n.servers, to) {
		n.servers = append(n.servers, to)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.carry(conn, to, addr)
		}
	}()
	return listener.Addr().String()
}

func (n *network) carry(in net.Conn, to *launch.Server, addr string) {
	defer in.Close()
	out, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer out.Close()
	from := n.dialer(in)
	if from == nil {
		return // it has died or hung up already
	}
	go n.pump(out, in, link{to, from})
	n.pump(in, out, link{from, to})
}

func (n *network) pump(from, to net.Conn, l link) {
	defer to.Close()
	buf := make([]byte, 64<<10)
	for {
		size, err := from.Read(buf)
		n.mu.Lock()
		for n.cuts[l] {
			n.changed.Wait()
		}
		n.mu.Unlock()
		if _, writeErr := to.Write(buf[:size]); err != nil || writeErr != nil {
			return
		}
	}
}

// dialer finds the member that holds the other end of conn. Members all dial the
// same address for one peer, so only the kernel knows.
func (n *network) dialer(conn net.Conn) *launch.Server {
	port := func(addr net.Addr) string { return fmt.Sprintf(":%04X", addr.(*net.TCPAddr).Port) }
	local, remote := port(conn.RemoteAddr()), port(conn.LocalAddr())
	table, _ := os.ReadFile("/proc/net/tcp") // with no table, there is no match
	for line := range strings.Lines(string(table)) {
		if !strings.Contains(line, local) {
			continue
		}
		if fields := strings.Fields(line); strings.HasSuffix(fields[1], local) && strings.HasSuffix(fields[2], remote) {
			return n.holder("socket:[" + fields[9] + "]")
		}
	}
	return nil
}

func (n *network) holder(socket string) *launch.Server {
	n.mu.Lock()
	servers := n.servers
	n.mu.Unlock()
	for _, s := range servers {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.PID())) // the pattern is well formed
		for _, file := range files {
			if target, _ := os.Readlink(file); target == socket {
				return s
			}
		}
	}
	return nil
}

// Cut silences one direction between two members.
func (n *network) Cut(from, to *launch.Server) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[link{from, to}] = true
}

// Mute stops s from being heard.
func (n *network) Mute(s *launch.Server) {
	for _, other := range n.servers {
		n.Cut(s, other)
	}
}

// Deafen stops s from hearing.
func (n *network) Deafen(s *launch.Server) {
	for _, other := range n.servers {
		n.Cut(other, s)
	}
}

func (n *network) Isolate(s *launch.Server) {
	n.Mute(s)
	n.Deafen(s)
}

func (n *network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
	n.changed.Broadcast()
}
