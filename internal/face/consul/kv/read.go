package kv

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/directory"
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
	s := slot{key: key, node: *node, exists: len(node.Data) > 0 || isShared(node.Path) && directory.IsLeaf(v, node)}
	if stored, err := v.Get(notePath(key)); err == nil && stored.Stat.Mzxid >= node.Stat.Czxid && json.Unmarshal(stored.Data, &s.note) == nil {
		if s.exists = true; stored.Stat.Mzxid < node.Stat.Mzxid {
			s.Flags = 0
		}
	}
	return s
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
	// Folders lets one key stand for all that are the same up to the first slash after Key.
	Folders bool
}

// Answer is what a caller may read of a query. It may be shared, and must not be modified.
type Answer struct {
	Pairs []Pair        // sorted by key
	Index int64         // the newest zxid that touched the query, deletions included
	JSON  func() []byte // of Pairs
}

// Read fails with znode.ErrNoAuth if caller may not read the key itself, or the
// folder that the prefix is in.
func (s *Store) Read(caller *host.Caller, q Query) (*Answer, error) {
	r := reader{Query: q}
	err := s.walk(caller, &r)
	return r.answer(), err
}

func (s *Store) walk(caller *host.Caller, r *reader) (err error) {
	if err := checkKey(r.Key); err != nil {
		return err
	}
	r.index, r.caller = 1, inside(caller)
	s.host.Read(host.System(), func(v host.View) {
		if r.View = v; r.Prefix {
			err = r.list()
		} else {
			err = r.one(r.Key)
		}
	})
	return err
}

// reader is one walk of a query.
type reader struct {
	sight
	Query
	indexOnly bool // it collects no pairs, which is most of the work

	pairs   []Pair
	index   int64
	visited int
}

func (r *reader) answer() *Answer {
	pairs := r.pairs
	slices.SortFunc(pairs, func(a, b Pair) int { return strings.Compare(a.Key, b.Key) })
	return &Answer{pairs, r.index, sync.OnceValue(func() []byte {
		data, _ := json.Marshal(pairs) // they are numbers, strings and bytes
		return data
	})}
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

func (r *reader) list() error {
	for _, path := range folders(r.Key) {
		folder, err := r.Get(path)
		switch {
		case errors.Is(err, znode.ErrNoNode):
			r.missing(path)
			err = nil
		case err == nil:
			err = r.folder(&folder)
		case isShared(path+"/") != strings.HasPrefix(r.Key, sharedPrefix):
			err = nil // it is not the folder that was asked for
		}
		if err != nil {
			return at(path, err)
		}
	}
	return nil
}

// folder visits the children that have the prefix, as all below them then do.
func (r *reader) folder(parent *host.Node) error {
	r.index = max(r.index, parent.Stat.Pzxid)
	base := keyOf(parent.Path) + "/"
	if parent.Path == ownRoot {
		base = ""
	}
	rest, _ := strings.CutPrefix(r.Key, base)
	if len(r.Key) < len(base) { // it is the start of sharedPrefix
		rest = ""
	}
	children, err := r.Children(parent.Path)
	for node := range children {
		if strings.HasPrefix(partOf(node.Path), rest) {
			if _, err := r.visit(&node, base, !r.indexOnly); err != nil {
				return err
			}
		}
	}
	return err
}

// visit accounts for a node and all below it. If wanted, it collects their keys, which
// start with base. It returns whether those of the node's later siblings are wanted.
func (r *reader) visit(node *host.Node, base string, wanted bool) (bool, error) {
	if r.visited++; r.visited > maxListed {
		return false, fmt.Errorf("the answer is %w: the limit is %d keys, so ask for a longer prefix", client.ErrTooLarge, maxListed)
	}
	r.index = max(r.index, node.Stat.Mzxid, node.Stat.Pzxid)
	inFolder, had, key := r.Folders && len(base) > len(r.Key), len(r.pairs), ""
	if wanted {
		key = base + partOf(node.Path)
		if s := slotAt(r, key, node); s.exists && pathOf(key) == node.Path {
			r.pairs = append(r.pairs, s.pair())
		}
	}
	if node.Stat.NumChildren > 0 {
		children, err := r.Children(node.Path)
		if err != nil {
			return false, err
		}
		more := wanted && (!inFolder || len(r.pairs) == had)
		for child := range children {
			if more, err = r.visit(&child, key+"/", more); err != nil {
				return false, err
			}
		}
	}
	return wanted && (!inFolder || len(r.pairs) == had), nil
}
