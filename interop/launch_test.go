package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

func TestLaunchedEnsembleReplacesAKilledLeader(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		ctx := harness.Context(t)
		cluster := harness.Start(t, launch.Options{Program: program, Size: 4, Observers: 1})
		leader, err := cluster.Leader(ctx)
		require.NoError(t, err)

		require.NoError(t, leader.Kill())

		next, err := cluster.Leader(ctx)
		require.NoError(t, err)
		require.NotEqual(t, leader.ID, next.ID)
		require.NoError(t, cluster.Start(ctx))
		for server, want := range map[*launch.Server]string{leader: "follower", cluster.Servers[3]: "observer"} {
			mode, err := server.Mode(ctx)
			require.NoError(t, err)
			require.Equal(t, want, mode)
		}
	})
}
