package interop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

func TestSessionOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		cluster := harness.Start(t, launch.Options{Program: program, Size: 3})
		leader, err := cluster.Leader(harness.Context(t))
		require.NoError(t, err)
		conn, err := rawzk.Dial(leader.Addr, 40*time.Second)
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Call(rawzk.Create("/mine", nil, znode.Ephemeral))
		require.NoError(t, err)

		require.NoError(t, leader.Kill())

		next, err := cluster.Leader(harness.Context(t))
		require.NoError(t, err)
		require.NotEqual(t, leader.ID, next.ID)
		require.NoError(t, leader.Restart(harness.Context(t)))
		resumed, err := conn.Resume(leader.Addr)
		require.NoError(t, err)
		defer resumed.Close()
		reply, err := resumed.Call(rawzk.Read(wire.OpExists, "/mine", false))
		require.NoError(t, err)
		require.Equal(t, conn.Session.Session, reply.Decoder().Stat().EphemeralOwner)
	})
}
