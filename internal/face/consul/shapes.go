package consul

import (
	"cmp"
	"math"
	"slices"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/registry"
)

// The check that says that a node is alive, which here it always is.
const nodeCheckID = "serfHealth"

// extension is the name under which a record holds extras.
const extension = "consul"

// extras is what only Consul's clients know of an instance.
type extras struct {
	// Weights.Passing is also the instance's weight, if it is not 1. MetaWeight is
	// then what Meta had under that name.
	Weights           *weights                  `json:"weights,omitempty"`
	MetaWeight        *string                   `json:"metaWeight,omitempty"`
	TaggedAddresses   map[string]serviceAddress `json:"taggedAddresses,omitempty"`
	EnableTagOverride bool                      `json:"enableTagOverride,omitempty"`
	Reason            string                    `json:"reason,omitempty"` // for its maintenance
}

func (x *extras) setsWeight() bool { return x.Weights != nil && x.Weights.Passing != 1 }

type weights struct{ Passing, Warning int }

type serviceAddress struct {
	Address string
	Port    int
}

type indexes struct{ CreateIndex, ModifyIndex int64 }

type node struct {
	ID, Node, Address, Datacenter string
	TaggedAddresses, Meta         struct{}
}

type service struct {
	ID, Service       string
	Tags              []string
	Address           string
	TaggedAddresses   map[string]serviceAddress `json:",omitempty"`
	Meta              map[string]string
	Port              int
	Weights           weights
	EnableTagOverride bool
	indexes
}

type check struct {
	Node, CheckID, Name    string
	Status                 directory.CheckStatus
	Notes, Output          string
	ServiceID, ServiceName string
	ServiceTags            []string
	Type                   string
}

// healthEntry is an instance in health/service.
type healthEntry struct {
	Node    node
	Service service
	Checks  []check
}

// catalogEntry is an instance in catalog/service.
type catalogEntry struct {
	ID, Node, Address, Datacenter string
	TaggedAddresses, NodeMeta     struct{}
	ServiceID, ServiceName        string
	ServiceTags                   []string
	ServiceAddress                string
	ServiceTaggedAddresses        map[string]serviceAddress `json:",omitempty"`
	ServiceMeta                   map[string]string
	ServicePort                   int
	ServiceWeights                weights
	ServiceEnableTagOverride      bool
	indexes
}

func nodeOf(e *directory.Entry) node {
	return node{Node: e.Address, Address: e.Address, Datacenter: datacenter}
}

func serviceOf(e *directory.Entry) service {
	x := directory.Extension[extras](e.Instance, extension)
	s := service{
		ID: e.OwnID(), Service: e.Name, Tags: list(e.Tags), Address: e.Address, Port: e.Port, Meta: directory.Metadata(e.Instance),
		Weights: weights{max(int(math.Round(e.Weight)), 1), 1}, TaggedAddresses: x.TaggedAddresses,
		EnableTagOverride: x.EnableTagOverride, indexes: indexes{e.Stat.Czxid, e.Stat.Mzxid},
	}
	if x.Weights != nil {
		s.Weights.Warning = x.Weights.Warning
	}
	if x.setsWeight() {
		if delete(s.Meta, "weight"); x.MetaWeight != nil {
			s.Meta["weight"] = *x.MetaWeight
		}
	}
	if e.TLS && !isSecure(s.Meta) {
		s.Meta["secure"] = "true"
	}
	return s
}

func catalogEntryOf(e *directory.Entry) catalogEntry {
	n, s := nodeOf(e), serviceOf(e)
	return catalogEntry{
		Node: n.Node, Address: n.Address, Datacenter: n.Datacenter, ServiceID: s.ID, ServiceName: s.Service, ServiceTags: s.Tags,
		ServiceAddress: s.Address, ServiceTaggedAddresses: s.TaggedAddresses, ServiceMeta: s.Meta, ServicePort: s.Port,
		ServiceWeights: s.Weights, ServiceEnableTagOverride: s.EnableTagOverride, indexes: s.indexes,
	}
}

func nodeCheckOf(e *directory.Entry) check {
	return check{Node: e.Address, CheckID: nodeCheckID, Name: "Serf Health Status", Status: directory.Passing, ServiceTags: []string{}}
}

// checksOf returns an instance's own checks, and those that stand for its status.
func checksOf(e *directory.Entry) (checks []check) {
	add := func(c check) {
		c.Node, c.ServiceID, c.ServiceName, c.ServiceTags = e.Address, e.OwnID(), e.Name, list(e.Tags)
		c.Name = cmp.Or(c.Name, "Service '"+e.Name+"' check")
		checks = append(checks, c)
	}
	if e.Status() == registry.OutOfService {
		add(check{
			CheckID: "_service_maintenance:" + e.OwnID(), Name: "Service Maintenance Mode", Type: "maintenance", Status: directory.Critical,
			Notes: cmp.Or(directory.Extension[extras](e.Instance, extension).Reason, "The instance is out of service."),
		})
	}
	for _, c := range e.Checks {
		add(check{CheckID: c.ID, Name: c.Name, Type: string(c.Kind), Status: c.Status, Notes: c.Notes, Output: c.Output})
	}
	if e.Health != registry.Up && !slices.ContainsFunc(e.Checks, func(c directory.Check) bool { return c.Status == directory.Critical }) {
		add(check{CheckID: "_service_status:" + e.OwnID(), Status: directory.Critical, Output: "The instance is " + string(e.Health) + "."})
	}
	return checks
}
