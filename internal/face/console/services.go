package console

import (
	"fmt"
	"slices"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// maxUnreadable is how many unreadable records are flagged. The rest show as those go.
const maxUnreadable = 1000

// service is known by the path of its node, which says what catalog it is in.
type service struct {
	Path       string   `json:"path"`
	Name       string   `json:"name"`
	Catalog    string   `json:"catalog"` // its root, unless that is the default one
	Up         int      `json:"up"`
	Down       int      `json:"down"`
	Out        int      `json:"out"` // drained, or without weight
	Unreadable int      `json:"unreadable"`
	Protocols  []string `json:"protocols,omitempty"`
}

func parentOf(path string) string {
	parent, _ := znode.Split(path)
	return parent
}

func newService(path string) service {
	root, name := znode.Split(path)
	if root == registry.DefaultRoot {
		root = ""
	}
	return service{Path: path, Name: name, Catalog: root}
}

type summaryKey struct{}

func summarise(listed *directory.Service) service {
	return directory.Remember(&listed.Memo, summaryKey{}, func() service {
		sum := newService(parentOf(listed.Instances[0].Path))
		sum.Name = listed.Name
		for _, e := range listed.Instances {
			switch e.Status() {
			case registry.Up:
				sum.Up++
			case registry.OutOfService:
				sum.Out++
			default:
				sum.Down++
			}
			if !slices.Contains(sum.Protocols, protocolOf(e)) {
				sum.Protocols = append(sum.Protocols, protocolOf(e))
			}
		}
		slices.Sort(sum.Protocols)
		return sum
	})
}

func protocolOf(e *directory.Entry) string {
	if e.Origin == 0 {
		return "zookeeper"
	}
	return e.Origin.String()
}

func (s *console) services(c *call) (page[service], error) {
	var all []service
	places := map[string]int{}
	add := func(one service) { places[one.Path], all = len(all), append(all, one) }
	catalogs, err := s.dir.Catalogs(c.ctx)
	if err != nil {
		return page[service]{}, err
	}
	for _, catalog := range catalogs {
		listing, err := catalog.List(c.ctx, c.caller)
		if err != nil {
			return page[service]{}, err
		}
		for _, listed := range listing.Services {
			add(summarise(listed))
		}
	}
	unreadable, err := s.dir.Unreadable(c.ctx, c.caller, maxUnreadable)
	for i := range unreadable {
		path := parentOf(unreadable[i].Path)
		if _, known := places[path]; !known {
			add(newService(path))
		}
		all[places[path]].Unreadable++
	}
	matches := c.matcher()
	all = slices.DeleteFunc(all, func(one service) bool { return !matches(one.Name, one.Catalog) && !matches(one.Protocols...) })
	return paginate(c, all, itself), err
}

type instance struct {
	Path       string            `json:"path"`
	ID         string            `json:"id"`
	Address    string            `json:"address"`
	TLS        bool              `json:"tls"`
	Status     registry.Status   `json:"status"`
	Drained    bool              `json:"drained"`
	Zone       string            `json:"zone"`
	Weight     float64           `json:"weight"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	Tags       []string          `json:"tags,omitempty"`
	Failing    []string          `json:"failing,omitempty"` // what its checks say, if they do not pass
	Protocol   string            `json:"protocol"`
	Permanent  bool              `json:"permanent"`
	Registered int64             `json:"registered"`
}

func newInstance(e *directory.Entry) instance {
	in := instance{
		Path: e.Path, ID: e.ID, Address: e.HostPort(), TLS: e.TLS, Status: e.Status(), Drained: e.Drained, Zone: e.Zone, Weight: e.Weight,
		Metadata: e.Metadata, Tags: e.Tags, Protocol: protocolOf(e), Permanent: e.Lease() == 0, Registered: e.Stat.Ctime,
	}
	for i := range e.Checks {
		if check := &e.Checks[i]; check.Status != directory.Passing {
			in.Failing = append(in.Failing, fmt.Sprintf("%s is %s. %s", check.ID, check.Status, check.Output))
		}
	}
	return in
}

type badRecord struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

type instances struct {
	page[instance]
	Service    service     `json:"service"`
	Unreadable []badRecord `json:"unreadable,omitempty"`
}

func (s *console) instances(c *call) (answer instances, _ error) {
	path := c.query.Get("path")
	if err := znode.CheckPath(path); err != nil {
		return answer, err
	}
	_, found, err := s.dir.ServiceAt(c.ctx, c.caller, path)
	if err != nil {
		return answer, err
	}
	entries := found.Instances
	if answer.Service = newService(path); len(entries) > 0 {
		answer.Service = summarise(found)
	}
	if c.query.Get("filter") != "" {
		matches := c.matcher()
		entries = slices.DeleteFunc(slices.Clone(entries), func(e *directory.Entry) bool {
			for key, value := range e.Metadata {
				if matches(key + "=" + value) {
					return false
				}
			}
			return !matches(e.ID, e.HostPort(), e.Zone, string(e.Status()), protocolOf(e)) && !matches(e.Tags...) && (!e.Drained || !matches("drained"))
		})
	}
	answer.page = paginate(c, entries, newInstance)

	unreadable, err := s.dir.Unreadable(c.ctx, c.caller, maxUnreadable)
	unreadable = slices.DeleteFunc(unreadable, func(n host.Node) bool { return parentOf(n.Path) != path })
	answer.Service.Unreadable = len(unreadable)
	for _, n := range unreadable[:min(len(unreadable), pageRows)] {
		if _, fault := registry.DecodeNode(n.Path, n.Data); fault != nil {
			answer.Unreadable = append(answer.Unreadable, badRecord{n.Path, fault.Error()})
		}
	}
	return answer, err
}

type instanceChange struct {
	Path    string
	Drained bool
}

func (s *console) findInstance(c *call, path string) (directory.Catalog, *directory.Entry, error) {
	if err := znode.CheckPath(path); err != nil {
		return directory.Catalog{}, nil, err
	}
	catalog, found, err := s.dir.ServiceAt(c.ctx, c.caller, parentOf(path))
	if err != nil {
		return catalog, nil, err
	}
	if i := slices.IndexFunc(found.Instances, func(e *directory.Entry) bool { return e.Path == path }); i >= 0 {
		return catalog, found.Instances[i], nil
	}
	return catalog, nil, fmt.Errorf("%s: %w", path, registry.ErrNotFound)
}

func (s *console) drain(c *call, in instanceChange) (done, error) {
	catalog, e, err := s.findInstance(c, in.Path)
	if err != nil {
		return done{}, err
	}
	return done{}, catalog.Drain(c.ctx, c.caller, e, in.Drained)
}

func (s *console) evict(c *call, in instanceChange) (done, error) {
	catalog, e, err := s.findInstance(c, in.Path)
	if err != nil {
		return done{}, err
	}
	if e.Origin != 0 { // this ends its lease too, which would count against self-preservation
		return done{}, catalog.Deregister(c.ctx, c.caller, e.Origin, e)
	}
	return done{}, registry.NewRecords(c.tree, registry.Options{Root: catalog.Root()}).DeregisterNode(c.ctx, e.Path)
}
