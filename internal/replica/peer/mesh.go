// Package peer connects the members of an ensemble: one authenticated link for
// each pair, which either may dial, and a connection of its own for each snapshot.
//
// After the handshake, a link carries messages, each a 32-bit length and that many bytes.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica/core"
	"github.com/roost/roost/internal/socket"
)

const (
	// maxHandshakes bounds the accepted connections that have not yet authenticated.
	maxHandshakes = 2 * core.MaxMembers
	// streamPatience is how many link timeouts a snapshot may stall; the receiver is syncing it to disk.
	streamPatience = 15
	// complainEvery keeps a lasting fault from flooding the server's log.
	complainEvery = time.Minute
	// maxCauses of one kind of fault are logged in that time.
	maxCauses = 5
)

// Config describes this end of every link.
type Config struct {
	Slot    member.Slot
	Secret  func() ([]byte, error)                                   // asked until the first Listen
	TLS     func() (*tls.Config, error)                              // from Mutual
	Dial    func(ctx context.Context, addr string) (net.Conn, error) // if nil, TCP
	Timeout time.Duration                                            // of a handshake, and of silence on a link
	Logger  *slog.Logger
}

// Handler hears from the Mesh, on many goroutines.
type Handler interface {
	Identity() (id, cluster uint64)
	LinkUp(core.Peer)
	LinkDown(member.Slot)
	Receive(from core.Peer, message []byte)
	// Idle follows each run of Receive calls. It may block, and lend its goroutine to what they caused.
	Idle()
	ReceiveStream(io.Reader) error
}

// Mesh is one member's links. It does nothing until Listen.
type Mesh struct {
	cfg     Config
	handler Handler
	ctx     context.Context
	cancel  context.CancelFunc
	wg      sync.WaitGroup

	events sync.Mutex // keeps LinkUp and LinkDown in the order of the changes to links

	setup       sync.Mutex
	credentials atomic.Pointer[credentials]
	listener    net.Listener
	listenAddr  string

	mu         sync.Mutex
	links      map[member.Slot]*link
	unflushed  []*link
	dialers    map[member.Slot]dialer
	complained map[string]complaints
}

type dialer struct {
	addr string
	stop context.CancelFunc
}

// New returns a Mesh without links.
func New(cfg Config, handler Handler) *Mesh {
	if cfg.Dial == nil {
		cfg.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	m := &Mesh{
		cfg: cfg, handler: handler,
		links: map[member.Slot]*link{}, dialers: map[member.Slot]dialer{}, complained: map[string]complaints{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m
}

// Listen accepts peers at addr, and no longer at an earlier address.
func (m *Mesh) Listen(addr string) error {
	m.setup.Lock()
	defer m.setup.Unlock()
	if err := m.ctx.Err(); err != nil || m.listener != nil && addr == m.listenAddr {
		return err
	}
	if err := m.AllowsListening(m.ctx, addr); err != nil {
		return err
	}
	if err := m.settleCredentials(); err != nil {
		return err
	}
	if m.listener != nil {
		m.listener.Close() // first, since only the host may have changed
		m.listener = nil
	}
	listener, err := new(net.ListenConfig).Listen(m.ctx, "tcp", addr)
	if err != nil {
		return fmt.Errorf("cannot listen for peers: %w", err)
	}
	m.listener, m.listenAddr = listener, addr
	m.cfg.Logger.Info("listening for peers", "address", listener.Addr())
	m.wg.Go(func() { m.accept(listener) })
	return nil
}

func (m *Mesh) accept(listener net.Listener) {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			m.complain("cannot accept a peer", err)
			sleep(m.ctx, m.cfg.Timeout/16)
			continue
		}
		select {
		case handshakes <- struct{}{}:
		default:
			conn.Close()
			continue
		}
		m.wg.Go(func() {
			defer m.closeWithMesh(conn)()
			s, err := m.answer(socket.LeanConn(conn))
			<-handshakes
			switch {
			case err != nil:
				m.complain("refused a peer", fmt.Errorf("%v: %w", conn.RemoteAddr(), err))
			case s.stream:
				m.receiveStream(s)
			default:
				m.serve(s)
			}
		})
	}
}

// closeWithMesh ties conn to the Mesh's life, and returns a function that closes it sooner.
func (m *Mesh) closeWithMesh(conn net.Conn) func() {
	stop := context.AfterFunc(m.ctx, func() { conn.Close() })
	return func() {
		stop()
		conn.Close()
	}
}

// Connect keeps a link to each slot in addrs. Listen must have succeeded once.
// Slots that are left out are no longer dialled, but may still dial this member.
func (m *Mesh) Connect(addrs map[member.Slot]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for slot, d := range m.dialers {
		if addrs[slot] != d.addr {
			d.stop()
			delete(m.dialers, slot)
		}
	}
	for slot, addr := range addrs {
		if _, ok := m.dialers[slot]; !ok && slot != m.cfg.Slot && m.ctx.Err() == nil {
			ctx, stop := context.WithCancel(m.ctx)
			m.dialers[slot] = dialer{addr, stop}
			m.wg.Go(func() { m.keepLinked(ctx, slot, addr) })
		}
	}
}

func (m *Mesh) keepLinked(ctx context.Context, slot member.Slot, addr string) {
	shortest, longest := m.cfg.Timeout/256, m.cfg.Timeout/4
	for pause := shortest; ctx.Err() == nil; pause = min(2*pause, longest) {
		began := time.Now()
		if l := m.link(slot); l != nil {
			select {
			case <-l.closed:
			case <-ctx.Done():
			}
		} else if err := m.dial(ctx, slot, addr, false, m.serve); err != nil {
			m.complain(fmt.Sprintf("cannot reach server.%d", slot), err)
		} else if time.Since(began) > longest {
			pause = shortest
		}
		sleep(ctx, pause)
	}
}

func (m *Mesh) dial(ctx context.Context, slot member.Slot, addr string, stream bool, use func(*session)) error {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Timeout)
	defer cancel()
	if err := m.Allows(ctx, addr); err != nil {
		return err
	}
	conn, err := m.cfg.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer m.closeWithMesh(conn)()
	s, err := m.call(socket.LeanConn(conn), addr, slot, stream)
	if err != nil {
		return fmt.Errorf("%s: %w", addr, err)
	}
	use(s)
	return nil
}

