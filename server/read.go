package server

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// isRead reports whether answer handles op.
func isRead(op wire.Op) bool {
	switch op {
	case wire.OpGetData, wire.OpExists, wire.OpPing, wire.OpGetChildren, wire.OpGetChildren2, wire.OpGetACL,
		wire.OpMultiRead, wire.OpGetEphemerals, wire.OpGetAllChildrenNumber, wire.OpWhoAmI,
		wire.OpSetWatches, wire.OpSetWatches2, wire.OpAddWatch, wire.OpCheckWatches, wire.OpRemoveWatches:
		return true
	}
	return false
}

// answer queues the reply to a request that changes nothing, and returns the
// bytes of any child list that it had to build. The caller holds srv.mu and mu.
//
// A watch is set and its reply queued under one hold of srv.mu. Clients arm a
// watch when its reply arrives, so an event that overtook it would be thrown away.
func (c *conn) answer(request []byte) (built int) {
	d := wire.NewDecoder(request)
	xid, op := d.Int(), wire.Op(d.Int())
	var body []byte
	var code znode.Error
	switch op {
	case wire.OpGetData, wire.OpExists, wire.OpGetChildren, wire.OpGetChildren2:
		var ref znode.Ref
		if ref, code = c.lookUp(op, &d); code == znode.OK {
			return c.replyNode(xid, op, ref)
		}
	case wire.OpPing:
		xid = wire.XidPing
	case wire.OpSync:
		body = wire.AppendBytes(nil, d.Bytes())
	case wire.OpGetACL:
		body, code = c.getACL(d.Text())
	case wire.OpMultiRead:
		body, code = c.multiRead(&d)
	case wire.OpGetEphemerals:
		body, code = c.getEphemerals(d.Text())
	case wire.OpGetAllChildrenNumber:
		body, code = c.countDescendants(d.Text())
	case wire.OpWhoAmI:
		body = c.whoAmI()
	case wire.OpSetWatches, wire.OpSetWatches2:
		code = c.setWatches(op, &d)
	case wire.OpAddWatch:
		body, code = wire.AppendInt(nil, 0), c.addWatch(&d)
	case wire.OpCheckWatches, wire.OpRemoveWatches:
		code = c.checkWatches(op, &d)
	}
	if d.Failed() {
		code = znode.ErrMarshalling
	}
	if code != znode.OK {
		body = nil
	}
	c.beginReply(xid, c.srv.state.Zxid(), code, len(body)).share(body)
	return 0
}

// lookUp finds the node of one of the four reads that can set a watch, and sets it.
func (c *conn) lookUp(op wire.Op, d *wire.Decoder) (znode.Ref, znode.Error) {
	path, watched := d.Text(), d.Bool()
	if d.Failed() {
		return znode.None, znode.ErrMarshalling
	}
	ref, code := c.srv.state.Reach(path, &c.caller, znode.PermRead)
	absent := op == wire.OpExists && code == znode.ErrNoNode
	if absent && strings.IndexByte(path, 0) >= 0 {
		return znode.None, znode.ErrBadArguments
	}
	if watched && (code == znode.OK || absent && znode.ValidPath(path)) {
		kind := watch.Data
		if op == wire.OpGetChildren || op == wire.OpGetChildren2 {
			kind = watch.Children
		}
		if refusal := c.watch(path, kind); refusal != znode.OK {
			return znode.None, refusal
		}
	}
	return ref, code
}

func (c *conn) replyNode(xid int32, op wire.Op, ref znode.Ref) (built int) {
	tree, zxid := c.srv.state.Tree(), c.srv.state.Zxid()
	var stat znode.Stat
	tree.Stat(ref, &stat)
	var buf *buffer
	switch op {
	case wire.OpGetData:
		data := tree.Data(ref)
		buf = c.beginReply(xid, zxid, znode.OK, wire.LengthSize+len(data)+wire.StatSize)
		buf.b = wire.AppendLength(buf.b, data)
		buf.share(data)
	case wire.OpExists:
		buf = c.beginReply(xid, zxid, znode.OK, wire.StatSize)
	default:
		var list []byte
		if list, built = c.srv.lists.get(tree, ref, &stat); list == nil {
			c.reply(xid, c.tooLarge(limitReplySize, "a child list", maxListBytes), nil)
			return 0
		}
		if op == wire.OpGetChildren {
			c.beginReply(xid, zxid, znode.OK, len(list)).share(list)
			return built
		}
		buf = c.beginReply(xid, zxid, znode.OK, len(list)+wire.StatSize)
		buf.share(list)
	}
	buf.b = wire.AppendStat(buf.b, &stat)
	return built
}

