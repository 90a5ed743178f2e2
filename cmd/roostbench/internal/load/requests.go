package load

import (
	"fmt"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

var openACL = wire.AppendACL(nil, znode.OpenACL())

// read sends one of the requests whose body is a path and a watch flag.
func (c *conn) read(op wire.Op, path string, watch bool, r request) {
	start := c.begin(op, r)
	c.out = wire.AppendBool(wire.AppendString(c.out, path), watch)
	c.end(start)
}

func (c *conn) write(w wire.Write, r request) {
	start := c.begin(w.Op, r)
	c.out = w.Append(c.out)
	c.end(start)
}

// create makes a node that is not sequential.
func (c *conn) create(path string, data []byte, mode znode.Mode) {
	c.write(wire.Write{Op: wire.OpCreate, Path: path, Data: data, ACL: openACL, Mode: mode}, request{handle: echoes(path)})
}

func (c *conn) set(path string, data []byte, r request) {
	c.write(wire.Write{Op: wire.OpSetData, Path: path, Data: data, Version: znode.AnyVersion}, r)
}

func (c *conn) delete(path string, r request) {
	c.write(wire.Write{Op: wire.OpDelete, Path: path, Version: znode.AnyVersion}, r)
}

func (c *conn) sync() {
	start := c.begin(wire.OpSync, request{handle: echoes("/")})
	c.out = wire.AppendString(c.out, "/")
	c.end(start)
}

func (c *conn) ping() { c.end(c.begin(wire.OpPing, request{})) }

// closeSession calls then, if it is not nil, at the reply. The server is left
// to hang up first, or our side's TIME_WAIT would use up the local ports.
func (c *conn) closeSession(then func()) {
	c.end(c.begin(wire.OpCloseSession, request{handle: func(*conn, *reply) error {
		c.state = leaving
		c.loop.owed++
		if then != nil {
			then()
		}
		return nil
	}}))
}

func echoes(path string) handler {
	return func(_ *conn, r *reply) error {
		if got := r.Text(); got != path {
			return fmt.Errorf("a reply names %q instead of %q", got, path)
		}
		return nil
	}
}
