package interop

import (
	"testing"

	"github.com/roost/roost/internal/clitest"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// The root module runs the same suite on roost.
func TestCommandLineWorksOnZooKeeper(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, launch.Options{Program: harness.ZooKeeper(t), Config: map[string]string{
		"tickTime":                        "500",
		"maxSessionTimeout":               "40000",
		"extendedTypesEnabled":            "true",
		"znode.container.checkIntervalMs": "200",
	}})
	clitest.Run(t, clitest.Target{Roost: harness.Roost(t).Path, Server: cluster.ConnectString()})
}
