package consul

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/roost/roost/internal/face/consul/kv"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
)

// Consul's bounds.
const (
	minSessionTTL, maxSessionTTL   = 10 * time.Second, 24 * time.Hour
	defaultLockDelay, maxLockDelay = 15 * time.Second, time.Minute // a longer one is cut
)

// sessionDefinition is the body of session/create.
type sessionDefinition struct {
	Name, Node, Behavior, TTL string
	LockDelay                 duration
	Checks, NodeChecks        []string
	ServiceChecks             []json.RawMessage
}

// session also returns how long it lasts without a renewal: as in Consul, twice its TTL.
func (d *sessionDefinition) session() (s kv.Session, lifetime time.Duration, err error) {
	s = kv.Session{Name: d.Name, Node: cmp.Or(d.Node, agentNode), Behavior: cmp.Or(d.Behavior, kv.Release), TTL: d.TTL, NodeChecks: []string{nodeCheckID}}
	if d.Checks != nil || d.NodeChecks != nil {
		s.NodeChecks = list(slices.Compact(slices.Concat(d.Checks, d.NodeChecks)))
	}
	ttl, ttlErr := time.ParseDuration(cmp.Or(d.TTL, "0"))
	switch {
	case max(len(d.Name), len(d.Node), len(d.TTL)) > directory.MaxName:
		return s, 0, badRequest("Name, Node and TTL have a limit of %d bytes", directory.MaxName)
	case s.Behavior != kv.Release && s.Behavior != kv.Delete:
		return s, 0, badRequest("Behavior is %.64q, and not release or delete", d.Behavior)
	case ttlErr != nil || ttl != 0 && (ttl < minSessionTTL || ttl > maxSessionTTL):
		return s, 0, badRequest("TTL must be a duration from %v to %v", minSessionTTL, maxSessionTTL)
	case len(d.ServiceChecks) > 0 || slices.ContainsFunc(s.NodeChecks, func(id string) bool { return id != nodeCheckID }):
		return s, 0, badRequest("roost cannot tie a session to Checks, NodeChecks or ServiceChecks: give it a TTL")
	}
	switch s.LockDelay, err = d.LockDelay.parse("LockDelay"); {
	case err != nil:
	case d.LockDelay.RawMessage == nil || string(d.LockDelay.RawMessage) == "null":
		s.LockDelay = defaultLockDelay
	case d.LockDelay.RawMessage[0] != '"' && s.LockDelay < 1000: // Consul takes a small number for seconds
		s.LockDelay *= time.Second
	}
	s.LockDelay = min(s.LockDelay, maxLockDelay)
	return s, 2 * ttl, err
}

func (c *call) createSession() error {
	var body sessionDefinition
	if err := c.decode(&body); err != nil {
		return err
	}
	session, lifetime, err := body.session()
	if err != nil {
		return err
	}
	id, err := c.store.CreateSession(c.ctx, c.caller, session, lifetime)
	if err != nil {
		return err
	}
	return c.reply(struct{ ID string }{id})
}

func (c *call) renewSession() error {
	id := c.r.PathValue("id")
	session, err := c.store.RenewSession(c.ctx, c.caller, id)
	if err != nil {
		return err
	}
	if session == nil {
		return web.Errorf(http.StatusNotFound, "Session id '%s' not found", id)
	}
	return c.reply([]*kv.Session{session})
}

func (c *call) destroySession() error {
	return c.replyDone(true, c.store.DestroySession(c.ctx, c.caller, c.r.PathValue("id")))
}

func (c *call) sessionInfo() error {
	if err := c.block(c.store.WaitSessions); err != nil {
		return err
	}
	session, index, err := c.store.Session(c.caller, c.r.PathValue("id"))
	if err != nil {
		return err
	}
	if c.setIndex(index); session == nil {
		return c.reply([]*kv.Session{})
	}
	return c.reply([]*kv.Session{session})
}

func (c *call) listSessions() error {
	if err := c.block(c.store.WaitSessions); err != nil {
		return err
	}
	sessions, index, err := c.store.Sessions(c.caller)
	if err != nil {
		return err
	}
	c.setIndex(index)
	return c.reply(list(sessions))
}
