package server

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// trio is an ensemble of three in this process.
type trio struct {
	t       *testing.T
	configs [3]Config
	servers [3]*Server
}

func serveTrio(t *testing.T, cfg Config) *trio {
	return serveTrioIn(t, cfg, func(int) surroundings { return surroundings{listen: listen} })
}

func serveTrioIn(t *testing.T, cfg Config, around func(i int) surroundings) *trio {
	ports, err := launch.ReservePorts(3)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	cfg.PeerSecret = []byte("a secret that only these three share")
	for i := range 3 {
		cfg.Members = append(cfg.Members, fmt.Sprintf("server.%d=127.0.0.1:%d", i+1, ports.First+i))
	}
	e := &trio{t: t}
	for i := range 3 {
		cfg.ID, cfg.DataDir = uint32(i+1), t.TempDir()
		e.configs[i], e.servers[i] = cfg, serveIn(t, cfg, around(i))
	}
	return e
}

func (e *trio) eventually(condition func() bool) {
	e.t.Helper()
	require.Eventually(e.t, condition, time.Minute, 5*time.Millisecond)
}

// roles waits for a leader and two followers.
func (e *trio) roles() (leader int, followers []int) {
	e.t.Helper()
	e.eventually(func() bool {
		leader, followers = -1, nil
		for i, s := range e.servers {
			switch s.mode() {
			case "leader":
				leader = i
			case "follower":
				followers = append(followers, i)
			}
		}
		return leader >= 0 && len(followers) == 2
	})
	return leader, followers
}

// open tries until member i takes the handshake, as a real client would.
func (e *trio) open(i int, hello wire.ConnectRequest) peer {
	e.t.Helper()
	var c *rawzk.Conn
	var err error
	e.eventually(func() bool { c, err = rawzk.Connect(e.servers[i].Addr(), hello); return err == nil })
	return adopt(e.t, c, err)
}

var patient = wire.ConnectRequest{Timeout: int32(patientSession / time.Millisecond)}

func TestASessionResumesOnAnyMemberAndNeverGoesBackInTime(t *testing.T) {
	t.Parallel()
	e := serveTrio(t, Config{})
	e.roles()
	p := e.open(0, patient)
	require.Len(t, strings.Split(p.must(get(state.ConfigPath)).Text(), "\n"), 4)
	p.must(ephemeral("/e"))
	for i := range 12 {
		p.must(set("/e", fmt.Sprint(i)))
		old, hello := p, patient
		hello.Session, hello.Password, hello.LastZxid = p.Session.Session, p.Session.Password, p.LastZxid
		p = e.open((i+1)%3, hello)
		require.Equal(t, fmt.Sprint(i), p.must(get("/e")).Text())
		expectClosed(t, old)
	}
}

func TestAReadAfterSyncSeesAnotherMembersWrite(t *testing.T) {
	t.Parallel()
	e := serveTrio(t, Config{})
	leader, followers := e.roles()
	writer, reader := e.open(leader, patient), e.open(followers[0], patient)
	writer.must(create("/n"))
	for i := range 100 {
		writer.must(set("/n", fmt.Sprint(i)))
		require.NoError(t, reader.Send(rawzk.Path(wire.OpSync, "/n"), get("/n")))
		require.NoError(t, reader.next().Err())
		require.Equal(t, fmt.Sprint(i), reader.next().Decoder().Text())
	}
}

func TestOnlyTheSessionsThatWentWithTheLeaderExpire(t *testing.T) {
	t.Parallel()
	const timeout = 4 * time.Second
	e := serveTrio(t, Config{})
	leader, followers := e.roles()
	brief := wire.ConnectRequest{Timeout: int32(timeout / time.Millisecond)}
	pinger, doomed := e.open(followers[0], brief), e.open(leader, brief)
	pinger.must(ephemeral("/pinger"))
	lastHeard := time.Now()
	doomed.must(ephemeral("/doomed"))
	pinger.must(rawzk.Path(wire.OpSync, "/"), getW("/doomed"))
	require.NoError(t, e.servers[leader].Close())

	pings := time.NewTicker(timeout / 20)
	defer pings.Stop()
	for range pings.C {
		require.NoError(t, pinger.Send(ping))
		if reply := pinger.next(); reply.IsEvent() {
			require.Equal(t, watch.Event{Type: watch.Deleted, Path: "/doomed"}, reply.Event())
			break
		}
		require.Less(t, time.Since(lastHeard), time.Minute, "the dead client's node is still there")
	}
	require.GreaterOrEqual(t, time.Since(lastHeard), timeout)
	e.open(followers[1], patient).must(get("/pinger"))
}

func TestWithoutAQuorumOnlyReadOnlyClientsAreServed(t *testing.T) {
	t.Parallel()
	e := serveTrio(t, Config{ReadOnly: true})
	e.roles()
	brief := e.open(0, wire.ConnectRequest{})
	brief.must(create("/n"), ephemeral("/e"))
	hello := patient
	hello.HasReadOnly, hello.ReadOnly = true, true
	willing := e.open(0, hello)
	require.NoError(t, e.servers[1].Close())
	require.NoError(t, e.servers[2].Close())
	willing.Patience = patientSession / 2 // it is not left waiting for most of its timeout
	_, err := willing.Receive()
	require.Error(t, err)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	expectClosed(t, brief)

	addr := e.servers[0].Addr()
	require.Equal(t, "ro", sayWord(t, addr, "isro"))
	_, err = rawzk.Dial(addr, patientSession)
	require.Error(t, err)
	reader := e.open(0, hello)
	require.True(t, reader.Session.ReadOnly)
	reader.must(get("/n"))
	reader.refused(znode.ErrNotReadOnly, set("/n", "x"))

	// The outage outlasted most of the session's timeout, and must not count against it.
	e.servers[1] = serve(t, e.configs[1])
	expectClosed(t, reader)
	e.open(0, wire.ConnectRequest{Session: brief.Session.Session, Password: brief.Session.Password}).must(get("/e"))
}
