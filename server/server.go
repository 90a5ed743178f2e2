// Package server is the roost server: ZooKeeper's wire protocol over a
// replicated, durable tree. Start runs one inside any Go program or test.
//
// It promises that
//   - a write is on a majority's disks before it is acknowledged;
//   - a connection's requests take effect, and are answered, in the order sent;
//   - a watch's event arrives before any reply that could show the change;
//   - a session expires no earlier than its timeout;
//   - a client that misbehaves costs only its own connection.
//
// A request's way: one goroutine per connection reads it (input.go). A read is
// answered there and then (read.go). A write is proposed to the replica
// (request.go), which syncs it and calls back to apply it (machine.go). Replies
// and events leave through the connection's outbox (outbox.go).
package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/datadir"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/watch"
)

// Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	hostHandle // leads host.Of to faces

	cfg      Config
	started  time.Time // the origin of the server's monotonic clock
	listener listeners
	replica  *replica.Replica
	noisy    noisyLog
	meters   meters

	clientTLS, peerTLS *tlsFiles // nil unless configured

	// mu is held to read the state, and held exclusively to apply. Replies and
	// events are queued before it is released, which is what orders them.
	// Locks nest in the order mu, conn.mu, watchMu.
	mu    sync.RWMutex
	state *state.State
	lists listCache

	watchMu sync.Mutex // needed with mu's read lock, since readers set watches
	watches watch.Table[*conn]

	conns    connections
	sessions tracker
	lease    lease
	faces    faceHost

	backingUp atomic.Bool

	boot    atomic.Pointer[replica.Boot] // nil while sessions cannot be opened
	ready   chan struct{}
	closing context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	done    chan struct{}
	err     error // set before done is closed
}

// Start opens the data directory and listens for clients. A server that runs
// alone is serving when Start returns; a member of an ensemble serves once it has
// a quorum (see Ready).
func Start(cfg Config) (*Server, error) { return start(cfg, surroundings{listen: listen}) }

// surroundings are what tests replace. Unset, the disk and the peers are real.
type surroundings struct {
	listen   func(ctx context.Context, addr string) (net.Listener, error)
	disk     wal.FS
	dialPeer func(ctx context.Context, addr string) (net.Conn, error)
	maxHeld  int // in place of maxHeldBytes
}

func start(cfg Config, around surroundings) (*Server, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	members, err := cfg.members()
	if err != nil {
		return nil, err
	}
	if err := datadir.CheckImport(cfg.DataDir, cfg.LogDir); err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, started: time.Now(), state: state.New(), ready: make(chan struct{}), done: make(chan struct{})}
	s.noisy.logger, s.faces.Server, s.hostHandle = cfg.Logger, s, host.NewHandle(&s.faces)
	if err := s.openTLS(); err != nil {
		return nil, err
	}
	s.closing, s.stop = context.WithCancel(context.Background())
	if s.listener, err = s.listenForClients(around); err != nil {
		return nil, err
	}
	s.replica, err = replica.Open(replica.Config{
		Dir: cfg.DataDir, LogDir: cfg.LogDir, Level: state.Level, Logger: cfg.Logger,
		Slot: member.Slot(cfg.ID), Members: members, Bootstrap: cfg.Bootstrap,
		Secret: cfg.PeerSecret, ListenOnAllIPs: cfg.ListenOnAllIPs, Tick: tick, ElectionTicks: int((cfg.ElectionTimeout + tick - 1) / tick),
		LoadSecret: cfg.peerSecretFromFile, PeerListen: cfg.PeerListen, Answer: s.faces.answer, DialPeer: around.dialPeer,
		PeerTLS: s.peerTLSConfig(), FS: timedDisk{cmp.Or[wal.FS](around.disk, wal.OS{}), &s.meters.fsync},
	}, &machine{Server: s})
	if err != nil {
		return nil, errors.Join(err, s.listener.Close())
	}
	if err := makeAdminToken(cfg.DataDir); err != nil {
		return nil, errors.Join(err, s.listener.Close(), s.replica.Close())
	}
	if max(len(members), len(s.replica.Status().Membership.Members)) <= 1 {
		select {
		case <-s.ready:
		case <-s.replica.Done():
			return nil, errors.Join(s.replica.Err(), s.listener.Close(), s.replica.Close())
		}
	}
	s.faces.open.Store(true)
	s.acceptClients()
	s.followTLSFiles()
	s.running.Go(s.expireSessions)
	s.running.Go(s.guardLease)
	s.running.Go(s.reap)
	s.running.Go(func() { s.every(heldInterval, func() { s.shed(cmp.Or(around.maxHeld, maxHeldBytes)) }) })
	go s.shutDown()
	return s, nil
}

// Addr returns the address that clients connect to. That is SecureAddr if there is no other.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Ready is closed once the server has begun to serve sessions.
func (s *Server) Ready() <-chan struct{} { return s.ready }

// Done is closed once the server has stopped, by Close or by itself.
func (s *Server) Done() <-chan struct{} { return s.done }

// Err says why the server stopped by itself, as it does when its disk fails. It
// is nil while the server runs and after a clean Close.
func (s *Server) Err() error {
	select {
	case <-s.done:
		return s.err
	default:
		return nil
	}
}

// Close stops the server and releases its data directory. Sessions live on, and
// can be resumed after a restart or on another member.
func (s *Server) Close() error {
	s.stop()
	<-s.done
	return s.err
}

func (s *Server) shutDown() {
	select {
	case <-s.closing.Done():
	case <-s.replica.Done():
		s.stop()
	}
	_ = s.listener.Close() // nothing was written to it
	s.conns.shut()
	if s.err = s.replica.Close(); s.replica.Err() != nil {
		s.err = s.replica.Err()
	}
	s.conns.serving.Wait()
	s.running.Wait()
	close(s.done)
}

// tick is how often deadlines are looked at, and so how late they can be.
const tick = 50 * time.Millisecond

// now is the server's monotonic clock.
func (s *Server) now() time.Duration { return time.Since(s.started) }

// every calls f at each interval until the server closes.
func (s *Server) every(interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-s.closing.Done():
			return
		case <-ticker.C:
			f()
		}
	}
}
