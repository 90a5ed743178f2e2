package differential

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// request is an encoded request, with the fields that the test needs to see again.
type request struct {
	rawzk.Request
	path      string
	watch     bool
	number    int32 // a version, or the mode or type of a watch
	mode      znode.Mode
	ttl       int64
	restricts bool // it gives a node an ACL other than the open one
	items     []request
	note      string // the rest, for people
	closes    bool   // the server should end the connection
}

func (q request) String() string {
	text := fmt.Sprintf("op %d %q watch=%t n=%d %s", q.Op, q.path, q.watch, q.number, q.note)
	if q.items != nil {
		text = fmt.Sprintf("op %d %v %s", q.Op, q.items, q.note)
	}
	return text
}

func (q request) watchKind() (kind int, ok bool) {
	switch q.Op {
	case wire.OpGetData:
		return dataWatch, q.watch
	case wire.OpExists:
		return existWatch, q.watch
	case wire.OpGetChildren, wire.OpGetChildren2:
		return childWatch, q.watch
	case wire.OpAddWatch:
		return persistentWatch + int(q.number), q.number == 0 || q.number == 1
	}
	return 0, false
}

func encode(requests []request) []rawzk.Request {
	var encoded []rawzk.Request
	for _, q := range requests {
		encoded = append(encoded, q.Request)
	}
	return encoded
}

func read(op wire.Op, path string, watch bool) request {
	return request{Request: rawzk.Read(op, path, watch), path: path, watch: watch}
}

func onPath(op wire.Op, path string) request {
	return request{Request: rawzk.Path(op, path), path: path}
}

func numbered(op wire.Op, path string, n int32) request {
	return request{Request: rawzk.PathInt(op, path, n), path: path, number: n}
}

func write(w wire.Write, acl []znode.ACL) request {
	w.ACL = wire.AppendACL(nil, acl)
	note := fmt.Sprintf("data=%.20s(%d bytes)", describeBytes(w.Data), len(w.Data))
	if w.Op.IsCreate() || w.Op == wire.OpSetACL {
		note += fmt.Sprintf(" mode=%d ttl=%d acl=%v", w.Mode, w.TTL, acl)
	}
	restricts := len(acl) > 0 && !slices.Equal(acl, znode.OpenACL())
	return request{Request: rawzk.Write(w), restricts: restricts, path: w.Path, number: w.Version, mode: w.Mode, ttl: w.TTL, note: note}
}

func create(path, data string) request {
	return write(wire.Write{Op: wire.OpCreate, Path: path, Data: []byte(data)}, znode.OpenACL())
}

func multi(op wire.Op, items ...request) request {
	return request{Request: rawzk.Multi(op, encode(items)...), items: items}
}

func auth(scheme, secret string) request {
	return request{Request: rawzk.Auth(scheme, secret), note: scheme + " " + secret}
}

func reconfig() request {
	body := wire.AppendString(wire.AppendString(wire.AppendString(nil, ""), "2"), "")
	return request{Request: rawzk.Request{Op: wire.OpReconfig, Body: wire.AppendLong(body, int64(-1))}}
}

func pick[T any](r *run, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r *run) chance(percent int) bool { return r.IntN(100) < percent }

// existing returns a valid path that probably exists.
func (r *run) existing() string {
	if len(r.nodes) == 0 || r.chance(6) {
		return "/"
	}
	return pick(r, r.nodes...)
}

// fresh returns a valid path whose parent probably exists. Names are few, so that requests collide.
func (r *run) fresh() string {
	parent := r.existing()
	if parent == "/" || r.chance(25) || strings.Count(parent, "/") > 3 {
		parent = ""
	}
	return parent + "/" + pick(r, "a", "a", "b", "b", "c", "ab", "...", "é 日", "zookeeper2")
}

