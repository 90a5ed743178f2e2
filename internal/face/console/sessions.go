package console

import (
	"fmt"
	"slices"

	"github.com/roost/roost/internal/host"
	zksession "github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

type session struct {
	ID         id       `json:"id"`
	Member     uint32   `json:"member"`
	Imported   bool     `json:"imported"`
	Address    string   `json:"address"`
	Connected  int64    `json:"connected"`
	Timeout    int64    `json:"timeout"` // in milliseconds
	Ephemerals int      `json:"ephemerals"`
	Paths      []string `json:"paths,omitempty"`
	Watches    int      `json:"watches"`
}

func (s *console) listSessions(c *call) (page[session], error) {
	if !c.caller.Admin { // the host checks too, but is not asked for a shared list
		return page[session]{}, fmt.Errorf("%w: only an admin may see the sessions", znode.ErrNoAuth)
	}
	all, err := s.sessions.get(func([]host.Session) ([]host.Session, error) { return s.host.Sessions(s.host.Context(), c.caller) })
	if c.query.Get("filter") != "" {
		matches := c.matcher()
		all = slices.DeleteFunc(slices.Clone(all), func(one host.Session) bool {
			return !matches(id(one.ID).String(), one.Addr) && !matches(one.Paths...)
		})
	}
	return paginate(c, all, func(one host.Session) session {
		return session{
			ID: id(one.ID), Member: one.Member, Imported: one.Member == zksession.NoMember, Address: one.Addr, Connected: millis(one.Connected),
			Timeout: one.Timeout.Milliseconds(), Ephemerals: one.Ephemerals, Paths: one.Paths, Watches: one.Watches,
		}
	}), err
}

func (s *console) closeSession(c *call, in struct{ ID id }) (done, error) {
	err := s.host.CloseSession(c.ctx, c.caller, int64(in.ID))
	if err == nil {
		s.sessions.expire()
	}
	return done{}, err
}
