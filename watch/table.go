package watch

import (
	"iter"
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

// Overhead is roughly the memory that a watch takes beside its path, in bytes.
const Overhead = 192

// Watcher is one receiver of events, such as a connection. Set Owner; the rest
// belongs to the Table.
type Watcher[T any] struct {
	Owner T

	watches map[string]*entry[T]
	bytes   int
	firing  uint64 // the last event that it was given
}

// Bytes estimates the memory that the watcher's watches take.
func (w *Watcher[T]) Bytes() int { return w.bytes }

// Len returns the number of paths that the watcher watches.
func (w *Watcher[T]) Len() int { return len(w.watches) }

// Kinds returns the ways in which the watcher watches path.
func (w *Watcher[T]) Kinds(path string) Kind {
	if e := w.watches[path]; e != nil {
		return e.kinds
	}
	return 0
}

// All yields each watched path with its kinds, in no particular order.
func (w *Watcher[T]) All() iter.Seq2[string, Kind] {
	return func(yield func(string, Kind) bool) {
		for path, e := range w.watches {
			if !yield(path, e.kinds) {
				return
			}
		}
	}
}

// entry is one watcher's interest in one path. The entries of a path form a
// ring, oldest first.
type entry[T any] struct {
	path       string
	watcher    *Watcher[T]
	next, prev *entry[T]
	kinds      Kind
}

// Table says who watches what. The zero value is ready. It is not safe for
// concurrent use.
type Table[T any] struct {
	oldest map[string]*entry[T]
	// recursive counts the recursive watches by the length of their path, so that
	// an event deep in the tree need not look up each of its ancestors.
	recursive    map[int]int
	count, bytes int
	firing       uint64
}

// Len returns the number of pairs of a watcher and a path.
func (t *Table[T]) Len() int { return t.count }

// Bytes estimates the memory that all watches take.
func (t *Table[T]) Bytes() int { return t.bytes }

// Add makes w watch path, which it copies. Adding a watch twice changes nothing.
func (t *Table[T]) Add(w *Watcher[T], path string, kinds Kind) {
	e := w.watches[path]
	if e == nil {
		e = t.link(w, path)
	}
	if kinds&^e.kinds&Recursive != 0 {
		t.recursive[len(path)]++
	}
	e.kinds |= kinds
}

func (t *Table[T]) link(w *Watcher[T], path string) *entry[T] {
	if t.oldest == nil {
		t.oldest, t.recursive = map[string]*entry[T]{}, map[int]int{}
	}
	if w.watches == nil {
		w.watches = map[string]*entry[T]{}
	}
	e := &entry[T]{watcher: w}
	if oldest := t.oldest[path]; oldest != nil {
		e.path, e.next, e.prev = oldest.path, oldest, oldest.prev
		e.prev.next, oldest.prev = e, e
	} else {
		e.path, e.next, e.prev = strings.Clone(path), e, e
		t.oldest[e.path] = e
	}
	w.watches[e.path] = e
	t.account(e, 1)
	return e
}

func (t *Table[T]) account(e *entry[T], sign int) {
	size := sign * (Overhead + len(e.path))
	e.watcher.bytes += size
	t.bytes += size
	t.count += sign
}

// Remove ends those of w's watches on path that are of the given kinds.
func (t *Table[T]) Remove(w *Watcher[T], path string, kinds Kind) {
	if e := w.watches[path]; e != nil {
		t.drop(e, kinds)
	}
}

// RemoveAll ends every watch of w.
func (t *Table[T]) RemoveAll(w *Watcher[T]) {
	for _, e := range w.watches {
		t.drop(e, Any)
	}
	w.watches = nil
}

func (t *Table[T]) drop(e *entry[T], kinds Kind) {
	if size := len(e.path); e.kinds&kinds&Recursive != 0 {
		if t.recursive[size]--; t.recursive[size] == 0 {
			delete(t.recursive, size)
		}
	}
	if e.kinds &^= kinds; e.kinds != 0 {
		return
	}
	e.prev.next, e.next.prev = e.next, e.prev
	if e.next == e {
		delete(t.oldest, e.path)
	} else if t.oldest[e.path] == e {
		t.oldest[e.path] = e.next
	}
	delete(e.watcher.watches, e.path)
	t.account(e, -1)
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
	e := t.oldest[path]
	if e == nil {
		return owners
	}
	for newest := e.prev; ; {
		next := e.next
		if e.kinds&kinds != 0 {
			if e.watcher.firing != t.firing {
				e.watcher.firing = t.firing
				owners = append(owners, e.watcher.Owner)
			}
			t.drop(e, kinds&once)
		}
		if e == newest {
			return owners
		}
		e = next
	}
}
