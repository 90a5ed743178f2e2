package interop

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/interop/harness"
)

var importNodes = flag.Int("import-nodes", 0, "time an import of this many nodes against ZooKeeper's restart; needs a quiet machine")

// The first round has the snapshot and the logs that a kill leaves. ZooKeeper
// writes a snapshot as it starts, so the later ones have only that to read.
func TestImportIsFasterThanZooKeepersRestart(t *testing.T) {
	if *importNodes == 0 {
		t.Skip("give -import-nodes 1000000")
	}
	stock := harness.ZooKeeper(t)
	stock.JVMFlags = nil
	roost := harness.Roost(t)
	zk := harness.Start(t, launch.Options{Program: stock, Config: map[string]string{"maxSessionTimeout": "600000"}}).Servers[0]
	client, data := importClient(t, zk.Addr), strings.Repeat("x", 100)
	const perDir = 1000
	for made := 0; made < *importNodes; made += perDir {
		dir := fmt.Sprintf("/service-%d", made/perDir)
		requests := []rawzk.Request{persistent(dir, "")}
		for i := range min(perDir, *importNodes-made) - 1 {
			requests = append(requests, persistent(fmt.Sprintf("%s/instance-%d", dir, i), data))
		}
		mustAll(t, client, requests...)
	}

	timed := func(do func()) time.Duration {
		start := time.Now()
		do()
		return time.Since(start).Round(time.Millisecond)
	}
	for round := 1; round <= 3; round++ {
		require.NoError(t, zk.Kill())
		target, err := launch.New(launch.Options{Program: roost})
		require.NoError(t, err)
		t.Cleanup(func() { target.Close() })
		var summary importSummary
		imported := timed(func() { summary = mustImport(t, zk.DataDir, target.Servers[0].DataDir) })
		started := timed(func() { require.NoError(t, target.Start(harness.Context(t))) })
		require.NoError(t, target.Servers[0].Kill())
		restarted := timed(func() { require.NoError(t, zk.Restart(harness.Context(t))) })

		t.Logf("round %d, %d nodes: import %v, roost's first start %v, ZooKeeper's restart %v", round, summary.Nodes, imported, started, restarted)
		require.Equal(t, *importNodes+4, summary.Nodes)
		require.Less(t, imported, restarted)
	}
}
