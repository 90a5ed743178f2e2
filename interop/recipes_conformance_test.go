package interop

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/conformance"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/interop/harness"
)

// The root module runs the same suites on roost.
func TestRecipesConformOnZooKeeper(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, launch.Options{Program: harness.ZooKeeper(t), Config: map[string]string{
		"tickTime": "200", "maxSessionTimeout": "40000", "extendedTypesEnabled": "true", "znode.container.checkIntervalMs": "200",
	}})
	target := testproxy.TCP(cluster.Addrs()...)
	t.Run("client", func(t *testing.T) { conformance.Client(t, target) })
	t.Run("lock", func(t *testing.T) { conformance.Lock(t, target) })
	t.Run("registry", func(t *testing.T) { conformance.Registry(t, target) })
	t.Run("wipe", func(t *testing.T) {
		empty := harness.Start(t, launch.Options{Program: harness.ZooKeeper(t)})
		conformance.Wipe(t, target, testproxy.TCP(empty.Addrs()...))
	})
}

var contentionRounds = flag.Int("contention-rounds", 2, "rounds of faults in TestLocksHoldUnderFaults, of some seven seconds each")

func TestLocksHoldUnderFaults(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		cluster := harness.Start(t, launch.Options{Program: program, Size: 3, Config: map[string]string{
			"tickTime": "500", "initLimit": "40", "syncLimit": "20", "maxSessionTimeout": "40000",
		}})
		conformance.Contention(t, testproxy.TCP(cluster.Addrs()...), *contentionRounds, func() {
			leader, err := cluster.Leader(harness.Context(t))
			require.NoError(t, err)
			require.NoError(t, leader.Kill())
			_, err = cluster.Leader(harness.Context(t))
			require.NoError(t, err)
			require.NoError(t, leader.Restart(harness.Context(t)))
		})
	})
}
