package directory

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/roost/roost/internal/host"
)

const (
	// maxViews bounds the different sights of one service that are kept for callers
	// with different rights. Past it, a view is built for each request.
	maxViews = 8
	// maxMemos bounds what Remember keeps on one value for each type of key, as
	// requests choose some keys, and must not crowd out the others.
	maxMemos = 32
)

// Service is the instances of one service that a caller may see.
type Service struct {
	Name      string
	Instances []*Entry // sorted by id
	// Index is one past the newest zxid that touched the service, removals included.
	// It never falls on one member, and can rise without a visible change.
	Index int64
	Memo

	spellings []*Service // of a merged service, sorted by name
}

// Listing is the services of a catalog in which a caller may see an instance.
type Listing struct {
	Services []*Service // sorted by name
	Merged   []*Service // the same, with names that differ only by case joined
	Index    int64      // as a Service's, for the whole catalog
	// Removed is the instances that went within RecentWindow, and perhaps earlier,
	// oldest first. Those that came or changed are known by their Changed. Removals
	// are forgotten in a restart and past a limit, so whoever applies these changes
	// to a copy may be left with too many instances, but never with too few:
	// comparing counts is a sure test.
	Removed []*Entry
	Memo
}

// Memo holds what has been derived from an immutable value.
type Memo struct {
	mu     sync.Mutex
	values map[any]any
	kept   map[reflect.Type]int
}

// Remember returns what build gave for key, and calls it only once however many
// ask at a time. Use a key type of your own. build must use nothing of the caller.
func Remember[K comparable, V any](m *Memo, key K, build func() V) V {
	m.mu.Lock()
	get, ok := m.values[key].(func() V)
	if !ok {
		if m.values == nil {
			m.values, m.kept = map[any]any{}, map[reflect.Type]int{}
		}
		if get = sync.OnceValue(build); m.kept[reflect.TypeFor[K]()] < maxMemos {
			m.values[key] = get
			m.kept[reflect.TypeFor[K]()]++
		}
	}
	m.mu.Unlock()
	return get()
}

// family is the instances of the services whose names differ only by case.
type family struct {
	entries map[string]*Entry // by path
	index   int64
	// metadata is the newest instance's. The others' is usually the same.
	metadata map[string]string

	// Readers build these, holding the cache's read lock and mu.
	mu      sync.Mutex
	all     *Service
	guarded bool                // not everyone may read all of it
	views   map[string]*Service // by which of all's instances they show
}

func (f *family) shareMetadata(e *Entry) {
	if f.metadata == nil || !maps.Equal(f.metadata, e.Metadata) {
		f.metadata = e.Metadata
	}
	e.Metadata = f.metadata
}

// view returns the merged service as caller sees it, and whether everyone sees that.
func (f *family) view(caller *host.Caller) (_ *Service, public bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.all == nil {
		f.all = merge(slices.SortedFunc(maps.Values(f.entries), func(a, b *Entry) int {
			return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Path, b.Path))
		}), f.index)
		f.guarded = slices.ContainsFunc(f.all.Instances, func(e *Entry) bool { return e.guards != nil })
	}
	if !f.guarded {
		return f.all, true
	}
	shown := make([]byte, (len(f.all.Instances)+7)/8)
	for i, e := range f.all.Instances {
		if e.visibleTo(caller) {
			shown[i/8] |= 1 << (i % 8)
		}
	}
	view := f.views[string(shown)]
	if view == nil {
		view = merge(visible(caller, f.all.Instances), f.index)
		if f.views == nil {
			f.views = map[string]*Service{}
		}
		if len(f.views) < maxViews {
			f.views[string(shown)] = view
		}
	}
	return view, false
}

func visible(caller *host.Caller, entries []*Entry) (shown []*Entry) {
	for _, e := range entries {
		if e.visibleTo(caller) {
			shown = append(shown, e)
		}
	}
	return shown
}

// merge makes one service of entries, under the first of their names.
func merge(entries []*Entry, index int64) *Service {
	merged, byName := &Service{Instances: entries, Index: index}, map[string][]*Entry{}
	for _, e := range entries {
		byName[e.Name] = append(byName[e.Name], e)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		merged.Name = cmp.Or(merged.Name, name)
		merged.spellings = append(merged.spellings, &Service{Name: name, Instances: byName[name], Index: index})
	}
	return merged
}

func (c Catalog) list(s *shelf, caller *host.Caller) *Listing {
	if l := s.public.Load(); l != nil {
		return l
	}
	l, allPublic := &Listing{Index: s.index}, true
	for _, f := range s.families {
		view, public := f.view(caller)
		if allPublic = allPublic && public; len(view.Instances) > 0 {
			l.Merged, l.Services = append(l.Merged, view), append(l.Services, view.spellings...)
		}
	}
	inside := c.root + "/"
	for _, e := range c.cache.removed {
		if strings.HasPrefix(e.Path, inside) {
			if allPublic = allPublic && e.guards == nil; e.visibleTo(caller) {
				l.Removed = append(l.Removed, e)
			}
		}
	}
	for _, services := range [...][]*Service{l.Merged, l.Services} {
		slices.SortFunc(services, func(a, b *Service) int { return cmp.Compare(a.Name, b.Name) })
	}
	if allPublic && !s.public.CompareAndSwap(nil, l) {
		return s.public.Load()
	}
	return l
}
