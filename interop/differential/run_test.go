package differential

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

var errDiffer = errors.New("the servers differ")

// run drives both servers in lockstep. What it knows of the tree comes from the
// first server's replies, and serves only to aim later requests.
type run struct {
	*rand.Rand
	sides   [2]*side
	admin   *client // the super user, who audits the tree
	clients []*client
	nodes   []string // paths that probably exist
	zxid    int64

	history []string // the latest lines, for reporting a difference
	err     error    // once it is set, nothing more is sent

	requests, events int
	succeeded        map[wire.Op]bool
	refused          map[znode.Error]bool
}

// client is a session on each server.
type client struct {
	name     string
	attached bool
	lastZxid int64
	// watches holds, by list, at least the watches that the connection has. It
	// can hold more, since a watch can be used up without an event.
	watches [watchKinds]map[string]bool
}

// The kinds of watch, in the order of setWatches2's lists.
const (
	dataWatch = iota
	existWatch
	childWatch
	persistentWatch
	recursiveWatch
	watchKinds
)

func (c *client) has(path string, kinds ...int) bool {
	return slices.ContainsFunc(kinds, func(kind int) bool { return c.watches[kind][path] })
}

func (c *client) add(path string, kind int) {
	if c.watches[kind] == nil {
		c.watches[kind] = map[string]bool{}
	}
	c.watches[kind][path] = true
}

func (c *client) drop(path string, kinds ...int) {
	for _, kind := range kinds {
		delete(c.watches[kind], path)
	}
}

func newRun(seed uint64, reference, subject *side) *run {
	r := &run{
		Rand: rand.New(rand.NewPCG(seed, 0)), sides: [2]*side{reference, subject}, admin: &client{name: "admin"},
		succeeded: map[wire.Op]bool{}, refused: map[znode.Error]bool{},
	}
	for _, name := range []string{"A", "B", "C", "D"} {
		r.clients = append(r.clients, &client{name: name})
	}
	return r
}

func (r *run) log(c *client, direction string, lines ...string) {
	const kept = 60
	for _, line := range lines {
		r.history = append(r.history, fmt.Sprintf("%s %s %.600s", c.name, direction, line))
	}
	r.history = r.history[max(0, len(r.history)-kept):]
}

func (r *run) compare(c *client, got [2][]string) {
	if r.err == nil && !slices.Equal(got[0], got[1]) {
		same := 0
		for same < min(len(got[0]), len(got[1])) && got[0][same] == got[1][same] {
			same++
		}
		r.log(c, "<", got[0][:same]...)
		r.err = fmt.Errorf("%w after\n%s\nThe reference then sent %s:\n  %s\nbut the subject sent:\n  %s", errDiffer,
			strings.Join(r.history, "\n"), c.name, strings.Join(got[0][same:], "\n  "), strings.Join(got[1][same:], "\n  "))
	}
}

// exchange sends c's requests in one burst, compares all that they cause on every
// connection, and returns the reference's replies.
func (r *run) exchange(c *client, requests ...request) []frame {
	if r.err != nil {
		return nil
	}
	before, last := r.zxid, requests[len(requests)-1]
	for _, q := range requests {
		r.log(c, ">", q.String())
	}
	replies := r.roundTrip(c, requests, before, last)
	r.requests += len(requests)
	if r.zxid != before {
		// A ping's reply comes after every event that is on its way.
		for _, other := range r.clients {
			if other.attached && other != c && r.err == nil {
				r.roundTrip(other, []request{ping}, before, last)
			}
		}
	}
	return replies
}

func (r *run) roundTrip(c *client, requests []request, before int64, cause request) (replies []frame) {
	closes := requests[len(requests)-1].closes
	for _, s := range r.sides {
		if err := s.conns[c].Send(encode(requests)...); err != nil {
			r.err = err
			return nil
		}
	}
	var frames [2][]frame
	var got [2][]string
	for i, s := range r.sides {
		frames[i] = s.receive(c, requests, closes)
		got[i] = s.describe(frames[i], before)
		if cause.Op == wire.OpCloseSession {
			sortEvents(got[i])
		}
	}
	r.compare(c, got)
	if requests[0].Op != wire.OpPing || len(got[0]) > 1 {
		r.log(c, "<", got[0]...)
	}
	for _, f := range frames[0] {
		switch {
		case f.end != nil:
			r.detach(c)
			if r.err == nil && (!closes || describeEnd(f.end) != "closed") {
				r.err = fmt.Errorf("both connections failed after\n%s", strings.Join(r.history, "\n"))
			}
		case f.IsEvent():
			r.learnEvent(c, f.Event())
		default:
			r.learnReply(c, f)
			replies = append(replies, f)
		}
	}
	return replies
}

// awaitClose requires both servers to close c's connection with nothing more said.
func (r *run) awaitClose(c *client, conns [2]receiver) {
	var got [2][]string
	for i, conn := range conns {
		got[i] = []string{"a frame"}
		if _, err := conn.Receive(); err != nil {
			got[i][0] = describeEnd(err)
		}
		conn.Close()
	}
	r.compare(c, got)
	r.compare(c, [2][]string{got[0], {"closed"}})
}

func (r *run) detach(c *client) {
	c.attached = false
	for _, s := range r.sides {
		s.conns[c].Close()
	}
}

func (r *run) learnEvent(c *client, event watch.Event) {
	r.events++
	if event.Type != watch.ChildrenChanged {
		c.drop(event.Path, dataWatch, existWatch)
	}
	if event.Type == watch.ChildrenChanged || event.Type == watch.Deleted {
		c.drop(event.Path, childWatch)
	}
}

func (r *run) learnReply(c *client, f frame) {
	q := f.request
	r.zxid, c.lastZxid = max(r.zxid, f.Zxid), max(c.lastZxid, f.Zxid)
	c.expectWatch(q) // again, in case an event before this reply dropped it
	if f.Code != znode.OK {
		r.refused[f.Code] = true
		return
	}
	r.succeeded[q.Op] = true
	switch {
	case q.Op.IsCreate() && !underQuota(q.path):
		r.nodes = append(r.nodes, f.Decoder().Text())
	case q.Op == wire.OpDelete:
		r.nodes = slices.DeleteFunc(r.nodes, func(path string) bool { return path == q.path })
	case q.Op == wire.OpRemoveWatches:
		c.drop(q.path, watchesOfType[q.number]...)
	}
}

// watchesOfType says what the type in checkWatches and removeWatches covers.
var watchesOfType = map[int32][]int{
	1: {childWatch},
	2: {dataWatch, existWatch},
	3: {dataWatch, existWatch, childWatch, persistentWatch, recursiveWatch},
}

func (c *client) expectWatch(q request) {
	if kind, ok := q.watchKind(); ok {
		c.add(q.path, kind)
	}
}
