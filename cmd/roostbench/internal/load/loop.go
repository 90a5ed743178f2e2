// Package load puts checked loads on any server that speaks ZooKeeper's protocol.
//
// The generator shares its machine with the server, so it is built to cost
// little: one goroutine serves every connection, a burst of replies costs one
// read, and the requests that replace them cost one write. Because nothing runs
// in parallel, a workload's clients share plain variables, and can check the
// server's answers to one client against its answers to another.
//
// To time a workload: Prepare it, then Start, Measure and Stop for each round,
// then Verify and Close.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/roost/roost/internal/wire"
)

const (
	// sessionTimeout is the longest that a stock server grants.
	sessionTimeout = 40 * time.Second
	// patience is how long a server that owes us something may stay silent.
	patience = 30 * time.Second
	// nudgeAfter is the silence after which a server is nudged. See nudge.
	nudgeAfter = 20 * time.Millisecond
	// maxHandshakes bounds the sessions being opened at once, to stay within
	// the listen backlog of a Java server, which is 50.
	maxHandshakes = 32
	// readSize is the most that one read takes from a socket.
	readSize = 256 << 10
)

// Target is the servers to load: one, or the members of one ensemble.
type Target struct {
	addrs      []netip.AddrPort
	newNetwork func() (network, error)
	patience   time.Duration
}

// Resolve looks up each HOST:PORT once, so that no lookup is ever timed.
func Resolve(servers ...string) (Target, error) {
	if len(servers) == 0 {
		return Target{}, errors.New("no server is named")
	}
	t := Target{newNetwork: newFastestNetwork, patience: patience}
	for _, server := range servers {
		tcp, err := net.ResolveTCPAddr("tcp", server)
		if err != nil {
			return Target{}, fmt.Errorf("server %q: %w", server, err)
		}
		if tcp.IP == nil || tcp.Port == 0 {
			return Target{}, fmt.Errorf("server %q is not of the form HOST:PORT", server)
		}
		addr := tcp.AddrPort()
		t.addrs = append(t.addrs, netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()))
	}
	return t, nil
}

// network moves bytes for a loop, and never blocks it outside wait.
type network interface {
	// dial starts to connect. A failure may also come later, through c.lost.
	dial(c *conn) (socket, error)
	// wait calls received, flush or lost on the connections that are ready.
	wait(timeout time.Duration) error
	close()
}

type socket interface {
	// write takes what it can of b. If that is not all, flush is called later.
	write(b []byte) (int, error)
	close()
}

// loop runs connections until they are owed nothing, or one of them fails.
type loop struct {
	Target
	network network
	conns   map[*conn]struct{}
	dialed  uint32
	dirty   []*conn // have requests to write
	owed    int     // handshakes, replies, events and hang-ups still to come
	err     error   // the first failure; it stops the loop for good
	reply   reply   // the one being handled, kept here so that it is not allocated

	began  time.Time
	now    time.Duration // since began; read once for each burst of replies
	heard  time.Duration // when the server last sent the workload something
	nudged time.Duration // when it was last nudged
	swept  time.Duration // when idle sessions were last pinged

	silenceIsNormal bool   // the server is starting or failing, and is not nudged
	stopping        bool   // workloads finish what they began, and begin nothing
	tally           *Tally // nil while nothing is being measured
}

func (t Target) newLoop() (*loop, error) {
	n, err := t.newNetwork()
	if err != nil {
		return nil, err
	}
	return &loop{Target: t, network: n, conns: map[*conn]struct{}{}, began: time.Now()}, nil
}

// withSessions opens n sessions, calls job, and closes them.
func (t Target) withSessions(ctx context.Context, n int, job func(*loop, []*conn) error) error {
	l, err := t.newLoop()
	if err != nil {
		return err
	}
	conns, err := l.open(ctx, n)
	if err == nil {
		err = job(l, conns)
	}
	return l.finish(ctx, err)
}

func (l *loop) tick() { l.now = time.Since(l.began) }

func (l *loop) fail(c *conn, err error) {
	if l.err == nil {
		l.err = fmt.Errorf("%v: %w", c.addr, err)
	}
}

