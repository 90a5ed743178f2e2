package host

import (
	"context"
	"errors"
	"time"

	"github.com/roost/roost/client"
)

// ErrNoLease means that a lease has lapsed or was revoked, for certain.
var ErrNoLease = errors.New("no such lease")

// Leases are sessions without a socket. A lease owns ephemeral nodes, which go
// within a second of its lapse. It survives restarts and elections, each of which
// gives it its full time again, and it never lapses while there is no quorum.
//
// Renew and Revoke take no caller: the face decides who may, from the ACL of the
// lease's nodes.
type Leases interface {
	// Grant makes a lease and applies ops, as one Multi of LeaseTree, in a single
	// proposal. If they are refused, it leaves no lease. Terms out of bounds are
	// client.ErrInvalidArgument.
	Grant(ctx context.Context, caller *Caller, terms Terms, ops ...client.Op) (LeaseID, []client.Result, error)
	// LeaseTree is Host.Tree, but the ephemeral nodes that it makes belong to the
	// lease. Once that has ended, its writes fail with ErrNoLease.
	LeaseTree(caller *Caller, id LeaseID) client.Tree
	// Renew gives a lease its full time again, and returns once the leader knows.
	// It writes neither the tree nor the log. It fails with ErrNoQuorum within about
	// two seconds, or with ErrNoLease once this member has applied the lease's end.
	Renew(ctx context.Context, id LeaseID) error
	// Revoke ends a lease, and returns once its nodes are gone. It is no error if
	// it has ended already.
	Revoke(ctx context.Context, id LeaseID) error
	// Lease looks a lease up in this member's copy. It is false for the owner of an
	// ephemeral node that is an ordinary session.
	Lease(id LeaseID) (Lease, bool)
	// LeaseStats counts the leases of one class, without asking another member.
	LeaseStats(Class) LeaseStats
}

// LeaseID names a lease. It is the Stat.EphemeralOwner of the lease's nodes.
type LeaseID int64

// Class is the kind of a lease's holder. Its values are stored.
type Class uint8

// The classes.
const (
	Eureka Class = 1
	Consul Class = 2
	Nacos  Class = 3
)

// Classes lists every class.
func Classes() []Class { return []Class{Eureka, Consul, Nacos} }

func (c Class) String() string {
	if c < Eureka || c > Nacos {
		return "unknown"
	}
	return [...]string{Eureka: "eureka", Consul: "consul", Nacos: "nacos"}[c]
}

// The limits of leases.
const (
	MinTTL    = time.Second
	MaxTTL    = 7 * 24 * time.Hour
	MaxLeases = 1_000_000 // past it, Grant fails with znode.ErrQuotaExceeded
)

// Terms are what a lease is granted on. They never change: to alter them, grant
// another whose ops delete and create the nodes, and revoke this one.
type Terms struct {
	Class Class
	TTL   time.Duration // from MinTTL to MaxTTL
	// Interval is how often the holder means to renew, to a tenth of a second. Only
	// self-preservation uses it. Unset or above TTL, it is a third of TTL.
	Interval time.Duration
}

// Lease is a live lease.
type Lease struct {
	Terms
	// Renewed is the last renewal, or when every lease was last given its full time
	// again if that is later. Only the leader knows: elsewhere it is zero.
	Renewed time.Time
}

// LeaseStats describe the leases of one class.
type LeaseStats struct {
	Live    int
	Expired int64 // lapsed while this process led
	// Preserving says that self-preservation is acting: it is set for the class and
	// under 85% of the leases renew on time, so none is evicted.
	Preserving bool
}
