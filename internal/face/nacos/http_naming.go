package nacos

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

const (
	// pollHTTP is how often an HTTP client asks again. It gets no pushes, and the
	// answer comes from a cache.
	pollHTTP = time.Second

	beatKnown   = 10200
	beatUnknown = 20404 // makes the client register again
)

func (c *call) serviceKey() (serviceKey, error) {
	return newServiceKey(c.form.Get("namespaceId"), c.form.Get("groupName"), c.form.Get("serviceName"))
}

// overlay gives in the parameters that the request has.
func (c *call) overlay(in *instance) error {
	in.IP = cmp.Or(strings.TrimSpace(c.form.Get("ip")), in.IP)
	in.ClusterName = cmp.Or(c.form.Get("clusterName"), c.form.Get("cluster"), in.ClusterName)
	parameter(c, "port", "a whole number", &in.Port, strconv.Atoi)
	parameter(c, "weight", "a number", &in.Weight, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
	parameter(c, "metadata", "a JSON object of strings", &in.Metadata, func(text string) (metadata map[string]string, err error) {
		err = json.Unmarshal([]byte(text), &metadata)
		return metadata, err
	})
	c.flag("enable", &in.Enabled)
	c.flag("enabled", &in.Enabled)
	c.flag("healthy", &in.Healthy)
	c.flag("ephemeral", &in.Ephemeral)
	return cmp.Or(c.fault, in.check())
}

// target returns the instance that the request describes, starting from in.
func (c *call) target(in instance) (serviceKey, *instance, error) {
	k, err := c.serviceKey()
	return k, &in, cmp.Or(err, c.overlay(&in))
}

func (c *call) registerInstance() error {
	k, in, err := c.target(newInstance())
	if err == nil {
		_, err = c.register(c.r.Context(), c.caller, k, in, 0)
	}
	return c.confirm("ok", err)
}

func (c *call) deregisterInstance() error {
	k, in, err := c.target(newInstance())
	if err != nil {
		return err
	}
	return c.confirm("ok", c.deregister(c.r.Context(), c.caller, k, in))
}

func (c *call) getInstance() error {
	k, in, err := c.target(newInstance())
	if err != nil {
		return err
	}
	e, err := c.locateAny(c.r.Context(), c.caller, k, in)
	if err != nil {
		return err
	}
	return writeJSON(c.w, instanceOf(k, e))
}

// updateInstance is an operator's change to an instance of any origin. What the
// request leaves out stays as it is.
func (c *call) updateInstance() error {
	k, in, err := c.target(newInstance())
	if err != nil {
		return err
	}
	ctx, given := c.r.Context(), func(name string) bool { return strings.TrimSpace(c.form.Get(name)) != "" }
	return c.confirm("ok", c.patiently(ctx, func() error {
		e, err := c.locateAny(ctx, c.caller, k, in)
		if err != nil {
			return err
		}
		metadata, err := keepRhythm(e, in.Metadata)
		if err != nil {
			return err
		}
		return c.catalog(k.scope).Update(ctx, c.caller, e, func(record *registry.Instance) {
			x := extraOf(record)
			if given("enabled") || given("enable") {
				record.Drained, x.Disabled = !in.Enabled, false
			}
			if given("weight") {
				record.Weight = in.Weight
			}
			if given("metadata") {
				x.describe(record, metadata, record.Weight)
			}
			x.store(record)
		})
	}))
}

func (c *call) beat() error {
	var sent struct {
		IP, Cluster string
		Port        int
		Weight      float64
		Metadata    map[string]string
	}
	sent.Weight = 1
	full := c.form.Get("beat")
	if full != "" {
		if err := json.Unmarshal([]byte(full), &sent); err != nil {
			return badRequest("beat does not parse: %w", err)
		}
	}
	base := newInstance()
	base.IP, base.Port, base.ClusterName, base.Weight, base.Metadata = sent.IP, sent.Port, sent.Cluster, sent.Weight, sent.Metadata
	k, in, err := c.target(base)
	if err != nil {
		return err
	}
	ctx, code := c.r.Context(), beatKnown
	e, err := c.locate(ctx, c.caller, k, in)
	if err == nil {
		in.Metadata, err = e.Metadata, c.catalog(k.scope).Renew(ctx, c.caller, host.Nacos, e)
	}
	if errors.Is(err, registry.ErrNotFound) && full != "" {
		in.Metadata = sent.Metadata
		_, err = c.register(ctx, c.caller, k, in, 0)
	} else if errors.Is(err, registry.ErrNotFound) {
		code, err = beatUnknown, nil
	}
	beats, fault := rhythmOf(in.Metadata)
	if err = cmp.Or(err, fault); err != nil {
		return err
	}
	return writeJSON(c.w, struct {
		Code     int   `json:"code"`
		Interval int64 `json:"clientBeatInterval"`
		Light    bool  `json:"lightBeatEnabled"`
	}{code, beats.interval.Milliseconds(), true})
}

func (c *call) listInstances() error {
	k, err := c.serviceKey()
	q := query{serviceKey: k, clusters: c.form.Get("clusters")}
	if c.flag("healthyOnly", &q.healthyOnly); err != nil || c.fault != nil {
		return cmp.Or(err, c.fault)
	}
	hosts, _, err := c.hosts(c.r.Context(), c.caller, q)
	if err != nil {
		return err
	}
	return writeEncoded(c.w, q.answer(k.grouped(), pollHTTP, time.Now().UnixMilli(), hosts))
}

func (c *call) listServices() error {
	s, err := newScope(c.form.Get("namespaceId"), c.form.Get("groupName"))
	var pageNo, pageSize int32
	c.count("pageNo", &pageNo)
	if c.count("pageSize", &pageSize); err != nil || c.fault != nil {
		return cmp.Or(err, c.fault)
	}
	names, count, err := c.serviceNames(c.r.Context(), c.caller, s, pageNo, pageSize, c.form.Get("selector"))
	if err != nil {
		return err
	}
	return writeJSON(c.w, struct {
		Count int      `json:"count"`
		Names []string `json:"doms"`
	}{count, names})
}