// path returns usual(), the other kind of valid path, or now and then an odd one.
func (r *run) path(usual func() string) string {
	switch n := r.IntN(100); {
	case n < 78:
		return usual()
	case n < 90:
		return pick(r, r.existing, r.fresh)()
	case n < 92:
		return r.fresh() + "/missing/a"
	case n < 94:
		return pick(r, "/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota")
	case n < 95:
		return pick(r, "", "a", "a/b", "//", "/.", " ")
	}
	return r.existing() + pick(r, "/", "//a", "/.", "/..", "/./a", "/a\x00", "/\x01", "/\x7f", "/\u009f", "/\ue000", "/\ufff0", "/😀", "/\xff")
}

func (r *run) data() []byte {
	switch n := r.IntN(20); n {
	case 0, 1:
		return nil
	case 2, 3:
		return []byte{}
	case 4:
		return []byte(strings.Repeat("\x00\xff", r.IntN(3000)))
	}
	return fmt.Append(nil, r.IntN(100_000))
}

func (r *run) version() int32 {
	if r.chance(65) {
		return znode.AnyVersion
	}
	return pick[int32](r, 0, 0, 0, 1, 1, 2, 3, -2, math.MaxInt32)
}

var credentials = []string{"ann:1", "ann:other", "bob:2", "cy:with:colons", "nocolon"}

func (r *run) acl() []znode.ACL {
	if r.chance(70) {
		return znode.OpenACL()
	}
	var acl []znode.ACL
	for range pick(r, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4) {
		id := pick(r, "world anyone", "world anyone", "auth ", "auth ignored", "ip 127.0.0.1", "ip 127.0.0.0/8", "ip 10.0.0.0/8", "ip 0.0.0.0/0",
			"digest "+znode.DigestID(pick(r, credentials...)), "digest "+znode.DigestID(pick(r, credentials...)))
		if r.chance(8) {
			id = pick(r, "world someone", "world ", "digest ann", "digest a:b:c", "digest a:b::", "digest :b", "digest a:", "nope x", " ",
				"ip 1.2.3", "ip 1.2.3.256", "ip 1.2.3.4/33", "ip 127.0.0.1/", "ip 127.9.9.9/8", "ip host", "sasl ann", "x509 CN=ann", "super ")
		}
		scheme, name, _ := strings.Cut(id, " ")
		acl = append(acl, znode.ACL{Perms: pick(r, znode.PermAll, znode.PermAll, znode.Perm(r.IntN(32)), znode.Perm(r.IntN(70)-3)), Scheme: scheme, ID: name})
		if r.chance(10) {
			acl = append(acl, acl[0])
		}
	}
	return acl
}

func (r *run) randomCreate() request {
	w := wire.Write{Op: pick(r, wire.OpCreate, wire.OpCreate2), Path: r.path(r.fresh), Data: r.data(), Mode: pick[znode.Mode](r, 0, 0, 0, 0, 1, 2, 3)}
	switch n := r.IntN(100); {
	case n < 8:
		w.Op, w.Mode = wire.OpCreateContainer, znode.Container
	case n < 18:
		w.Op, w.Mode = wire.OpCreateTTL, pick(r, znode.TTL, znode.TTLSequential)
		w.TTL = pick[int64](r, 1, 60_000, 60_000, 60_000, znode.MaxTTL, znode.MaxTTL+1, 0, -1)
	case n < 24:
		w.Op = pick(r, wire.OpCreate, wire.OpCreate2, wire.OpCreateContainer, wire.OpCreateTTL)
		w.Mode, w.TTL = znode.Mode(r.IntN(10)-1), pick[int64](r, -1, 0, 1000)
	}
	return write(w, r.acl())
}

// randomItem returns what a multi can hold.
func (r *run) randomItem() request {
	switch n := r.IntN(100); {
	case n < 40:
		return r.randomCreate()
	case n < 65:
		return numbered(wire.OpDelete, r.path(r.existing), r.version())
	case n < 90:
		return write(wire.Write{Op: wire.OpSetData, Path: r.path(r.existing), Data: r.data(), Version: r.version()}, nil)
	}
	return numbered(wire.OpCheck, r.path(r.existing), r.version())
}

func (r *run) randomRead() request {
	return read(pick(r, wire.OpExists, wire.OpGetData, wire.OpGetChildren, wire.OpGetChildren2), r.path(r.existing), r.chance(60))
}

