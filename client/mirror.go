package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// A change of ACL fires no watch, so refused reads are repeated: after hiddenPause,
// and hiddenPauseEach more for each of them, which bounds their rate.
const (
	hiddenPause     = time.Second
	hiddenPauseEach = 10 * time.Millisecond
)

// A server may also use up a watch in silence, on a change that an ACL hides. So
// everything is read again after recheckPause, and a sixtieth more for each node.
var recheckPause = time.Minute

// scope is the part of the tree that a continuous watch covers.
type scope struct {
	root      string
	withRoot  bool // whether the root's own changes are reported
	depth     int  // how many levels below it
	namesOnly bool // whether nodes below it go unread
}

// A mirror remembers which nodes a continuous watch has reported, and works out
// what has changed. Every node in it has its watches set, is due to be read, or is
// hidden.
type mirror struct {
	scope
	session *session
	watcher *Watcher
	nodes   map[string]*mirrored
	changes []Change // not yet delivered

	dueData, dueList map[string]struct{} // paths to read

	hidden  map[string]struct{} // paths whose last read was refused
	retry   <-chan time.Time    // when to read those again; nil unless that is pending
	recheck <-chan time.Time    // when to read everything again; likewise
}

type mirrored struct {
	depth        int
	czxid, mzxid int64
	unreadable   bool
	children     map[string]struct{} // by name; nil if none was ever seen
}

func newMirror(s scope) *mirror {
	return &mirror{
		scope: s, watcher: NewWatcher(), nodes: map[string]*mirrored{},
		dueData: map[string]struct{}{}, dueList: map[string]struct{}{}, hidden: map[string]struct{}{},
	}
}

// restart has everything read again, in a session that has none of our watches.
func (m *mirror) restart(s *session) {
	m.watcher.Close()
	m.session, m.watcher = s, NewWatcher()
	m.recheckAll()
}

func (m *mirror) recheckAll() {
	m.recheck = nil
	m.dueData[m.root] = struct{}{}
	for path, node := range m.nodes {
		if !m.namesOnly {
			m.dueData[path] = struct{}{}
		}
		if node.depth < m.depth {
			m.dueList[path] = struct{}{}
		}
	}
}

// catchUp reads what the events so far point at. Later events wait for the next
// call, so a busy tree cannot keep changes from being delivered.
func (m *mirror) catchUp(ctx context.Context, t *tree) error {
	// The watcher's error is its session's end, which the link shows too.
	for event, ok, _ := m.watcher.poll(); ok; event, ok, _ = m.watcher.poll() {
		if event.Type == watch.ChildrenChanged {
			m.dueList[event.Path] = struct{}{}
		} else {
			m.dueData[event.Path] = struct{}{}
		}
	}
	for len(m.dueData)+len(m.dueList) > 0 {
		if err := m.readDue(ctx, t, getQuery, m.dueData, m.applyData); err != nil {
			return err
		}
		if err := m.readDue(ctx, t, childrenQuery, m.dueList, m.applyList); err != nil {
			return err
		}
	}
	if m.recheck == nil {
		pause := recheckPause
		if !m.namesOnly {
			pause += time.Duration(len(m.nodes)) * (recheckPause / 60)
		}
		m.recheck = time.After(pause)
	}
	if m.retry == nil && len(m.hidden) > 0 {
		m.retry = time.After(hiddenPause + time.Duration(len(m.hidden))*hiddenPauseEach)
	}
	return nil
}

// retryHidden makes the hidden nodes due. One that can be read has its children listed.
func (m *mirror) retryHidden() {
	maps.Copy(m.dueData, m.hidden)
	m.retry = nil
}

// readDue reads the due paths together and applies the answers, parents first.
// A path that gets no answer stays due.
func (m *mirror) readDue(ctx context.Context, t *tree, q *query, due map[string]struct{}, apply func(string, view, error)) error {
	type answer struct {
		view
		refusal error
		arrived bool
	}
	paths := slices.Sorted(maps.Keys(due))
	answers := make([]answer, len(paths))
	err := fanout.Each(len(paths), func(i int) error {
		v, err := m.read(ctx, t, q, paths[i])
		if err != nil && (paths[i] == m.root || !Refused(err)) {
			return err
		}
		answers[i] = answer{v, err, true}
		return nil
	})
	for i, a := range answers {
		if a.arrived {
			delete(due, paths[i])
			apply(paths[i], a.view, a.refusal)
		}
	}
	return err
}

