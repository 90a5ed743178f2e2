package directory

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

// read calls f with the catalog's shelf, which is empty if it has no instance.
// Reads show every write that this member has applied, and need no quorum.
func (c Catalog) read(ctx context.Context, f func(*shelf)) error {
	if err := c.cache.catchUp(ctx); err != nil {
		return err
	}
	c.cache.mu.RLock()
	defer c.cache.mu.RUnlock()
	s := c.cache.shelves[c.root]
	if s == nil {
		s = &shelf{index: c.cache.floor}
	}
	f(s)
	return nil
}

// Merged returns the service with this name in any case. An unknown one is empty.
func (c Catalog) Merged(ctx context.Context, caller *host.Caller, name string) (service *Service, err error) {
	err = c.read(ctx, func(s *shelf) {
		if f := s.families[fold(name)]; f != nil {
			service, _ = f.view(caller)
		} else {
			service = &Service{Index: c.cache.floor}
		}
		if len(service.Instances) == 0 {
			service = &Service{Name: name, Index: service.Index}
		}
	})
	return service, err
}

// Service returns the service with exactly this name. An unknown one is empty.
func (c Catalog) Service(ctx context.Context, caller *host.Caller, name string) (*Service, error) {
	merged, err := c.Merged(ctx, caller, name)
	if err != nil {
		return nil, err
	}
	for _, service := range merged.spellings {
		if service.Name == name {
			return service, nil
		}
	}
	return &Service{Name: name, Index: merged.Index}, nil
}

// List returns all services.
func (c Catalog) List(ctx context.Context, caller *host.Caller) (l *Listing, err error) {
	err = c.read(ctx, func(s *shelf) { l = c.list(s, caller) })
	return l, err
}

// Wait returns nil once the Index of the named service, or of the Listing if name
// is empty, is above after.
func (c Catalog) Wait(ctx context.Context, name string, after int64) error {
	return c.cache.await(ctx, c.root, fold(name), after)
}

// Key names instances of any service.
type Key struct {
	ID      string     // their ID or OwnID
	OfCheck bool       // ID is that of one of their checks instead
	From    netip.Addr // if set, only those that were registered from it
}

// Find returns the instances that k names.
func (c Catalog) Find(ctx context.Context, caller *host.Caller, k Key) (found []*Entry, err error) {
	err = c.read(ctx, func(s *shelf) {
		x := s.byID
		if k.OfCheck {
			x = s.byCheck
		}
		found = visible(caller, x.from(k.ID, k.From))
	})
	return found, err
}

// Locate is Find for a write: it returns those that accept likes, and at least one.
// It fails with registry.ErrNotFound only once this member is up to date, since the
// instance may just have registered with another. A check is named by heartbeats, so
// looking for one sends nothing.
func (c Catalog) Locate(ctx context.Context, caller *host.Caller, k Key, accept func(*Entry) bool) ([]*Entry, error) {
	sync := c.d.host.Sync
	if k.OfCheck {
		sync = c.d.host.SyncQuietly
	}
	for synced := false; ; synced = true {
		found, err := c.Find(ctx, caller, k)
		if found = slices.DeleteFunc(found, func(e *Entry) bool { return !accept(e) }); err != nil || len(found) > 0 {
			return found, err
		}
		if synced {
			return nil, fmt.Errorf("%w: %q", registry.ErrNotFound, k.ID)
		}
		if err := sync(ctx); err != nil {
			return nil, err
		}
	}
}
