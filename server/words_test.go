package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

func TestByDefaultNoWordNamesAClientOrANode(t *testing.T) {
	s := serve(t, Config{})
	require.Equal(t, "imok", sayWord(t, s.Addr(), "ruok\n"))
	require.Equal(t, "rw", sayWord(t, s.Addr(), "isro"))
	require.Contains(t, sayWord(t, s.Addr(), "envi"), "Environment:\nzookeeper.version=3.9.")
	require.Contains(t, sayWord(t, s.Addr(), "srvr"), "Zxid: 0x0\nMode: standalone\nNode count: 5\n")
	for _, word := range []string{"stat", "cons", "dump", "wchc", "wchp", "conf"} {
		require.Equal(t, word+" is not executed because it is not in the whitelist.\n", sayWord(t, s.Addr(), word))
	}
}

func TestWordsShowTheServersState(t *testing.T) {
	s := serve(t, Config{FourLetterWords: []string{"*"}})
	p := connect(t, s.Addr())
	p.must(ephemeral("/e"), getW("/e"), listW("/"))
	id := fmt.Sprintf("0x%x", p.Session.Session)
	for word, parts := range map[string][]string{
		"mntr": {"zk_server_state\tstandalone\n", "zk_znode_count\t6\n", "zk_watch_count\t2\n", "zk_ephemerals_count\t1\n", "zk_global_sessions\t1\n"},
		"stat": {"Clients:\n /" + p.LocalAddr().String() + "[1](queued=0,recved=4,sent=4)\n"},
		"wchs": {"1 connections watching 1 paths\nTotal watches:1\n"},
		"wchc": {id + "\n\t/e\n"},
		"wchp": {"/e\n\t" + id + "\n"},
		"dump": {"Sessions with Ephemerals (1):\n" + id + ":\n\t/e\n"},
		"conf": {"minSessionTimeout=4000\n", "serverId=1\n"},
		"dirs": {"datadir_size: "},
	} {
		for _, part := range parts {
			require.Contains(t, sayWord(t, s.Addr(), word), part)
		}
	}

	stats, ok := zk.FLWSrvr([]string{s.Addr()}, time.Minute)
	require.True(t, ok, stats[0].Error)
	require.Equal(t, zk.ModeStandalone, stats[0].Mode)
	require.Equal(t, "Server stats reset.\n", sayWord(t, s.Addr(), "srst"))
	require.Contains(t, sayWord(t, s.Addr(), "cons"), "recved=0,sent=0,sid="+id+",lop=GETC")
}

func TestDumpListsALeaseOnlyAsTheOwnerOfItsNodes(t *testing.T) {
	s := serve(t, Config{FourLetterWords: []string{"dump"}})
	p := connect(t, s.Addr())
	lease, _, err := host.Of(s).Grant(t.Context(), &host.Caller{}, host.Terms{Class: host.Consul, TTL: time.Hour},
		client.CreateOp("/leased", nil, client.CreateOptions{Mode: znode.Ephemeral}))
	require.NoError(t, err)
	require.Contains(t, sayWord(t, s.Addr(), "dump"), fmt.Sprintf(
		"Global Sessions(1):\n%v\t40000ms\nephemeral nodes dump:\nSessions with Ephemerals (1):\n%v:\n\t/leased\n",
		session.ID(p.Session.Session), session.ID(lease)))
}

func TestOnlyAMemberThatVotesIsCalledAFollower(t *testing.T) {
	require.Equal(t, "observer", modeOf(replica.Joining))
	require.Equal(t, "follower", modeOf(replica.Follower))
}
