package server

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wal/waltest"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// createUntilRefused returns the nodes whose creation was acknowledged. Each holds its name.
func createUntilRefused(t *testing.T, p peer, prefix string) (acknowledged []string) {
	for i := range 2000 {
		path := fmt.Sprint(prefix, i)
		if _, err := p.Call(rawzk.Create(path, []byte(path+strings.Repeat(".", 16<<10)), znode.Persistent)); err != nil {
			return acknowledged
		}
		acknowledged = append(acknowledged, path)
	}
	require.Fail(t, "the disk never refused a write")
	return nil
}

func expectAll(t *testing.T, p peer, paths []string) {
	t.Helper()
	p.must(rawzk.Path(wire.OpSync, "/"))
	for _, path := range paths {
		require.Equal(t, path, strings.TrimRight(p.must(get(path)).Text(), "."))
	}
}

func TestTheOtherMembersCarryOnWhenTheLeadersDiskFails(t *testing.T) {
	t.Parallel()
	for failing, cause := range map[waltest.Op]error{waltest.Write: syscall.ENOSPC, waltest.Sync: syscall.EIO, waltest.Create: syscall.ENOSPC} {
		t.Run(string(failing), func(t *testing.T) {
			t.Parallel()
			var disks [3]waltest.Disk
			around := func(i int) surroundings { return surroundings{listen: listen, disk: &disks[i]} }
			e := serveTrioIn(t, Config{}, around)
			victim, others := e.roles()
			p := e.open(victim, patient)
			p.must(rawzk.Create("/first", []byte("/first"), znode.Ephemeral))

			disks[victim].Intercept(func(op waltest.Op, _ string) error {
				if op == failing {
					return cause
				}
				return nil
			})
			acknowledged := append(createUntilRefused(t, p, "/n"), "/first")
			<-e.servers[victim].Done()
			require.ErrorIs(t, e.servers[victim].Err(), cause)
			require.ErrorContains(t, e.servers[victim].Err(), e.configs[victim].DataDir)

			resume := patient
			resume.Session, resume.Password, resume.LastZxid = p.Session.Session, p.Session.Password, p.LastZxid
			p = e.open(others[0], resume)
			p.must(rawzk.Create("/meanwhile", []byte("/meanwhile"), znode.Persistent))
			acknowledged = append(acknowledged, "/meanwhile")
			expectAll(t, p, acknowledged)

			disks[victim].Intercept(nil)
			e.servers[victim] = serveIn(t, e.configs[victim], around(victim))
			expectAll(t, e.open(victim, patient), acknowledged)
		})
	}
}
