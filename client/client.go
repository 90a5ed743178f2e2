package client

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/serverlist"
)

// State is how a Client stands with the servers.
type State int

// The states. A client starts Connected.
const (
	// Connected means that a server has taken the session.
	Connected State = iota + 1
	// Suspended means that the connection has failed. The session may live on,
	// and calls wait.
	Suspended
	// Lost means that a server has expired the session, or that none has
	// answered for 90% of its timeout. The client is opening a new one.
	Lost
	// Closed is final.
	Closed
)

func (s State) String() string {
	if s < Connected || s > Closed {
		return "state " + strconv.Itoa(int(s))
	}
	return [...]string{"connected", "suspended", "lost", "closed"}[s-Connected]
}

// steadyLink is how long a connection must last for the next to be tried with
// no pause. It keeps a server that hangs up at once from being hammered.
const steadyLink = 100 * time.Millisecond

// Client is a connection to an ensemble that outlasts its sessions. Its Tree
// methods run in whichever session is open.
type Client struct {
	tree
	config Config
	dialer *dialer
	ctx    context.Context // ends at Close
	cancel context.CancelCauseFunc

	status  atomic.Pointer[status]
	workers sync.WaitGroup
	close   sync.Once

	// The latest session and link. They belong to run until it returns.
	session *session
	link    *link
}

// status is replaced whole at each change of state.
type status struct {
	state    State
	link     *link // nil unless Connected
	replaced chan struct{}
}

// Connect opens a session. It keeps trying the servers until ctx ends, and then
// returns ErrUnreachable. ctx has no effect on the client afterwards.
func Connect(ctx context.Context, config Config) (*Client, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	addresses, chroot, err := serverlist.Parse(config.Servers)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	c := &Client{config: config}
	c.tree = tree{chroot: chroot, acl: config.ACL, maxRequest: config.MaxRequestSize}
	c.pick = func(ctx context.Context) (*link, error) { return c.await(ctx, nil) }
	c.dialer = newDialer(&c.config, addresses)
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.session = c.newSession()
	c.session.failFast = config.FailFast
	if c.link, err = c.dialer.connect(ctx, c.session, 0); err != nil {
		c.cancel(ErrClosed)
		return nil, err
	}
	c.session.failFast = false
	c.enter(Connected, c.link)
	c.workers.Go(c.run)
	return c, nil
}

// State returns the client's state now. Config.OnState reports every change.
func (c *Client) State() State { return c.status.Load().state }

// Conn returns the open session, waiting for a connection if there is none.
func (c *Client) Conn(ctx context.Context) (Conn, error) {
	l, err := c.await(ctx, nil)
	if err != nil {
		return nil, err
	}
	return l.session, nil
}

// Close ends the session, which removes its ephemeral nodes at once. If no
// server can be told before ctx ends or the session times out, it returns
// ErrCloseUnconfirmed. Either way the client is closed, and further calls to
// Close return nil.
func (c *Client) Close(ctx context.Context) (err error) {
	c.close.Do(func() {
		c.cancel(ErrClosed) // first, so that holders stop before their locks pass on
		c.workers.Wait()
		c.session.watches.close(ErrClosed)
		c.enter(Closed, nil)
		ctx, cancel := context.WithDeadline(ctx, c.session.after(100))
		defer cancel()
		err = c.session.end(ctx, c.dialer, c.link)
	})
	return err
}

// await returns a link that is up. If only is set, it must be that session's.
func (c *Client) await(ctx context.Context, only *session) (*link, error) {
	life := c.ctx
	if only != nil {
		life = only.ctx
	}
	for {
		now := c.status.Load()
		// Checked after loading: a session ends before the next one is shown.
		if life.Err() != nil {
			return nil, context.Cause(life)
		}
		if now.link != nil && !now.link.isDown() {
			return now.link, nil
		}
		select {
		case <-now.replaced:
		case <-life.Done():
		case <-ctx.Done():
			return nil, c.dialer.unreachable(ctx.Err())
		}
	}
}

func (c *Client) enter(state State, l *link) {
	old := c.status.Load()
	if old != nil && old.state == state {
		return
	}
	c.status.Store(&status{state, l, make(chan struct{})})
	if old != nil {
		close(old.replaced)
	}
	if l != nil {
		c.config.Logger.Info("connected", "server", l.address,
			"session", fmt.Sprintf("%#x", uint64(l.session.id)), "timeout", l.session.Timeout())
	}
	c.config.OnState(state)
}

// run keeps a session open until Close.
func (c *Client) run() {
	for shortLived := 0; ; {
		s, l, since := c.session, c.link, time.Now()
		s.keepAlive(l, func() { c.enter(Connected, l) })
		if c.ctx.Err() != nil {
			return
		}
		c.config.Logger.Warn("connection lost", "server", l.address, "error", l.reason)
		c.enter(Suspended, nil)
		// Replies that were already buffered still reach their callers. The next
		// server must not be behind those, so the handshake needs their zxids.
		select {
		case <-l.readingDone:
		case <-time.After(time.Until(s.after(lostPercent))): // closing a tunnel need not end its Read
		case <-c.ctx.Done():
		}
		if time.Since(since) >= steadyLink {
			shortLived = 0
		}
		var err error
		c.link, err = s.resume(c.dialer, shortLived)
		shortLived++
		if err != nil && !c.replaceSession(err) {
			return
		}
	}
}

// replaceSession gives up the session and opens another. It returns false if
// the client is closed first.
func (c *Client) replaceSession(reason error) bool {
	if c.ctx.Err() != nil {
		return false
	}
	old := c.session
	old.cancel(reason)
	old.watches.close(reason)
	c.config.Logger.Warn("session lost", "error", reason)
	c.enter(Lost, nil)
	for c.ctx.Err() == nil {
		s := c.newSession()
		l, err := c.dialer.connect(c.ctx, s, 0)
		if err == nil {
			c.session, c.link = s, l
			c.workers.Go(func() { c.bury(old) })
			return true
		}
		s.cancel(err)
		c.config.Logger.Debug("cannot open a session", "error", err)
		sleep(c.ctx, maxRetryPause)
	}
	return false
}

// bury closes a session that we gave up but the servers may still have: one
// that restarts gives every session a full timeout again, and ours would block
// its locks for that long.
func (c *Client) bury(s *session) {
	sleep(c.ctx, time.Until(s.after(100))) // its holders keep all their time to stop
	ctx, cancel := context.WithTimeout(c.ctx, s.Timeout())
	defer cancel()
	if err := s.end(ctx, c.dialer, nil); err != nil {
		c.config.Logger.Debug("leaving a lost session to expire", "error", err)
	}
}