func (c *conn) getACL(path string) ([]byte, znode.Error) {
	ref, code := c.srv.state.Reach(path, &c.caller, znode.PermRead|znode.PermAdmin)
	if code != znode.OK {
		return nil, code
	}
	tree := c.srv.state.Tree()
	acl := shownACL(&c.caller, tree.ACL(ref))
	var stat znode.Stat
	tree.Stat(ref, &stat)
	return wire.AppendStat(wire.AppendACL(nil, acl), &stat), znode.OK
}

// maxMultiReadBytes bounds a multiRead's reply, which is built whole. Java's client
// takes a quarter of it.
const maxMultiReadBytes = 4 << 20

func (c *conn) multiRead(d *wire.Decoder) (body []byte, _ znode.Error) {
	tree := c.srv.state.Tree()
	for op, more := d.MultiHeader(); more; op, more = d.MultiHeader() {
		path, _ := d.Text(), d.Bool()
		if op != wire.OpGetData && op != wire.OpGetChildren {
			d.Fail()
			break
		}
		ref, code := c.srv.state.Reach(path, &c.caller, znode.PermRead)
		if code != znode.OK {
			body = wire.AppendMultiError(body, code)
			continue
		}
		var stat znode.Stat
		tree.Stat(ref, &stat)
		body = wire.AppendMultiHeader(body, op, znode.OK)
		if op == wire.OpGetData {
			body = wire.AppendStat(wire.AppendBytes(body, tree.Data(ref)), &stat)
		} else if list, _ := c.srv.lists.get(tree, ref, &stat); list != nil {
			body = append(body, list...)
		} else {
			return nil, c.tooLarge(limitReplySize, "a child list", maxListBytes)
		}
		if limit := max(maxMultiReadBytes, 2*c.srv.cfg.MaxRequestBytes); len(body) > limit {
			return nil, c.tooLarge(limitReplySize, "a multiRead's reply", limit)
		}
	}
	return wire.AppendMultiEnd(body), znode.OK
}

func (c *conn) getEphemerals(prefix string) ([]byte, znode.Error) {
	if strings.TrimSpace(prefix) == "" {
		prefix = "/"
	}
	tree := c.srv.state.Tree()
	var paths []string
	size := 0
	for _, ref := range tree.Ephemerals(int64(c.sender.Session)) {
		if path := tree.Path(ref); strings.HasPrefix(path, prefix) {
			paths, size = append(paths, path), size+len(path)
		}
		if size > maxListBytes {
			return nil, c.tooLarge(limitReplySize, "a list of ephemerals", maxListBytes)
		}
	}
	return wire.AppendStrings(nil, paths), znode.OK
}

func (c *conn) countDescendants(path string) ([]byte, znode.Error) {
	ref, code := c.srv.state.Reach(path, &c.caller, znode.PermRead)
	if code != znode.OK {
		return nil, code
	}
	tree := c.srv.state.Tree()
	if ref == znode.Root {
		return wire.AppendInt(nil, tree.Len()-1), znode.OK
	}
	count := -1
	for range tree.Subtree(ref) {
		count++
	}
	return wire.AppendInt(nil, count), znode.OK
}

// tooLarge refuses a request that would pass one of the server's limits. The
// protocol has only a code for that, so the log says which limit.
func (c *conn) tooLarge(which limit, what string, limit int) znode.Error {
	c.srv.meters.hit(which)
	c.srv.noisy.log(slog.LevelWarn, "refused a request", slog.String("client", c.peer.String()),
		slog.String("reason", fmt.Sprintf("%s would pass the limit of %d MiB", what, limit>>20)))
	return znode.ErrQuotaExceeded
}
