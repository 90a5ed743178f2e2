package host

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roost/roost/client"
)

// Ensemble tells about the servers and their clients.
type Ensemble interface {
	// Leading reports whether this member leads a quorum, as a lone server always
	// does. changed is closed at the next change, or new term. See WhileLeading.
	Leading() (leading bool, changed <-chan struct{})
	// Roster lists the members as this one knows them, sorted by ID. It is cheap.
	Roster() Roster
	// Self describes this member, without asking another. It looks at every connection.
	Self() Member
	// Members asks every member to describe itself, and waits up to a second. They
	// are sorted by ID.
	Members(ctx context.Context) []Member
	// Sessions returns all sessions but the leases, sorted by ID. They name clients
	// and nodes, so it fails with znode.ErrNoAuth unless caller is an admin.
	Sessions(ctx context.Context, caller *Caller) ([]Session, error)
	// CloseSession ends a session or a lease, wherever it is connected. It is for
	// admins too. It fails with znode.ErrSessionExpired if there is none.
	CloseSession(ctx context.Context, caller *Caller, id int64) error
}

// Seat is a member's place in the ensemble.
type Seat struct {
	ID                   uint32
	PeerAddr, ClientAddr string // either may be empty
	Self                 bool
	Role                 string // standalone, leader, follower, observer, candidate or joining
}

// Roster is the members. Any but this one and the leader is an observer or a
// follower, as it is configured, whatever it is doing.
type Roster []Seat

// Self returns this member's seat.
func (r Roster) Self() Seat { return r[slices.IndexFunc(r, func(s Seat) bool { return s.Self })] }

// Member is one server. Of one that is not Reachable only ID and the addresses are known.
type Member struct {
	Seat
	Reachable bool
	Stale     bool // it has no quorum
	Version   string
	Uptime    time.Duration

	Zxid int64
	Lag  int64 // the changes by which it trails the newest member; only Members sets it

	// These count the whole service, as this member has it.
	Nodes, Ephemerals, Sessions, Leases int
	Bytes                               int64 // of names and data

	// These count this member's own ZooKeeper clients. Requests, LatencySum and
	// LatencyCount rise until a restart or the srst command: take differences.
	Connections, Watches   int
	Requests, Outstanding  int64
	LatencySum, LatencyMax time.Duration
	LatencyCount           int64
}

// MaxSessionPaths is the most paths in a Session.
const MaxSessionPaths = 20

// Session is a ZooKeeper client's session.
type Session struct {
	ID         int64
	Member     uint32 // where it last connected, or session.NoMember
	Timeout    time.Duration
	Ephemerals int
	Paths      []string // some of the ephemerals, sorted

	// These are unset unless it is connected to a member that can be reached.
	Addr      string
	Connected time.Time
	Watches   int
}

// WhileLeading runs work during each term in which this member leads, with a
// context that ends with that term. It returns when ctx has ended and work has
// returned. For a moment a deposed leader's work can overlap its successor's, so
// make its writes conditional.
func WhileLeading(ctx context.Context, e Ensemble, work func(ctx context.Context)) {
	for ctx.Err() == nil {
		leading, changed := e.Leading()
		term, end := context.WithCancel(ctx)
		go func() {
			defer end()
			select {
			case <-changed:
			case <-term.Done():
			}
		}()
		if leading {
			work(term)
		}
		<-term.Done()
	}
}

// electionPause is the time between two tries of ThroughElection.
const electionPause = 50 * time.Millisecond

// ThroughElection repeats a call that lacks a quorum, for up to patience and while it
// is certain to have had no effect.
func ThroughElection(ctx context.Context, h Host, patience time.Duration, try func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := try()
		if !errors.Is(err, ErrNoQuorum) || errors.Is(err, client.ErrUnknownOutcome) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(electionPause):
		case <-ctx.Done():
			return err
		case <-h.Context().Done():
			return err
		}
	}
}
