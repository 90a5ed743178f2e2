package server

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/sasl"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// conn is one client connection. Its reader is the goroutine that runs serve;
// the applier is the one that runs the machine.
type conn struct {
	srv    *Server
	socket net.Conn
	direct *directSocket // nil unless socket can be used without blocking
	peer   netip.AddrPort
	ticket state.Ticket
	opened time.Duration

	// The reader's own.
	in            inbox
	boot          replica.Boot
	sender        state.Sender
	staged        *buffer // writes read but not yet proposed
	reading       bool    // it holds srv.mu's read lock and mu
	admitted      int64   // requests handed to the applier, ever
	admittedBytes int     // their size, since the last time that none was left
	received      int64   // requests not yet added to traffic
	latest        lastRequest
	tally         tally
	burstEnded    bool // latest is the last of its burst, and has been handled
	exchange      *sasl.Exchange

	// The reader changes these under srv.mu's read lock.
	standing
	watcher watch.Watcher[*conn] // and under srv.watchMu

	dirty  bool // the applier's own: it has queued output and must flush
	keptUp bool // the applier's own: its outbox had room when it became dirty

	finished atomic.Int64 // how many of the admitted requests have been answered
	stalled  atomic.Bool  // the reader is waiting for the server, not for the client
	closed   atomic.Bool  // set under mu

	mu       sync.Mutex
	changed  sync.Cond // the reader waits here
	waiting  bool
	fault    error    // why the server closed the connection, if that is worth logging
	session  *tracked // nil until the handshake succeeds; the reader needs no lock after that
	outcome  state.Outcome
	readOnly bool // the session exists only on this connection
	settles  bool // the client would settle for read-only mode
	leaving  bool // it has asked to close its session
	parked   parkedReads
	out      outbox
	traffic  traffic
	last     lastRequest
	timed    lastRequest // arrived is 0 unless its reply is awaited
}

// lastRequest is what the cons command shows of a connection's latest request.
type lastRequest struct {
	op       wire.Op
	xid      int32
	arrived  time.Duration
	admitted int64
}

// errClosed ends the reader once the connection has nothing more to do.
var errClosed = errors.New("connection closed")

func newConn(s *Server, socket net.Conn, peer netip.AddrPort) *conn {
	c := &conn{srv: s, socket: socket, direct: newDirectSocket(socket), peer: peer, opened: s.now()}
	c.changed.L, c.watcher.Owner = &c.mu, c
	c.standing = newStanding(&s.cfg)
	c.addIdentity(znode.Identity{Scheme: znode.SchemeIP, ID: peer.Addr().String()})
	// Set here, before anyone can abort: that works by moving the deadline.
	_ = socket.SetReadDeadline(time.Now().Add(handshakeTimeout)) // fails only if closed, which reading finds
	return c
}

func (c *conn) serve() {
	defer c.srv.conns.serving.Done()
	err := c.pump()
	if timeout := net.Error(nil); errors.As(err, &timeout) && timeout.Timeout() {
		c.abort(errors.New("it did not finish its handshake in time")) // no effect after another abort
	}
	c.abort(nil)
	_ = c.socket.Close() // the client retries whatever it got no reply to
	c.in.release()

	c.srv.mu.RLock()
	c.srv.watchMu.Lock()
	c.srv.watches.RemoveAll(&c.watcher)
	c.srv.watchMu.Unlock()
	c.srv.mu.RUnlock()

	c.mu.Lock()
	fault, total := c.fault, c.traffic
	c.mu.Unlock()
	c.srv.conns.remove(c, total)
	c.tally.moveTo(&c.srv.meters)
	if fault != nil {
		c.srv.meters.faults.Add(1)
		c.srv.noisy.log(slog.LevelWarn, "closed a connection", slog.String("client", c.peer.String()), slog.Any("reason", fault))
	}
}

// abort ends the connection at once, dropping its output. The session lives on.
// A fault that is not nil is logged. It never blocks.
func (c *conn) abort(fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abortLocked(fault)
}

func (c *conn) abortLocked(fault error) {
	if c.closed.Swap(true) {
		return
	}
	c.fault, c.parked, c.out.queued = fault, parkedReads{}, nil
	// Closing the socket here would wait for the reader, which may be waiting for us.
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // fails only if already closed
	c.changed.Broadcast()
}

// await blocks the reader until ready, which is called under mu, holds. It
// returns errClosed if the connection ends first.
func (c *conn) await(ready func() bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed.Load() {
		if ready() {
			return nil
		}
		c.waiting = true
		c.changed.Wait()
		c.waiting = false
	}
	return errClosed
}

// finish sends all that the connection is owed, and ends it.
func (c *conn) finish(fault error) error {
	if c.drain() == nil && c.await(c.out.isEmpty) == nil {
		c.abort(fault)
	}
	return errClosed
}
