package directory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// MaxName is the most bytes in a service's name, an instance's id or a check's id.
const MaxName = 1024

// Registration is an instance as a face's client gives it.
type Registration struct {
	Origin host.Class
	// Instance has any text as its Service and ID. Its Weight is stored even if it
	// is 0, so use SetMetadata. Its Permanent is ignored.
	Instance registry.Instance
	Tags     []string
	Revision int64
	// Checks, if there are any, decide the instance's Health. One that the instance
	// already has keeps its status.
	Checks []Check

	// With a TTL the instance gets a lease of its own, renewed every Interval. With
	// a Lease it belongs to that, which the face renews and revokes. With neither it
	// is permanent.
	TTL, Interval time.Duration
	Lease         host.LeaseID

	// PerAddress says that ID is unique only among the registrations from the
	// caller's address. If another has it, this one is stored as ID~ADDRESS.
	PerAddress bool

	// Merge, if set, adjusts in, which is about to replace old. in is already
	// Drained if old was. It may be called more than once.
	Merge func(old *Entry, in *registry.Instance)
}

// Register stores an instance, or replaces and renews the one with its id. It
// fails with registry.ErrConflict if that is of another origin. It writes nothing
// if nothing differs. New nodes take the ACL of their parent.
func (c Catalog) Register(ctx context.Context, caller *host.Caller, r Registration) (e *Entry, err error) {
	for field, text := range map[string]string{"service name": r.Instance.Service, "id": r.Instance.ID} {
		if text == "" || len(text) > MaxName {
			return nil, fmt.Errorf("%w: the %s must have 1 to %d bytes", registry.ErrInvalid, field, MaxName)
		}
	}
	if r.Checks, err = c.d.admit(ctx, caller, r.Checks); err != nil {
		return nil, err
	}
	if err := c.d.host.Sync(ctx); err != nil { // what it finds in place decides what it does
		return nil, err
	}
	err = retry(func() error {
		e, err = c.register(ctx, caller, &r)
		return err
	})
	return e, err
}

