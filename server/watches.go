package server

import (
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// allWatchesFactor times Config.MaxWatchBytes bounds the watches of all
// connections together.
const allWatchesFactor = 32

// watch sets a watch, unless that would pass a limit. The caller holds srv.mu,
// as for all in this file.
func (c *conn) watch(path string, kind watch.Kind) znode.Error {
	c.srv.watchMu.Lock()
	defer c.srv.watchMu.Unlock()
	limit := c.srv.cfg.MaxWatchBytes
	mine := c.watcher.Bytes() >= limit
	if (mine || c.srv.watches.Bytes()/allWatchesFactor >= limit) && !c.watcher.Has(path, kind) {
		if mine {
			return c.tooLarge(limitWatches, "the connection's watches (maxWatchBytes)", limit)
		}
		return c.tooLarge(limitWatches, "the server's watches (maxWatchBytes)", limit*allWatchesFactor)
	}
	c.srv.watches.Add(&c.watcher, path, kind)
	return znode.OK
}

// watchIfValid keeps no watch that could never fire.
func (c *conn) watchIfValid(path string, kind watch.Kind) znode.Error {
	if !znode.ValidPath(path) {
		return znode.OK
	}
	return c.watch(path, kind)
}

func (c *conn) addWatch(d *wire.Decoder) znode.Error {
	path, mode := d.Text(), d.Int()
	if d.Failed() || mode < 0 || mode > 1 {
		return znode.ErrMarshalling
	}
	return c.watchIfValid(path, [...]watch.Kind{watch.Persistent, watch.Recursive}[mode])
}

// checkWatches serves removeWatches too.
func (c *conn) checkWatches(op wire.Op, d *wire.Decoder) znode.Error {
	path, which := d.Text(), d.Int()
	if d.Failed() || which < 1 || which > 5 {
		return znode.ErrMarshalling
	}
	kinds := [...]watch.Kind{1: watch.Children, 2: watch.Data, 3: watch.Any, 4: watch.Persistent, 5: watch.Recursive}[which]
	c.srv.watchMu.Lock()
	defer c.srv.watchMu.Unlock()
	if !c.watcher.Has(path, kinds) {
		return znode.ErrNoWatcher
	}
	if op == wire.OpRemoveWatches {
		c.srv.watches.Remove(&c.watcher, path, kinds)
	}
	return znode.OK
}

// maxExcusedBytes bounds the events that one run of the applier may queue beyond
// maxUnaskedBytes, for all connections together.
const maxExcusedBytes = 256 << 20

// deliver queues an event. One change, such as the end of a session, can make more
// events than a client may leave unread, before it has had the chance to read any.
// That is not held against one that had kept up. The caller holds mu too.
func (m *machine) deliver(c *conn, ev watch.Event) {
	size := c.notify(ev, m.state.Zxid())
	if c.out.unasked+size > maxUnaskedBytes && c.keptUp && m.excused+size <= maxExcusedBytes {
		m.excused += size
	} else {
		c.chargeUnasked(size)
	}
}

// The lists of a setWatches request, in order. OpSetWatches has the first three.
const (
	dataList = iota
	existList
	childList
	persistentList
	recursiveList
)

// setWatches restores the watches of a client that has reconnected. One whose
// node changed after the client last heard fires at once instead.
func (c *conn) setWatches(op wire.Op, d *wire.Decoder) znode.Error {
	since := d.Long()
	lists := [][]string{d.Texts(), d.Texts(), d.Texts()}
	if op == wire.OpSetWatches2 {
		lists = append(lists, d.Texts(), d.Texts())
	}
	if d.Failed() {
		return znode.ErrMarshalling
	}
	tree := c.srv.state.Tree()
	for list, paths := range lists {
		kind := [...]watch.Kind{watch.Data, watch.Data, watch.Children, watch.Persistent, watch.Recursive}[list]
		for _, path := range paths {
			ref := tree.Find(path)
			if what := missed(tree, ref, list, since); what != 0 {
				if ref == znode.None || c.caller.May(znode.PermRead, tree.ACL(ref)) {
					c.notify(watch.Event{Type: what, Path: path}, -1)
				}
			} else if code := c.watchIfValid(path, kind); code != znode.OK {
				return code
			}
		}
	}
	return znode.OK
}

// missed returns the event that a watch would have had after since, or 0.
func missed(tree *znode.Tree, ref znode.Ref, list int, since int64) watch.Type {
	if ref == znode.None {
		if list == dataList || list == childList {
			return watch.Deleted
		}
		return 0
	}
	var stat znode.Stat
	switch tree.Stat(ref, &stat); {
	case list == existList:
		return watch.Created
	case list == dataList && stat.Mzxid > since:
		return watch.DataChanged
	case list == childList && stat.Pzxid > since:
		return watch.ChildrenChanged
	}
	return 0
}
