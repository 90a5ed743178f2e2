package kv

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// maxDeleteBytes bounds the paths in one transaction of DeleteTree, to keep it
// inside a request's limit. The rest go in further ones.
const maxDeleteBytes = 256 << 10

// Put is a write to one key. At most one of its conditions is set.
type Put struct {
	Key   string
	Value []byte
	Flags uint64

	CAS     *int64 // the key's ModifyIndex, or 0 if it must not exist
	Acquire string // a session, which takes the key's lock unless another has it
	Release string // a session, which must have the lock and gives it up
}

// Put stores a value, and reports whether its condition held. It writes nothing if
// nothing differs. The caller must be allowed to read the key, too.
func (s *Store) Put(ctx context.Context, caller *host.Caller, p Put) (done bool, err error) {
	if err := checkKey(p.Key); err != nil {
		return false, err
	}
	turn := &s.putting[guardOf(p.Key)]
	turn.Lock()
	defer turn.Unlock()
	err = s.write(ctx, caller, func(t *txn) (err error) {
		done, err = t.put(&p)
		return err
	})
	return done && err == nil, err
}

func (t *txn) put(p *Put) (bool, error) {
	s, err := load(t, p.Key)
	if err != nil {
		return false, err
	}
	if s.node.Path != "" && !t.caller.May(znode.PermWrite, s.node.ACL) {
		return false, at(s.node.Path, znode.ErrNoAuth)
	}
	next := s.note
	next.Flags = p.Flags
	switch {
	case p.CAS != nil:
		if *p.CAS != s.modifyIndex() {
			return false, nil
		}
	case p.Acquire != "":
		if acquired, err := t.acquire(&s, &next, p.Acquire); !acquired {
			return false, err
		}
	case p.Release != "":
		if s.Session != p.Release {
			return false, nil
		}
		if session, err := findSession(t, t.caller, p.Release); session == nil {
			return false, err // it has ended, so the lock goes by its Behavior
		}
		next.Session = ""
		t.removeState(holdPath(p.Release, p.Key))
	case len(s.node.Data) > 0 && len(p.Value) > 0 && p.Flags == 0 && !bytes.Equal(s.node.Data, p.Value) && !isDocument(t, &s.node):
		// This relies on nothing that was read, so no other writer can starve it.
		t.add(client.SetOp(s.node.Path, p.Value, znode.AnyVersion))
		return true, nil
	}
	if s.exists && next == s.note && bytes.Equal(s.node.Data, p.Value) {
		t.ops = nil
		return true, nil
	}
	return true, t.store(&s, p.Value, next)
}

func (s *slot) modifyIndex() int64 {
	if !s.exists {
		return 0
	}
	return s.node.Stat.Mzxid
}

// isDocument reports whether a node's earlier values are kept.
func isDocument(v host.View, node *host.Node) bool {
	parent, _ := znode.Split(node.Path)
	return parent == sharedRoot && directory.IsLeaf(v, node)
}

// store always writes the key's node, whose version thereby guards the note too.
func (t *txn) store(s *slot, value []byte, n note) error {
	t.requireNoDeletion(s.key)
	switch {
	case s.node.Path != "" && !bytes.Equal(s.node.Data, value) && isDocument(t, &s.node):
		t.document = &config.Document{Name: s.key[len(sharedPrefix):], Data: value, Revision: config.Revision(s.node.Stat.Mzxid)}
	case s.node.Path != "":
		t.add(client.SetOp(s.node.Path, value, s.node.Stat.Version))
	default:
		path := pathOf(s.key)
		acl, err := t.makeParents(path)
		if err != nil {
			return err
		}
		t.add(client.CreateOp(path, value, client.CreateOptions{ACL: acl}))
	}
	if t.removeState(notePath(s.key)); n != (note{}) || len(value) == 0 {
		data, _ := json.Marshal(n) // it is numbers and a string
		t.createState(notePath(s.key), data)
	}
	return nil
}

// Delete removes a key, and reports whether it is gone. With cas, that must be its ModifyIndex.
func (s *Store) Delete(ctx context.Context, caller *host.Caller, key string, cas *int64) (gone bool, err error) {
	if err := checkKey(key); err != nil {
		return false, err
	}
	s.deleting.Lock()
	defer s.deleting.Unlock()
	err = s.write(ctx, caller, func(t *txn) error {
		found, err := load(t, key)
		if gone = !found.exists || cas == nil || *cas == found.modifyIndex(); gone {
			t.remove(&found)
		}
		return err
	})
	return gone && err == nil, err
}

// DeleteTree removes the keys that start with prefix. Up to a few thousand go as one change.
func (s *Store) DeleteTree(ctx context.Context, caller *host.Caller, prefix string) error {
	// Those that the caller cannot see are listed too, so that it is refused rather than told that they are gone.
	listed, err := s.Read(host.System(), Query{Key: prefix, Prefix: true})
	if err != nil {
		return err
	}
	pairs := listed.Pairs
	s.deleting.Lock()
	defer s.deleting.Unlock()
	for err == nil && len(pairs) > 0 {
		var left int
		err = s.write(ctx, caller, func(t *txn) error {
			size := 0
			for left = len(pairs); left > 0 && size < maxDeleteBytes; left-- { // children before their parents
				found, err := load(t, pairs[left-1].Key)
				if err != nil {
					return fmt.Errorf("a key that starts with %q: %w", prefix, znode.ErrNoAuth)
				}
				first := len(t.ops)
				t.remove(&found)
				for _, op := range t.ops[first:] {
					size += len(op.Path) + 32
				}
			}
			return nil
		})
		pairs = pairs[:left]
	}
	return err
}

// remove deletes a key and its history, if it exists. A node that other keys are under stays, empty.
func (t *txn) remove(s *slot) {
	if !s.exists {
		return
	}
	t.countDeletion(s.key)
	if t.removeState(notePath(s.key)); s.Session != "" {
		t.removeState(holdPath(s.Session, s.key))
	}
	var earlier []string
	if isShared(s.node.Path) {
		earlier = directory.History(t, &s.node)
	}
	for _, name := range earlier {
		t.add(client.DeleteOp(znode.Join(s.node.Path, name), znode.AnyVersion))
	}
	if s.node.Stat.NumChildren > t.removed[s.node.Path]+int32(len(earlier)) || s.node.Path == oddRoot {
		t.add(client.SetOp(s.node.Path, []byte{}, s.node.Stat.Version))
		return
	}
	if t.removed == nil {
		t.removed = map[string]int32{}
	}
	for node, more := s.node, true; more; node, more = t.vacated(node.Path) {
		t.add(client.DeleteOp(node.Path, node.Stat.Version))
	}
}

// vacated returns the parent of a node that is being deleted, if it should go too:
// Spring would read it as an empty property. One with an ACL of its own stays, or
// the keys that are written there later would be unprotected.
func (t *txn) vacated(child string) (host.Node, bool) {
	path, _ := znode.Split(child)
	if t.removed[path]++; path == sharedRoot || path == ownRoot || path == oddRoot {
		return host.Node{}, false
	}
	key := keyOf(path)
	t.countDeletion(key) // or the deleters of its last two children would each leave it to the other
	node, err := t.Get(path)
	if err != nil || node.Stat.NumChildren > t.removed[path] || slotAt(t, key, &node).exists {
		return host.Node{}, false
	}
	above, _ := znode.Split(path)
	parent, err := t.Get(above)
	return node, err == nil && slices.Equal(parent.ACL, node.ACL)
}
