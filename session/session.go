// Package session holds the table of sessions that all members agree on, and
// the deadlines by which each member decides when to look at them again.
//
// The package is pure: it does no I/O, reads no clock and starts no goroutine.
package session

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"
)

// ID names a session. It is never 0.
type ID int64

// String returns the id in hexadecimal, as ZooKeeper's tools print it.
func (id ID) String() string { return fmt.Sprintf("0x%x", uint64(id)) }

// Password proves the right to resume a session.
type Password [16]byte

// Session is the replicated part of a client's session. Watches and identities
// belong to its connection instead.
type Session struct {
	ID       ID
	Password Password
	Timeout  time.Duration // whole milliseconds
	Member   uint32        // the server that it last connected to
	// Generation counts those connections. A write or an expiry that names an
	// older one is void, so nothing from an abandoned connection can land late.
	Generation uint32
}

// NoMember is the Member of an imported session until its client connects. It is
// the highest id that a server could have; those above it mark leases. The leader
// never hears from it, so it expires such a session after its timeout.
const NoMember = 1<<31 - 1

// Table is the set of live sessions. The zero value is ready.
type Table struct {
	byID   map[ID]Session
	digest uint64
}

// Get returns a live session.
func (t *Table) Get(id ID) (Session, bool) {
	s, ok := t.byID[id]
	return s, ok
}

// Put adds a session, or replaces the one with its id.
func (t *Table) Put(s Session) {
	if t.byID == nil {
		t.byID = map[ID]Session{}
	}
	t.Remove(s.ID)
	t.byID[s.ID] = s
	t.digest += s.digest()
}

// Remove ends a session, if it is live.
func (t *Table) Remove(id ID) {
	if s, ok := t.byID[id]; ok {
		t.digest -= s.digest()
		delete(t.byID, id)
	}
}

// Len returns the number of sessions.
func (t *Table) Len() int { return len(t.byID) }

// All returns a copy of the sessions, in no particular order.
func (t *Table) All() []Session {
	return slices.AppendSeq(make([]Session, 0, len(t.byID)), maps.Values(t.byID))
}

// ByID orders sessions for slices.SortFunc.
func ByID(a, b Session) int { return cmp.Compare(a.ID, b.ID) }

// Digest summarises the table, passwords aside. Equal tables have equal digests.
func (t *Table) Digest() uint64 { return t.digest }

// digest is compared between releases and stored in snapshots, so the formula
// must never change.
func (s *Session) digest() uint64 {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 24), uint64(s.ID))
	b = binary.BigEndian.AppendUint64(b, uint64(s.Timeout))
	b = binary.BigEndian.AppendUint32(b, s.Member)
	b = binary.BigEndian.AppendUint32(b, s.Generation)
	return uint64(crc32.ChecksumIEEE(b))
}
