package state

import (
	"crypto/subtle"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

// Outcome is the result of a Connect.
type Outcome uint8

// The outcomes.
const (
	Attached    Outcome = iota + 1
	Expired             // the session is unknown, or the password is wrong
	ClientAhead         // the client has seen a zxid that this service never reached
	Conflict            // the generation has moved on, or a new session's id is taken
)

func (s *State) applyConnect(d *wire.Decoder) {
	c := Connect{Ticket(d.Long()), d.Long(), d.Bool(), decodeSession(d)}
	if d.Failed() {
		return
	}
	outcome, result := s.connect(&c)
	if s.origin.Local {
		s.observer.Connected(c.Ticket, outcome, result)
	}
}

func (s *State) connect(c *Connect) (Outcome, session.Session) {
	old, live := s.sessions.Get(c.Session.ID)
	switch {
	case c.LastZxid > s.zxid:
		return ClientAhead, session.Session{}
	case c.Resume && (!live || subtle.ConstantTimeCompare(old.Password[:], c.Session.Password[:]) != 1):
		return Expired, session.Session{}
	case live && (!c.Resume || old.Generation != c.Session.Generation):
		return Conflict, session.Session{}
	case !c.Resume:
		s.zxid++
	}
	c.Session.Generation = old.Generation + 1
	s.sessions.Put(c.Session)
	s.observer.SessionAttached(c.Session)
	return Attached, c.Session
}

func (s *State) applyExpire(d *wire.Decoder) {
	id, generation := session.ID(d.Long()), uint32(d.Int())
	if live, ok := s.sessions.Get(id); ok && live.Generation == generation && !d.Failed() {
		s.zxid++
		s.endSession(id)
		s.observer.SessionEnded(id)
	}
}

func (s *State) endSession(id session.ID) {
	for _, ref := range s.tree.Ephemerals(int64(id)) {
		s.remove(ref, s.tree.Path(ref))
		s.announce()
	}
	s.sessions.Remove(id)
}

// Lapsed reports whether a container or a TTL node is due for removal at now, in
// Unix milliseconds. A container that never had a child is due only once it is
// older than a positive unusedAfter.
func (s *State) Lapsed(ref znode.Ref, now int64, unusedAfter time.Duration) bool {
	var stat znode.Stat
	if s.tree.Stat(ref, &stat); stat.NumChildren > 0 {
		return false
	}
	switch life, idle := s.tree.Lifetime(ref), now-stat.Mtime; life.Kind {
	case znode.WithChildren:
		return s.tree.Creates(ref) > 0 || unusedAfter > 0 && idle > unusedAfter.Milliseconds()
	case znode.WhileModified:
		return idle > life.Value
	}
	return false
}

func (s *State) applyReap(d *wire.Decoder) {
	path, unusedAfter := d.Text(), time.Duration(d.Long())*time.Millisecond
	if ref := s.tree.Find(path); ref != znode.None && !d.Failed() && s.Lapsed(ref, s.origin.Time, unusedAfter) {
		s.zxid++
		s.remove(ref, path)
		s.announce()
	}
}
