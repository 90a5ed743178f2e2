package directory

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// maxTries is how often a write is tried while others keep changing its node.
const maxTries = 100

// retry repeats a write that is based on a read. Each refusal has brought this
// member's copy up to date.
func retry(write func() error) (err error) {
	for range maxTries {
		err = write()
		if !errors.Is(err, znode.ErrBadVersion) && !errors.Is(err, znode.ErrNodeExists) && !errors.Is(err, znode.ErrNoNode) {
			return err
		}
	}
	return fmt.Errorf("%w: the instance keeps changing", znode.ErrThrottled)
}

// load reads an instance from the tree, into an Entry that is not shared.
func (d *Directory) load(caller *host.Caller, path string) (*Entry, error) {
	var node host.Node
	var err error
	d.host.Read(caller, func(v host.View) { node, err = v.Get(path) })
	if errors.Is(err, znode.ErrNoNode) {
		err = registry.ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return decodeEntry(&node)
}

// reload is load for the same node as e's, and not a successor at its path.
func (d *Directory) reload(caller *host.Caller, e *Entry) (*Entry, error) {
	now, err := d.load(caller, e.Path)
	if err == nil && now.Stat.Czxid != e.Stat.Czxid {
		return nil, fmt.Errorf("%s: %w", e.Path, registry.ErrNotFound)
	}
	return now, err
}

func mayWrite(caller *host.Caller, e *Entry) error {
	if !caller.May(znode.PermWrite, e.acl) {
		return fmt.Errorf("%s: %w", e.Path, znode.ErrNoAuth)
	}
	return nil
}

func owned(e *Entry, origin host.Class) error {
	if e.Origin != origin {
		return fmt.Errorf("%w: %q was not registered through %v", ErrForeign, e.ID, origin)
	}
	return nil
}

// modify applies edit to the instance as it is now, and writes only if that changes it.
func (d *Directory) modify(ctx context.Context, caller *host.Caller, e *Entry, edit func(*Entry) error) error {
	if err := d.host.Sync(ctx); err != nil {
		return err
	}
	return retry(func() error {
		now, err := d.reload(caller, e)
		if err != nil {
			return err
		}
		if err := mayWrite(caller, now); err != nil {
			return err
		}
		before, _ := now.Encode() // if that fails, so does the next
		if err := edit(now); err != nil {
			return err
		}
		data, err := now.encode()
		if err == nil && !bytes.Equal(before, data) {
			_, err = d.host.Tree(caller).Set(ctx, now.Path, data, now.Stat.Version)
		}
		return err
	})
}

// Update changes an instance of any origin, but for its service, id and permanence.
// It fails with ErrForeign for one that Curator or Spring Cloud Zookeeper holds,
// which would undo the change. edit may be called more than once.
func (c Catalog) Update(ctx context.Context, caller *host.Caller, e *Entry, edit func(*registry.Instance)) error {
	if e.Kept() { // the recipe also leaves word for an owner that is cut off
		if err := cmp.Or(mayWrite(caller, e), c.d.host.Sync(ctx)); err != nil {
			return err
		}
		return registry.NewRecords(c.d.host.Tree(caller), registry.Options{Root: c.root}).Update(ctx, e.Service, e.ID, edit)
	}
	return c.d.modify(ctx, caller, e, func(now *Entry) error {
		if _, leased := c.d.host.Lease(now.Lease()); now.Lease() != 0 && !leased {
			return fmt.Errorf("%w: a ZooKeeper client holds %q, and would overwrite the change", ErrForeign, now.ID)
		}
		service, id, permanent := now.Service, now.ID, now.Permanent
		edit(now.Instance)
		now.Service, now.ID, now.Permanent = service, id, permanent
		return nil
	})
}

// Drain is Update for taking an instance out of service, or putting it back. A
// drain lasts through registering again and through health checks.
func (c Catalog) Drain(ctx context.Context, caller *host.Caller, e *Entry, drained bool) error {
	return c.Update(ctx, caller, e, func(in *registry.Instance) { in.Drained = drained })
}

// Renew is the heartbeat of a leased instance, through the face that registered it.
// It fails with registry.ErrNotFound if the lease has lapsed. It writes only to
// make a lapsed TTL check pass again.
func (c Catalog) Renew(ctx context.Context, caller *host.Caller, origin host.Class, e *Entry) error {
	if err := owned(e, origin); err != nil {
		return err
	}
	if err := mayWrite(caller, e); err != nil || e.Lease() == 0 {
		return err
	}
	if err := c.d.host.Renew(ctx, e.Lease()); errors.Is(err, host.ErrNoLease) {
		return fmt.Errorf("%w: the lease of %q has lapsed", registry.ErrNotFound, e.ID)
	} else if err != nil {
		return err
	}
	if i := slices.IndexFunc(e.Checks, func(c Check) bool { return c.Kind == TTL && c.Status != Passing }); i >= 0 {
		return c.Report(ctx, caller, origin, e, e.Checks[i].ID, Passing, "")
	}
	return nil
}

// Deregister removes an instance, through the face that registered it.
func (c Catalog) Deregister(ctx context.Context, caller *host.Caller, origin host.Class, e *Entry) error {
	if err := owned(e, origin); err != nil {
		return err
	}
	return c.d.remove(ctx, caller, e, func(*Entry) bool { return true })
}

// remove deletes the instance if due holds of it as it is now.
func (d *Directory) remove(ctx context.Context, caller *host.Caller, e *Entry, due func(*Entry) bool) error {
	return retry(func() error {
		now, err := d.reload(caller, e)
		if err != nil || !due(now) {
			return err
		}
		if err = d.host.Tree(caller).Delete(ctx, now.Path, now.Stat.Version); err == nil {
			d.release(ctx, now)
		}
		return err
	})
}

// release ends the lease of an instance whose node has gone. Shared can be forged, so
// it also makes sure that the lease has no other node.
func (d *Directory) release(ctx context.Context, e *Entry) {
	_, spent := d.host.Lease(e.Lease())
	d.host.Read(host.System(), func(v host.View) { spent = spent && !e.Shared && !v.Owns(e.Lease()) })
	if spent {
		_ = d.host.Revoke(ctx, e.Lease()) // failing that, it lapses
	}
}
