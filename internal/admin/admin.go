// Package admin is how the roost command talks to a server about the server
// itself: roost's own requests, and the four-letter words that ZooKeeper shares.
//
// A Request and its Response travel as JSON in the buffers of wire.OpAdmin. The
// reply's own code stays OK, so that a refusal can come with its reason.
package admin

import (
	"encoding/json"
	"fmt"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/znode"
)

// format rises when a request changes its meaning. New optional fields do not raise it.
const format = 1

// TokenFile is the name of the admin token in a server's data directory.
const TokenFile = "admin-token"

// Op is what a Request asks for.
type Op string

// The requests. All but List and ListLifetimes need the admin token or the super identity.
const (
	List     Op = "list"
	Add      Op = "add"      // Lines, and Replace
	Remove   Op = "remove"   // Slots
	Transfer Op = "transfer" // Slots, of which there is one
	// After their Response, these have further replies. Each holds a buffer with the
	// next part of the answer, and an empty one is the last.
	Backup        Op = "backup"
	ListLifetimes Op = "lifetimes" // Path
)

// Request is one administrative request.
type Request struct {
	Op      Op            `json:"op"`
	Token   string        `json:"token,omitempty"`
	Lines   []string      `json:"lines,omitempty"`   // as member.Parse reads them
	Replace bool          `json:"replace,omitempty"` // a line may differ from its slot's present one
	Slots   []member.Slot `json:"slots,omitempty"`
	Path    string        `json:"path,omitempty"`
}

type versionedRequest struct {
	Format int `json:"format"`
	Request
}

// Encode returns the request as it travels.
func (r Request) Encode() []byte { return encode(versionedRequest{format, r}) }

// DecodeRequest reads what Encode wrote. It fails with a *Refusal.
func DecodeRequest(b []byte) (Request, error) {
	var r versionedRequest
	if json.Unmarshal(b, &r) != nil {
		return Request{}, Refuse(znode.ErrMarshalling, "the admin request is malformed")
	}
	if r.Format != format {
		return Request{}, Refuse(znode.ErrUnimplemented, "the admin request is in format %d, and this server reads %d: use the server's own release of roost", r.Format, format)
	}
	return r.Request, nil
}

// Response is either a refusal or the ensemble after the request.
type Response struct {
	Refusal *Refusal `json:"refusal,omitempty"`
	Members []Member `json:"members,omitempty"`
}

// Encode returns the response as it travels.
func (r Response) Encode() []byte { return encode(r) }

func encode[T versionedRequest | Response | Lifetimes](message T) []byte {
	b, _ := json.Marshal(message) // none of these types can fail
	return b
}

// The roles of a Member.
const (
	RoleStandalone = "standalone"
	RoleLeader     = "leader"
	RoleFollower   = "follower"
	RoleObserver   = "observer"
	RoleJoining    = "joining" // a participant that has no vote until it has caught up
)

// Member is one member, as the answering server sees it.
type Member struct {
	ID         member.Slot `json:"id"`
	Role       string      `json:"role"`
	Reachable  bool        `json:"reachable"`
	PeerAddr   string      `json:"peerAddress,omitempty"`
	ClientAddr string      `json:"clientAddress,omitempty"`
}

// Refusal is a protocol error with its reason.
type Refusal struct {
	Code   znode.Error `json:"code"`
	Reason string      `json:"reason"`
}

// Refuse returns a refusal with a formatted reason.
func Refuse(code znode.Error, reason string, args ...any) error {
	return &Refusal{code, fmt.Sprintf(reason, args...)}
}

func (r *Refusal) Error() string { return r.Reason }

// Unwrap returns the code.
func (r *Refusal) Unwrap() error { return r.Code }