func (r *run) randomSetACL() request {
	return write(wire.Write{Op: wire.OpSetACL, Path: r.path(r.existing), Version: r.version()}, r.acl())
}

func (r *run) randomMulti() request {
	items := []request{}
	if r.chance(35) {
		// Random items seldom all succeed, or touch what an earlier one made.
		parent := r.fresh() + "m"
		items = append(items, create(parent, "p"), create(parent+"/a", ""),
			write(wire.Write{Op: wire.OpCreate2, Path: parent + "/", Mode: pick[znode.Mode](r, 2, 3)}, r.acl()),
			write(wire.Write{Op: wire.OpSetData, Path: parent, Data: r.data()}, nil), numbered(wire.OpCheck, parent, 1),
			numbered(wire.OpDelete, parent+"/a", 0), numbered(wire.OpDelete, parent, -1))[:1+r.IntN(7)]
	}
	for range r.IntN(4) {
		items = append(items, r.randomItem())
	}
	if r.chance(3) {
		items = append(items, pick(r, r.randomRead, r.randomSetACL)())
	}
	return multi(wire.OpMulti, items...)
}

func (r *run) randomMultiRead() request {
	items := []request{}
	for range r.IntN(5) {
		items = append(items, read(pick(r, wire.OpGetData, wire.OpGetChildren), r.path(r.existing), r.chance(20)))
	}
	if r.chance(5) {
		items = append(items, pick(r, r.randomRead, r.randomItem)())
	}
	return multi(wire.OpMultiRead, items...)
}

func (r *run) randomWatchOp(c *client) request {
	path := pick(r, r.existing, r.fresh)()
	if r.chance(40) {
		return numbered(wire.OpAddWatch, path, pick[int32](r, 0, 0, 0, 1, 1, 1, 2, -1))
	}
	if watched := sortedKeys(c.watches[r.IntN(watchKinds)]); len(watched) > 0 && r.chance(75) {
		path = pick(r, watched...)
	}
	return numbered(pick(r, wire.OpCheckWatches, wire.OpRemoveWatches), path, pick[int32](r, 1, 1, 2, 2, 3, 3, 3, 0, 4, 6))
}

func (r *run) randomOther() request {
	switch path := r.path(r.existing); r.IntN(12) {
	case 0, 1, 2, 3:
		return onPath(wire.OpGetACL, path)
	case 4, 5:
		return onPath(wire.OpGetAllChildrenNumber, path)
	case 6, 7:
		return onPath(wire.OpGetEphemerals, pick(r, path, path, "/", "", " ", "/a"))
	case 8:
		return onPath(wire.OpSync, path)
	case 9:
		return request{Request: rawzk.Request{Op: wire.OpWhoAmI}}
	case 10:
		return reconfig()
	}
	return ping
}

// randomRequest returns a request that leaves the connection open, and to which
// roost should give ZooKeeper 3.8.0's answer.
func (r *run) randomRequest(c *client, earlier []request) request {
	for {
		var q request
		switch n := r.IntN(100); {
		case n < 38:
			q = r.randomItem()
		case n < 42:
			q = r.randomSetACL()
		case n < 52:
			q = r.randomMulti()
		case n < 55:
			q = r.randomMultiRead()
		case n < 80:
			q = r.randomRead()
		case n < 89:
			q = r.randomWatchOp(c)
		default:
			q = r.randomOther()
		}
		if !r.differsOnPurpose(c, q, earlier) {
			c.expectWatch(q)
			return r.mangle(q)
		}
	}
}

// mangle now and then cuts a request short, or pads it.
func (r *run) mangle(q request) request {
	switch n := r.IntN(100); {
	case n < 2 && len(q.Body) > 0:
		cut := r.IntN(len(q.Body))
		q.Body, q.note = q.Body[:cut], fmt.Sprintf("%s CUT to %d of %d bytes", q.note, cut, len(q.Body))
	case n < 3:
		q.Body, q.note = append(q.Body, 1, 2, 3), q.note+" PADDED"
	}
	return q
}
