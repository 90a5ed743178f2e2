package kv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// maxListed bounds the nodes that one query visits, since no write is applied
// meanwhile. Past it, the query is refused.
const maxListed = 100_000

// Pair is a key and its value, in the shape of Consul's answers.
type Pair struct {
	LockIndex   uint64
	Key         string
	Flags       uint64
	Value       []byte // nil if it is empty; shared with the tree
	Session     string `json:",omitempty"`
	CreateIndex int64
	ModifyIndex int64
}

// note is what a key has beside its value. A key has one if any field is set, or if
// its value is empty, which tells it from a mere parent of other keys.
type note struct {
	Flags     uint64 `json:"flags,omitempty"`
	LockIndex uint64 `json:"lockIndex,omitempty"`
	Session   string `json:"session,omitempty"`
}

func notePath(key string) string { return notesRoot + "/" + flatName(key) }

// slot is a key's place in the tree.
type slot struct {
	key  string
	node host.Node // its Path is unset if there is none
	note
	exists bool
}

func load(v host.View, key string) (slot, error) {
	path := pathOf(key)
	node, err := v.Get(path)
	if errors.Is(err, znode.ErrNoNode) {
		return slot{key: key}, nil
	} else if err != nil {
		return slot{}, at(path, err)
	}
	return slotAt(v, key, &node), nil
}

// slotAt allows for ZooKeeper clients, who write a key's node and not its note. To
// set the value clears the flags, as a plain PUT does, and to delete it voids the note.
func slotAt(v host.View, key string, node *host.Node) slot {
	s := slot{key: key, node: *node, exists: len(node.Data) > 0 || isShared(node.Path) && int(node.Stat.NumChildren) == len(history(v, node))}
	if stored, err := v.Get(notePath(key)); err == nil && stored.Stat.Mzxid >= node.Stat.Czxid && json.Unmarshal(stored.Data, &s.note) == nil {
		if s.exists = true; stored.Stat.Mzxid < node.Stat.Mzxid {
			s.Flags = 0
		}
	}
	return s
}

// history names the children of a node that are its earlier versions, and no keys.
func history(v host.View, node *host.Node) []string {
	if node.Stat.NumChildren == 0 || !isShared(node.Path) {
		return nil
	}
	page, _ := v.Page(node.Path, host.PageQuery{Contains: ".history"}) // the node was just read
	return slices.DeleteFunc(page.Names, func(name string) bool { return !config.IsHistory(name) })
}

func (s *slot) pair() Pair {
	p := Pair{
		Key: s.key, Flags: s.Flags, LockIndex: s.LockIndex, Session: s.Session,
		CreateIndex: s.node.Stat.Czxid, ModifyIndex: s.node.Stat.Mzxid,
	}
	if len(s.node.Data) > 0 {
		p.Value = s.node.Data
	}
	return p
}

// Query asks for one key, or for all that start with it.
type Query struct {
	Key    string
	Prefix bool
}

// Read returns what caller may read of q, sorted by key, and the newest zxid that
// touched it, deletions included. It fails with znode.ErrNoAuth if caller may not
// read the key itself, or the folder that the prefix is in.
func (s *Store) Read(caller *host.Caller, q Query) (pairs []Pair, index int64, err error) {
	if err := checkKey(q.Key); err != nil {
		return nil, 0, err
	}
	r := reader{index: 1}
	s.host.Read(inside(caller), func(v host.View) {
		if r.View = v; q.Prefix {
			err = r.list(q.Key)
		} else {
			err = r.one(q.Key)
		}
	})
	slices.SortFunc(r.pairs, func(a, b Pair) int { return strings.Compare(a.Key, b.Key) })
	return r.pairs, r.index, err
}

// Wait returns once the index that Read gives is above after.
func (s *Store) Wait(ctx context.Context, caller *host.Caller, q Query, after int64) error {
	if err := checkKey(q.Key); err != nil {
		return err
	}
	paths := []string{pathOf(q.Key)}
	if q.Prefix {
		paths = folders(q.Key)
	}
	changed, stop := s.follow(paths, func(c host.Change) bool { return strings.HasPrefix(keyOf(c.Path), q.Key) })
	defer stop()
	return await(ctx, changed, after, func() (int64, error) {
		_, index, err := s.Read(caller, q)
		return index, err
	})
}

type reader struct {
	host.View
	pairs   []Pair
	index   int64
	visited int
}

func (r *reader) one(key string) error {
	s, err := load(r, key)
	switch {
	case s.node.Path == "":
		r.missing(pathOf(key))
	case len(s.node.Data) == 0: // its children can decide whether it is a key
		r.index = max(s.node.Stat.Mzxid, s.node.Stat.Pzxid)
	default:
		r.index = s.node.Stat.Mzxid
	}
	if s.exists {
		r.pairs = []Pair{s.pair()}
	}
	return err
}

// missing accounts for a node that may have been deleted, which the nearest node
// above it remembers. It stops at oddRoot, which is never deleted, or else every new
// key would make Spring applications load their configuration again.
func (r *reader) missing(path string) {
	for path != "/" && path != oddRoot {
		path, _ = znode.Split(path)
		if node, err := r.Get(path); err == nil {
			r.index = max(r.index, node.Stat.Pzxid)
			return
		}
	}
}

func (r *reader) list(prefix string) error {
	for _, path := range folders(prefix) {
		folder, err := r.Get(path)
		switch {
		case errors.Is(err, znode.ErrNoNode):
			r.missing(path)
			err = nil
		case err == nil:
			err = r.below(&folder, prefix)
		case isShared(path+"/") != strings.HasPrefix(prefix, sharedPrefix):
			err = nil // it is not the folder that was asked for
		}
		if err != nil {
			return at(path, err)
		}
	}
	return nil
}

func (r *reader) below(parent *host.Node, prefix string) error {
	r.index = max(r.index, parent.Stat.Pzxid)
	children, err := r.Children(parent.Path)
	if err != nil {
		return err
	}
	for node := range children {
		key := keyOf(node.Path)
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if r.visited++; r.visited > maxListed {
			return fmt.Errorf("the answer is %w: the limit is %d keys, so ask for a longer prefix", client.ErrTooLarge, maxListed)
		}
		r.index = max(r.index, node.Stat.Mzxid, node.Stat.Pzxid)
		if s := slotAt(r, key, &node); s.exists && pathOf(key) == node.Path {
			r.pairs = append(r.pairs, s.pair())
		}
		if node.Stat.NumChildren > 0 {
			if err := r.below(&node, prefix); err != nil {
				return err
			}
		}
	}
	return nil
}
