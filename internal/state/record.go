package state

import (
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

// recordKind follows a record's length. Records are in the wire encoding, and
// are stored in the log, so a layout never changes: add a kind instead.
type recordKind int32

const (
	kindRequests recordKind = 1 // long ticket, long session, int generation, int rules, [str scheme, str id], request frames
	kindConnect  recordKind = 2 // long ticket, long lastZxid, bool resume, a session
	kindExpire   recordKind = 3 // long session, int generation
	kindReap     recordKind = 4 // str path, long unusedAfter
)

func beginRecord(b []byte, kind recordKind) []byte { return wire.AppendInt(wire.AppendInt(b, 0), kind) }

// Rules are the proposing member's settings that affect a write's result.
type Rules int32

// The rules.
const (
	RuleSuper        Rules = 1 << iota // pass every ACL check
	RuleNoTTL                          // refuse TTL nodes
	RuleEnforceQuota                   // refuse writes past a hard quota
	RuleSASL                           // accept the sasl scheme in ACLs
	RuleX509                           // accept the x509 scheme in ACLs
)

// Sender is the connection that a run of requests came from.
type Sender struct {
	Ticket     Ticket
	Session    session.ID // 0 for the server's own writes, which can own no node
	Generation uint32
	Rules      Rules
	Identities []znode.Identity
}

// BeginRequests appends the start of a record. Append the frames of requests for
// which IsLogged holds, just as they arrived, then end it with wire.EndFrame.
func (from *Sender) BeginRequests(b []byte) []byte {
	b = wire.AppendLong(wire.AppendLong(beginRecord(b, kindRequests), from.Ticket), from.Session)
	b = wire.AppendInt(wire.AppendInt(wire.AppendInt(b, from.Generation), from.Rules), len(from.Identities))
	for _, id := range from.Identities {
		b = wire.AppendString(wire.AppendString(b, id.Scheme), id.ID)
	}
	return b
}

func (from *Sender) decode(d *wire.Decoder) {
	*from = Sender{Ticket(d.Long()), session.ID(d.Long()), uint32(d.Int()), Rules(d.Int()), from.Identities[:0]}
	for range d.Count(2 * wire.LengthSize) {
		from.Identities = append(from.Identities, znode.Identity{Scheme: d.Text(), ID: d.Text()})
	}
}

// IsLogged reports whether the state machine carries out op. A sync changes
// nothing, but passing through the log is what brings a member up to date.
func IsLogged(op wire.Op) bool {
	switch op {
	case wire.OpSetData, wire.OpDelete, wire.OpMulti, wire.OpSetACL, wire.OpCloseSession, wire.OpSync:
		return true
	}
	return op.IsCreate()
}

// Connect asks for a session, new or resumed, to be attached to a connection.
type Connect struct {
	Ticket   Ticket
	LastZxid int64 // the newest that the client has seen
	Resume   bool
	// Session is what it will be, but for Generation: a resume gives the one that
	// it expects to replace.
	Session session.Session
}

// Record encodes the request.
func (c *Connect) Record() []byte {
	b := wire.AppendLong(wire.AppendLong(beginRecord(make([]byte, 0, 72), kindConnect), c.Ticket), c.LastZxid)
	return wire.EndFrame(appendSession(wire.AppendBool(b, c.Resume), &c.Session), 0)
}

func appendSession(b []byte, s *session.Session) []byte {
	b = wire.AppendBytes(wire.AppendLong(b, s.ID), s.Password[:])
	return wire.AppendInt(wire.AppendInt(wire.AppendInt(b, int32(s.Timeout.Milliseconds())), s.Member), s.Generation)
}

func decodeSession(d *wire.Decoder) session.Session {
	s := session.Session{ID: session.ID(d.Long())}
	if password := d.Bytes(); copy(s.Password[:], password) != len(password) || s.ID == 0 {
		d.Fail()
	}
	s.Timeout, s.Member, s.Generation = time.Duration(d.Int())*time.Millisecond, uint32(d.Int()), uint32(d.Int())
	return s
}

// AppendExpire appends a record that ends a session, unless it has connected
// again since the given generation.
func AppendExpire(b []byte, id session.ID, generation uint32) []byte {
	return wire.EndFrame(wire.AppendInt(wire.AppendLong(beginRecord(b, kindExpire), id), generation), len(b))
}

// AppendReap appends a record that removes a node if Lapsed still holds for it.
func AppendReap(b []byte, path string, unusedAfter time.Duration) []byte {
	return wire.EndFrame(wire.AppendLong(wire.AppendString(beginRecord(b, kindReap), path), unusedAfter.Milliseconds()), len(b))
}