func (m *Mesh) link(slot member.Slot) *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.links[slot]
}

// serve reads a link until it fails or is replaced.
func (m *Mesh) serve(s *session) {
	l := newLink(s)
	if !m.add(l) {
		return
	}
	receive := func(message []byte) { m.handler.Receive(s.peer, message) }
	err := readMessages(patient{s.conn, m.cfg.Timeout}, receive, m.handler.Idle, m.wg.Go)
	s.raw.Close()

	m.events.Lock()
	defer m.events.Unlock()
	defer close(l.closed)
	m.mu.Lock()
	current := m.links[s.peer.Slot] == l
	if current {
		delete(m.links, s.peer.Slot)
	}
	m.mu.Unlock()
	if current && m.ctx.Err() == nil {
		m.cfg.Logger.Debug("lost a peer", "peer", s.peer.Slot, "error", err)
		m.handler.LinkDown(s.peer.Slot)
	}
}

// add applies the same rule at both ends: when two members dial each other at
// once, the connection that the lower slot dialled stays.
func (m *Mesh) add(l *link) bool {
	m.events.Lock()
	defer m.events.Unlock()
	if old := m.link(l.peer.Slot); old != nil {
		if old.peer != l.peer {
			m.complain("refused a peer", fmt.Errorf("two servers claim to be server.%d: %v and %v", l.peer.Slot, old.raw.RemoteAddr(), l.raw.RemoteAddr()))
			return false
		}
		if old.dialler < l.dialler {
			return false
		}
		old.raw.Close()
	}
	m.mu.Lock()
	m.links[l.peer.Slot] = l
	m.mu.Unlock()
	m.handler.LinkUp(l.peer)
	return true
}

// Send queues a message until the next Flush, or drops it if there is no link. It never blocks.
func (m *Mesh) Send(to member.Slot, message []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[to]; l != nil && l.queue(message) {
		m.unflushed = append(m.unflushed, l)
	}
}

// Flush starts writing what is queued. It never waits for a peer.
func (m *Mesh) Flush() {
	var room [8]*link
	m.mu.Lock()
	links := append(room[:0], m.unflushed...)
	clear(m.unflushed)
	m.unflushed = m.unflushed[:0]
	m.mu.Unlock()
	for _, l := range links {
		l.flush()
	}
}

// Stream sends what write produces to a slot's ReceiveStream, and waits until that has succeeded.
func (m *Mesh) Stream(to member.Slot, write func(io.Writer) error) (err error) {
	m.mu.Lock()
	d, ok := m.dialers[to]
	m.mu.Unlock()
	if !ok {
		return fmt.Errorf("server.%d has no address", to)
	}
	dialErr := m.dial(m.ctx, to, d.addr, true, func(s *session) {
		conn := patient{s.conn, streamPatience * m.cfg.Timeout}
		if err = write(conn); err == nil {
			_, err = io.ReadFull(conn, make([]byte, 1))
		}
	})
	return errors.Join(dialErr, err)
}

func (m *Mesh) receiveStream(s *session) {
	conn := patient{s.conn, streamPatience * m.cfg.Timeout}
	err := m.handler.ReceiveStream(conn)
	if err == nil {
		_, err = conn.Write([]byte{1})
	}
	if err != nil {
		m.complain("cannot receive a snapshot", err)
	}
}

// complaints are the causes that have been logged for one kind of fault.
type complaints struct {
	since  time.Time
	causes []string
}

// complain logs each cause once, so that a member that was merely down at first
// does not hide why it is refused later.
func (m *Mesh) complain(what string, err error) {
	cause := err
	for errors.Unwrap(cause) != nil { // the wrappers name ports, which differ each time
		cause = errors.Unwrap(cause)
	}
	m.mu.Lock()
	c := m.complained[what]
	if time.Since(c.since) >= complainEvery {
		c = complaints{since: time.Now()}
	}
	due := len(c.causes) < maxCauses && !slices.Contains(c.causes, cause.Error()) && m.ctx.Err() == nil
	if due {
		m.complained[what] = complaints{c.since, append(c.causes, cause.Error())}
	}
	m.mu.Unlock()
	if due {
		m.cfg.Logger.Warn(what, "error", err)
	}
}

// Close ends every connection and waits for the Handler's calls to return.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.setup.Lock()
	if m.listener != nil {
		m.listener.Close()
	}
	m.setup.Unlock()
	m.wg.Wait()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
