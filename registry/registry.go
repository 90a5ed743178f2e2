// Package registry registers and discovers service instances, on roost or on
// Apache ZooKeeper.
//
// An instance is the node /services/NAME/ID, holding the record that Curator's
// ServiceDiscovery and Spring Cloud Zookeeper use, so Go and Java services find
// each other.
//
// A provider calls [Registry.Register], which keeps its instance listed through
// lost sessions. A consumer uses a [Transport] for HTTP, or picks from a [Cache].
// Both keep the last good list while the servers are out of reach.
package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

// DefaultRoot is where Spring Cloud Zookeeper looks for services.
const DefaultRoot = "/services"

var (
	// ErrInvalid means that an instance or a service name cannot be stored as given.
	ErrInvalid = errors.New("invalid instance")
	// ErrBadRecord means that a node does not hold an instance.
	ErrBadRecord = errors.New("not an instance record")
	// ErrNotFound means that the service has no instance with that id.
	ErrNotFound = errors.New("no such instance")
	// ErrConflict means that the id belongs to another registration.
	ErrConflict = errors.New("the instance id is taken")
	// ErrDeregistered is why a Registration has ended after Registry.Deregister.
	ErrDeregistered = errors.New("the instance was deregistered")
	// ErrNoInstance means that no instance of the service is up.
	ErrNoInstance = errors.New("no instance is up")
	// ErrClosed means that the Registration, Cache or Transport has been closed.
	ErrClosed = errors.New("closed")
)

// Options adjust a Registry. The zero value matches Spring Cloud Zookeeper.
type Options struct {
	// Root is the parent of the services' nodes. Unset, it is DefaultRoot.
	Root string

	// PayloadClass is the Java class named in new records, which a Java reader
	// must have. Unset, it is SpringPayloadClass.
	PayloadClass string

	// NoPayload gives new records a null payload, which every Curator reader
	// accepts. Java readers then see no metadata; this package still does.
	NoPayload bool

	// OnState is called when a Registration's state, or its instance's Status,
	// changes. It runs on the registration's goroutine, so it must not wait for
	// that registration.
	OnState func(*Instance, State)
}

// Registry is the services under one root.
type Registry struct {
	Records
	client  *client.Client
	onState func(*Instance, State)

	lacksOwnVersion atomic.Bool // the servers have refused znode.OwnVersion, as ZooKeeper does
}

// New returns the registry that c's servers hold.
func New(c *client.Client, options Options) *Registry {
	return &Registry{Records: *NewRecords(c, options), client: c, onState: options.OnState}
}

// Records is the part of a Registry that needs no lasting session: it lists,
// changes and removes instances through any client.Tree.
type Records struct {
	tree  client.Tree
	root  string
	blank source // of a new instance
}

// NewRecords returns the records in tree.
func NewRecords(tree client.Tree, options Options) *Records {
	return &Records{tree, cmp.Or(options.Root, DefaultRoot), source{payloadClass: options.PayloadClass, noPayload: options.NoPayload}}
}

func (r *Records) servicePath(service string) string { return znode.Join(r.root, service) }

func (r *Records) instancePath(service, id string) string {
	return znode.Join(r.servicePath(service), nodename.Escape(id))
}

// Services returns the services' names, sorted. One may have no instance left.
func (r *Records) Services(ctx context.Context) ([]string, error) {
	names, _, err := r.tree.Children(ctx, r.root)
	if errors.Is(err, znode.ErrNoNode) {
		return nil, nil
	}
	slices.Sort(names)
	return names, err
}

// Prepare returns a checked copy of a new instance, with its defaults filled in. It
// stores nothing: Encode then gives the record, for a transaction of the caller's own.
func (r *Records) Prepare(instance *Instance) (*Instance, error) {
	in := r.withDefaults(instance)
	_, err := in.Encode()
	return in, err
}

func (r *Records) withDefaults(instance *Instance) *Instance {
	in := instance.Clone()
	in.ID = cmp.Or(in.ID, strings.ToLower(rand.Text()))
	in.Weight, in.Health = cmp.Or(in.Weight, 1), cmp.Or(in.Health, Up)
	if in.Registered.IsZero() {
		in.Registered = time.Now().Truncate(time.Millisecond)
	}
	in.source = r.blank
	in.source.data = instance.source.data
	return in
}

