package kv

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// maxSessions bounds the live sessions. Past it, a new one is refused.
const maxSessions = 100_000

// ErrNoSession means that a session has ended, or never was.
var ErrNoSession = errors.New("invalid session")

// What becomes of the keys that a session holds when it ends.
const (
	Release = "release"
	Delete  = "delete"
)

// Session is the owner of locks, in the shape of Consul's answers.
type Session struct {
	ID          string
	Name        string
	Node        string
	LockDelay   time.Duration // for how long after its end nobody can take its locks
	Behavior    string
	TTL         string // as its client wrote it
	NodeChecks  []string
	CreateIndex int64
	ModifyIndex int64

	lease host.LeaseID // 0 if it has no TTL
}

var sessionID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func newSessionID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // it never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func decodeSession(node *host.Node) (*Session, error) {
	session := &Session{lease: host.LeaseID(node.Stat.EphemeralOwner)}
	err := json.Unmarshal(node.Data, session)
	session.CreateIndex, session.ModifyIndex = node.Stat.Czxid, node.Stat.Czxid
	return session, at(node.Path, err)
}

// findSession returns nil if there is none. It fails if caller may not use it.
func findSession(v host.View, caller *host.Caller, id string) (*Session, error) {
	if !sessionID.MatchString(id) {
		return nil, fmt.Errorf("%w: the session id %.64q is not a UUID", client.ErrInvalidArgument, id)
	}
	node, err := v.Get(sessionsRoot + "/" + id)
	if errors.Is(err, znode.ErrNoNode) {
		return nil, nil
	}
	if err != nil || !caller.May(znode.PermRead, node.ACL) {
		return nil, fmt.Errorf("session %s is another user's: %w", id, znode.ErrNoAuth)
	}
	return decodeSession(&node)
}

// ownerACL lets the creator's user read a session, which is what it takes to use it.
// One made without signing in is anyone's.
func ownerACL(caller *host.Caller) []znode.ACL {
	acl := stateACL()
	for _, id := range caller.Identities {
		if id.Scheme != znode.SchemeIP {
			acl = append(acl, znode.ACL{Perms: znode.PermRead, Scheme: id.Scheme, ID: id.ID})
		}
	}
	if len(acl) == 1 && !caller.Admin {
		acl = append(acl, znode.ACL{Perms: znode.PermRead, Scheme: znode.SchemeWorld, ID: "anyone"})
	}
	return acl
}

// CreateSession returns the ID of a new session. It ends once lifetime passes
// without a renewal or, if that is 0, only when it is destroyed.
func (s *Store) CreateSession(ctx context.Context, caller *host.Caller, session Session, lifetime time.Duration) (string, error) {
	session.ID = newSessionID()
	data, _ := json.Marshal(session) // it is numbers and strings
	return session.ID, s.write(ctx, caller, func(t *txn) error {
		if root, _ := t.Get(sessionsRoot); root.Stat.NumChildren >= maxSessions {
			return fmt.Errorf("%w: the limit is %d sessions", znode.ErrQuotaExceeded, maxSessions)
		}
		options := client.CreateOptions{ACL: ownerACL(caller)}
		if t.lease.TTL = lifetime; lifetime != 0 {
			options.Mode = znode.Ephemeral
		}
		t.add(client.CreateOp(sessionsRoot+"/"+session.ID, data, options))
		t.createState(holdsRoot+"/"+session.ID, data)
		return nil
	})
}

func sessionsIndex(v host.View) int64 {
	root, _ := v.Get(sessionsRoot) // there may never have been a session
	return max(root.Stat.Pzxid, 1)
}

// Session returns a session, or nil, and the index of all sessions.
func (s *Store) Session(caller *host.Caller, id string) (session *Session, index int64, err error) {
	s.host.Read(inside(caller), func(v host.View) {
		index = sessionsIndex(v)
		session, err = findSession(v, caller, id)
	})
	return session, index, err
}

// Sessions returns those that caller may use, sorted by ID, and the index of all sessions.
func (s *Store) Sessions(caller *host.Caller) (sessions []*Session, index int64, err error) {
	var nodes []host.Node
	s.host.Read(inside(caller), func(v host.View) {
		children, _ := v.Children(sessionsRoot) // as in sessionsIndex
		nodes, index = slices.Collect(children), sessionsIndex(v)
	})
	for i := range nodes {
		if caller.May(znode.PermRead, nodes[i].ACL) {
			session, err := decodeSession(&nodes[i])
			if err != nil {
				return nil, 0, err
			}
			sessions = append(sessions, session)
		}
	}
	slices.SortFunc(sessions, func(a, b *Session) int { return strings.Compare(a.ID, b.ID) })
	return sessions, index, nil
}

// RenewSession gives a session its full time again. It returns nil if it has ended.
func (s *Store) RenewSession(ctx context.Context, caller *host.Caller, id string) (*Session, error) {
	session, _, err := s.Session(caller, id)
	if err == nil && session != nil && session.lease != 0 {
		if err = s.host.Renew(ctx, session.lease); errors.Is(err, host.ErrNoLease) {
			return nil, nil
		}
	}
	return session, err
}

// DestroySession ends a session, if it has not ended, and frees its locks.
func (s *Store) DestroySession(ctx context.Context, caller *host.Caller, id string) error {
	session, _, err := s.Session(caller, id)
	switch {
	case err != nil || session == nil:
		return err
	case session.lease != 0:
		err = s.host.Revoke(ctx, session.lease)
	default:
		err = s.run(ctx, caller, func(t *txn) error {
			t.removeState(sessionsRoot + "/" + id)
			return nil
		})
	}
	if err != nil {
		return err
	}
	return s.free(ctx, id)
}
