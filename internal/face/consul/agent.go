package consul

import (
	"errors"
	"net/http"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

func (c *call) register() error {
	var body serviceDefinition
	if err := c.decode(&body); err != nil {
		return err
	}
	r, err := body.registration(c.caller.Addr)
	if err != nil {
		return err
	}
	e, err := c.catalog.Register(c.ctx, c.caller, r)
	if err != nil {
		return err
	}
	// An agent has one service with each id, so a new name replaces the old.
	namesakes, err := c.own(e.OwnID())
	for _, old := range namesakes {
		if err == nil && old.OwnID() == e.OwnID() && old.Path != e.Path && old.Stat.Mzxid < e.Stat.Mzxid {
			err = ignoreNotFound(c.catalog.Deregister(c.ctx, c.caller, host.Consul, old))
		}
	}
	return err
}

func ignoreNotFound(err error) error {
	if errors.Is(err, registry.ErrNotFound) {
		return nil
	}
	return err
}

func (c *call) deregister() error {
	e, _, err := c.target(byService)
	if errors.Is(err, errUnknownID) {
		return nil
	} else if err != nil {
		return err
	}
	return ignoreNotFound(c.catalog.Deregister(c.ctx, c.caller, host.Consul, e))
}

func (c *call) maintenance() error {
	enable, err := c.flag("enable")
	if err != nil || c.Get("enable") == "" {
		return badRequest("enable must be true or false")
	}
	reason := c.Get("reason")
	if len(reason) > directory.MaxOutput {
		return badRequest("reason is over the limit of %d bytes", directory.MaxOutput)
	}
	if !enable {
		reason = ""
	}
	e, _, err := c.target(byService)
	if err != nil {
		return err
	}
	return c.catalog.Update(c.ctx, c.caller, e, func(in *registry.Instance) {
		in.Drained = enable
		setReason(in, reason)
	})
}

func setReason(in *registry.Instance, reason string) {
	if x := directory.Extension[extras](in, extension); x.Reason != reason {
		x.Reason = reason
		directory.SetExtension(in, extension, x)
	}
}

func reportAs(status directory.CheckStatus) func(*call) error {
	return func(c *call) error { return c.report(status, c.Get("note")) }
}

func (c *call) updateCheck() error {
	var body struct {
		Status directory.CheckStatus
		Output string
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	if !isStatus(body.Status) {
		return badRequest("Status is %.64q, and not passing, warning or critical", body.Status)
	}
	return c.report(body.Status, body.Output)
}

func (c *call) report(status directory.CheckStatus, output string) error {
	report := func() error {
		e, id, err := c.target(byCheck)
		if err != nil {
			return err
		}
		return c.catalog.Report(c.ctx, c.caller, host.Consul, e, id, status, output)
	}
	// Heartbeats are many, so only one that meets an election waits for its end.
	if err := report(); !errors.Is(err, host.ErrNoQuorum) || c.sync(c.ctx) != nil {
		return err
	}
	return report()
}

// local returns the instances of the caller's agent. Tools remove those of them that
// they do not know, so no other machine's may be among them.
func (c *call) local() (entries []*directory.Entry, _ error) {
	l, err := c.catalog.List(c.ctx, c.caller)
	if err != nil {
		return nil, err
	}
	for _, s := range l.Merged {
		for _, e := range s.Instances {
			if c.isLocal(e) {
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

func (c *call) agentServices() error {
	entries, err := c.local()
	if err != nil {
		return err
	}
	byID := map[string]service{}
	for _, e := range entries {
		byID[e.OwnID()] = serviceOf(e)
	}
	return c.reply(byID)
}

func (c *call) agentChecks() error {
	entries, err := c.local()
	if err != nil {
		return err
	}
	byID := map[string]check{}
	for _, e := range entries {
		for _, one := range checksOf(e) {
			byID[one.CheckID] = one
		}
	}
	return c.reply(byID)
}

func (c *call) agentService() error {
	id := c.r.PathValue("id")
	found, err := c.own(id)
	if err != nil {
		return err
	}
	if len(found) > 0 {
		return c.reply(serviceOf(found[0]))
	}
	return web.Errorf(http.StatusNotFound, "unknown service ID: %.200q", id)
}