// completed counts one operation, which began at the given time.
func (l *loop) completed(began time.Duration) {
	if l.tally != nil {
		l.tally.Record(l.now - began)
	}
}

// open opens n sessions, spread over the servers. Each has synced, so it sees
// every write that was acknowledged before.
func (l *loop) open(ctx context.Context, n int) ([]*conn, error) {
	conns := make([]*conn, 0, n)
	var another func()
	another = func() {
		if len(conns) == n || l.stopping {
			return
		}
		conns = append(conns, l.dial(len(conns), session{}, func(c *conn) error {
			c.sync()
			another()
			return nil
		}, nil))
	}
	for range maxHandshakes {
		another()
	}
	err := l.drain(ctx)
	return conns, err
}

// each calls send for 0 to n-1, pipelined over conns, and awaits the replies.
func (l *loop) each(ctx context.Context, conns []*conn, n int, send func(c *conn, i int)) error {
	const depth = 64
	i := 0
	for _, c := range conns {
		c.pipeline(depth, func() bool {
			if i == n || ctx.Err() != nil {
				return false
			}
			send(c, i)
			i++
			return true
		})
	}
	return errors.Join(l.drain(context.WithoutCancel(ctx)), ctx.Err())
}

// drain runs until the server owes nothing.
func (l *loop) drain(ctx context.Context) error {
	l.tick()
	l.heard = l.now
	for l.owed > 0 && l.err == nil {
		if err := l.step(ctx, time.Second); err != nil {
			return err
		}
	}
	return l.err
}

// runFor runs for d.
func (l *loop) runFor(ctx context.Context, d time.Duration) error {
	l.tick()
	for end := l.now + d; l.now < end; {
		if err := l.step(ctx, end-l.now); err != nil {
			return err
		}
	}
	return nil
}

// step waits for the server once, for at most timeout.
func (l *loop) step(ctx context.Context, timeout time.Duration) error {
	if l.flush(); l.err != nil {
		return l.err
	}
	if err := l.network.wait(min(timeout, nudgeAfter)); err != nil {
		return err
	}
	l.tick()
	if l.now-l.swept > time.Second/4 {
		l.pingIdle()
	}
	switch silence := l.now - l.heard; {
	case l.owed == 0:
		l.heard = l.now
	case l.silenceIsNormal:
	case silence > l.patience:
		l.err = cmp.Or(l.err, fmt.Errorf("%v: silent for %v, with replies or events due", l.addrs, l.patience))
	case silence >= nudgeAfter && l.now-l.nudged >= silence/2:
		l.nudge()
	}
	return cmp.Or(l.err, ctx.Err())
}

// nudge opens and closes a session, which is a write on every member. A member
// of ZooKeeper 3.8.0 can miss the wake-up for a commit and sleep until the next
// (ZOOKEEPER-4537), which a lone blocking client would never send.
func (l *loop) nudge() {
	l.nudged = l.now
	l.dial(0, session{}, func(c *conn) error {
		c.closeSession(nil)
		return nil
	}, func() {}).isNudge = true
}

func (l *loop) flush() {
	for i := 0; i < len(l.dirty); i++ { // a failed write can add to the list
		l.dirty[i].flush()
	}
	l.dirty = l.dirty[:0]
}

func (l *loop) pingIdle() {
	l.swept = l.now
	for c := range l.conns {
		if c.state == serving && c.inFlight() == 0 && l.now-c.lastSent > c.timeout/3 {
			c.ping()
		}
	}
}

// finish ends the loop, even if ctx has ended. It closes the sessions, unless
// the server has failed, and returns cause or else its own first error.
func (l *loop) finish(ctx context.Context, cause error) error {
	ctx = context.WithoutCancel(ctx)
	l.stopping = true
	err := l.drain(ctx)
	if err == nil {
		for c := range l.conns {
			c.closeSession(nil)
		}
		err = l.drain(ctx)
	}
	for c := range l.conns {
		c.drop()
	}
	l.network.close()
	if cause != nil {
		return cause
	}
	return err
}

// session is what a client needs to resume on a new connection. The zero value
// asks for a new one.
type session struct {
	id       int64
	password [wire.PasswordSize]byte
	zxid     int64 // the newest that a reply has carried
}
