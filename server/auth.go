package server

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/roost/roost/internal/sasl"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// A connection's identities go into the log with each burst of its writes, so
// they are bounded. Past either limit, authentication fails.
const (
	maxIdentities    = 64
	maxIdentityBytes = 1024
)

func (c *conn) auth(xid int32, d *wire.Decoder) error {
	_, scheme, secret := d.Int(), d.Text(), d.Text()
	if d.Failed() {
		return c.respond(xid, znode.ErrMarshalling, nil)
	}
	if err := c.drain(); err != nil { // earlier requests are judged as they were sent
		return err
	}
	var fault error
	switch scheme {
	case znode.SchemeIP: // every connection has that identity already
	case znode.SchemeX509: // as that one, if it has a certificate
		if !c.certified {
			fault = errors.New("it tried to authenticate with x509, but presented no certificate")
		}
	case znode.SchemeDigest:
		fault = c.prove(znode.Identity{Scheme: znode.SchemeDigest, ID: znode.DigestID(secret)})
	default:
		fault = fmt.Errorf("it tried to authenticate with the unknown scheme %.32q", scheme)
	}
	if fault != nil {
		return c.refuse(xid, 0, znode.ErrAuthFailed, nil, fault)
	}
	return c.respondAside(xid, 0, znode.OK, nil)
}

func (c *conn) sasl(xid int32, d *wire.Decoder) error {
	token, null := d.Bytes(), wire.AppendBytes(nil, nil)
	if d.Failed() {
		return c.respond(xid, znode.ErrMarshalling, nil)
	}
	if len(c.srv.cfg.SASLUsers) == 0 {
		return c.respondAside(xid, 0, znode.OK, null)
	}
	if err := c.drain(); err != nil {
		return err
	}
	if c.exchange == nil {
		c.exchange = sasl.NewExchange(c.srv.cfg.SASLUsers)
	}
	challenge, user, err := c.exchange.Step(token)
	if err == nil && user != "" {
		c.exchange = nil
		err = c.prove(znode.Identity{Scheme: znode.SchemeSASL, ID: strings.Clone(user)})
	}
	if err != nil {
		code := znode.ErrAuthFailed
		if slices.Contains(c.srv.cfg.RequireAuth, znode.SchemeSASL) {
			code = znode.ErrAuthRequired
		}
		return c.refuse(xid, 0, code, null, fmt.Errorf("SASL failed: %w", err))
	}
	return c.respondAside(xid, 0, znode.OK, wire.AppendBytes(nil, challenge))
}

// prove gives the connection an identity. The reader has drained.
func (c *conn) prove(id znode.Identity) error {
	if slices.Contains(c.caller.Identities, id) {
		return nil
	}
	if len(c.caller.Identities) >= maxIdentities || len(id.ID) > maxIdentityBytes {
		c.srv.meters.hit(limitIdentities)
		return errors.New("it has too many identities, or one that is too long")
	}
	c.srv.mu.RLock()
	defer c.srv.mu.RUnlock()
	c.addIdentity(id)
	return nil
}

func (c *conn) addIdentity(id znode.Identity) {
	c.add(&c.srv.cfg, id)
	c.caller.Remember()
	c.updateSender()
}

func (c *conn) updateSender() {
	c.sender.Identities, c.sender.Rules = c.caller.Identities, c.srv.cfg.rules(&c.caller)
}

// standing is what a client has proved, over the wire or to a face.
type standing struct {
	caller        znode.Caller
	authenticated bool // it satisfies Config.RequireAuth
	admin         bool // it has proved the super identity or the admin token
	certified     bool // it has presented a certificate
}

func newStanding(cfg *Config) standing {
	return standing{caller: znode.Caller{Super: cfg.SkipACL}, authenticated: len(cfg.RequireAuth) == 0}
}

// add also works out all that follows from the identity.
func (st *standing) add(cfg *Config, id znode.Identity) {
	st.caller.Identities = append(st.caller.Identities, id)
	st.authenticated = st.authenticated || slices.Contains(cfg.RequireAuth, id.Scheme)
	if id.Scheme == znode.SchemeDigest && sameSecret(id.ID, cfg.SuperDigest) ||
		id.Scheme == znode.SchemeX509 && id.ID == cfg.SuperSubject ||
		id.Scheme == znode.SchemeSASL && slices.Contains(cfg.SuperUsers, id.ID) {
		st.promote()
	}
}

func (st *standing) promote() { st.admin, st.authenticated, st.caller.Super = true, true, true }

func sameSecret(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// rules returns the settings that go into the log with a caller's writes.
func (c *Config) rules(caller *znode.Caller) state.Rules {
	rule := func(r state.Rules, holds bool) state.Rules {
		if holds {
			return r
		}
		return 0
	}
	return rule(state.RuleSuper, caller.Super) | rule(state.RuleNoTTL, c.DisableTTL) |
		rule(state.RuleEnforceQuota, c.EnforceQuota) | rule(state.RuleSASL, c.SASLUsers != nil) |
		rule(state.RuleX509, c.X509ACLs || c.TLS != nil)
}

// shownACL returns acl as the caller may see it.
func shownACL(caller *znode.Caller, acl []znode.ACL) []znode.ACL {
	if caller.May(znode.PermAdmin, acl) {
		return acl
	}
	acl = slices.Clone(acl)
	for i, entry := range acl {
		if user, _, _ := strings.Cut(entry.ID, ":"); entry.Scheme == znode.SchemeDigest {
			acl[i].ID = user + ":x" // a hash would let a reader guess at the password
		}
	}
	return acl
}

func (c *conn) whoAmI() []byte {
	identities := c.caller.Identities
	if c.admin {
		identities = append(slices.Clip(identities), znode.Identity{Scheme: "super"})
	}
	body := wire.AppendInt(nil, len(identities))
	for _, id := range identities {
		if id.Scheme == znode.SchemeDigest {
			id.ID, _, _ = strings.Cut(id.ID, ":")
		}
		body = wire.AppendString(wire.AppendString(body, id.Scheme), id.ID)
	}
	return body
}
