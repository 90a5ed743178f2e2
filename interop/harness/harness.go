// Package harness gives tests real servers to run against.
package harness

import (
	"context"
	"flag"
	"log"
	"os"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
)

// Patience is how long to wait for something that should happen. It is far above
// any real delay, so that only a hang fails a test on a loaded machine.
const Patience = 90 * time.Second

var buildDir string

// Main is the TestMain of every package that uses the harness.
func Main(m *testing.M) {
	// These tests mostly wait for other processes. A -parallel flag still overrides this.
	err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0))))
	if err != nil {
		log.Fatal(err)
	}
	if buildDir, err = os.MkdirTemp("", "roost-interop-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// Need skips the test if err says that a peer is missing. In CI it fails instead.
func Need(t testing.TB, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err, "a peer is missing")
}

// ZooKeeper returns the installed ZooKeeper, set to start quickly.
func ZooKeeper(t testing.TB) launch.ZooKeeper {
	t.Helper()
	program, err := launch.FindZooKeeper()
	Need(t, err)
	program.JVMFlags = append(launch.QuickJVM(), "-Dzookeeper.preAllocSize=1024")
	return program
}

var buildRoost = sync.OnceValues(func() (launch.Roost, error) {
	return launch.BuildRoost(context.Background(), buildDir)
})

// Roost returns the roost command, which is built once for all tests.
func Roost(t testing.TB) launch.Roost {
	t.Helper()
	require.NotEmpty(t, buildDir, "TestMain must call harness.Main")
	program, err := buildRoost()
	require.NoError(t, err)
	return program
}

// Each runs test twice, in parallel: as the subtests "zookeeper" and "roost".
func Each(t *testing.T, test func(t *testing.T, program launch.Program)) {
	t.Run("zookeeper", func(t *testing.T) { t.Parallel(); test(t, ZooKeeper(t)) })
	t.Run("roost", func(t *testing.T) { t.Parallel(); test(t, Roost(t)) })
}

// Context ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Start returns a cluster that is serving and ends with the test. If the test
// fails, it shows the servers' output.
func Start(t testing.TB, opts launch.Options) *launch.Cluster {
	t.Helper()
	cluster, err := launch.Start(Context(t), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Logs())
		}
		require.NoError(t, cluster.Close())
	})
	return cluster
}
