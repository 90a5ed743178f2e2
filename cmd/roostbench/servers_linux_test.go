package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/cmd/roostbench/internal/proc"
	"github.com/roost/roost/internal/launch"
)

// diskDir is t.TempDir, but never in memory.
func diskDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(defaultDir, "roostbench-test-") //nolint:usetesting // As above.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestEveryCommandMeasuresRealProcessesAndRemovesTheirFiles(t *testing.T) {
	roost, err := launch.BuildRoost(t.Context(), t.TempDir())
	require.NoError(t, err)
	for line, wantRows := range map[string]int{
		"compare --only roost --workload mixed,lock --connections 3 --keys 10 --rounds 1 --duration 20ms":   4,
		"footprint --only roost --nodes 1500 --trials 2 --idle 0":                                           4,
		"growth --check nodes,sessions,churn --nodes 200 --trials 1 --idle 0 --sessions 2000 --churn 100ms": 4,
		"growth --check snapshot --nodes 5000 --size 8000 --snapshots 1":                                    1,
		"failover --only roost --fault kill,term --trials 1":                                                2,
		"api --only roost --workload get-1 --rounds 1 --duration 20ms":                                      1,
		"eureka --instances 150 --connections 5 --interval 200ms --rounds 1":                                5,
		"nacos --listeners 20 --trials 1":                                                                   4,
		"cli --only roost --trials 1":                                                                       1,
	} {
		t.Run(strings.Fields(line)[0], func(t *testing.T) {
			dir, rows := diskDir(t), 0
			for _, table := range measure(t, line, "--roost", roost.Path, "--dir", dir) {
				for _, row := range table.Rows {
					rows++
					require.Positive(t, row.Subject.Median().Value, row.Name)
				}
			}
			require.Equal(t, wantRows, rows)
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			require.Empty(t, left)
		})
	}
}

func TestADataDirectoryInMemoryIsRefused(t *testing.T) {
	if inMemory, _ := proc.InMemory("/dev/shm"); !inMemory {
		t.Skip("this machine has no /dev/shm")
	}
	err := run(t.Context(), []string{"compare", "--dir", "/dev/shm"}, io.Discard, io.Discard)
	require.ErrorContains(t, err, "/dev/shm is in memory")
}