// RegisterPermanent stores an instance that stays until it is deregistered, and
// returns it with its defaults filled in. It replaces a permanent instance with
// the same id, which stays drained if it was.
func (r *Records) RegisterPermanent(ctx context.Context, instance Instance) (*Instance, error) {
	instance.Permanent = true
	in := r.withDefaults(&instance)
	record, err := in.Encode()
	if err != nil {
		return nil, err
	}
	path := r.instancePath(in.Service, in.ID)
	for {
		data, stat, err := r.tree.Get(ctx, path)
		switch {
		case errors.Is(err, znode.ErrNoNode):
			_, err = create(ctx, r.tree, path, record, znode.Persistent)
		case err == nil && stat.EphemeralOwner != 0:
			err = conflict(in, stat)
		case err == nil:
			if old, err := Decode(data); err == nil {
				in.Drained, in.source.data = instance.Drained || old.Drained, old.source.data
			}
			err = store(ctx, r.tree, path, in, stat.Version)
		}
		if err == nil {
			return in, nil
		} else if !raced(err) {
			return nil, err
		}
	}
}

// Update changes any client's instance, but for its service, id and
// permanence, and keeps the fields of its record that Instance lacks. edit may
// be called more than once, each time on a fresh copy.
//
// A Registration takes the change over. Curator and Spring undo it when they
// next write their record, as they do after a lost session.
func (r *Records) Update(ctx context.Context, service, id string, edit func(*Instance)) error {
	for try := 0; ; try++ {
		old, stat, err := r.find(ctx, service, id)
		if err != nil {
			return err
		}
		in := edited(old, edit)
		if in.source.heals && in.Drained != old.Drained {
			err = storeOrder(ctx, r.tree, in, stat)
		} else {
			err = store(ctx, r.tree, in.source.node, in, stat.Version)
		}
		if !raced(err) {
			return err
		}
		giveWay(ctx, try)
	}
}

// Drain takes an instance out of service while it stays registered. A
// Registration stays drained through changes of health and lost sessions.
func (r *Records) Drain(ctx context.Context, service, id string) error {
	return r.Update(ctx, service, id, func(in *Instance) { in.Drained = true })
}

// Undrain reverses Drain. An instance that is unhealthy stays out of service.
func (r *Records) Undrain(ctx context.Context, service, id string) error {
	return r.Update(ctx, service, id, func(in *Instance) { in.Drained = false })
}

// dismissalWait is how long a Registration has to remove its own node.
const dismissalWait = 2 * time.Second

// Deregister removes any client's instance, or a bad record of that name. A
// Registration that keeps the instance ends with ErrDeregistered.
func (r *Records) Deregister(ctx context.Context, service, id string) error {
	in, _, err := r.find(ctx, service, id)
	switch {
	case err == nil:
		return r.DeregisterNode(ctx, in.source.node)
	case errors.Is(err, ErrBadRecord):
		return r.DeregisterNode(ctx, r.instancePath(service, id))
	}
	return err
}

// DeregisterNode is Deregister for the record at path, whatever others have its id.
func (r *Records) DeregisterNode(ctx context.Context, path string) error {
	var czxid int64          // of the node first found
	var registered time.Time // which an instance keeps when it makes its node again
	for try := 0; ; try++ {
		in, stat, err := r.read(ctx, path)
		if try == 0 && err == nil {
			czxid, registered = stat.Czxid, in.Registered
		}
		switch {
		case try > 0 && errors.Is(err, ErrNotFound):
			return nil
		case err == nil && stat.Czxid != czxid && !in.Registered.Equal(registered):
			return nil // another has taken the id since
		case errors.Is(err, ErrBadRecord):
			err = r.tree.Delete(ctx, path, stat.Version)
		case err == nil && in.source.heals && !in.source.dismissed && stat.EphemeralOwner != 0:
			if err = r.dismiss(ctx, in, stat); err == nil {
				continue
			}
		case err == nil:
			err = r.tree.Delete(ctx, in.source.node, stat.Version)
		}
		if !raced(err) {
			return err
		}
		giveWay(ctx, try)
	}
}

