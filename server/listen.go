package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/roost/roost/internal/certs"
	"github.com/roost/roost/internal/state"
)

func listen(ctx context.Context, addr string) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1} // sessions have pings of their own
	config.SetMultipathTCP(false)             // no client asks for it, and it slows each accept
	listener, err := config.Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for clients: %w", err)
	}
	return listener, nil
}

func (s *Server) acceptClients() {
	if l := s.listener.plain; l != nil {
		s.running.Go(func() { s.accept(l, nil) })
	}
	if l := s.listener.secure; l != nil {
		s.running.Go(func() { s.accept(l, s.TLSConfig()) })
	}
}

func (s *Server) accept(listener net.Listener, secure *tls.Config) {
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely: those in use will free some
			s.noisy.log(slog.LevelError, "cannot accept a connection", slog.Any("error", err))
			time.Sleep(tick)
			continue
		}
		peer := socket.RemoteAddr().(*net.TCPAddr).AddrPort()
		if secure != nil {
			socket = certs.Conn{Conn: tls.Server(&tlsOnly{Conn: socket}, secure)}
		}
		if err := s.admit(socket, netip.AddrPortFrom(peer.Addr().Unmap().WithZone(""), peer.Port())); err != nil && !errors.Is(err, net.ErrClosed) {
			s.noisy.log(slog.LevelWarn, "refused a connection", slog.String("client", peer.String()), slog.Any("reason", err))
		}
	}
}

// Dial returns an in-memory connection to the server, which speaks the same
// protocol as one over TCP and counts as coming from 127.0.0.1.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ours, theirs := net.Pipe()
	if err := s.admit(ours, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0)); err != nil {
		return nil, err
	}
	return theirs, nil
}

// admit serves socket on a goroutine of its own, or closes it.
func (s *Server) admit(socket net.Conn, peer netip.AddrPort) error {
	c := newConn(s, socket, peer)
	if err := s.conns.add(c, &s.cfg); err != nil {
		_ = socket.Close() // nothing was written to it
		return err
	}
	go c.serve()
	return nil
}

// connections is the set of open connections.
type connections struct {
	serving sync.WaitGroup

	mu         sync.Mutex
	byTicket   map[state.Ticket]*conn
	perAddress map[netip.Addr]int
	lastTicket state.Ticket
	closed     bool
	past       traffic // of the connections that have closed
}

func (cs *connections) add(c *conn, cfg *Config) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch limit := cfg.MaxConnectionsPerAddress; {
	case cs.closed:
		return net.ErrClosed
	case len(cs.byTicket) >= cfg.MaxConnections:
		c.srv.meters.hit(limitConnections)
		return fmt.Errorf("the server has its limit of %d connections (maxCnxns)", cfg.MaxConnections)
	case limit > 0 && cs.perAddress[c.peer.Addr()] >= limit:
		c.srv.meters.hit(limitConnectionsPerAddress)
		return fmt.Errorf("that address has its limit of %d connections (maxClientCnxns)", limit)
	case cs.byTicket == nil:
		cs.byTicket, cs.perAddress = map[state.Ticket]*conn{}, map[netip.Addr]int{}
	}
	cs.lastTicket++
	c.ticket = cs.lastTicket
	cs.byTicket[c.ticket] = c
	cs.perAddress[c.peer.Addr()]++
	cs.serving.Add(1)
	return nil
}

func (cs *connections) remove(c *conn, total traffic) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.byTicket, c.ticket)
	if cs.perAddress[c.peer.Addr()]--; cs.perAddress[c.peer.Addr()] == 0 {
		delete(cs.perAddress, c.peer.Addr())
	}
	cs.past.add(total)
}

// get returns nil if the connection has closed.
func (cs *connections) get(ticket state.Ticket) *conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.byTicket[ticket]
}

func (cs *connections) all() []*conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Collect(maps.Values(cs.byTicket))
}

func (cs *connections) abortAll() {
	for _, c := range cs.all() {
		c.abort(nil)
	}
}

// shut ends every connection and refuses new ones.
func (cs *connections) shut() {
	cs.mu.Lock()
	cs.closed = true
	cs.mu.Unlock()
	cs.abortAll()
}
