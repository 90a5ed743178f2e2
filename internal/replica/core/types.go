package core

import (
	"errors"
	"fmt"
	"io"

	"github.com/roost/roost/internal/member"
)

var (
	// ErrStaleBoot reports a proposal made for state that a snapshot has since replaced.
	ErrStaleBoot = errors.New("this member has caught up from a snapshot since the request began")
	// ErrRemoved reports that the ensemble no longer counts this data directory as a member.
	ErrRemoved = errors.New("this member was removed from the ensemble. To join again, move its data aside, add it and restart it")
	// ErrDiverged reports that this member's state differs from the others' at the same place in the log.
	ErrDiverged = errors.New("this member's state has diverged from the ensemble's")
	// ErrLevel reports data that only a later release can apply.
	ErrLevel = errors.New("the ensemble needs a newer roost")
	// ErrBadVersion reports that the membership changed since the caller read it.
	ErrBadVersion = errors.New("the membership has another version")
	// ErrNoQuorum reports that too few members can be reached.
	ErrNoQuorum = errors.New("no quorum")
	// ErrUnreachable reports a member that has not been heard from lately.
	ErrUnreachable = errors.New("cannot be reached")
	// ErrBadMembers reports a list of members, or a choice of one, that cannot work.
	ErrBadMembers = errors.New("bad members")
)

// AnyVersion makes a reconfiguration unconditional. Versions start at 1.
const AnyVersion = 0

// Boot numbers the spans over which a member has applied every entry itself.
// It rises at each start and with each snapshot received.
type Boot uint64

// Batch is a run of records from one proposer.
type Batch struct {
	Data  []byte // whole records, concatenated as proposed; valid only during Apply
	Time  int64  // Unix milliseconds, stamped by the leader; it can step back
	Level uint32 // the behaviour that all members have agreed on
	Mine  bool   // proposed through Propose in this process's current boot
}

// Membership is the replicated list of members.
type Membership struct {
	Members []member.Member // sorted by slot; empty while standalone; read-only
	Version uint64          // rises with each change of Members
}

// Text returns the membership as /zookeeper/config holds it.
func (m Membership) Text() (text []byte) {
	for _, line := range m.Members {
		text = fmt.Appendln(text, line)
	}
	return fmt.Appendf(text, "version=%x", m.Version)
}

// Snapshot is a frozen state. WriteTo and then Release run beside the Machine's methods.
type Snapshot interface {
	io.WriterTo
	Release()
}

// Machine is the replicated state. Its methods are called one at a time, in
// log order, and must not call a method of the replica that blocks.
type Machine interface {
	// Apply applies committed records. An error stops the replica.
	Apply(b Batch) error
	// Settle follows each run of Apply and Reconfigured calls.
	Settle()
	// Reconfigured reports a logged change of Members, the founding one included.
	Reconfigured(m Membership)
	// Digest summarises the state in constant time.
	Digest() uint64
	// Snapshot freezes the state. The previous Snapshot has been released.
	Snapshot() Snapshot
	// Restore replaces the state. No Snapshot is in use. Damage shows as a read error.
	Restore(r io.Reader) error
	// Ready reports that everything committed before this boot began is applied.
	Ready(boot Boot)
}

// Role is what a member is doing in the ensemble.
type Role int

// The roles.
const (
	Joining   Role = iota // not yet a member, or catching up before it may vote
	Candidate             // a voter that knows of no leader
	Follower
	Observer
	Leader
)

func (r Role) String() string {
	return [...]string{"joining", "candidate", "follower", "observer", "leader"}[r]
}

// Status is a member's view of the ensemble.
type Status struct {
	Role               Role
	Term               uint64
	Leader             member.Slot
	HasLeader          bool
	Applied, Committed uint64
	Membership         Membership
	Peers              []PeerStatus // every listed member but this one
}

// PeerStatus describes another member.
type PeerStatus struct {
	Slot      member.Slot
	Connected bool
	Voting    bool
	Match     uint64 // how far its log is known to match; only the leader knows
}