func (c Catalog) register(ctx context.Context, caller *host.Caller, r *Registration) (*Entry, error) {
	e, old, err := c.place(caller, r)
	if err != nil {
		return nil, err
	}
	if err := c.d.mayStore(caller, e, old, r.Checks); err != nil {
		return nil, err
	}
	if old != nil && old.Permanent && (r.TTL != 0 || r.Lease != 0) { // it would go with the lease
		return nil, fmt.Errorf("%w: %q in service %q is persistent; deregister it first", registry.ErrConflict, r.Instance.ID, e.Name)
	}
	if err := c.fill(ctx, e, old, r); err != nil {
		return nil, err
	}
	data, err := e.encode()
	if err != nil {
		return nil, err
	}
	if old != nil && c.d.sameLifetime(old, r) {
		err = c.rewrite(ctx, caller, old, e, data)
	} else {
		err = c.create(ctx, caller, old, e, data, r)
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// place chooses the node, and returns what is in it.
func (c Catalog) place(caller *host.Caller, r *Registration) (e, old *Entry, err error) {
	at := func(id string) (e, old *Entry, err error) {
		e = &Entry{Instance: r.Instance.Clone(), Name: r.Instance.Service, Tags: r.Tags}
		e.Service, e.ID = nodename.Escape(e.Name), id
		e.Provenance = Provenance{Origin: r.Origin, From: caller.Addr, Shared: r.Lease != 0, Revision: r.Revision}
		if id != r.Instance.ID {
			e.Alias = r.Instance.ID
		}
		e.Path = znode.Join(znode.Join(c.root, e.Service), nodename.Escape(id))
		switch old, err = c.d.load(caller, e.Path); {
		case errors.Is(err, registry.ErrNotFound):
			return e, nil, nil
		case errors.Is(err, registry.ErrBadRecord), err == nil && (old.Origin != r.Origin || r.PerAddress && old.From != caller.Addr):
			err = fmt.Errorf("%w: %q in service %q belongs to another client", registry.ErrConflict, id, e.Name)
		}
		return e, old, err
	}
	e, old, err = at(r.Instance.ID)
	if !r.PerAddress || err == nil && old != nil {
		return e, old, err
	}
	if second, held, secondErr := at(r.Instance.ID + "~" + caller.Addr.String()); errors.Is(err, registry.ErrConflict) || secondErr == nil && held != nil {
		return second, held, secondErr
	}
	return e, old, err
}

// mayStore refuses before fill, which takes leases in the server's own name.
func (d *Directory) mayStore(caller *host.Caller, e, old *Entry, checks []Check) error {
	needed := znode.PermCreate
	if old != nil {
		// The leader would delete the node on the caller's behalf.
		newlyFatal := func(c Check) bool {
			had := findCheck(old.Checks, c.ID)
			return c.DeregisterAfter > 0 && (had == nil || d.vouched(old.Path, *had).DeregisterAfter == 0)
		}
		if err := mayWrite(caller, old); err != nil || !slices.ContainsFunc(checks, newlyFatal) {
			return err
		}
		needed = znode.PermDelete
	}
	if _, acl := d.nearest(e.Path); !caller.May(needed, acl) {
		return fmt.Errorf("%s: %w", e.Path, znode.ErrNoAuth)
	}
	return nil
}

// fill completes e from what it replaces.
func (c Catalog) fill(ctx context.Context, e, old *Entry, r *Registration) (err error) {
	e.Permanent = r.TTL == 0 && r.Lease == 0
	var had []Check
	if old != nil {
		e.Drained, e.Registered, had = e.Drained || old.Drained, old.Registered, old.Checks
		if r.Merge != nil {
			r.Merge(old, e.Instance)
		}
	}
	weight := e.Weight
	if e.Instance, err = registry.NewRecords(nil, registry.Options{NoPayload: c.d.options.NoPayload}).Prepare(e.Instance); err != nil {
		return err
	}
	e.Weight = weight
	e.Checks, err = c.d.arm(ctx, e, r.Checks, had)
	return err
}

// encode first brings the Health of e, which is not shared yet, in line with its checks.
func (e *Entry) encode() ([]byte, error) {
	if len(e.Checks) > 0 {
		if e.Health = registry.Up; slices.ContainsFunc(e.Checks, func(c Check) bool { return c.Status == Critical }) {
			e.Health = registry.Down
		}
	}
	if e.Origin != 0 {
		SetExtension(e.Instance, extFace, &e.Provenance)
	}
	if len(e.Tags) > 0 {
		SetExtension(e.Instance, extTags, e.Tags)
	}
	return e.Encode()
}

func (d *Directory) sameLifetime(old *Entry, r *Registration) bool {
	if r.TTL == 0 {
		return old.Lease() == r.Lease
	}
	lease, ok := d.host.Lease(old.Lease())
	return ok && !old.Shared && lease.TTL == r.TTL
}

func (c Catalog) rewrite(ctx context.Context, caller *host.Caller, old, e *Entry, data []byte) (err error) {
	if old.Lease() != 0 && !old.Shared {
		if err := c.d.host.Renew(ctx, old.Lease()); errors.Is(err, host.ErrNoLease) {
			return znode.ErrNoNode // it has lapsed since we looked
		} else if err != nil {
			return err
		}
	}
	e.Stat, e.acl, e.Changed = old.Stat, old.acl, old.Changed
	if before, _ := old.Encode(); !bytes.Equal(before, data) {
		e.Stat, err = c.d.host.Tree(caller).Set(ctx, e.Path, data, old.Stat.Version)
	}
	return err
}

func (c Catalog) create(ctx context.Context, caller *host.Caller, old, e *Entry, data []byte, r *Registration) (err error) {
	var ops []client.Op
	if old != nil {
		ops, e.acl = []client.Op{client.DeleteOp(old.Path, old.Stat.Version)}, old.acl
	} else {
		ops, e.acl = c.d.ancestry(caller, e.Path)
	}
	options := client.CreateOptions{Mode: znode.Ephemeral, ACL: e.acl}
	if e.Permanent {
		options.Mode = znode.Persistent
	}
	ops = append(ops, client.CreateOp(e.Path, data, options))
	var results []client.Result
	if r.TTL != 0 {
		_, results, err = c.d.host.Grant(ctx, caller, host.Terms{Class: r.Origin, TTL: r.TTL, Interval: r.Interval}, ops...)
	} else {
		results, err = c.d.host.LeaseTree(caller, r.Lease).Multi(ctx, ops...)
	}
	if err != nil {
		return err
	}
	if e.Stat, e.Changed = results[len(results)-1].Stat, time.Now(); old != nil {
		c.d.release(ctx, old)
	}
	return nil
}

// InheritedACL returns the ACL for a node that a face makes at path for caller.
func (d *Directory) InheritedACL(caller *host.Caller, path string) []znode.ACL {
	_, acl := d.ancestry(caller, path)
	return acl
}

// MakeParents makes the missing parents of path, as host.MakeParents plans them.
func (d *Directory) MakeParents(ctx context.Context, caller *host.Caller, path string) error {
	return retry(func() (err error) {
		if ops, _ := d.nearest(path); ops != nil {
			_, err = d.host.Tree(caller).Multi(ctx, ops...)
		}
		return err
	})
}

// ancestry returns the operations that make the missing parents of path, and the
// ACL for them all. These clients cannot name an ACL, so it is that of the
// nearest node above, widened if the caller could not otherwise keep its instance.
func (d *Directory) ancestry(caller *host.Caller, path string) (ops []client.Op, acl []znode.ACL) {
	ops, acl = d.nearest(path)
	if !caller.May(znode.PermRead, acl) || !caller.May(znode.PermWrite, acl) || !caller.May(znode.PermDelete, acl) {
		acl = slices.Clone(acl)
		for _, id := range caller.Identities {
			if id.Scheme != znode.SchemeIP || len(caller.Identities) == 1 {
				acl = append(acl, znode.ACL{Perms: znode.PermAll &^ znode.PermAdmin, Scheme: id.Scheme, ID: id.ID})
			}
		}
	}
	for i := range ops {
		ops[i].Options = client.CreateOptions{Mode: znode.Container, ACL: acl}
	}
	return ops, acl
}

// nearest is host.MakeParents for a caller who need not be able to read the node above.
func (d *Directory) nearest(path string) (ops []client.Op, acl []znode.ACL) {
	d.host.Read(host.System(), func(v host.View) { ops, acl, _ = host.MakeParents(v, path) }) // the system reads all
	return ops, acl
}
