package interop

import (
	"testing"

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
}
