package differential

import (
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// play runs so many steps, and returns the first difference.
func (r *run) play(steps int) error {
	const auditEvery = 250
	r.open(r.admin)
	r.exchange(r.admin, auth(znode.SchemeDigest, superCredentials))
	for _, c := range r.clients {
		r.open(c)
	}
	for step := 1; step <= steps && r.err == nil; step++ {
		r.step(pick(r, r.clients...))
		if step%auditEvery == 0 || step == steps {
			r.audit()
		}
		if r.err != nil {
			r.err = fmt.Errorf("step %d: %w", step, r.err)
		}
	}
	return r.err
}

func (r *run) step(c *client) {
	if !c.attached {
		if r.chance(30) { // otherwise it stays away, and misses changes
			r.resume(c)
		}
		return
	}
	switch n := r.IntN(1000); {
	case n < 770:
		r.exchange(c, r.randomRequest(c, nil))
	case n < 880:
		var burst []request
		for range 2 + r.IntN(pick(r, 4, 12, 40)) {
			burst = append(burst, r.randomRequest(c, burst))
		}
		r.exchange(c, burst...)
	case n < 945:
		r.quotaStep(c)
	case n < 970:
		r.authenticate(c)
	case n < 976:
		r.closeSession(c)
	case n < 984:
		r.resume(c) // while the old connection is still open
	case n < 987:
		r.exchange(c, request{Request: rawzk.Request{Op: wire.OpSASL, Body: wire.AppendString(nil, "")}})
	default:
		r.disconnect(c)
	}
}

func (r *run) authenticate(c *client) {
	switch n := r.IntN(10); n {
	case 0:
		r.exchange(c, auth(znode.SchemeIP, "ignored"))
	case 1:
		r.exchange(c, auth(znode.SchemeDigest, superCredentials))
	default:
		r.exchange(c, auth(znode.SchemeDigest, pick(r, credentials...)))
	}
}

// connect sends both servers a handshake, which adjust can make particular to each.
func (r *run) connect(c *client, what string, adjust func(*side, *wire.ConnectRequest)) (ok bool) {
	if r.err != nil {
		return false
	}
	hello := wire.ConnectRequest{
		LastZxid: c.lastZxid, Timeout: pick[int32](r, -1, 0, 1, 700_000, math.MaxInt32),
		Password: pick(r, nil, []byte{}, make([]byte, wire.PasswordSize)), HasReadOnly: r.chance(70), ReadOnly: r.chance(30),
	}
	r.log(c, ">", fmt.Sprintf("handshake (%s) %+v", what, hello))
	var got [2][]string
	for i, s := range r.sides {
		hello := hello
		adjust(s, &hello)
		var text string
		text, ok = s.connect(c, hello)
		got[i] = []string{text}
	}
	r.compare(c, got)
	r.log(c, "<", got[0]...)
	return ok && r.err == nil
}

func (r *run) mustConnect(c *client, what string, adjust func(*side, *wire.ConnectRequest)) {
	if c.attached = r.connect(c, what, adjust); !c.attached && r.err == nil {
		r.err = fmt.Errorf("neither server let %s connect:\n%s", c.name, strings.Join(r.history, "\n"))
	}
}

func (r *run) open(c *client) {
	*c = client{name: c.name}
	r.mustConnect(c, "new", func(*side, *wire.ConnectRequest) {})
	r.exchange(c, ping)
}

func (c *client) ownSession(s *side, hello *wire.ConnectRequest) {
	hello.Session, hello.Password = s.conns[c].Session.Session, slices.Clone(s.conns[c].Session.Password)
}

func (r *run) closeSession(c *client) {
	r.exchange(c, request{Request: rawzk.Request{Op: wire.OpCloseSession}, closes: true})
	if r.chance(50) {
		r.connect(c, "closed session", c.ownSession)
	}
	if r.chance(30) {
		r.connect(c, "from the future", func(_ *side, hello *wire.ConnectRequest) { hello.LastZxid = r.zxid + 1000 })
	}
	r.open(c)
}

type receiver interface {
	Receive() (rawzk.Reply, error)
	io.Closer
}

func (r *run) conns(c *client) [2]receiver {
	return [2]receiver{r.sides[0].conns[c], r.sides[1].conns[c]}
}

// disconnect ends c's connection, but not its session.
func (r *run) disconnect(c *client) {
	hangUp := func(why string, how func(*rawzk.Conn) error) {
		r.log(c, ">", why)
		for _, s := range r.sides {
			if err := how(s.conns[c]); err != nil {
				r.err = err
			}
		}
		r.awaitClose(c, r.conns(c))
		c.attached = false
	}
	switch r.IntN(4) {
	case 0:
		q := auth(pick(r, "nope", znode.SchemeWorld, znode.SchemeSASL, ""), "x")
		q.closes = true
		r.exchange(c, q)
	case 1:
		r.exchange(c, request{Request: rawzk.Request{Op: pick[wire.Op](r, 10, 23, 99, 108, -2, math.MinInt32)}, closes: true})
	case 2:
		length := pick[int32](r, -1, math.MinInt32, 1<<20, math.MaxInt32)
		hangUp(fmt.Sprint("frame length ", length), func(conn *rawzk.Conn) error {
			_, err := conn.Write(wire.AppendInt(nil, length))
			return err
		})
	default:
		hangUp("hang up", func(conn *rawzk.Conn) error { return conn.Conn.(*net.TCPConn).CloseWrite() })
	}
}

// resume moves c's session to a new connection, and restores its watches as a client would.
func (r *run) resume(c *client) {
	// ZooKeeper lets a wrong password close the rightful connection, so none may be open.
	if !c.attached && r.chance(20) {
		r.connect(c, "wrong password", func(s *side, hello *wire.ConnectRequest) {
			c.ownSession(s, hello)
			hello.Password[0]++
		})
	}
	old, wasAttached, since, had := r.conns(c), c.attached, c.lastZxid, c.watches
	c.watches = [watchKinds]map[string]bool{}
	r.mustConnect(c, "resume", c.ownSession)
	if wasAttached && r.err == nil {
		r.awaitClose(c, old)
	}
	if r.chance(50) {
		r.authenticate(c)
	}
	lists := make([][]string, pick(r, 3, watchKinds, watchKinds))
	for kind := range lists {
		for _, path := range append(sortedKeys(had[kind]), r.existing(), r.fresh()) {
			if r.chance(60) && r.canRestore(c, path, kind) {
				lists[kind] = append(lists[kind], path)
				c.add(path, kind)
			}
		}
	}
	since = pick(r, since, since, 0, max(0, since-20))
	r.exchange(c, request{Request: rawzk.SetWatches(since, lists...), note: fmt.Sprintf("since %d %q", since, lists)})
	for kind, list := range lists {
		for _, path := range list {
			c.add(path, kind) // again: a catch-up event for one list says nothing about another
		}
	}
}

// Quotas have a subtree to themselves, which bursts never touch: ZooKeeper checks
// a write against the usage of the moment, whatever is queued before it.
const quotaRoot = "/q"

func underQuota(path string) bool {
	return strings.HasPrefix(path+"/", quotaRoot+"/") || strings.HasPrefix(path, "/zookeeper/quota"+quotaRoot)
}

func (r *run) quotaStep(c *client) {
	node := quotaRoot + pick(r, "", "/a", "/b", "/c", "/a/a", "/a/b", "/b/a")
	dir := "/zookeeper/quota" + quotaRoot + pick(r, "", "", "/a")
	limits := fmt.Sprintf("count=%d,bytes=%d", r.IntN(5)-1, r.IntN(30)-1)
	if r.chance(80) {
		limits += fmt.Sprintf("=;byteHardLimit=%d;countHardLimit=%d", pick(r, -1, r.IntN(40)), r.IntN(7)-1)
	}
	data := strings.Repeat("x", r.IntN(12))
	switch n := r.IntN(100); {
	case n < 8: // as zkCli's setquota
		for _, q := range []request{create(path.Dir(dir), ""), create(dir, ""), create(dir+"/zookeeper_limits", limits), create(dir+"/zookeeper_stats", "count=0,bytes=0")} {
			r.exchange(r.admin, q)
		}
	case n < 11: // as delquota
		r.exchange(r.admin, numbered(wire.OpDelete, dir+"/zookeeper_limits", -1), numbered(wire.OpDelete, dir+"/zookeeper_stats", -1))
	case n < 18:
		r.exchange(r.admin, write(wire.Write{Op: wire.OpSetData, Path: dir + "/zookeeper_limits", Data: []byte(limits), Version: -1}, nil))
	case n < 55:
		r.exchange(c, write(wire.Write{Op: wire.OpCreate, Path: node, Data: []byte(data), Mode: pick[znode.Mode](r, 0, 0, 0, 0, 1)}, znode.OpenACL()))
	case n < 80:
		r.exchange(c, write(wire.Write{Op: wire.OpSetData, Path: node, Data: []byte(data), Version: r.version()}, nil))
	default:
		r.exchange(c, numbered(wire.OpDelete, node, -1))
	}
	r.exchange(r.admin, read(wire.OpGetData, dir+"/zookeeper_stats", false))
}

// audit compares the whole trees. Then it prunes them and unlocks the root, so that requests keep succeeding.
func (r *run) audit() {
	const keep = 25
	r.nodes = nil
	for queue := []string{"/"}; len(queue) > 0 && r.err == nil; queue = queue[1:] {
		node := queue[0]
		replies := r.exchange(r.admin, read(wire.OpGetChildren, node, false), read(wire.OpGetData, node, false), onPath(wire.OpGetACL, node))
		if r.err != nil {
			return
		}
		for _, name := range slices.Sorted(slices.Values(replies[0].Decoder().Texts())) {
			queue = append(queue, path.Join(node, name))
		}
		if !underQuota(node) && !slices.Contains([]string{"/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"}, node) {
			r.nodes = append(r.nodes, node)
		}
	}
	if len(r.nodes) > keep {
		for _, node := range slices.Backward(slices.Clone(r.nodes)) {
			if r.chance(70) {
				r.exchange(r.admin, numbered(wire.OpDelete, node, -1))
			}
		}
	}
	r.exchange(r.admin, write(wire.Write{Op: wire.OpSetACL, Path: "/", Version: -1}, znode.OpenACL()))
}

func sortedKeys(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }
