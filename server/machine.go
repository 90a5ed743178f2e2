package server

import (
	"io"
	"log/slog"

	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/session"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// machine is the applier: the replica calls it with each committed batch, and the
// state calls it back with each result. It never waits for a client.
type machine struct {
	*Server
	dirty    []*conn // they have output to flush
	current  *conn   // the last that a ticket named
	watchers []*conn
	excused  int // bytes, towards maxExcusedBytes
}

// maxApplyBytes of records are applied before readers get a turn.
const maxApplyBytes = 32 << 10

// Apply implements replica.Machine.
func (m *machine) Apply(b replica.Batch) (err error) {
	origin := state.Origin{Time: b.Time, Level: b.Level, Local: b.Mine}
	for rest := b.Data; len(rest) > 0 && err == nil; {
		m.mu.Lock()
		for until := max(len(rest)-maxApplyBytes, 0); len(rest) > until && err == nil; {
			rest, err = m.state.Apply(rest, origin, m)
		}
		m.mu.Unlock()
	}
	return err
}

// Settle implements replica.Machine.
func (m *machine) Settle() {
	for _, c := range m.dirty {
		c.dirty = false
		c.flush()
	}
	clear(m.dirty)
	m.dirty, m.current, m.excused = m.dirty[:0], nil, 0
}

// Reconfigured implements replica.Machine.
func (m *machine) Reconfigured(membership replica.Membership) {
	if len(membership.Members) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.SetConfig(membership.Text(), m)
}

// Digest implements replica.Machine.
func (m *machine) Digest() uint64 { return m.state.Digest() }

// Snapshot implements replica.Machine.
func (m *machine) Snapshot() replica.Snapshot { return m.freeze() }

// Restore implements replica.Machine. A snapshot holds neither the results of our
// clients' writes nor the events that they missed, so they must all reconnect.
func (m *machine) Restore(r io.Reader) error {
	m.boot.Store(nil)
	m.conns.abortAll()
	loaded, err := state.Load(r)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conns.abortAll() // read-only ones may have come meanwhile
	m.state, m.lists = loaded, listCache{}
	sessions := m.faces.leases.reset(loaded.Sessions().All(), m.now())
	m.sessions.reset(sessions, m.now())
	m.faces.feeds.reset()
	return nil
}

// Ready implements replica.Machine.
func (m *machine) Ready(boot replica.Boot) {
	m.sessions.pardon(m.now())
	m.boot.Store(&boot)
	select {
	case <-m.ready:
	default:
		close(m.ready)
	}
}

// lock returns the ticket's connection with its mutex held, or nil if it has closed.
func (m *machine) lock(ticket state.Ticket) *conn {
	if m.current == nil || m.current.ticket != ticket {
		m.current = m.conns.get(ticket)
	}
	if m.current == nil || !m.lockOpen(m.current) {
		return nil
	}
	return m.current
}

func (m *machine) lockOpen(c *conn) bool {
	if c.mu.Lock(); c.closed.Load() {
		c.mu.Unlock()
		return false
	}
	if !c.dirty {
		c.dirty, c.keptUp, m.dirty = true, c.out.hasRoom(), append(m.dirty, c)
	}
	return true
}

// Replied implements state.Observer.
func (m *machine) Replied(to state.Ticket, xid int32, code znode.Error, body []byte) {
	if code == znode.ErrQuotaExceeded {
		m.meters.hit(limitQuota)
	}
	if to >= firstFaceTicket {
		m.faces.proposals.answer(to, code, body)
	} else if c := m.lock(to); c != nil {
		c.reply(xid, code, body)
		c.writeAnswered()
		c.mu.Unlock()
	}
}

// Changed implements state.Observer.
func (m *machine) Changed(ev watch.Event, acl []znode.ACL) {
	m.watchers = m.watches.Fire(m.watchers[:0], ev)
	for _, c := range m.watchers {
		if c.caller.May(znode.PermRead, acl) && m.lockOpen(c) {
			m.deliver(c, ev)
			c.mu.Unlock()
		}
	}
	clear(m.watchers)
	m.faces.feeds.changed(m.state, ev, acl)
}

// ACLChanged implements state.Observer.
func (m *machine) ACLChanged(path string) { m.faces.feeds.aclChanged(m.state, path) }

// Connected implements state.Observer.
func (m *machine) Connected(to state.Ticket, outcome state.Outcome, s session.Session) {
	c := m.lock(to)
	if c == nil {
		return
	}
	defer c.mu.Unlock()
	if c.outcome = outcome; outcome == state.Attached {
		c.session = m.sessions.bind(s.ID, c)
	}
}

// SessionAttached implements state.Observer.
func (m *machine) SessionAttached(s session.Session) {
	if isLease(&s) {
		m.faces.leases.add(&s, m.now())
	} else if old := m.sessions.track(s, m.now()); old != nil {
		old.abort(nil)
	}
}

// SessionEnded implements state.Observer.
func (m *machine) SessionEnded(id session.ID) {
	if m.faces.leases.remove(id) {
		return
	}
	c, expiring := m.sessions.forget(id)
	if expiring {
		m.meters.expired.Add(1)
		m.noisy.log(slog.LevelInfo, "session expired", slog.String("session", id.String()))
	}
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.leaving { // else it closes by itself, once its reply has gone
		c.abortLocked(nil)
	}
}