// read is a watched read for which a missing node is no error. Other nodes are
// announced by their parent's list, but a missing root needs a watch of its own.
func (m *mirror) read(ctx context.Context, t *tree, q *query, path string) (view, error) {
	for {
		v, err := t.query(ctx, q, path, m.watcher)
		if !errors.Is(err, znode.ErrNoNode) {
			return v, err
		}
		if path != m.root || q.children {
			return view{}, nil
		}
		if v, err = t.query(ctx, existsQuery, path, m.watcher); err != nil || !v.exists {
			return v, err
		}
	}
}

func (m *mirror) applyData(path string, v view, refusal error) {
	node := m.nodes[path]
	_, wasHidden := m.hidden[path]
	if delete(m.hidden, path); wasHidden && refusal == nil && node != nil && node.depth < m.depth {
		m.dueList[path] = struct{}{}
	}
	defer m.noteRefusal(path, refusal)
	if refusal == nil && node != nil && (!v.exists || node.czxid != v.stat.Czxid && !node.unreadable) {
		m.remove(path)
		node = nil
	}
	change := Change{Type: watch.DataChanged, Path: path, Data: v.data, Stat: v.stat, Err: refusal}
	switch {
	case refusal == nil && !v.exists:
		return
	case node == nil:
		if node = m.add(path); node == nil {
			return
		}
		change.Type = watch.Created
	case node.mzxid == v.stat.Mzxid && node.unreadable == (refusal != nil):
		return
	}
	if change.Type == watch.Created && node.depth < m.depth && v.stat.EphemeralOwner == 0 {
		m.dueList[path] = struct{}{}
	}
	node.czxid, node.mzxid, node.unreadable = v.stat.Czxid, v.stat.Mzxid, refusal != nil
	m.report(change)
}

func (m *mirror) noteRefusal(path string, refusal error) {
	if refusal != nil && m.nodes[path] != nil {
		m.hidden[path] = struct{}{}
	}
}

// applyList leaves a node that is missing to its data watch.
func (m *mirror) applyList(path string, v view, refusal error) {
	m.noteRefusal(path, refusal)
	node := m.nodes[path]
	if node == nil || !v.exists {
		return
	}
	var added []string
	for _, name := range v.children {
		if _, known := node.children[name]; !known {
			added = append(added, name)
		}
	}
	if len(v.children)-len(added) < len(node.children) {
		gone := maps.Clone(node.children)
		for _, name := range v.children {
			delete(gone, name)
		}
		m.removeChildren(path, gone)
	}
	slices.Sort(added)
	for _, name := range added {
		if child := znode.Join(path, name); m.namesOnly {
			m.add(child)
			m.report(Change{Type: watch.Created, Path: child})
		} else {
			m.dueData[child] = struct{}{}
		}
	}
}

// add returns nil if the node's parent has left the mirror. Should that come
// back, its list will bring the node again.
func (m *mirror) add(path string) *mirrored {
	node := &mirrored{}
	if path != m.root {
		parentPath, name := znode.Split(path)
		parent := m.nodes[parentPath]
		if parent == nil {
			return nil
		}
		if parent.children == nil {
			parent.children = map[string]struct{}{}
		}
		parent.children[name] = struct{}{}
		node.depth = parent.depth + 1
	}
	m.nodes[path] = node
	return node
}

func (m *mirror) remove(path string) {
	m.removeChildren(path, m.nodes[path].children)
	delete(m.nodes, path)
	delete(m.hidden, path)
	if path != m.root {
		parent, name := znode.Split(path)
		delete(m.nodes[parent].children, name)
	}
	m.report(Change{Type: watch.Deleted, Path: path})
}

func (m *mirror) removeChildren(path string, names map[string]struct{}) {
	for _, name := range slices.Sorted(maps.Keys(names)) {
		m.remove(znode.Join(path, name))
	}
}

func (m *mirror) report(change Change) {
	if m.withRoot || change.Path != m.root {
		m.changes = append(m.changes, change)
	}
}
