// Package directory is the registry as the faces inside a server share it: one
// cache of decoded instances, the rules for changing them, and the leader's
// health checks. A face only translates its protocol to a [Catalog].
//
// A caller sees an instance if it may read the instance's node, its service's
// node and the catalog's root. Everything that a read returns is immutable and
// may be shared between callers who see the same, so a face keeps its encodings
// there with [Remember].
package directory

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/metrics"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// Beside these, writes fail with registry.ErrInvalid, registry.ErrNotFound,
// registry.ErrConflict and the errors of host.Host's trees.
var (
	// ErrForeign means that an instance belongs to a client of another protocol. It
	// is a kind of registry.ErrConflict.
	ErrForeign = error(foreignError{})
	// ErrRefusedCheck means that a health check may not dial its target. It comes
	// with registry.ErrInvalid.
	ErrRefusedCheck = errors.New("the check is refused")
)

type foreignError struct{}

func (foreignError) Error() string { return "the instance belongs to another client" }
func (foreignError) Unwrap() error { return registry.ErrConflict }

// What is outside Nacos's default namespace and group is two levels below these.
const (
	groupsRoot = "/nacos/services"
	// GroupDocumentsRoot holds the stores of documents.
	GroupDocumentsRoot = "/nacos/config"
)

// Options adjust a Directory. The zero value is fine.
type Options struct {
	// NoPayload gives new records a null payload, which plain Curator can read.
	NoPayload bool
	// CheckNetworks are what a health check may dial, beside the address that its
	// registration came from.
	CheckNetworks []netip.Prefix

	// Dial and Resolve stand in for the network in tests.
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
}

// Directory is one server's registry. It is safe for concurrent use.
type Directory struct {
	host             host.Host
	options          Options
	services, groups *cache
	sealer           atomic.Pointer[sealer]
	oneMachine       func() bool
}

// New returns the directory of h, which needs exactly one. Its caches start with
// the first read. It runs the health checks whenever h leads, until h stops.
func New(h host.Host, options Options) *Directory {
	if options.Dial == nil {
		options.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.String())
		}
	}
	if options.Resolve == nil {
		options.Resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	d := &Directory{
		host: h, options: options,
		services:   newCache(h, area{registry.DefaultRoot, 0}),
		groups:     newCache(h, area{groupsRoot, 2}),
		oneMachine: sync.OnceValue(func() bool { return onOneMachine(h.Roster().Self()) }),
	}
	go host.WhileLeading(h.Context(), h, d.runChecks)
	return d
}

// Host returns the server.
func (d *Directory) Host() host.Host { return d.host }

// Catalog is the services under one root. It is free to make, and comparable.
type Catalog struct {
	d     *Directory
	cache *cache
	root  string
}

// Default returns the catalog that every protocol sees, /services.
func (d *Directory) Default() Catalog { return Catalog{d, d.services, registry.DefaultRoot} }

// Group returns the catalog /nacos/services/NAMESPACE/GROUP. Neither may be empty.
func (d *Directory) Group(namespace, group string) Catalog {
	return Catalog{d, d.groups, znode.Join(znode.Join(groupsRoot, nodename.Escape(namespace)), nodename.Escape(group))}
}

// Stale reports whether this member has lost its quorum, so that reads may be old.
func (c Catalog) Stale() bool { return c.d.host.Stale() }

// Stats count what the caches hold, whoever may read it.
type Stats struct {
	Instances  int
	Unreadable int // nodes in an instance's place that hold no record, and are skipped
	Probes     int // HTTP and TCP checks
}

// Stats starts no cache, so it is zero until a face has been used.
func (d *Directory) Stats() Stats {
	a, b := d.services.stats(), d.groups.stats()
	return Stats{a.Instances + b.Instances, a.Unreadable + b.Unreadable, a.Probes + b.Probes}
}

// WriteMetrics writes Stats in Prometheus's text format.
func (d *Directory) WriteMetrics(w io.Writer) error {
	var p metrics.Page
	stats := d.Stats()
	p.Gauge("roost_registry_instances", "Instances in this server's cache of the registry.").Int(int64(stats.Instances))
	p.Gauge("roost_registry_unreadable", "Nodes that are skipped because they hold no instance.").Int(int64(stats.Unreadable))
	p.Gauge("roost_registry_probes", "HTTP and TCP checks of the cached instances.").Int(int64(stats.Probes))
	_, err := p.WriteTo(w)
	return err
}
