package nacos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

const (
	extension = "nacos"
	// keyUnprobed marks, in the metadata that Nacos clients read, a persistent
	// instance that the servers may not dial.
	keyUnprobed = "roost.unprobed"
)

// serviceKey names a service.
type serviceKey struct {
	scope
	name string
}

// newServiceKey takes a name that is bare or GROUP@@NAME.
func newServiceKey(namespace, group, name string) (serviceKey, error) {
	if prefix, bare, grouped := strings.Cut(name, "@@"); grouped {
		group, name = prefix, bare
	}
	s, err := newScope(namespace, group)
	return serviceKey{s, name}, cmp.Or(err, checkName("serviceName", name))
}

func (k serviceKey) grouped() string { return k.group + "@@" + k.name }

// instance is one as clients send and read it.
type instance struct {
	InstanceID  string            `json:"instanceId"`
	IP          string            `json:"ip"`
	Port        int               `json:"port"`
	Weight      float64           `json:"weight"`
	Healthy     bool              `json:"healthy"`
	Valid       bool              `json:"valid"` // the oldest clients' name for Healthy
	Enabled     bool              `json:"enabled"`
	Ephemeral   bool              `json:"ephemeral"`
	ClusterName string            `json:"clusterName"`
	ServiceName string            `json:"serviceName"`
	Metadata    map[string]string `json:"metadata"`
}

func newInstance() instance {
	return instance{Weight: 1, Healthy: true, Enabled: true, Ephemeral: true}
}

// UnmarshalJSON gives the fields that are left out their defaults.
func (in *instance) UnmarshalJSON(data []byte) error {
	type fields instance
	*in = newInstance()
	return json.Unmarshal(data, (*fields)(in))
}

func (in *instance) cluster() string { return cmp.Or(in.ClusterName, defaultCluster) }

func (in *instance) id(k serviceKey) string {
	return fmt.Sprintf("%s#%d#%s#%s", in.IP, in.Port, in.cluster(), k.grouped())
}

func (in *instance) check() error {
	switch {
	case in.Port < 1 || in.Port > 65535:
		return badRequest("port is %d, and must be from 1 to 65535", in.Port)
	case !(in.Weight >= 0 && in.Weight <= registry.MaxWeight):
		return badRequest("weight is %v, and must be from 0 to %v", in.Weight, registry.MaxWeight)
	case strings.ContainsAny(in.ClusterName, ",#"):
		return badRequest("clusterName must hold no comma and no #")
	}
	return cmp.Or(checkName("ip", in.IP), checkName("clusterName", in.cluster()))
}

// rhythm is the timing of an instance that sends beats.
type rhythm struct{ interval, unhealthy, removed time.Duration }

// The metadata that set a rhythm.
const (
	keyInterval  = "preserved.heart.beat.interval"
	keyUnhealthy = "preserved.heart.beat.timeout"
	keyRemoved   = "preserved.ip.delete.timeout"
)

// keepRhythm returns metadata with the times that e registered, which its lease
// and its check go by. Told another interval, its client could beat too seldom.
func keepRhythm(e *directory.Entry, metadata map[string]string) (map[string]string, error) {
	if e.Origin != host.Nacos || e.Permanent || e.Shared {
		return metadata, nil
	}
	kept := map[string]string{}
	maps.Copy(kept, metadata)
	for _, key := range [...]string{keyInterval, keyUnhealthy, keyRemoved} {
		registered, has := e.Metadata[key]
		if text, given := kept[key]; given && (!has || text != registered) {
			return nil, badRequest("the metadata %s changes only when the instance registers again", key)
		} else if has {
			kept[key] = registered
		}
	}
	return kept, nil
}

func rhythmOf(metadata map[string]string) (r rhythm, err error) {
	read := func(key string, otherwise time.Duration) time.Duration {
		text, given := metadata[key]
		if !given {
			return otherwise
		}
		millis, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64) // what is no number is out of range
		if millis < 1 || millis > host.MaxTTL.Milliseconds() {
			err = badRequest("the metadata %s must be from 1 to %d milliseconds", key, host.MaxTTL.Milliseconds())
		}
		return time.Duration(millis) * time.Millisecond
	}
	r = rhythm{
		read(keyInterval, 5*time.Second),
		read(keyUnhealthy, 15*time.Second),
		max(read(keyRemoved, 30*time.Second), host.MinTTL),
	}
	if err == nil && r.interval > min(r.unhealthy, r.removed) {
		err = badRequest("the metadata preserved.heart.beat.interval is longer than a timeout, so the instance would lapse between beats")
	}
	return r, err
}

// extra is what a record keeps for Nacos alone.
type extra struct {
	Cluster  string  `json:"cluster,omitempty"`
	Weight   *string `json:"weight,omitempty"`   // the metadata of that name, which is not the weight here
	Disabled bool    `json:"disabled,omitempty"` // its own client drained it, and so may undo that
	Unprobed bool    `json:"unprobed,omitempty"`
}

func extraOf(record *registry.Instance) extra { return directory.Extension[extra](record, extension) }

func (x *extra) store(record *registry.Instance) {
	if delete(record.Extensions, extension); *x != (extra{}) {
		directory.SetExtension(record, extension, x)
	}
}

// describe gives a record its metadata and weight.
func (x *extra) describe(record *registry.Instance, metadata map[string]string, weight float64) {
	directory.SetMetadata(record, metadata)
	delete(record.Metadata, keyUnprobed)
	record.Weight, x.Weight = weight, nil
	if text, given := metadata["weight"]; given {
		x.Weight = &text
	}
}

// registration is in with no lifetime yet.
func (in *instance) registration(k serviceKey, unprobed bool) directory.Registration {
	record := registry.Instance{
		Service: k.name, ID: in.id(k), Address: in.IP, Port: in.Port,
		TLS: in.Metadata["secure"] == "true", Drained: !in.Enabled, Health: registry.Up,
	}
	if !in.Healthy {
		record.Health = registry.Down
	}
	x := extra{Cluster: in.cluster(), Disabled: !in.Enabled, Unprobed: unprobed}
	x.describe(&record, in.Metadata, in.Weight)
	x.store(&record)
	return directory.Registration{Origin: host.Nacos, Instance: record, Merge: keepDrain}
}

// keepDrain lets a client undo its own drain, and never an operator's.
func keepDrain(old *directory.Entry, record *registry.Instance) {
	x := extraOf(record)
	if old.Drained && !extraOf(old.Instance).Disabled {
		x.Disabled = false
		x.store(record)
	} else {
		record.Drained = x.Disabled
	}
}

// instanceOf shows an entry of any origin.
func instanceOf(k serviceKey, e *directory.Entry) instance {
	x, up := extraOf(e.Instance), cmp.Or(e.Health, registry.Up) == registry.Up
	in := instance{
		InstanceID: e.ID, IP: e.Address, Port: e.Port, Weight: e.Weight, Healthy: up, Valid: up, Enabled: !e.Drained,
		Ephemeral: !e.Permanent, ClusterName: cmp.Or(x.Cluster, defaultCluster), ServiceName: k.grouped(), Metadata: directory.Metadata(e.Instance),
	}
	if x.Weight != nil {
		in.Metadata["weight"] = *x.Weight
	} else if e.Origin == host.Nacos {
		delete(in.Metadata, "weight")
	}
	if e.TLS {
		in.Metadata["secure"] = "true"
	}
	if x.Unprobed {
		in.Metadata[keyUnprobed] = "true"
	}
	return in
}