// dismiss asks a Registration to end, as it would take a plain delete for an
// accident and heal it.
func (r *Records) dismiss(ctx context.Context, in *Instance, stat znode.Stat) error {
	in.Drained, in.source.dismissed = true, true
	if err := storeOrder(ctx, r.tree, in, stat); err != nil {
		return err
	}
	w := client.NewWatcher()
	defer w.Close()
	// However this ends, the caller looks again.
	if _, now, err := r.tree.GetW(ctx, in.source.node, w); err == nil && now.Czxid == stat.Czxid {
		ctx, cancel := context.WithTimeout(ctx, dismissalWait)
		defer cancel()
		_, _ = w.Next(ctx)
	}
	return nil
}

// find reads an instance by its id, or by the name of its node.
func (r *Records) find(ctx context.Context, service, id string) (*Instance, znode.Stat, error) {
	if err := checkService(service); err != nil {
		return nil, znode.Stat{}, err
	}
	if id == "" {
		return nil, znode.Stat{}, fmt.Errorf("%w: the id is empty", ErrInvalid)
	}
	if in, stat, err := r.read(ctx, r.instancePath(service, id)); !errors.Is(err, ErrNotFound) {
		return in, stat, err
	}
	// Curator does not escape ids, and may add a counter to them.
	list, err := r.Instances(ctx, service)
	if err != nil {
		return nil, znode.Stat{}, err
	}
	if i := slices.IndexFunc(list.All, func(in *Instance) bool { return in.ID == id }); i >= 0 {
		return r.read(ctx, list.All[i].source.node)
	}
	return nil, znode.Stat{}, fmt.Errorf("%w: %q in service %s", ErrNotFound, id, service)
}

func (r *Records) read(ctx context.Context, path string) (*Instance, znode.Stat, error) {
	data, stat, err := r.tree.Get(ctx, path)
	if errors.Is(err, znode.ErrNoNode) {
		err = fmt.Errorf("%s: %w", path, ErrNotFound)
	}
	if err != nil {
		return nil, stat, err
	}
	in, err := DecodeNode(path, data)
	return in, stat, err
}

// DecodeNode is Decode for the node at path, which says what service it is in.
// It suits the changes of client.Client.WatchTree, which can follow every service.
// The instance keeps data, which must not be modified afterwards.
func DecodeNode(path string, data []byte) (*Instance, error) {
	in, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	parent, name := znode.Split(path)
	_, in.Service = znode.Split(parent)
	in.ID, in.source.node = cmp.Or(in.ID, name), path
	return in, nil
}

// edited returns a changed copy of old that still belongs in old's node.
func edited(old *Instance, edit func(*Instance)) *Instance {
	in := old.Clone()
	edit(in)
	in.Service, in.ID, in.Permanent, in.source = old.Service, old.ID, old.Permanent, old.source
	return in
}

// create makes the node and its data in one step, as Curator fails a whole
// service over one empty record.
func create(ctx context.Context, tree client.Tree, path string, record []byte, mode znode.Mode) (znode.Stat, error) {
	made, err := tree.CreateStat(ctx, path, record, client.CreateOptions{Mode: mode, Parents: client.ContainerParents})
	return made.Stat, err
}

func store(ctx context.Context, tree client.Tree, path string, in *Instance, version int32) error {
	data, err := in.Encode()
	if err == nil {
		_, err = tree.Set(ctx, path, data, version)
	}
	return err
}

// raced reports whether a write that was based on a read calls for a new read.
func raced(err error) bool {
	return errors.Is(err, znode.ErrBadVersion) || errors.Is(err, znode.ErrNodeExists) || errors.Is(err, znode.ErrNoNode) ||
		errors.Is(err, client.ErrUnknownOutcome) && !errors.Is(err, client.ErrTooLarge)
}

func conflict(in *Instance, stat znode.Stat) error {
	owner := "a permanent instance"
	if stat.EphemeralOwner != 0 {
		owner = fmt.Sprintf("session %#x", uint64(stat.EphemeralOwner))
	}
	return fmt.Errorf("%w: %q in service %s belongs to %s", ErrConflict, in.ID, in.Service, owner)
}
