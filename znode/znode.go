// Package znode is ZooKeeper's data model: paths, Stat, ACLs, error codes and
// the tree that holds the nodes.
//
// Clients need only the first four. Tree and what goes with it are the server's
// store: finding a node costs its depth, and adding or removing one costs the same
// however many siblings it has.
//
// The package is pure: it does no I/O, reads no clock and starts no goroutine.
package znode

// Stat is a node's metadata, field for field as ZooKeeper reports it.
type Stat struct {
	Czxid          int64 // the change that created the node
	Mzxid          int64 // the change that last set its data
	Ctime          int64 // Unix milliseconds
	Mtime          int64 // Unix milliseconds
	Version        int32 // data changes so far
	Cversion       int32 // child creates and deletes so far
	Aversion       int32 // ACL changes so far
	EphemeralOwner int64 // the owning session; 0 unless the node is ephemeral
	DataLength     int32
	NumChildren    int32
	Pzxid          int64 // the change that last added or removed a child
}

// AnyVersion makes a conditional write unconditional.
const AnyVersion int32 = -1

// OwnVersion makes a delete conditional on the node being an ephemeral of the
// caller's session. It is roost's own: ZooKeeper answers ErrBadVersion.
const OwnVersion int32 = -1 << 31

// Mode says how a new node is named and how long it lives. The values are
// those of the wire protocol: an enumeration, not bits.
type Mode int32

// The create modes.
const (
	Persistent           Mode = 0
	Ephemeral            Mode = 1 // removed when its session ends
	PersistentSequential Mode = 2 // the name gets a ten-digit counter
	EphemeralSequential  Mode = 3
	Container            Mode = 4 // removed once its last child has gone
	TTL                  Mode = 5 // removed when childless and unchanged for its TTL
	TTLSequential        Mode = 6
)

// Valid reports whether m is one of the create modes.
func (m Mode) Valid() bool { return m >= Persistent && m <= TTLSequential }

// IsEphemeral reports whether the node ends with its session.
func (m Mode) IsEphemeral() bool { return m == Ephemeral || m == EphemeralSequential }

// IsSequential reports whether the server appends a counter to the name.
func (m Mode) IsSequential() bool {
	return m == PersistentSequential || m == EphemeralSequential || m == TTLSequential
}

// IsTTL reports whether the node needs a time to live.
func (m Mode) IsTTL() bool { return m == TTL || m == TTLSequential }

// MaxTTL is the longest time to live, in milliseconds (about 34 years).
const MaxTTL = 1<<40 - 1
