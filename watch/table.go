package watch

import (
	"iter"
	"math/bits"
	"strings"
)

// Kind is a set of the ways to watch one path. They are independent of each other.
type Kind uint8

// The kinds of watch.
const (
	Data       Kind = 1 << iota // once: the node is created, changed or deleted
	Children                    // once: a child comes or goes, or the node is deleted
	Persistent                  // every event at the path
	Recursive                   // every event at or below the path, but ChildrenChanged

	Any  = Data | Children | Persistent | Recursive
	once = Data | Children
)

func (t Type) firesAtPath() Kind {
	switch t {
	case Deleted:
		return Any
	case ChildrenChanged:
		return Children | Persistent
	}
	return Data | Persistent | Recursive
}

// indexes yields the position of each of the kinds in a byKind.
func (k Kind) indexes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := k; left != 0 && yield(bits.TrailingZeros8(uint8(left))); {
			left &= left - 1
		}
	}
}

// overhead is roughly the memory that a watch takes beside its path, in bytes.
const overhead = 192

// entry is one watch. Those of one path and kind form a ring, oldest first, so an
// event never passes over a watch that it does not fire.
type entry[T any] struct {
	path       string
	watcher    *Watcher[T]
	next, prev *entry[T]
}

// byKind finds entries by their kind, then by their path.
type byKind[T any] [4]map[string]*entry[T]

func (m *byKind[T]) put(kind int, e *entry[T]) {
	if m[kind] == nil {
		m[kind] = map[string]*entry[T]{}
	}
	m[kind][e.path] = e
}

func (m *byKind[T]) has(path string, kinds Kind) bool {
	for kind := range kinds.indexes() {
		if m[kind][path] != nil {
			return true
		}
	}
	return false
}

func (m *byKind[T]) paths(kinds Kind) iter.Seq[string] {
	return func(yield func(string) bool) {
		for kind := range kinds.indexes() {
			earlier := kinds & (1<<kind - 1)
			for path := range m[kind] {
				if !m.has(path, earlier) && !yield(path) {
					return
				}
			}
		}
	}
}

// Watcher is one receiver of events, such as a connection. Set Owner; the rest
// belongs to the Table.
type Watcher[T any] struct {
	Owner T

	watches      byKind[T]
	count, bytes int
	firing       uint64 // the last event that it was given
}

// Bytes estimates the memory that the watcher's watches take.
func (w *Watcher[T]) Bytes() int { return w.bytes }

// Len returns the number of the watcher's watches.
func (w *Watcher[T]) Len() int { return w.count }

// Has reports whether the watcher watches path in any of the given ways.
func (w *Watcher[T]) Has(path string, kinds Kind) bool { return w.watches.has(path, kinds) }

// Paths yields, once each and in no particular order, the paths for which Has holds.
func (w *Watcher[T]) Paths(kinds Kind) iter.Seq[string] { return w.watches.paths(kinds) }

// Table says who watches what. The zero value is ready. It is not safe for
// concurrent use.
type Table[T any] struct {
	oldest byKind[T]
	// recursive counts the recursive watches by the length of their path, so that
	// an event deep in the tree need not look up each of its ancestors.
	recursive    map[int]int
	count, bytes int
	firing       uint64
}

// Len returns the number of watches. Each kind on a path is one.
func (t *Table[T]) Len() int { return t.count }

// Bytes estimates the memory that all watches take.
func (t *Table[T]) Bytes() int { return t.bytes }

// Paths yields, once each and in no particular order, the paths that anyone
// watches in any of the given ways.
func (t *Table[T]) Paths(kinds Kind) iter.Seq[string] { return t.oldest.paths(kinds) }

// Add makes w watch path, which it copies. Adding a watch twice changes nothing.
func (t *Table[T]) Add(w *Watcher[T], path string, kinds Kind) {
	for kind := range kinds.indexes() {
		if w.watches[kind][path] != nil {
			continue
		}
		e := &entry[T]{watcher: w}
		if oldest := t.oldest[kind][path]; oldest != nil {
			e.path, e.next, e.prev = oldest.path, oldest, oldest.prev
			e.prev.next, oldest.prev = e, e
		} else {
			e.path, e.next, e.prev = strings.Clone(path), e, e
			t.oldest.put(kind, e)
		}
		w.watches.put(kind, e)
		t.account(kind, e, 1)
	}
}

func (t *Table[T]) account(kind int, e *entry[T], sign int) {
	size := sign * (overhead + len(e.path))
	e.watcher.count, e.watcher.bytes = e.watcher.count+sign, e.watcher.bytes+size
	t.count, t.bytes = t.count+sign, t.bytes+size
	if Kind(1)<<kind != Recursive {
		return
	}
	if t.recursive == nil {
		t.recursive = map[int]int{}
	}
	if t.recursive[len(e.path)] += sign; t.recursive[len(e.path)] == 0 {
		delete(t.recursive, len(e.path))
	}
}

// Remove ends those of w's watches on path that are of the given kinds.
func (t *Table[T]) Remove(w *Watcher[T], path string, kinds Kind) {
	for kind := range kinds.indexes() {
		if e := w.watches[kind][path]; e != nil {
			delete(w.watches[kind], path)
			t.unlink(kind, e)
		}
	}
}

// RemoveAll ends every watch of w.
func (t *Table[T]) RemoveAll(w *Watcher[T]) {
	for kind, entries := range w.watches {
		for _, e := range entries {
			t.unlink(kind, e)
		}
	}
	w.watches = byKind[T]{}
}

func (t *Table[T]) unlink(kind int, e *entry[T]) {
	e.prev.next, e.next.prev = e.next, e.prev
	if oldest := t.oldest[kind]; e.next == e {
		delete(oldest, e.path)
	} else if oldest[e.path] == e {
		oldest[e.path] = e.next
	}
	t.account(kind, e, -1)
}

// Fire appends the owners of the watchers that ev reaches, each once however
// many of its watches match, and uses up the one-time watches among those.
func (t *Table[T]) Fire(owners []T, ev Event) []T {
	if t.count == 0 {
		return owners
	}
	t.firing++
	owners = t.fireAt(owners, ev.Path, ev.Type.firesAtPath())
	if len(t.recursive) == 0 || ev.Type == ChildrenChanged {
		return owners
	}
	for i := len(ev.Path) - 1; i >= 0; i-- {
		if ancestor := ev.Path[:max(i, 1)]; ev.Path[i] == '/' && t.recursive[len(ancestor)] > 0 {
			owners = t.fireAt(owners, ancestor, Recursive)
		}
	}
	return owners
}

func (t *Table[T]) fireAt(owners []T, path string, kinds Kind) []T {
	for kind := range kinds.indexes() {
		oldest := t.oldest[kind][path]
		if oldest == nil {
			continue
		}
		spent := Kind(1)<<kind&once != 0
		if spent {
			delete(t.oldest[kind], path)
		}
		for e, more := oldest, true; more; e, more = e.next, e.next != oldest {
			if e.watcher.firing != t.firing {
				e.watcher.firing = t.firing
				owners = append(owners, e.watcher.Owner)
			}
			if spent {
				delete(e.watcher.watches[kind], path)
				t.account(kind, e, -1)
			}
		}
	}
	return owners
}
