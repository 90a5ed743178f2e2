package directory

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

const (
	// RecentWindow is how long a removal is remembered.
	RecentWindow = 3 * time.Minute
	// maxRemovals bounds the removals that are remembered. Past it the oldest go.
	maxRemovals = 10_000
	// signalSlots is how many channels the waiters share, by a hash of what they
	// wait for. So waiting for a name that does not exist costs no memory.
	signalSlots = 1024
)

// area is a subtree whose catalogs' roots are depth levels below top.
type area struct {
	top   string
	depth int
}

// level is 0 for a catalog's root, 1 for a service and 2 for an instance.
func (a area) level(path string) int { return strings.Count(path[len(a.top):], "/") - a.depth }

const instanceLevel = 2

// parents returns the paths of an instance's service and catalog.
func parents(path string) (service, root string) {
	service, _ = znode.Split(path)
	root, _ = znode.Split(service)
	return service, root
}

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// cache follows one area. Only its subscription's handler changes it.
type cache struct {
	area
	host  host.Host
	start func() host.Subscription
	seed  maphash.Seed

	mu         sync.RWMutex
	shelves    map[string]*shelf      // by root; none is empty
	entries    map[string]*Entry      // by path
	private    map[string][]znode.ACL // the roots and services that not everyone may read
	unreadable map[string]bool
	removed    []*Entry // oldest first
	probes     int
	floor      int64 // the index of a catalog or service that has no instance

	signals [signalSlots]atomic.Pointer[chan struct{}]
}

// shelf is one catalog's instances.
type shelf struct {
	families      map[string]*family // by folded name; none is empty
	byID, byCheck index
	index         int64
	public        atomic.Pointer[Listing] // set if it was built and everyone sees the same
}

// index finds entries by a key that many may share, as every host of a Consul service
// does. Those are sorted by From and then by path.
type index map[string][]*Entry

func bySource(a, b *Entry) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Path, b.Path)) }

func (x index) add(key string, e *Entry) {
	i, _ := slices.BinarySearchFunc(x[key], e, bySource)
	x[key] = slices.Insert(x[key], i, e)
}

func (x index) remove(key string, e *Entry) {
	i, _ := slices.BinarySearchFunc(x[key], e, bySource)
	if x[key] = slices.Delete(x[key], i, i+1); len(x[key]) == 0 {
		delete(x, key)
	}
}

// from returns the entries that were registered from addr, or all if that is unset.
func (x index) from(key string, addr netip.Addr) []*Entry {
	all := x[key]
	if !addr.IsValid() {
		return all
	}
	first := sort.Search(len(all), func(i int) bool { return all[i].From.Compare(addr) >= 0 })
	return all[first:sort.Search(len(all), func(i int) bool { return all[i].From.Compare(addr) > 0 })]
}

func (s *shelf) file(e *Entry, do func(index, string, *Entry)) {
	if do(s.byID, e.ID, e); e.OwnID() != e.ID {
		do(s.byID, e.Alias, e)
	}
	for i := range e.Checks {
		do(s.byCheck, e.Checks[i].ID, e)
	}
}

func newCache(h host.Host, a area) *cache {
	c := &cache{area: a, host: h, seed: maphash.MakeSeed()}
	c.start = sync.OnceValue(func() host.Subscription { return h.Subscribe(a.top, host.WithContents, c.apply) })
	return c
}

// catchUp makes the cache show all that this member has applied.
func (c *cache) catchUp(ctx context.Context) error {
	if c.host.Stale() && c.host.Zxid() == 0 {
		return fmt.Errorf("%w, and no data yet", host.ErrNoQuorum)
	}
	return c.start().CatchUp(ctx)
}

func (c *cache) stats() Stats {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return Stats{len(c.entries), len(c.unreadable), c.probes}
}

