package faults

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

// Ensemble is real roost processes, joined by a network that can be cut.
type Ensemble struct {
	*launch.Cluster
	*network
}

// super lets Tree see every node. superDigest is its hash.
const super, superDigest = "super:faults", "super:pZ15Pa2jqOSnszUWhgxXY8O/J9E="

// Start returns an ensemble that is serving, in every protocol, and ends with the test.
func Start(t *testing.T, size int) Ensemble {
	n := newNetwork(t)
	return Ensemble{harness.Start(t, launch.Options{
		Program: harness.Roost(t).WithFaces(), Size: size, Route: n.route,
		Config: map[string]string{
			"minSessionTimeout": "2000", "maxSessionTimeout": "120000", "DigestAuthenticationProvider.superDigest": superDigest,
			"znode.container.checkIntervalMs": "500",
		},
	}), n}
}

// Roles returns the leader, and the others in order.
func (e Ensemble) Roles() (leader *launch.Server, others []*launch.Server) {
	e.t.Helper()
	leader, err := e.Leader(harness.Context(e.t))
	require.NoError(e.t, err)
	return leader, e.without(leader)
}

func (e Ensemble) without(s *launch.Server) []*launch.Server {
	return slices.DeleteFunc(slices.Clone(e.Servers), func(other *launch.Server) bool { return other == s })
}

// dial opens a session, waiting out any election.
func (e Ensemble) dial(s *launch.Server, timeout time.Duration) (conn *rawzk.Conn) {
	e.t.Helper()
	require.Eventually(e.t, func() bool {
		var err error
		conn, err = rawzk.Dial(s.Addr, timeout)
		return err == nil
	}, harness.Patience, 10*time.Millisecond, "server %d opens no session", s.ID)
	conn.Patience = harness.Patience
	e.t.Cleanup(func() { conn.Close() })
	return conn
}

// longSession is a timeout that lets a session go without pings for a whole test.
const longSession = 2 * time.Minute

func (e Ensemble) call(conn *rawzk.Conn, request rawzk.Request) *wire.Decoder {
	e.t.Helper()
	reply, err := conn.Call(request)
	require.NoError(e.t, err)
	return reply.Decoder()
}

// fill writes enough through s that the log is replaced by a snapshot.
func (e Ensemble) fill(s *launch.Server) {
	conn := e.dial(s, longSession)
	node := e.call(conn, rawzk.Create("/filler-", nil, znode.PersistentSequential)).Text()
	for range 150 {
		e.call(conn, rawzk.SetData(node, make([]byte, 1_000_000), znode.AnyVersion))
	}
	e.call(conn, rawzk.SetData(node, nil, 150))
	e.call(conn, rawzk.Request{Op: wire.OpCloseSession})
}

// Tree describes every node that s holds.
func (e Ensemble) Tree(s *launch.Server) []string {
	conn := e.dial(s, longSession)
	e.call(conn, rawzk.Auth("digest", super))
	e.call(conn, rawzk.Path(wire.OpSync, "/"))
	var nodes []string
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		d := e.call(conn, rawzk.Read(wire.OpGetData, queue[0], false))
		acl := e.call(conn, rawzk.Path(wire.OpGetACL, queue[0])).ACL()
		nodes = append(nodes, fmt.Sprintf("%s %.6x %+v %v", queue[0], sha256.Sum256(d.Bytes()), d.Stat(), acl))
		for _, name := range e.call(conn, rawzk.Read(wire.OpGetChildren, queue[0], false)).Texts() {
			queue = append(queue, path.Join(queue[0], name))
		}
	}
	slices.Sort(nodes)
	return nodes
}

// Mend undoes every fault, and waits until all members serve.
func (e Ensemble) Mend() {
	e.t.Helper()
	e.Heal()
	for _, s := range e.Servers {
		require.False(e.t, s.Crashed(), "server %d exited by itself", s.ID)
		if s.Running() {
			require.NoError(e.t, s.Thaw())
		}
	}
	require.NoError(e.t, e.Start(harness.Context(e.t)))
}

// RequireEqualTrees compares every node on every member. Nothing may be writing.
func (e Ensemble) RequireEqualTrees() {
	e.t.Helper()
	first := e.Tree(e.Servers[0])
	for _, s := range e.Servers[1:] {
		require.Equal(e.t, first, e.Tree(s), "the trees of servers 1 and %d", s.ID)
	}
}
