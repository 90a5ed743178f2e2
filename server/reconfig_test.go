package server

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func reconfigure(joining, leaving, replacing string, version int64) rawzk.Request {
	body := wire.AppendString(wire.AppendString(wire.AppendString(nil, joining), leaving), replacing)
	return rawzk.Request{Op: wire.OpReconfig, Body: wire.AppendLong(body, version)}
}

func connectAsSuper(t *testing.T, s *Server) peer {
	p := connect(t, s.Addr())
	p.must(rawzk.Auth(znode.SchemeDigest, superLogin))
	return p
}

// readConfig reads the reply to a reconfig, or to a getData of the config node.
func readConfig(t *testing.T, body *wire.Decoder) (lines []string, version int64) {
	t.Helper()
	text, hex, _ := strings.Cut(body.Text(), "\nversion=")
	version, err := strconv.ParseInt(hex, 16, 64)
	require.NoError(t, err)
	require.EqualValues(t, -1, body.Stat().Version)
	return strings.Split(text, "\n"), version
}

func TestReconfigIsOffByDefaultAndOnAStandaloneServer(t *testing.T) {
	t.Parallel()
	request := reconfigure("nonsense", "", "", 77)
	connectAsSuper(t, serveMember(t, 1, nil, Config{})).refused(znode.ErrReconfigDisabled, request)
	connectAsSuper(t, serveMember(t, 1, nil, Config{Reconfig: true})).refused(znode.ErrUnimplemented, request)
}

func TestReconfigRefusesAsZooKeeperDoes(t *testing.T) {
	t.Parallel()
	lines := memberLines(t, 5)
	s := serveMembers(t, lines[:3], Config{Reconfig: true, SkipACL: true})[1]
	super, anyone := connectAsSuper(t, s), connect(t, s.Addr())
	_, version := readConfig(t, super.must(get(state.ConfigPath)))
	super.must(rawzk.Write(wire.Write{Op: wire.OpSetACL, Path: state.ConfigPath, ACL: wire.AppendACL(nil, znode.OpenACL()), Version: znode.AnyVersion}))

	for _, p := range []peer{super, anyone} {
		p.refused(znode.ErrMarshalling, rawzk.Path(wire.OpReconfig, "cut short"))
		for _, stale := range []int64{0, version + 1, -2} {
			p.refused(znode.ErrBadVersion, reconfigure("nonsense", "", "", stale))
		}
		for _, lists := range [][3]string{
			{"nonsense"}, {"server.4=127.0.0.1:5:6"}, {"server.4=127.0.0.1:5;7"}, {"4" + lines[0][len("server.1"):]},
			{"", "one"}, {"", "1, 2"}, {"", "", "nonsense"}, {"", "", lines[0]},
		} {
			p.refused(znode.ErrBadArguments, reconfigure(lists[0], lists[1], lists[2], version))
		}
	}
	anyone.refused(znode.ErrNoAuth, reconfigure(lines[3], "", "", -1))
	super.refused(znode.ErrNewConfigNoQuorum, reconfigure(lines[3]+","+lines[4], "1,3", "", -1))

	now, versionNow := readConfig(t, super.must(get(state.ConfigPath)))
	require.Equal(t, lines[:3], now)
	require.Equal(t, version, versionNow)
}

func TestReconfigReturnsTheNewListWithoutWaitingForAJoiner(t *testing.T) {
	t.Parallel()
	lines := memberLines(t, 4)
	lines[3] = strings.Replace(lines[3], "participant", "observer", 1)
	servers := serveMembers(t, lines[:3], Config{Reconfig: true})
	super, watcher := connectAsSuper(t, servers[1]), connect(t, servers[2].Addr())
	original := strings.Clone(watcher.must(getW(state.ConfigPath)).Text())

	added, version := readConfig(t, super.must(reconfigure(lines[3], "", "", -1)))
	require.Equal(t, lines, added)
	watcher.expectEvent(watch.DataChanged, state.ConfigPath)

	removed, next := readConfig(t, super.must(reconfigure("", "4, 99", "", version)))
	require.Equal(t, lines[:3], removed)
	require.Greater(t, next, version)

	replaced, _ := readConfig(t, super.must(reconfigure("ignored", "1", strings.Join(lines, ","), next)))
	require.Equal(t, lines, replaced)
	replaced, _ = readConfig(t, super.must(reconfigure("", "", original, -1)))
	require.Equal(t, lines[:3], replaced)
}

func TestReconfigLeavesOneParticipantOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	lines := memberLines(t, 2)
	s := serveMembers(t, lines, Config{Reconfig: true, ReconfigToOne: true})[0]
	left, _ := readConfig(t, connectAsSuper(t, s).must(reconfigure("", "2", "", -1)))
	require.Equal(t, lines[:1], left)
}

func FuzzReconfigLeavesAnEnsembleThatReadsBack(f *testing.F) {
	f.Add("server.3=c:1:2;3, 4=d:1:2:observer;3", "1", "")
	f.Add("", "", "1=a:1:2\n2=b:1:2\nversion=5")
	f.Fuzz(func(t *testing.T, joining, leaving, replacing string) {
		members := roll{}
		require.NoError(t, members.add([]string{"1=a:1:2", "2=b:1:2"}, false))
		if members.reconfigure(joining, leaving, replacing, false) != nil {
			return
		}
		var lines []string
		for _, m := range members {
			lines = append(lines, m.String())
		}
		again, err := member.ParseList(lines)
		require.NoError(t, err)
		require.ElementsMatch(t, members.list(), again)
		require.GreaterOrEqual(t, len(again), 2)
	})
}