func (c *cache) apply(batch host.Batch) {
	decoded := make([]*Entry, len(batch.Changes)) // before locking, as it is the slow part
	var fault error
	for i := range batch.Changes {
		if change := &batch.Changes[i]; change.Kind != host.Deleted && c.level(change.Path) == instanceLevel {
			var err error
			if decoded[i], err = decodeEntry(&change.Node); err != nil {
				fault = err
			}
		}
	}
	if fault != nil && c.stats().Unreadable == 0 {
		c.host.Logger().Warn("skipping a node that holds no instance", "error", fault)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if batch.Reset {
		c.reset(batch.Zxid)
	}
	now := time.Now()
	for i := range batch.Changes {
		change, zxid := &batch.Changes[i], batch.Changes[i].Zxid
		if batch.Reset {
			zxid = batch.Zxid // a removal that was missed may be newer than any node
		}
		switch level := c.level(change.Path); {
		case level == instanceLevel:
			if delete(c.unreadable, change.Path); decoded[i] == nil && change.Kind != host.Deleted {
				c.unreadable[change.Path] = true
			} else if decoded[i] != nil && !batch.Reset {
				decoded[i].Changed = now
			}
			c.replace(change.Path, decoded[i], zxid, now)
		case level >= 0 && level < instanceLevel:
			c.protect(change, now)
		}
	}
	old := 0
	for old < len(c.removed) && (len(c.removed)-old > maxRemovals || now.Sub(c.removed[old].Changed) > RecentWindow) {
		old++
	}
	clear(c.removed[:old])
	c.removed = c.removed[old:]
}

// indexAt is one ahead because an index is at least 1, and a new server's first
// change, whose zxid is 1, must raise it.
func indexAt(zxid int64) int64 { return zxid + 1 }

func (c *cache) reset(zxid int64) {
	c.shelves, c.entries = map[string]*shelf{}, map[string]*Entry{}
	c.private, c.unreadable = map[string][]znode.ACL{}, map[string]bool{}
	c.removed, c.probes, c.floor = nil, 0, max(c.floor, indexAt(zxid))
	for i := range c.signals {
		wake(&c.signals[i])
	}
}

// replace puts e, which may be nil, in the place of the instance at path.
func (c *cache) replace(path string, e *Entry, zxid int64, now time.Time) {
	old := c.entries[path]
	if old == nil && e == nil {
		return
	}
	service, root := parents(path)
	_, node := znode.Split(service)
	key := fold(serviceName(node))
	s := c.shelves[root]
	if s == nil {
		s = &shelf{families: map[string]*family{}, byID: index{}, byCheck: index{}}
		c.shelves[root] = s
	}
	f := s.families[key]
	if f == nil {
		f = &family{entries: map[string]*Entry{}}
		s.families[key] = f
	}
	if old != nil {
		s.file(old, index.remove)
		delete(f.entries, path)
		delete(c.entries, path)
		c.probes -= countProbes(old.Checks)
		if e == nil || e.ID != old.ID {
			gone := *old
			gone.Changed = now
			c.removed = append(c.removed, &gone)
		}
	}
	if e != nil {
		if old == nil || old.Instance != e.Instance { // else readers have it already
			f.shareMetadata(e)
		}
		e.guards = nil
		for _, acl := range [...][]znode.ACL{c.private[root], c.private[service], e.acl} {
			if acl != nil && !host.Anyone(acl) {
				e.guards = append(e.guards, acl)
			}
		}
		s.file(e, index.add)
		f.entries[path], c.entries[path] = e, e
		c.probes += countProbes(e.Checks)
	}
	f.index, s.index, f.all, f.views = indexAt(zxid), indexAt(zxid), nil, nil
	s.public.Store(nil)
	if len(f.entries) == 0 {
		delete(s.families, key)
		if c.floor = f.index; len(s.families) == 0 {
			delete(c.shelves, root)
		}
	}
	wake(c.signal(root, key))
	wake(c.signal(root, ""))
}

// protect follows the ACL of a root or a service, which guards all below it.
func (c *cache) protect(change *host.Change, now time.Time) {
	if delete(c.private, change.Path); change.Kind != host.Deleted && !host.Anyone(change.ACL) {
		c.private[change.Path] = change.ACL
	}
	if change.Kind != host.ACLChanged {
		return
	}
	below := func(e *Entry) bool { return strings.HasPrefix(e.Path, change.Path+"/") }
	c.removed = slices.DeleteFunc(c.removed, below)
	for _, s := range c.shelves {
		s.public.Store(nil)
	}
	var affected []*Entry
	for _, e := range c.entries {
		if below(e) {
			affected = append(affected, e)
		}
	}
	for _, e := range affected {
		again := *e
		again.Changed = now
		c.replace(e.Path, &again, change.Zxid, now)
	}
}

func (c *cache) signal(root, key string) *atomic.Pointer[chan struct{}] {
	return &c.signals[maphash.Comparable(c.seed, [2]string{root, key})%signalSlots]
}

func wake(signal *atomic.Pointer[chan struct{}]) {
	if changed := signal.Swap(nil); changed != nil {
		close(*changed)
	}
}

// await waits until the index of a family, or of the catalog if key is empty,
// is above after.
func (c *cache) await(ctx context.Context, root, key string, after int64) error {
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	for signal := c.signal(root, key); ; {
		c.mu.RLock()
		current := c.floor
		if s := c.shelves[root]; s != nil && key == "" {
			current = s.index
		} else if s != nil && s.families[key] != nil {
			current = s.families[key].index
		}
		if signal.Load() == nil {
			signal.CompareAndSwap(nil, new(make(chan struct{})))
		}
		changed := *signal.Load()
		c.mu.RUnlock()
		if current > after {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-c.host.Context().Done():
			return host.ErrNoQuorum
		}
	}
}
