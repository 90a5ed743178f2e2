package registry

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Snapshot is a service's instances at one moment, sorted by node name. They
// are shared with other snapshots, so do not change them.
type Snapshot struct {
	Up  []*Instance // those that should get traffic
	All []*Instance // the drained and unhealthy ones too
	Bad []error     // one for each node that was skipped, naming it

	// Loaded is false only for a Cache that has not yet heard from a server.
	Loaded bool
	// Stale means that the servers are out of reach, and this is the last list known.
	Stale bool
}

// Instances reads a service once. An unknown service has no instances.
func (r *Records) Instances(ctx context.Context, service string) (Snapshot, error) {
	if err := checkService(service); err != nil {
		return Snapshot{}, err
	}
	names, _, err := r.tree.Children(ctx, r.servicePath(service))
	if err != nil && !errors.Is(err, znode.ErrNoNode) {
		return Snapshot{}, err
	}
	changes := make([]client.Change, len(names))
	err = fanout.Each(len(names), func(i int) error {
		c := &changes[i]
		c.Type, c.Path = watch.Created, znode.Join(r.servicePath(service), names[i])
		if c.Data, _, c.Err = r.tree.Get(ctx, c.Path); errors.Is(c.Err, znode.ErrNoNode) {
			c.Type = watch.Deleted
		}
		if client.Refused(c.Err) {
			return nil
		}
		return c.Err
	})
	if err != nil {
		return Snapshot{}, err
	}
	return newRoster().apply(client.Update{Changes: changes}), nil
}

// Watch yields a service's instances now and after every change, and a stale
// snapshot when the servers go out of reach. A slow reader gets only the latest.
// The service need not exist. It lasts as client.Client.WatchNode does.
func (r *Registry) Watch(ctx context.Context, service string) iter.Seq2[Snapshot, error] {
	return func(yield func(Snapshot, error) bool) {
		if err := checkService(service); err != nil {
			yield(Snapshot{}, err)
			return
		}
		list := newRoster()
		for update, err := range r.client.WatchChildData(ctx, r.servicePath(service)) {
			if err != nil {
				yield(Snapshot{}, err)
				return
			}
			if !yield(list.apply(update), nil) {
				return
			}
		}
	}
}

// roster turns changes to a service's nodes into snapshots, decoding only the
// nodes that changed.
type roster struct {
	instances []*Instance      // sorted by path
	bad       map[string]error // by path
}

func newRoster() *roster { return &roster{bad: map[string]error{}} }

func (r *roster) apply(update client.Update) Snapshot {
	latest := make(map[string]*Instance, len(update.Changes)) // nil for a node that holds none
	for _, change := range update.Changes {
		in, err := (*Instance)(nil), change.Err
		if delete(r.bad, change.Path); change.Type != watch.Deleted {
			if err == nil {
				in, err = DecodeNode(change.Path, change.Data)
			}
			if err != nil {
				r.bad[change.Path] = err
			}
		}
		latest[change.Path] = in
	}
	// One pass merges all the changes into a new list.
	rest, merged := r.instances, make([]*Instance, 0, len(r.instances)+len(latest))
	for _, path := range slices.Sorted(maps.Keys(latest)) {
		at, found := slices.BinarySearchFunc(rest, path, func(in *Instance, path string) int { return strings.Compare(in.source.node, path) })
		if merged, rest = append(merged, rest[:at]...), rest[at:]; found {
			rest = rest[1:]
		}
		if in := latest[path]; in != nil {
			merged = append(merged, in)
		}
	}
	merged = append(merged, rest...)
	r.instances = merged
	s := Snapshot{All: slices.Clone(r.instances), Loaded: true, Stale: update.Stale}
	s.Up = slices.DeleteFunc(slices.Clone(r.instances), func(in *Instance) bool { return in.Status() != Up })
	for _, path := range slices.Sorted(maps.Keys(r.bad)) {
		s.Bad = append(s.Bad, r.bad[path])
	}
	return s
}
