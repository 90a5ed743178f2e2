package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/server"
)

func startServer(t *testing.T) string {
	t.Helper()
	s, err := server.Start(server.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s.Addr()
}

// measure runs a command line, and returns its tables as kept in JSON. Tests that
// call run cannot be parallel, because urfave/cli's help flag is a global.
func measure(t *testing.T, line string, more ...string) []*report.Table {
	t.Helper()
	file := filepath.Join(t.TempDir(), "results.json")
	var stdout, stderr strings.Builder
	err := run(t.Context(), append(append(strings.Fields(line), more...), "--json", file), &stdout, &stderr)
	require.NoError(t, err, stderr.String())
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var results report.Report
	require.NoError(t, json.Unmarshal(text, &results))
	for _, table := range results.Tables {
		for _, row := range table.Rows {
			require.Contains(t, stdout.String(), "| "+row.Name)
		}
	}
	return results.Tables
}

func TestRunMeasuresEveryWorkload(t *testing.T) {
	tables := measure(t, "run --rounds 2 --duration 10ms --warm-up 0 --connections 3 --depth 2 --keys 10 --size 7", "--server", startServer(t))

	require.Len(t, tables[0].Rows, len(workloads))
	require.Equal(t, "3 connections x 2, 10 nodes, 7 B", tables[0].Rows[0].Detail)
	for _, row := range tables[0].Rows {
		require.Len(t, row.Subject.Samples, 2, row.Name)
		for _, sample := range row.Subject.Samples {
			require.Positive(t, sample.Value, row.Name)
			require.Positive(t, sample.P50, row.Name)
			require.LessOrEqual(t, sample.P50, sample.P99, row.Name)
		}
	}
}

func TestVariedSizesReplaceTheWorkloadsOwn(t *testing.T) {
	tables := measure(t, "run --rounds 1 --duration 1ms --warm-up 0 --varied --workload blocking-set --connections 2", "--server", startServer(t))

	require.Len(t, tables[0].Rows, 2)
	require.Equal(t, "2 connections, 1000 nodes, 100 B", tables[0].Rows[0].Detail)
	require.Equal(t, "2 connections, 1000 nodes, 2 KB", tables[0].Rows[1].Detail)
}

func TestBadFlagsAreNamed(t *testing.T) {
	addr := startServer(t)
	for flags, want := range map[string]string{
		"--workload get,gte":           `--workload "gte" is none of get, set`,
		"--rounds 0":                   "--rounds is 0",
		"--size 2000000":               "--size is 2000000",
		"--duration -1s":               "--duration is -1s",
		"--size 1000000 --depth 10000": "2 GiB",
		"--json no/such/dir/out.json":  "cannot write no/such/dir/out.json",
		"--server 127.0.0.1":           "missing port",
		"--wrkload get":                "-wrkload",
		"get":                          `only flags, not "get"`,
	} {
		err := run(t.Context(), append([]string{"run", "--server", addr}, strings.Fields(flags)...), io.Discard, io.Discard)
		require.ErrorContains(t, err, want)
	}
}

// scripted is a round that reports the next of some rates.
type scripted struct{ rate int }

func (s scripted) Measure(_ context.Context, _ time.Duration, t *load.Tally) error {
	for range s.rate {
		t.Record(time.Millisecond)
	}
	t.Elapsed += time.Second
	return nil
}

func (scripted) Stop(context.Context) error { return nil }

func TestARaceWarmsUpUntilTheRateIsLevelThenAlternates(t *testing.T) {
	t.Parallel()
	var order string
	newRunner := func(name string, cold bool, rates ...int) runner {
		return runner{name: name, cold: cold, into: new(report.Series), start: func(context.Context) (round, error) {
			order += name
			next := scripted{rates[0]}
			rates = rates[1:]
			return next, nil
		}}
	}
	cold := newRunner("c", true, 10, 50, 48, 100, 90, 104, 101, 7, 9, 8)
	warm := newRunner("w", false, 1, 2, 3)

	err := (&bench{stderr: io.Discard}).race(t.Context(), "", timing{rounds: 3, warmUp: time.Hour}, []runner{cold, warm})

	require.NoError(t, err)
	require.Equal(t, "ccccccc"+"cw"+"wc"+"cw", order)
	require.InDelta(t, 8, cold.into.Median().Value, 0)
	require.Empty(t, cold.into.Note)
}

func TestEveryGoJobPassesWithBothLibraries(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	for name, connect := range map[string]connector{"bare": connectBare, "own": connectOwn} {
		for _, job := range apiJobs {
			t.Run(name+"/"+job.flag, func(t *testing.T) {
				job.callers = min(job.callers, 3)
				r := runner{start: func(ctx context.Context) (round, error) { return job.start(ctx, connect, addr) }}
				sample, err := r.sample(t.Context(), 20*time.Millisecond, nil)
				require.NoError(t, err)
				require.Positive(t, sample.Value)
			})
		}
	}
}

// careless is a library that gets everything wrong.
type careless struct{ library }

func (careless) get(context.Context, string) ([]byte, error)         { return []byte("x"), nil }
func (careless) set(context.Context, string, []byte) (int32, error)  { return 1, nil }
func (careless) instances(context.Context, string) ([]string, error) { return nil, nil }
func (careless) lock(context.Context, string) (func() error, error) {
	return func() error { return nil }, nil
}

func TestWrongResultsFromALibraryAreCaught(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	connect := func(ctx context.Context, addr string) (library, error) {
		lib, err := connectOwn(ctx, addr)
		return careless{lib}, err
	}
	wants := map[string]string{"get": "never written", "set": "from version 1 to 1", "lock": "two holders", "instances": "instead of"}
	for _, job := range apiJobs {
		if want, ok := wants[job.flag]; ok {
			running, err := job.start(t.Context(), connect, addr)
			require.NoError(t, err)
			require.ErrorContains(t, running.Measure(t.Context(), time.Minute, new(load.Tally)), want)
			_ = running.Stop(t.Context()) // the failure has already closed the sessions
		}
	}
}
