package server

import (
	"errors"
	"sync/atomic"
	"time"
)

// A member that is cut off must not keep its clients confident while the majority
// expires their sessions. Closing their sockets is not enough, since the close can
// be lost too. With T a session's timeout:
//
//  1. The replica confirms contact with a leader as of some moment. No leader
//     expires this member's sessions until T after it.
//  2. We write nothing to a client later than T/3 after that moment.
//  3. A client gives up 2T/3 after the last byte that it received.
//
// So the client knows first. An election shorter than T/3 costs it only a pause.

// quorumLost is the age of the lease at which handshakes are refused, so that
// their clients move on.
const quorumLost = time.Second

type lease struct {
	lastAlone atomic.Int64 // a server that grows into an ensemble starts from here
	held      atomic.Bool  // some connection has output that waits for a renewal
}

// leaseAge returns how long ago this member was last sure of a quorum.
func (s *Server) leaseAge(now time.Duration) time.Duration {
	if s.replica.Alone() {
		return 0
	}
	const never = -1000 * time.Hour
	since := max(s.replica.Confirmed().Sub(s.started), never)
	if alone := s.lease.lastAlone.Load(); alone > 0 {
		since = max(since, time.Duration(alone))
	}
	return now - since
}

func (s *Server) maySend(timeout, now time.Duration) bool {
	if s.leaseAge(now) <= timeout/3 {
		return true
	}
	s.lease.held.Store(true)
	return false
}

// hasQuorum reports whether sessions can be opened.
func (s *Server) hasQuorum() bool { return s.boot.Load() != nil && s.leaseAge(s.now()) <= quorumLost }

// servesReadOnly reports whether a member with no quorum has a tree to offer,
// and has waited long enough since it started.
func (s *Server) servesReadOnly() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.cfg.ReadOnly && s.state.Zxid() > 0 && s.now() > quorumLost
}

// guardLease sends held output when the lease is renewed, and closes the
// connections that cannot go on.
func (s *Server) guardLease() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for troubled := false; ; {
		before := s.now()
		if s.replica.Alone() {
			s.lease.lastAlone.Store(int64(before))
		}
		since := before - s.leaseAge(before)
		select {
		case <-s.closing.Done():
			return
		case <-ticker.C:
		case <-s.replica.Renewed():
		}
		now := s.now()
		age := s.leaseAge(now)
		// A gap counts even if it is over: this process may have been frozen through it.
		gap := now - since
		if s.replica.Alone() {
			gap = 0
		}
		was := troubled
		troubled = gap > min(quorumLost, s.cfg.MinSessionTimeout/3) || s.boot.Load() == nil
		if s.lease.held.Swap(false) || troubled || was {
			quorum := s.hasQuorum()
			for _, c := range s.conns.all() {
				troubled = c.review(now, age, gap, quorum) || troubled
			}
		}
	}
}

// review closes the connection or sends what it holds, as the lease allows. It
// reports whether the connection is read-only.
func (c *conn) review(now, age, gap time.Duration, quorum bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.session == nil:
		if c.waiting && c.out.isEmpty() && age > quorumLost {
			c.abortLocked(nil) // its handshake is in the log, which is not moving
		}
	case c.readOnly:
		if quorum || now-c.session.lastHeard() > c.session.Timeout {
			c.abortLocked(nil)
		}
	case c.settles && age > quorumLost:
		c.abortLocked(nil) // it would rather reconnect and read than wait
	case gap > c.session.Timeout*2/3:
		c.abortLocked(errors.New("this member has lost contact with the majority"))
	}
	c.flushLocked()
	return c.readOnly
}
