// Package state is the replicated state machine: the tree, the sessions and the
// zxid, changed only by applying records in log order.
//
// Applying is deterministic. It reads no clock and no local setting: the record
// carries the caller's identities and the settings of the member that proposed
// it, and the leader supplies the time. No record, however malformed, can make
// it panic, because that would stop every member at every restart.
//
// A change to the result of any record would fork members of different releases,
// so such a change must raise Level, and take effect only where Origin.Level has
// reached it.
package state

import (
	"errors"
	"fmt"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Level is the newest set of rules that this code can apply.
const Level = 1

// The built-in nodes, which cannot be deleted.
const (
	systemPath = "/zookeeper"
	quotaPath  = "/zookeeper/quota"
	ConfigPath = "/zookeeper/config"
)

// Ticket tells the proposing member which of its connections a record came from.
type Ticket uint64

// Observer learns what applying did, as it happens. It may read the State. Byte
// slices and paths are valid only during the call.
type Observer interface {
	// Changed announces an event, once the whole request has succeeded and before
	// its reply. acl is that of the node which the event names.
	Changed(ev watch.Event, acl []znode.ACL)
	// ACLChanged announces a new access list, which no watch is told of.
	ACLChanged(path string)
	// Replied gives the result of one request in a local record.
	Replied(to Ticket, xid int32, code znode.Error, body []byte)
	// Connected gives the result of a local Connect, after any SessionAttached.
	Connected(to Ticket, outcome Outcome, s session.Session)
	// SessionAttached announces that a session is new or has a new connection.
	SessionAttached(s session.Session)
	// SessionEnded announces that a session and its ephemerals have gone, after
	// the reply to any request that closed it.
	SessionEnded(id session.ID)
}

// Origin is what the log knows about a record.
type Origin struct {
	Time  int64  // Unix milliseconds
	Level uint32 // the rules that all members have agreed to apply it by
	Local bool   // this process proposed it, and wants the results
}

// State is the state machine. Any number of goroutines may read it while none
// applies.
type State struct {
	tree     *znode.Tree
	sessions session.Table
	zxid     int64
	quotas   znode.Ref // the node at quotaPath

	// These last only for the record being applied.
	observer Observer
	origin   Origin
	request  request
	events   []event
	reply    []byte
}

type event struct {
	watch.Event
	acl []znode.ACL
}

// New returns the state of a new service.
func New() *State {
	t := znode.NewTree()
	add := func(path string) znode.Ref {
		parent, name := znode.Split(path)
		return t.Add(t.Find(parent), name, []byte{}, znode.OpenACL(), znode.Lifetime{}, znode.Stamp{})
	}
	add(systemPath)
	add(quotaPath)
	t.SetACL(add(ConfigPath), []znode.ACL{{Perms: znode.PermRead, Scheme: znode.SchemeWorld, ID: "anyone"}}, -1)

	// ZooKeeper does not count its built-in nodes as creates, and that shows in
	// cversion and in the first sequential name under the root.
	built := t.Freeze()
	defer built.Release()
	var loader znode.Loader
	for r := range built.Records() {
		r.Creates = 0
		if err := loader.Add(r); err != nil {
			panic(err)
		}
	}
	return &State{tree: loader.Tree(), quotas: loader.Tree().Find(quotaPath)}
}

// Tree returns the tree, for reading only.
func (s *State) Tree() *znode.Tree { return s.tree }

// Sessions returns the sessions, for reading only.
func (s *State) Sessions() *session.Table { return &s.sessions }

// Zxid returns the id of the last change. Each write takes one, even if it
// fails, and so does the start and the end of a session.
func (s *State) Zxid() int64 { return s.zxid }

// Digest summarises the whole state.
func (s *State) Digest() uint64 { return s.tree.Digest() + s.sessions.Digest() + uint64(s.zxid) }

// ErrBadRecord means that the log holds something that this release never proposes.
var ErrBadRecord = errors.New("the log holds a record that this release cannot read")

// Apply applies the first of records and returns the others.
func (s *State) Apply(records []byte, origin Origin, o Observer) (rest []byte, err error) {
	if origin.Level > Level {
		return nil, fmt.Errorf("%w: it is of level %d", ErrBadRecord, origin.Level)
	}
	outer := wire.NewDecoder(records)
	d := wire.NewDecoder(outer.Bytes())
	s.observer, s.origin = o, origin
	switch recordKind(d.Int()) {
	case kindRequests:
		s.applyRequests(&d)
	case kindConnect:
		s.applyConnect(&d)
	case kindExpire:
		s.applyExpire(&d)
	case kindReap:
		s.applyReap(&d)
	default:
		d.Fail()
	}
	if d.Failed() {
		return nil, ErrBadRecord
	}
	return outer.Rest(), nil
}

// SetConfig stores the ensemble's description at ConfigPath, as one change.
func (s *State) SetConfig(text []byte, o Observer) {
	s.observer = o
	s.zxid++
	ref := s.tree.Find(ConfigPath)
	s.tree.SetData(ref, text, -1, znode.Stamp{Zxid: s.zxid})
	s.note(watch.DataChanged, ConfigPath, ref)
	s.announce()
}

func (s *State) stamp() znode.Stamp { return znode.Stamp{Zxid: s.zxid, Time: s.origin.Time} }

// note holds an event back until its request is known to succeed.
func (s *State) note(what watch.Type, path string, ref znode.Ref) {
	s.events = append(s.events, event{watch.Event{Type: what, Path: path}, s.tree.ACL(ref)})
}

func (s *State) announce() {
	for i := range s.events {
		s.observer.Changed(s.events[i].Event, s.events[i].acl)
	}
	s.forgetEvents()
}

func (s *State) forgetEvents() {
	clear(s.events) // their paths would pin the log entry
	s.events = s.events[:0]
}
