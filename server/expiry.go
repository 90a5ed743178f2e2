package server

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

// The member that a session last connected to is the one that hears its pings, so
// that member decides when it expires, and pings never cross the network. The
// leader expires only the sessions of a member that has itself gone silent.

const (
	// A pause of pauseLimit, in this process or in its contact with the quorum,
	// gives every session a full timeout again: its client may have been unheard.
	pauseLimit = time.Second
	// While the lease is older than shakyLease an election may be under way, and
	// expiries wait.
	shakyLease = 500 * time.Millisecond
	// contactSlack allows for a client that was heard after its member last was.
	contactSlack = 2 * tick
)

// tracked is a session with what this member knows of its liveness.
type tracked struct {
	session.Session
	heard atomic.Int64 // by the server's clock

	// These are guarded by tracker.mu.
	conn     *conn // its latest connection, if that is to this process
	expiring bool
	ended    chan struct{} // made only if someone waits
}

func (t *tracked) heardAt(now time.Duration) { t.heard.Store(int64(now)) }

func (t *tracked) lastHeard() time.Duration { return time.Duration(t.heard.Load()) }

// tracker follows every session of the service. Its mutex nests inside all others.
type tracker struct {
	mu        sync.Mutex
	byID      map[session.ID]*tracked
	deadlines session.Deadlines // when to look again; pings do not move them
	pardoned  time.Duration     // every session counts as heard then
}

// track notes a session's new generation, and returns its last connection here.
func (tr *tracker) track(s session.Session, now time.Duration) (old *conn) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	t := &tracked{Session: s}
	t.heardAt(now)
	if was := tr.byID[s.ID]; was != nil {
		old = was.conn
		was.finish()
	} else if tr.byID == nil {
		tr.byID = map[session.ID]*tracked{}
	}
	tr.byID[s.ID] = t
	tr.deadlines.Set(s.ID, now+s.Timeout)
	return old
}

func (t *tracked) finish() {
	if t.ended != nil {
		close(t.ended)
	}
}

func (tr *tracker) bind(id session.ID, c *conn) *tracked {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.byID[id].conn = c
	return tr.byID[id]
}

// forget returns the session's connection here, and whether we asked for its expiry.
func (tr *tracker) forget(id session.ID) (_ *conn, expiring bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	t := tr.byID[id]
	t.finish()
	delete(tr.byID, id)
	tr.deadlines.Remove(id)
	return t.conn, t.expiring
}

func (tr *tracker) reset(sessions []session.Session, now time.Duration) {
	tr.mu.Lock()
	for _, t := range tr.byID {
		t.finish()
	}
	tr.byID, tr.deadlines = nil, session.Deadlines{}
	tr.mu.Unlock()
	for _, s := range sessions {
		tr.track(s, now)
	}
}

func (tr *tracker) pardon(now time.Duration) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.pardoned = now
}

// generation is 0 for a session that this member has not heard of.
func (tr *tracker) generation(id session.ID) uint32 {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if t := tr.byID[id]; t != nil {
		return t.Generation
	}
	return 0
}

func (s *Server) expireSessions() {
	last, term := s.now(), uint64(0)
	s.every(tick, func() {
		// Pings wait for this lock. Waiting with them makes a long hold count as a pause.
		s.mu.RLock()
		boot := s.boot.Load()
		s.mu.RUnlock()
		status, now := s.replica.Status(), s.now()
		age := s.leaseAge(now)
		if now-last > pauseLimit || age > pauseLimit || status.Term != term && !s.replica.Alone() {
			s.sessions.pardon(now)
		}
		last, term = now, status.Term
		s.meters.noteLeader(&status)
		s.faces.sweepLeases(now)
		if boot == nil || age > shakyLease {
			return
		}
		for slot, due := range s.overdue(now, status.Role == replica.Leader) {
			for _, c := range due.conns {
				c.abort(nil) // an answer to a late ping would tell the client that all is well
			}
			// If a proposal is lost, its sessions come due again.
			switch {
			case due.records == nil:
			case slot == s.cfg.ID:
				_ = s.replica.Propose(*boot, due.records)
			default: // void if the member has been heard from since, or we were deposed
				s.replica.ProposeIfSilent(term, member.Slot(slot), due.contact, due.records)
			}
		}
	})
}

// expiries are the overdue sessions of one member.
type expiries struct {
	contact time.Time // when the leader last heard from that member
	records []byte
	conns   []*conn
}

// overdue returns, by member, the sessions that this one should expire now.
func (s *Server) overdue(now time.Duration, leading bool) map[uint32]*expiries {
	tr := &s.sessions
	tr.mu.Lock()
	defer tr.mu.Unlock()
	byMember := map[uint32]*expiries{}
	for _, id := range tr.deadlines.Due(now) {
		t := tr.byID[id]
		due := byMember[t.Member]
		if due == nil {
			due = &expiries{contact: s.replica.LastContact(member.Slot(t.Member))}
			byMember[t.Member] = due
		}
		stalled := t.conn != nil && t.conn.stalled.Load() // read first: a reader sets heard before it clears this
		heard := max(t.lastHeard(), tr.pardoned)
		switch ours := t.Member == s.cfg.ID; {
		case stalled, !ours && !leading:
			heard = now
		case !ours:
			heard = max(heard, due.contact.Sub(s.started)) + contactSlack
		}
		next := heard + t.Timeout
		if t.expiring = next <= now; t.expiring {
			due.records, next = state.AppendExpire(due.records, id, t.Generation), now+pauseLimit
			if t.conn != nil {
				due.conns = append(due.conns, t.conn)
			}
		}
		tr.deadlines.Set(id, next)
	}
	return byMember
}

// ExpireSession ends a session as if its client had gone silent, and returns once
// its ephemeral nodes are gone. It returns znode.ErrSessionExpired if there is no
// such session.
func (s *Server) ExpireSession(ctx context.Context, id int64) error {
	if s.faces.leases.has(session.ID(id)) {
		return s.faces.Revoke(ctx, host.LeaseID(id))
	}
	for first := true; ; first = false { // again, if the client reconnected first
		generation, ended := s.sessions.follow(session.ID(id))
		boot := s.boot.Load()
		switch {
		case boot == nil:
			return fmt.Errorf("cannot expire session %v: the server is not serving", session.ID(id))
		case ended == nil && first:
			return znode.ErrSessionExpired
		case ended == nil:
			return nil
		}
		if err := s.replica.Propose(*boot, state.AppendExpire(nil, session.ID(id), generation)); err != nil {
			return err
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.closing.Done():
			return fmt.Errorf("cannot expire session %v: the server has stopped", session.ID(id))
		}
	}
}

// follow returns a session's generation and a channel that is closed when that
// ends, or nil if there is no such session.
func (tr *tracker) follow(id session.ID) (uint32, <-chan struct{}) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	t := tr.byID[id]
	if t == nil {
		return 0, nil
	}
	if t.ended == nil {
		t.ended = make(chan struct{})
	}
	return t.Generation, t.ended
}
