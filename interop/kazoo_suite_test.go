package interop

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

var (
	kazooZooKeeper = flag.Bool("kazoo.zookeeper", false, "run kazoo's suite on ZooKeeper instead, and check that exactly the listed exceptions do not pass")
	kazooOnly      = flag.String("kazoo.only", "", "run only those of kazoo's tests that match this `regexp`")
)

// kazooShards is how many pytest processes share the suite, each with servers of
// its own. The tests mostly sleep.
const kazooShards = 6

// Every test of the installed, unmodified suite that starts a server must pass,
// but for those in testdata/kazoo/except-SIZE.txt, which ZooKeeper does not pass.
// It runs before the parallel tests, whose JVMs would starve those that race the clock.
func TestKazooSuitePasses(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint("servers=", size), func(t *testing.T) {
			t.Parallel()
			except := kazooExceptions(t, size)
			outcomes := runKazooSuite(t, size, except)
			if *kazooZooKeeper {
				delete(outcomes, "TestReadOnlyMode.test_read_only") // 3.8.0 fails it, but roost must pass
			}
			passed := 0
			for name, outcome := range outcomes {
				assert.Equal(t, !except[name], outcome == "passed", "%s %s", name, outcome)
				if outcome == "passed" {
					passed++
				}
			}
			t.Logf("%d tests passed", passed)
			if *kazooOnly == "" {
				require.Greater(t, passed, 350, "much of the suite did not run")
			}
		})
	}
}

func kazooExceptions(t *testing.T, size int) map[string]bool {
	text, err := os.ReadFile(fmt.Sprintf("testdata/kazoo/except-%d.txt", size))
	require.NoError(t, err)
	except := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			except[line] = true
		}
	}
	return except
}

// runKazooSuite returns each test's outcome: passed, failed or skipped.
func runKazooSuite(t *testing.T, size int, except map[string]bool) map[string]string {
	python := harness.Python(t, "kazoo", "pytest", "mock", "objgraph", "puresasl", "gevent", "eventlet")
	env := kazooEnv(t, size, except)
	results := filepath.Join(t.TempDir(), "results")
	var shards sync.WaitGroup
	for shard := range kazooShards {
		ports, err := launch.ReservePorts(size * 10) // kazoo spaces its servers ten ports apart
		require.NoError(t, err)
		dir := t.TempDir()
		serverLog := filepath.Join(dir, "servers.log")
		cmd := exec.CommandContext(t.Context(), python, "-B", "-m", "pytest", "-p", "suite_plugin", "-p", "no:cacheprovider",
			"-q", "--tb=short", "--show-capture=no", "--disable-warnings", "--durations=5", "--pyargs", "kazoo.tests")
		cmd.Dir = dir
		cmd.Env = append(append(launch.Environ(dir), env...), "TMPDIR="+dir, "SUITE_LOG="+serverLog, "SUITE_RESULTS="+results,
			fmt.Sprintf("SUITE_SHARD=%d/%d", shard, kazooShards), fmt.Sprint("ZOOKEEPER_PORT_OFFSET=", ports.First))
		shards.Go(func() {
			defer ports.Release()
			output, err := harness.Output(cmd)
			t.Log(output)
			const noTests = 5
			if err != nil && !*kazooZooKeeper && cmd.ProcessState.ExitCode() != noTests {
				servers, _ := os.ReadFile(serverLog)
				t.Errorf("pytest: %v; the servers' output ends:\n%s", err, servers[max(0, len(servers)-4096):])
			}
		})
	}
	shards.Wait()
	text, err := os.ReadFile(results)
	require.NoError(t, err)
	outcomes := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, outcome, _ := strings.Cut(strings.TrimSpace(line), " ")
		outcomes[name] = outcome
	}
	return outcomes
}

func kazooEnv(t *testing.T, size int, except map[string]bool) []string {
	_, err := exec.LookPath("setpriv")
	harness.Need(t, err)
	testdata, err := filepath.Abs("testdata/kazoo")
	require.NoError(t, err)
	env := []string{
		"PATH=" + filepath.Join(testdata, "bin") + ":" + os.Getenv("PATH"), "PYTHONPATH=" + testdata,
		"ZOOKEEPER_VERSION=3.8.0", fmt.Sprint("ZOOKEEPER_CLUSTER_SIZE=", size), "SUITE_ONLY=" + *kazooOnly,
	}
	if *kazooZooKeeper {
		zk := harness.ZooKeeper(t)
		return append(env, "SUITE_EXCEPT=", "ZOOKEEPER_CLASSPATH="+zk.Classpath, "SUITE_JAVA="+zk.Java+" "+strings.Join(zk.JVMFlags, " "))
	}
	skip := "SUITE_EXCEPT="
	for name := range except {
		skip += name + " "
	}
	return append(env, skip, "ZOOKEEPER_CLASSPATH=unused", "SUITE_ROOST="+harness.Roost(t).Path)
}
