// Package kv keeps Consul's keys, sessions and locks in the tree.
//
// A key's node holds the bare value, so that ZooKeeper clients can share it. What
// ZooKeeper has no place for is under stateRoot, and changes in one transaction with
// the value. So a key's ModifyIndex is always its node's Mzxid.
//
// Every method acts on this member's copy. Sync first where that may be too old,
// which is before every write.
package kv

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"sync"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// The nodes that only this package may touch. Their children for a key have its flatName.
const (
	stateRoot    = "/consul/state"
	notesRoot    = stateRoot + "/keys"     // a note for each key that needs one
	sessionsRoot = stateRoot + "/sessions" // a Session for each live one
	holdsRoot    = stateRoot + "/holds"    // the same until its locks are free, with a child for each
	delaysRoot   = stateRoot + "/delays"   // an ephemeral node for each key in its lock-delay
	guardsRoot   = stateRoot + "/guards"
)

const (
	// formatVersion is the data of stateRoot, and covers all below it.
	formatVersion = "1"
	// guards is how many counters of deletions the keys share. A node that is deleted
	// and made again has its old version again, so a version alone is no condition.
	guards = 64
	// maxTries is how often a write is planned while others keep changing its nodes.
	maxTries = 100
)

// faceIdentity is proved by no password, since it is not a hash.
var faceIdentity = znode.Identity{Scheme: znode.SchemeDigest, ID: "roost:consul"}

func stateACL() []znode.ACL {
	return []znode.ACL{{Perms: znode.PermAll, Scheme: faceIdentity.Scheme, ID: faceIdentity.ID}}
}

// inside returns caller with the right to stateRoot as well.
func inside(caller *host.Caller) *host.Caller {
	c := *caller
	c.Identities = append(slices.Clip(c.Identities), faceIdentity)
	return &c
}

// Store is one server's keys and sessions. It is safe for concurrent use.
type Store struct {
	host host.Host
	// These only spare this member's writers from refusing each other.
	putting  [guards]sync.Mutex
	deleting sync.Mutex

	waiters waiters
}

// New returns the store of h. Whenever h leads, it frees the locks of ended sessions.
func New(h host.Host) *Store {
	s := &Store{host: h}
	go host.WhileLeading(h.Context(), h, s.freeAbandoned)
	return s
}

func guardOf(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % guards) }

func guardPath(guard int) string { return guardsRoot + "/" + strconv.Itoa(guard) }

// txn is a transaction, planned from one view of the tree. Its operations are
// conditional on all that the plan relied on.
type txn struct {
	host.View
	caller *host.Caller
	ops    []client.Op
	lease  host.Terms // if set, granted to own the ephemeral nodes
	// document, if set, replaces that version in the same transaction, and keeps it in the history.
	document *config.Document

	counted [guards]bool
	removed map[string]int32 // how many children of each node
}

func (t *txn) add(op client.Op) { t.ops = append(t.ops, op) }

// write is run for a request, which may be the first ever.
func (s *Store) write(ctx context.Context, caller *host.Caller, plan func(*txn) error) error {
	if err := s.run(ctx, host.System(), (*txn).found); err != nil {
		return err
	}
	return s.run(ctx, caller, plan)
}

// run applies what plan adds, and plans again if the tree has changed meanwhile.
func (s *Store) run(ctx context.Context, caller *host.Caller, plan func(*txn) error) (err error) {
	insider := inside(caller)
	for range maxTries {
		t := txn{caller: caller}
		s.host.Read(insider, func(v host.View) {
			t.View = v
			err = plan(&t)
		})
		switch {
		case err != nil || len(t.ops) == 0:
			return err
		case t.document != nil:
			documents := config.NewStore(s.host.Tree(insider), config.Options{Unchecked: true})
			_, err = documents.Replace(ctx, t.document.Name, t.document.Data, t.document.Revision, t.ops...)
		case t.lease.TTL != 0:
			t.lease.Class = host.Consul
			_, _, err = s.host.Grant(ctx, insider, t.lease, t.ops...)
		default:
			_, err = s.host.Tree(insider).Multi(ctx, t.ops...)
		}
		if code, _ := errors.AsType[znode.Error](err); !slices.Contains(conflicts, code) {
			return err
		}
	}
	return fmt.Errorf("%w: others keep changing the key", znode.ErrThrottled)
}

var conflicts = []znode.Error{znode.ErrBadVersion, znode.ErrNodeExists, znode.ErrNoNode, znode.ErrNotEmpty}

// found makes stateRoot, unless it is there.
func (t *txn) found() error {
	if root, err := t.Get(stateRoot); err == nil {
		if string(root.Data) != formatVersion {
			return fmt.Errorf("%s has format %.20q, and this server knows only %q", stateRoot, root.Data, formatVersion)
		}
		return nil
	}
	if _, err := t.makeParents(stateRoot); err != nil {
		return err
	}
	t.createState(stateRoot, []byte(formatVersion))
	for _, path := range [...]string{notesRoot, sessionsRoot, holdsRoot, delaysRoot, guardsRoot} {
		t.createState(path, nil)
	}
	for guard := range guards {
		t.createState(guardPath(guard), nil)
	}
	return nil
}

func (t *txn) createState(path string, data []byte) {
	t.add(client.CreateOp(path, data, client.CreateOptions{ACL: stateACL()}))
}

// makeParents returns the ACL for path.
func (t *txn) makeParents(path string) ([]znode.ACL, error) {
	ops, acl, err := host.MakeParents(t, path)
	t.ops = append(t.ops, ops...)
	return acl, err
}

func at(path string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// requireNoDeletion fails the transaction if key is deleted before it is applied.
func (t *txn) requireNoDeletion(key string) {
	guard, _ := t.Get(guardPath(guardOf(key))) // if it is missing, the check fails
	t.add(client.CheckOp(guardPath(guardOf(key)), guard.Stat.Version))
}

// countDeletion is requireNoDeletion for a transaction that may itself delete key.
func (t *txn) countDeletion(key string) {
	if i := guardOf(key); !t.counted[i] {
		guard, _ := t.Get(guardPath(i)) // as above
		t.add(client.SetOp(guardPath(i), nil, guard.Stat.Version))
		t.counted[i] = true
	}
}

// removeState deletes a node of stateRoot, if it is there.
func (t *txn) removeState(path string) {
	if node, err := t.Get(path); err == nil {
		t.add(client.DeleteOp(path, node.Stat.Version))
	}
}
