package differential

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

// probe is two fresh sessions, and a path that nothing else uses.
type probe struct {
	t        *testing.T
	addr     string
	me, them *rawzk.Conn
	path     string
}

// ask sends the requests in one burst, and returns each event's type and each reply's code.
func (p probe) ask(conn *rawzk.Conn, requests ...request) string {
	require.NoError(p.t, conn.Send(encode(requests)...))
	var seen []string
	for waiting := len(requests); waiting > 0; {
		reply, err := conn.Receive()
		switch {
		case err != nil:
			return strings.Join(append(seen, describeEnd(err)), ", ")
		case reply.IsEvent():
			seen = append(seen, reply.Event().Type.String())
		default:
			seen = append(seen, fmt.Sprint(int(reply.Code)))
			waiting--
		}
	}
	return strings.Join(seen, ", ")
}

func (p probe) make(op wire.Op, mode znode.Mode, acl []znode.ACL) request {
	return write(wire.Write{Op: op, Path: p.path, Mode: mode, TTL: -1}, acl)
}

func (p probe) touch() request {
	return write(wire.Write{Op: wire.OpSetData, Path: p.path, Version: znode.AnyVersion}, nil)
}

var writeOnly = []znode.ACL{{Perms: znode.PermWrite, Scheme: znode.SchemeWorld, ID: "anyone"}}

// deliberate has a case for what the random requests leave out. An empty
// zooKeeper means that it has no one answer, or that asking would break it.
var deliberate = []struct {
	name, zooKeeper, roost string
	observe                func(p probe) string
}{
	{"a lone check", "", "-6, closed", func(p probe) string {
		return p.ask(p.me, numbered(wire.OpCheck, "/", -1)) + ", " + p.ask(p.me, ping)
	}},
	{"createTTL with plain flags", "", "-8", func(p probe) string {
		return p.ask(p.me, p.make(wire.OpCreateTTL, znode.Persistent, znode.OpenACL()))
	}},
	{"createContainer with plain flags", "0", "-8", func(p probe) string {
		return p.ask(p.me, p.make(wire.OpCreateContainer, znode.Ephemeral, znode.OpenACL()))
	}},
	{"the internal deleteContainer", "", "0, -6", func(p probe) string {
		return p.ask(p.me, create(p.path, "")) + ", " + p.ask(p.me, onPath(20, p.path))
	}},
	{"unknown flags in a multi", "0", "-5", func(p probe) string {
		return p.ask(p.me, multi(wire.OpMulti, p.make(wire.OpCreate, 9, znode.OpenACL())))
	}},
	{"the zxids that a refused reconfig uses", "-123, 1", "-123, 0", func(p probe) string {
		p.ask(p.me, ping)
		before := p.me.LastZxid
		return fmt.Sprint(p.ask(p.me, reconfig()), ", ", p.me.LastZxid-before)
	}},
	{"reading the empty path", "0", "-101", func(p probe) string { return p.ask(p.me, read(wire.OpGetData, "", false)) }},
	{"a watch on an invalid path", "-101, 0", "-101, -121", func(p probe) string {
		return p.ask(p.me, read(wire.OpExists, p.path+"//", true), numbered(wire.OpRemoveWatches, p.path+"//", 2))
	}},
	{"a write queued behind setACL", "", "0, 0, -102", func(p probe) string {
		lock := write(wire.Write{Op: wire.OpSetACL, Path: p.path}, writeOnly)
		return p.ask(p.me, create(p.path, ""), lock, create(p.path+"/child", ""))
	}},
	{"exists on an unreadable node", "0, 0", "0, -102", func(p probe) string {
		return p.ask(p.me, p.make(wire.OpCreate, znode.Persistent, writeOnly), read(wire.OpExists, p.path, false))
	}},
	{"catch-up on an unreadable node", "0, data changed, 0", "0, 0", func(p probe) string {
		restore := request{Request: rawzk.SetWatches(0, []string{p.path}, nil, nil)}
		return p.ask(p.me, p.make(wire.OpCreate, znode.Persistent, writeOnly), restore)
	}},
	{"a one-time watch after a persistent one", "0, 0, 0, data changed, 0, 0", "0, 0, 0, data changed, 0, data changed, 0", func(p probe) string {
		return p.ask(p.me, create(p.path, ""), numbered(wire.OpAddWatch, p.path, 0), read(wire.OpGetData, p.path, true), p.touch(), p.touch())
	}},
	{"removing one-time watches beside a persistent one", "0, 0, 0", "0, -121, created, 0", func(p probe) string {
		return p.ask(p.me, numbered(wire.OpAddWatch, p.path, 0), numbered(wire.OpRemoveWatches, p.path, 2), create(p.path, ""))
	}},
	{"removing a persistent watch by type", "0, -5, -5, created, 0", "0, -121, 0, 0", func(p probe) string {
		return p.ask(p.me, numbered(wire.OpAddWatch, p.path, 0), numbered(wire.OpRemoveWatches, p.path, 5), numbered(wire.OpRemoveWatches, p.path, 4), create(p.path, ""))
	}},
	{"checking another connection's watch", "0", "-121", func(p probe) string {
		p.ask(p.them, read(wire.OpExists, p.path, true))
		return p.ask(p.me, numbered(wire.OpCheckWatches, p.path, 2))
	}},
	{"a multi that passes a hard quota", "0, 0", "0, -101", func(p probe) string {
		dir := "/zookeeper/quota" + p.path
		p.ask(p.me, create(p.path, ""), create(dir, ""), create(dir+"/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2"), create(dir+"/zookeeper_stats", ""))
		return p.ask(p.me, multi(wire.OpMulti, create(p.path+"/a", ""), create(p.path+"/b", "")), read(wire.OpExists, p.path+"/b", false))
	}},
	{"someone resumes with a wrong password", "closed", "0", func(p probe) string {
		_, err := rawzk.Connect(p.addr, wire.ConnectRequest{Session: p.me.Session.Session, Password: make([]byte, wire.PasswordSize)})
		require.ErrorIs(p.t, err, rawzk.ErrExpired)
		return p.ask(p.me, ping)
	}},
}

func TestDeliberateDifferencesAreAsDocumented(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		addr := start(t, program)
		for i, difference := range deliberate {
			want := difference.roost
			if program.Name() == "zookeeper" {
				want = difference.zooKeeper
			}
			if want == "" {
				continue
			}
			t.Run(difference.name, func(t *testing.T) {
				dial := func() *rawzk.Conn {
					conn, err := rawzk.Dial(addr, time.Minute)
					require.NoError(t, err)
					t.Cleanup(func() { conn.Close() })
					return conn
				}
				require.Equal(t, want, difference.observe(probe{t, addr, dial(), dial(), fmt.Sprint("/case-", i)}))
			})
		}
	})
}
