package server

import (
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

func (c *conn) reconfig(xid int32, _ *wire.Decoder) error {
	return c.respond(xid, znode.ErrReconfigDisabled, nil)
}

func (c *conn) administer(xid int32, _ *wire.Decoder) error {
	return c.respond(xid, znode.ErrUnimplemented, nil)
}
