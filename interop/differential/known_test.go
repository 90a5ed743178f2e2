package differential

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// This file holds every place where roost may answer otherwise than ZooKeeper
// 3.8.0. docs/compatibility.md gives the reason for each.

// differsOnPurpose reports whether q, sent by c behind earlier, must be left out.
func (r *run) differsOnPurpose(c *client, q request, earlier []request) bool {
	if kind, ok := q.watchKind(); ok && c.wouldReplace(q.path, kind) {
		return true
	}
	switch q.Op {
	case wire.OpCheck: // 3.8.0 never answers a lone check that passes
		return true
	case wire.OpExists: // since 3.9.2 it needs READ
		if slices.ContainsFunc(earlier, restricts) || q.path != "" && !r.mayRead(c, q.path) {
			return r.err == nil
		}
	case wire.OpReconfig: // a refused one uses up a zxid in ZooKeeper
		return true
	case wire.OpCheckWatches, wire.OpRemoveWatches:
		return r.watchQueryDiffers(c, q)
	case wire.OpMulti, wire.OpMultiRead:
		if slices.ContainsFunc(q.items, func(item request) bool { return itemDiffers(item) || bodyDiffers(item) }) {
			return true
		}
	}
	// ZooKeeper may check a write against the ACL from before a setACL that is still queued.
	return bodyDiffers(q) || isWrite(q) && slices.ContainsFunc(earlier, func(e request) bool { return e.Op == wire.OpSetACL })
}

func isWrite(q request) bool {
	return q.Op.IsCreate() || slices.Contains([]wire.Op{wire.OpDelete, wire.OpSetData, wire.OpSetACL, wire.OpMulti}, q.Op)
}

func restricts(q request) bool { return q.restricts || slices.ContainsFunc(q.items, restricts) }

func bodyDiffers(q request) bool {
	switch q.Op {
	case wire.OpExists, wire.OpGetData, wire.OpGetChildren, wire.OpGetChildren2, wire.OpGetACL, wire.OpGetAllChildrenNumber:
		return q.path == "" // ZooKeeper reads the root
	case wire.OpSync: // it garbles these in the echo
		return strings.ContainsFunc(q.path, func(c rune) bool { return c == utf8.RuneError || c > 0xffff })
	case wire.OpCreate, wire.OpCreate2:
		return q.mode == znode.Container // it makes a plain node
	case wire.OpCreateContainer:
		return q.mode.Valid() && q.mode < znode.Container // it makes a container
	case wire.OpCreateTTL:
		return q.mode.Valid() && !q.mode.IsTTL() && q.ttl < 0 // it stops, and cannot start again
	}
	return false
}

// itemDiffers covers flags that are unknown, or contradict the item's op on whether
// there is a TTL. 3.8.0 looks at them only when it gets to the item, if at all.
func itemDiffers(item request) bool {
	return item.Op.IsCreate() && (!item.mode.Valid() || item.mode.IsTTL() != (item.Op == wire.OpCreateTTL))
}

// wouldReplace: in 3.8.0 a connection has one mode of watch per path, the latest.
func (c *client) wouldReplace(path string, kind int) bool {
	for other := range watchKinds {
		if other != kind && max(other, kind) >= persistentWatch && c.has(path, other) {
			return true
		}
	}
	return false
}

func (r *run) watchQueryDiffers(c *client, q request) bool {
	switch {
	case q.number == 4 || q.number == 5: // new in 3.9
		return true
	case !znode.ValidPath(q.path): // ZooKeeper keeps watches that can never fire
		return true
	case q.number != 3 && c.has(q.path, persistentWatch, recursiveWatch): // 3.8.0 takes these for one-time watches
		return true
	}
	// In 3.8.0 checkWatches sees other connections' watches.
	return q.Op == wire.OpCheckWatches && slices.ContainsFunc(r.clients, func(other *client) bool {
		return other != c && other.attached && other.has(q.path, watchesOfType[3]...)
	})
}

// canRestore reports whether setWatches may name path in the list of that kind.
// ZooKeeper sends catch-up events even for nodes that c may not read.
func (r *run) canRestore(c *client, path string, kind int) bool {
	return znode.ValidPath(path) && !c.wouldReplace(path, kind) && r.mayRead(c, path)
}

func (r *run) mayRead(c *client, path string) bool {
	replies := r.exchange(c, read(wire.OpGetData, path, false))
	return r.err == nil && replies[0].Code != znode.ErrNoAuth
}

// eventZxid returns what 3.8.0 puts in every event, -1, if the first of frames
// has what 3.9 does: the zxid of its change, or -1 in setWatches' catch-up.
func (s *side) eventZxid(frames []frame, before int64) int64 {
	zxid := frames[0].Zxid
	i := slices.IndexFunc(frames, func(f frame) bool { return !f.IsEvent() })
	if !s.isRoost || i < 0 || frames[i].Xid == wire.XidSetWatches {
		return zxid
	}
	if zxid > before && zxid <= frames[i].Zxid && (!isWrite(frames[i].request) || zxid == frames[i].Zxid) {
		return -1
	}
	return max(zxid, 0)
}

// multiResult turns 3.9's result for a create2 item into 3.8.0's, which has no Stat.
func (s *side) multiResult(item request, op wire.Op, text string) (wire.Op, string) {
	if s.isRoost && item.Op == wire.OpCreate2 && op == wire.OpCreate2 {
		path, _, _ := strings.Cut(text, statPrefix)
		return wire.OpCreate, path
	}
	return op, text
}

// strayBody: ZooKeeper puts the results so far after the error of a multiRead that it refuses.
func (s *side) strayBody(f frame) bool {
	return !s.isRoost && f.request.Op == wire.OpMultiRead && f.Code == znode.ErrMarshalling
}

// sortEvents orders the events of a closing session, whose ephemerals go in no fixed order.
func sortEvents(lines []string) {
	if n := slices.IndexFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "event ") }); n > 0 {
		slices.Sort(lines[:n])
	}
}

// sortExpandedAuth orders each run of entries that one "auth" entry could have become.
func sortExpandedAuth(acl []znode.ACL) []znode.ACL {
	for rest := acl; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[0].Scheme == znode.SchemeDigest && rest[n].Scheme == rest[0].Scheme && rest[n].Perms == rest[0].Perms {
			n++
		}
		slices.SortFunc(rest[:n], func(a, b znode.ACL) int { return cmp.Compare(a.ID, b.ID) })
		rest = rest[n:]
	}
	return acl
}
