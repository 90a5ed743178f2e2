package consul

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

// minDeregisterAfter is Consul's. A check starts critical, so clients that ask for
// less would lose an instance that is still starting.
const minDeregisterAfter = time.Minute

// serviceDefinition is the body of a registration. Unknown fields are ignored, since
// newer clients add them. Those that would change its meaning are listed, to be refused.
type serviceDefinition struct {
	ID, Name, Address string
	Port              int
	Tags              []string
	Meta              map[string]string
	Weights           *weights
	TaggedAddresses   map[string]serviceAddress
	EnableTagOverride bool
	Check             checkDefinition
	Checks            []checkDefinition

	Namespace, Partition string
	Kind, SocketPath     string
	Ports                []json.RawMessage
	Connect              struct {
		Native         bool
		SidecarService *json.RawMessage
		Sidecar        *json.RawMessage `json:"sidecar_service"`
	}
}

type checkDefinition struct {
	CheckID, Name, Notes           string
	Status                         directory.CheckStatus
	TTL, Interval, Timeout         duration
	HTTP, TCP, Method, Body        string
	Header                         http.Header
	TLSSkipVerify                  bool
	DeregisterCriticalServiceAfter duration
	// Consul takes the spelling of its configuration files too.
	SkipVerify      bool     `json:"tls_skip_verify"`
	DeregisterAfter duration `json:"deregister_critical_service_after"`

	Args, ScriptArgs                                                    []string
	Script, DockerContainerID, GRPC, H2PING, UDP, OSService             string
	AliasNode, AliasService, TLSServerName                              string
	TCPUseTLS                                                           bool
	SuccessBeforePassing, FailuresBeforeWarning, FailuresBeforeCritical int
}

// feature is a field that roost lacks, and whether a request uses it.
type feature struct {
	field string
	used  bool
}

func refuse(prefix string, features ...feature) error {
	for _, f := range features {
		if f.used {
			return badRequest("roost does not support %s%s", prefix, f.field)
		}
	}
	return nil
}

func isSecure(meta map[string]string) bool { return strings.EqualFold(meta["secure"], "true") }

func (d *serviceDefinition) validate() error {
	switch {
	case d.Name == "":
		return badRequest("Name is missing")
	case d.Port < 1 || d.Port > math.MaxUint16:
		return badRequest("Port is %d, and must be from 1 to 65535", d.Port)
	case d.Weights != nil && (d.Weights.Passing < 1 || d.Weights.Warning < 0 || max(d.Weights.Passing, d.Weights.Warning) > math.MaxUint16):
		return badRequest("Weights must have Passing from 1 to 65535, and Warning from 0 to 65535")
	}
	return cmp.Or(checkDefault("Namespace", d.Namespace), checkDefault("Partition", d.Partition), refuse("",
		feature{"Kind", d.Kind != ""}, feature{"SocketPath", d.SocketPath != ""}, feature{"Ports", len(d.Ports) > 0},
		feature{"Connect", d.Connect.Native || d.Connect.SidecarService != nil || d.Connect.Sidecar != nil},
	))
}

// registration translates a definition that came from an address.
func (d *serviceDefinition) registration(from netip.Addr) (r directory.Registration, err error) {
	if err := d.validate(); err != nil {
		return r, err
	}
	r = directory.Registration{
		Origin: host.Consul, PerAddress: true, Tags: d.Tags,
		Instance: registry.Instance{
			Service: d.Name, ID: cmp.Or(d.ID, d.Name), Address: cmp.Or(d.Address, from.String()), Port: d.Port, TLS: isSecure(d.Meta),
		},
		Merge: func(old *directory.Entry, in *registry.Instance) {
			if old.Drained {
				setReason(in, directory.Extension[extras](old.Instance, extension).Reason)
			}
		},
	}
	directory.SetMetadata(&r.Instance, d.Meta)
	x := extras{Weights: d.Weights, TaggedAddresses: d.TaggedAddresses, EnableTagOverride: d.EnableTagOverride}
	if x.setsWeight() {
		r.Instance.Weight = float64(d.Weights.Passing)
		if text, ok := d.Meta["weight"]; ok {
			x.MetaWeight = &text
		}
	}
	directory.SetExtension(&r.Instance, extension, x)
	r.Checks, err = d.checks(r.Instance.ID)
	return r, err
}

