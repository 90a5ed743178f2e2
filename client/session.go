package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Conn is one session. Its calls wait out a reconnect, but never run in another
// session: once this one is over they fail with ErrSessionLost or ErrClosed.
type Conn interface {
	Tree

	// ID is the EphemeralOwner of the nodes that the session creates.
	ID() int64

	// Timeout is the session timeout that the server granted.
	Timeout() time.Duration

	// SafeUntil is a time before which the session cannot expire, even if the
	// servers are never heard from again. While they answer it keeps moving,
	// between 55% and 70% of Timeout ahead.
	SafeUntil() time.Time

	// Context ends when the session does. Its cause wraps ErrSessionLost or
	// ErrClosed.
	Context() context.Context
}

// A session's clock, in percent of its timeout.
//
// The heartbeat is a sync, because a member that is cut off from its leader may
// go on answering pings and reads while the session expires. Even a sync proves
// less than it seems to: a ZooKeeper follower tells the leader which sessions
// it has heard from only every half tick, which is up to 25% of a timeout.
const (
	heartbeatPercent = 12 // from sending one heartbeat to sending the next
	silencePercent   = 40 // an unanswered heartbeat this old ends the link
	safePercent      = 70 // SafeUntil, from sending the last answered heartbeat
	lostPercent      = 90 // the session is given up, from the same moment
)

// closeWriteTime is how long a full socket may hold up Close before another
// connection is tried.
const closeWriteTime = 250 * time.Millisecond

var errSilent = errors.New("the server stopped answering")

// clockStart lets a monotonic time be kept in an atomic integer.
var clockStart = time.Now()

type session struct {
	tree
	ctx     context.Context
	cancel  context.CancelCauseFunc
	watches watchTable

	failFast bool // set only while Connect opens it, by Config.FailFast

	// Set by the first handshake, before the session is shared.
	id       int64
	password []byte

	timeout   atomic.Int64 // a time.Duration; asked for, then granted
	confirmed atomic.Int64 // when the last answered heartbeat was sent, since clockStart
	lastZxid  atomic.Int64 // a server that is behind it must not take the session
	ended     atomic.Bool  // a server has said that the session is over
}

func (c *Client) newSession() *session {
	s := &session{password: make([]byte, 16)}
	s.ctx, s.cancel = context.WithCancelCause(c.ctx)
	s.timeout.Store(int64(c.config.SessionTimeout))
	s.tree = c.tree
	s.pick = func(ctx context.Context) (*link, error) { return c.await(ctx, s) }
	return s
}

func (s *session) ID() int64                { return s.id }
func (s *session) Timeout() time.Duration   { return time.Duration(s.timeout.Load()) }
func (s *session) SafeUntil() time.Time     { return s.after(safePercent) }
func (s *session) Context() context.Context { return s.ctx }

func (s *session) confirm(sent time.Time) { s.confirmed.Store(int64(sent.Sub(clockStart))) }

func (s *session) share(percent time.Duration) time.Duration { return s.Timeout() * percent / 100 }

// after returns the time that is percent of a timeout after the last confirmation.
func (s *session) after(percent time.Duration) time.Time {
	return clockStart.Add(time.Duration(s.confirmed.Load()) + s.share(percent))
}

// keepAlive sends heartbeats on l until it fails or the session ends. It calls
// ready once the session's watches are set on l.
func (s *session) keepAlive(l *link, ready func()) {
	restored := make(chan struct{}, 1)
	go func() {
		if s.watches.restore(l) == nil {
			signal(restored)
		}
	}()
	var sent time.Time // zero unless a heartbeat is unanswered
	timer := time.NewTimer(time.Until(s.after(heartbeatPercent)))
	defer timer.Stop()
	for {
		select {
		case <-restored:
			ready()
		case <-timer.C:
			if !sent.IsZero() {
				l.fail(errSilent)
				return
			}
			sent = time.Now()
			l.send(heartbeatFrame)
			timer.Reset(s.share(silencePercent))
		case <-l.heartbeats:
			s.confirm(sent)
			sent = time.Time{}
			timer.Reset(time.Until(s.after(heartbeatPercent)))
		case <-l.down:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// resume finds the session a new link, or says why it is over.
func (s *session) resume(d *dialer, pass int) (*link, error) {
	ctx, cancel := context.WithDeadline(s.ctx, s.after(lostPercent))
	defer cancel()
	l, err := d.connect(ctx, s, pass)
	if err == nil || errors.Is(err, ErrSessionLost) {
		return l, err
	}
	// Not wrapped: callers would take the deadline for their own, and a refusal
	// for the answer to their call.
	return nil, fmt.Errorf("%w: %s", ErrSessionLost, err.Error())
}

// end has a server close the session, over l if that is still up.
func (s *session) end(ctx context.Context, d *dialer, l *link) error {
	s.lastZxid.Store(0) // any server will do, even one that has lost its data
	for pass := 0; !s.ended.Load(); pass++ {
		if l == nil || l.isDown() {
			var err error
			if l, err = d.connect(ctx, s, pass); errors.Is(err, errExpired) {
				break
			} else if err != nil {
				return fmt.Errorf("%w: %w", ErrCloseUnconfirmed, err)
			}
		}
		// Written here, so that it goes out even if ctx has already ended.
		_ = l.Conn.SetWriteDeadline(time.Now().Add(closeWriteTime)) // if this fails, so does the write
		l.enqueue(closeFrame)
		l.flush()
		select {
		case <-l.down:
		case <-ctx.Done():
		case <-time.After(s.share(silencePercent)):
		}
		l.fail(ErrClosed)
	}
	return nil
}
