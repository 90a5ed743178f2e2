package nacos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

const (
	probeInterval = 5 * time.Second
	probeTimeout  = 3 * time.Second
	// maxClusters bounds the bytes of a query's list of clusters.
	maxClusters = 4096
)

func (f *Face) catalog(s scope) directory.Catalog {
	if s.isDefault() {
		return f.dir.Default()
	}
	return f.dir.Group(s.namespace, s.group)
}

// register stores a checked instance. An ephemeral one belongs to lease, or
// without one lives by its beats.
func (f *Face) register(ctx context.Context, caller *host.Caller, k serviceKey, in *instance, lease host.LeaseID) (e *directory.Entry, err error) {
	catalog, r := f.catalog(k.scope), in.registration(k, false)
	check := directory.Check{ID: "nacos:" + r.Instance.ID, Status: directory.Passing}
	if !in.Healthy {
		check.Status = directory.Critical
	}
	switch {
	case !in.Ephemeral:
		check.Name, check.Kind, check.Interval = "Nacos probe", directory.TCP, probeInterval
		check.Probe = &directory.Probe{Target: r.Instance.HostPort(), Timeout: probeTimeout}
		r.Checks = []directory.Check{check}
	case lease != 0:
		r.Lease = lease
	default:
		beats, err := rhythmOf(in.Metadata)
		if err != nil {
			return nil, err
		}
		check.Name, check.Kind, check.Interval = "Nacos beat", directory.TTL, beats.unhealthy
		r.Checks, r.TTL, r.Interval = []directory.Check{check}, beats.removed, beats.interval
	}
	err = f.patiently(ctx, func() error {
		if e, err = catalog.Register(ctx, caller, r); errors.Is(err, directory.ErrRefusedCheck) {
			e, err = catalog.Register(ctx, caller, in.registration(k, true))
		} else if err == nil && r.TTL != 0 && in.Healthy && e.Health == registry.Down {
			err = catalog.Renew(ctx, caller, host.Nacos, e) // it kept the status of its silence
		}
		return err
	})
	return e, err
}

// locate finds the entry that a Nacos client registered as in.
func (f *Face) locate(ctx context.Context, caller *host.Caller, k serviceKey, in *instance) (*directory.Entry, error) {
	found, err := f.catalog(k.scope).Locate(ctx, caller, directory.Key{ID: in.id(k)}, func(e *directory.Entry) bool { return e.Name == k.name })
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// locateAny is locate for an instance of any origin.
func (f *Face) locateAny(ctx context.Context, caller *host.Caller, k serviceKey, in *instance) (*directory.Entry, error) {
	e, missing := f.locate(ctx, caller, k, in)
	if !errors.Is(missing, registry.ErrNotFound) {
		return e, missing
	}
	service, err := f.catalog(k.scope).Service(ctx, caller, k.name)
	if err != nil {
		return nil, err
	}
	for _, e := range service.Instances {
		if e.Origin != host.Nacos && e.Address == in.IP && e.Port == in.Port && in.cluster() == defaultCluster {
			return e, nil
		}
	}
	return nil, missing
}

func unlessMissing(err error) error {
	if errors.Is(err, registry.ErrNotFound) {
		return nil
	}
	return err
}

// deregister removes an instance, if it is there.
func (f *Face) deregister(ctx context.Context, caller *host.Caller, k serviceKey, in *instance) error {
	return f.patiently(ctx, func() error {
		e, err := f.locateAny(ctx, caller, k, in)
		if err == nil {
			err = f.catalog(k.scope).Deregister(ctx, caller, host.Nacos, e)
		}
		return unlessMissing(err)
	})
}

// query chooses among a service's instances.
type query struct {
	serviceKey
	clusters    string // separated by commas; empty for all
	healthyOnly bool
}

// hosts returns the answer to q as a JSON array, which is shared, and its service's index.
func (f *Face) hosts(ctx context.Context, caller *host.Caller, q query) (_ []byte, index int64, _ error) {
	if len(q.clusters) > maxClusters {
		return nil, 0, badRequest("clusters has more than %d bytes", maxClusters)
	}
	service, err := f.catalog(q.scope).Service(ctx, caller, q.name)
	if err != nil {
		return nil, 0, err
	}
	return directory.Remember(&service.Memo, q, func() []byte {
		hosts, clusters := []instance{}, strings.Split(strings.ReplaceAll(q.clusters, " ", ""), ",")
		for _, e := range service.Instances {
			in := instanceOf(q.serviceKey, e)
			if in.Enabled && (in.Healthy || !q.healthyOnly) && (q.clusters == "" || slices.Contains(clusters, in.ClusterName)) {
				hosts = append(hosts, in)
			}
		}
		return marshal(hosts)
	}), service.Index, nil
}

// serviceInfo is a query's answer, but for its hosts.
type serviceInfo struct {
	Name        string `json:"name"`
	GroupName   string `json:"groupName"`
	Clusters    string `json:"clusters"` // as it was asked, since clients key their caches by it
	CacheMillis int64  `json:"cacheMillis"`
	// LastRefTime orders the answers. Clients drop one that is not later than the last.
	LastRefTime              int64  `json:"lastRefTime"`
	Checksum                 string `json:"checksum"`
	AllIPs                   bool   `json:"allIPs"`
	ReachProtectionThreshold bool   `json:"reachProtectionThreshold"`
	Valid                    bool   `json:"valid"`
}

func (q query) answer(name string, poll time.Duration, stamp int64, hosts []byte) []byte {
	info := serviceInfo{Name: name, GroupName: q.group, Clusters: q.clusters, CacheMillis: poll.Milliseconds(), LastRefTime: stamp, Valid: true}
	return withField(marshal(&info), "hosts", hosts)
}

// marshal is for plain values, which cannot fail.
func marshal[T any](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}

// withField adds an encoded value to a JSON object that has a field. json.RawMessage
// would be parsed again for every subscriber.
func withField(object []byte, name string, value []byte) []byte {
	return slices.Concat(object[:len(object)-1], fmt.Appendf(nil, ",%q:", name), value, []byte("}"))
}

// serviceNames returns one page of a group's services, and how many there are.
func (f *Face) serviceNames(ctx context.Context, caller *host.Caller, s scope, pageNo, pageSize int32, selector string) (names []string, count int, _ error) {
	var chosen struct{ Type string }
	if selector != "" && (json.Unmarshal([]byte(selector), &chosen) != nil || chosen.Type != "none") {
		return nil, 0, unsupported("a selector")
	}
	if pageSize < 1 {
		return nil, 0, badRequest("pageSize must be at least 1")
	}
	listing, err := f.catalog(s).List(ctx, caller)
	if err != nil {
		return nil, 0, err
	}
	rest := listing.Services[min(int64(max(pageNo, 1)-1)*int64(pageSize), int64(len(listing.Services))):]
	names = []string{}
	for _, service := range rest[:min(int(pageSize), len(rest))] {
		names = append(names, service.Name)
	}
	return names, len(listing.Services), nil
}
