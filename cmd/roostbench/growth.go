package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/proc"
	"github.com/roost/roost/cmd/roostbench/internal/report"
)

// growthFactor is how many times larger the second tree is.
const growthFactor = 10

// growth checks that roost's costs grow no faster than its work.
type growth struct {
	*lab
	tree
	sessions, snapshots int
	churn               time.Duration
}

type growthCheck struct {
	flag    string
	measure func(*growth, context.Context) error
}

func (c growthCheck) id() string { return c.flag }

func (b *bench) growthCommand() *cli.Command {
	g := &growth{lab: &lab{bench: b, only: "roost"}}
	var checks []growthCheck
	return b.command("growth", "check how roost's memory and latency grow", g.action(func(c *cli.Context) error {
		for _, check := range checks {
			if err := check.measure(g, c.Context); err != nil {
				return fmt.Errorf("%s: %w", check.flag, err)
			}
		}
		return nil
	}), []cli.Flag{
		choiceFlag(&checks, "check", []growthCheck{
			{"nodes", (*growth).largerTree}, {"snapshot", (*growth).snapshotLatency},
			{"sessions", (*growth).idleSessions}, {"churn", (*growth).churnMemory},
		}),
		countFlag(&g.snapshots, "snapshots", 3, maxRounds, "write until `N` snapshots have been taken"),
		countFlag(&g.sessions, "sessions", 10_000, load.MaxConnections, "open `N` idle sessions"),
		durationFlag(&g.churn, "churn", 10*time.Minute, 100*time.Millisecond, "the `LENGTH` of the churn"),
	}, g.tree.flags(), g.roostFlags())
}

func (g *growth) largerTree(ctx context.Context) error {
	larger := g.tree
	larger.nodes *= growthFactor
	memory := report.Row{Name: "Resident memory, just loaded", Unit: report.Bytes, Target: report.Target{Growth: 12}}
	restart := report.Row{Name: "Restart after kill -9", Unit: report.Seconds, Target: report.Target{Growth: 12}}
	if err := g.measureLoaded(ctx, g.programs[0], g.tree, &memory.Baseline, &restart.Baseline); err != nil {
		return err
	}
	if err := g.measureLoaded(ctx, g.programs[0], larger, &memory.Subject, &restart.Subject); err != nil {
		return err
	}
	g.table("A larger tree", g.tree.String(), larger.String()).Rows = []report.Row{memory, restart}
	return nil
}

// snapshotLatency writes all over the tree until the server has taken enough
// snapshots of its own accord. One is in progress while its file is open.
func (g *growth) snapshotLatency(ctx context.Context) error {
	const slice, longestWait = 5 * time.Millisecond, 10 * time.Minute
	return g.withTree(ctx, g.programs[0], g.tree, func(c *cluster, fixture *load.Fixture) error {
		if _, err := awaitIdle(ctx, c.pids()); err != nil {
			return err
		}
		snapshots, err := filepath.EvalSymlinks(filepath.Join(c.Servers[0].DataDir, "snap"))
		if err != nil {
			return err
		}
		running, err := fixture.Start(ctx)
		if err != nil {
			return err
		}
		// Looking takes long enough to show in the latencies, so it has its own goroutine.
		var inProgress atomic.Bool
		watching, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		go func() {
			for sleep(watching, 2*slice) == nil {
				writing, err := proc.Writing(c.Servers[0].PID(), snapshots)
				if inProgress.Store(writing); err != nil {
					stop(err)
				}
			}
		}()
		var without, during load.Tally
		for seen, was, latest := 0, false, time.Now(); seen < g.snapshots && err == nil; {
			is, into := inProgress.Load(), &without
			if is {
				into = &during
			} else if was {
				seen, latest = seen+1, time.Now()
				g.progress("snapshot %d of %d", seen, g.snapshots)
			}
			was = is
			if err = running.Measure(watching, slice, into); time.Since(latest) > longestWait {
				err = fmt.Errorf("no snapshot was seen in %v: a small tree is written too quickly", longestWait)
			}
		}
		if err := cmp.Or(context.Cause(watching), err, running.Stop(ctx)); err != nil {
			return err
		}
		row := report.Row{Name: "p99 write latency", Detail: fmt.Sprint("64 blocking writers, ", g.tree), Unit: report.Seconds, Target: report.Target{Growth: 2}}
		row.Baseline, row.Subject = p99(&without), p99(&during)
		if err := fixture.Verify(ctx); err != nil {
			return err
		}
		g.table("A snapshot under load", "No snapshot", "During a snapshot").Rows = []report.Row{row}
		return nil
	})
}

func p99(t *load.Tally) report.Series {
	return report.Series{
		Samples: []report.Sample{{Value: t.Percentile(99).Seconds()}},
		Note:    report.PerSecond.Format(float64(t.Ops)) + " writes in " + report.Seconds.Format(t.Elapsed.Seconds()),
	}
}

func (g *growth) idleSessions(ctx context.Context) error {
	return g.withRunning(ctx, g.programs, 1, func(clusters []*cluster) error {
		c := clusters[0]
		var memory report.Series // with one session, then with one more than asked for
		for _, n := range []int{1, 1 + g.sessions} {
			if err := load.Idle(ctx, c.target, n, g.idle, func() error { return c.recordResident(&memory) }); err != nil {
				return err
			}
		}
		row := report.Row{Name: "Resident memory for each", Detail: plural(g.sessions, "session"), Unit: report.Bytes, Target: report.Target{Limit: 30_000}}
		row.Subject.Add((memory.Samples[1].Value - memory.Samples[0].Value) / float64(g.sessions))
		g.table("Idle sessions", "", roostName).Rows = []report.Row{row}
		return nil
	})
}

// churnMemory compares the last quarter of the churn with the second. The first
// is left out, as buffers and the log's tail are still filling then.
func (g *growth) churnMemory(ctx context.Context) error {
	const quarter = 25 // readings
	return g.withRunning(ctx, g.programs, 1, func(clusters []*cluster) error {
		c := clusters[0]
		fixture, err := load.Prepare(ctx, c.target, load.Sessions(load.Shape{Connections: 16, Size: g.size, Keys: 10}))
		if err != nil {
			return err
		}
		running, err := fixture.Start(ctx)
		if err != nil {
			return err
		}
		var sessions load.Tally
		var memory report.Series
		for i := 1; i <= 4*quarter && err == nil; i++ {
			err = cmp.Or(running.Measure(ctx, g.churn/(4*quarter), &sessions), c.recordResident(&memory))
			if i%5 == 0 {
				g.progress("churn, %d%%: %s resident", i, report.Bytes.Format(memory.Samples[i-1].Value))
			}
		}
		if err := cmp.Or(err, running.Stop(ctx), fixture.Verify(ctx)); err != nil {
			return err
		}
		g.table("A churn of nodes, sessions and watches", "Second quarter", "Last quarter").Rows = []report.Row{{
			Name: "Resident memory", Detail: fmt.Sprintf("%s sessions in %v", report.PerSecond.Format(float64(sessions.Ops)), g.churn),
			Unit: report.Bytes, Target: report.Target{Growth: 1.1},
			Baseline: report.Series{Samples: memory.Samples[quarter : 2*quarter]},
			Subject:  report.Series{Samples: memory.Samples[3*quarter:]},
		}}
		return nil
	})
}