func (d *serviceDefinition) checks(serviceID string) (checks []directory.Check, _ error) {
	for i, definition := range append([]checkDefinition{d.Check}, d.Checks...) {
		field := "Check"
		if i > 0 {
			field = fmt.Sprintf("Checks[%d]", i-1)
		}
		if c, err := definition.check(field); err != nil {
			return nil, err
		} else if c.Kind != "" {
			checks = append(checks, c)
		}
	}
	for i := range checks {
		id := "service:" + serviceID
		if len(checks) > 1 {
			id += ":" + strconv.Itoa(i+1)
		}
		checks[i].ID = cmp.Or(checks[i].ID, id)
	}
	return checks, nil
}

// check returns one with no Kind for an empty definition, which clients send for none.
func (d *checkDefinition) check(field string) (directory.Check, error) {
	ttl, ttlErr := d.TTL.parse(field + ".TTL")
	interval, intervalErr := d.Interval.parse(field + ".Interval")
	timeout, timeoutErr := d.Timeout.parse(field + ".Timeout")
	after, afterErr := d.DeregisterCriticalServiceAfter.parse(field + ".DeregisterCriticalServiceAfter")
	afterToo, afterTooErr := d.DeregisterAfter.parse(field + ".deregister_critical_service_after")
	c := directory.Check{ID: d.CheckID, Name: d.Name, Notes: d.Notes, Status: d.Status, DeregisterAfter: cmp.Or(after, afterToo)}
	if err := cmp.Or(d.refuseUnsupported(field), ttlErr, intervalErr, timeoutErr, afterErr, afterTooErr); err != nil {
		return c, err
	}
	if c.DeregisterAfter > 0 {
		c.DeregisterAfter = max(c.DeregisterAfter, minDeregisterAfter)
	}
	switch probed := d.HTTP != "" || d.TCP != ""; {
	case d.Status != "" && !isStatus(d.Status):
		return c, badRequest("%s.Status is %.64q, and not passing, warning or critical", field, d.Status)
	case d.HTTP != "" && d.TCP != "", probed == (ttl > 0) && (probed || interval > 0 || c.DeregisterAfter > 0 || d.CheckID+d.Name != ""):
		return c, badRequest("%s must have exactly one of TTL, HTTP and TCP", field)
	case probed && interval == 0:
		return c, badRequest("%s.Interval is missing", field)
	case probed:
		c.Kind, c.Interval = directory.HTTP, interval
		if d.TCP != "" {
			c.Kind = directory.TCP
		}
		c.Probe = &directory.Probe{
			Target: cmp.Or(d.HTTP, d.TCP), Timeout: timeout, Method: d.Method, Header: d.Header, Body: d.Body, SkipVerify: d.TLSSkipVerify || d.SkipVerify,
		}
	case ttl > 0:
		c.Kind, c.Interval = directory.TTL, ttl
	}
	return c, nil
}

func (d *checkDefinition) refuseUnsupported(field string) error {
	return refuse(field+".",
		feature{"Args: it never runs a script", len(d.Args)+len(d.ScriptArgs) > 0 || d.Script != ""},
		feature{"DockerContainerID", d.DockerContainerID != ""}, feature{"GRPC", d.GRPC != ""}, feature{"H2PING", d.H2PING != ""},
		feature{"UDP", d.UDP != ""}, feature{"OSService", d.OSService != ""}, feature{"AliasNode", d.AliasNode != ""},
		feature{"AliasService", d.AliasService != ""}, feature{"TLSServerName", d.TLSServerName != ""}, feature{"TCPUseTLS", d.TCPUseTLS},
		feature{"SuccessBeforePassing above 1", d.SuccessBeforePassing > 1}, feature{"FailuresBeforeWarning above 1", d.FailuresBeforeWarning > 1},
		feature{"FailuresBeforeCritical above 1", d.FailuresBeforeCritical > 1},
	)
}
