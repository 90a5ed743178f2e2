package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/internal/launch"
)

// tree says what to load into a server, and how often to restart it.
type tree struct {
	nodes, size, trials int
	idle                time.Duration
}

func (t *tree) flags() []cli.Flag {
	return []cli.Flag{
		countFlag(&t.nodes, "nodes", 1_000_000, load.MaxKeys/growthFactor, "load `N` nodes"),
		countFlag(&t.size, "size", 100, load.MaxSize, "put `BYTES` in each node"),
		countFlag(&t.trials, "trials", 3, maxRounds, "take the median of `N` starts"),
		durationFlag(&t.idle, "idle", 2*time.Second, 0, "let a server idle for this `LENGTH` before reading its idle memory"),
	}
}

func (t tree) String() string {
	return fmt.Sprintf("%s nodes of %s", report.PerSecond.Format(float64(t.nodes)), report.Bytes.Format(float64(t.size)))
}

// workload is the tree, with blocking writers to run over it.
func (t tree) workload() load.Workload {
	return load.GetSet(load.Shape{Connections: 64, Depth: 1, Size: t.size, Keys: t.nodes}, 100)
}

func (b *bench) footprintCommand() *cli.Command {
	var t tree
	l := &lab{bench: b}
	return b.command("footprint", "compare start-up time and memory, empty and with a large tree", l.action(func(c *cli.Context) error {
		table := b.table("Footprint of one server", zooKeeperName, roostName)
		start := report.Row{Name: "Start to first session", Unit: report.Seconds, Target: report.Target{Better: 8}}
		idle := report.Row{Name: "Resident memory, idle", Unit: report.Bytes, Target: report.Target{Better: 3}}
		for range t.trials {
			for _, p := range l.programs {
				if err := l.measureEmpty(c.Context, p, t.idle, side(&start, p), side(&idle, p)); err != nil {
					return err
				}
			}
		}
		table.Rows = append(table.Rows, start, idle)

		loaded := report.Row{Name: "Resident memory, just loaded", Detail: t.String(), Unit: report.Bytes, Target: report.Target{Better: 2.5}}
		restart := report.Row{Name: "Restart after kill -9", Detail: t.String(), Unit: report.Seconds, Target: report.Target{Better: 5}}
		for _, p := range l.programs {
			if err := l.measureLoaded(c.Context, p, t, side(&loaded, p), side(&restart, p)); err != nil {
				return err
			}
		}
		table.Rows = append(table.Rows, loaded, restart)
		return nil
	}), t.flags(), l.flags())
}

// timeStart starts a single server, and records how long its first session took.
func (c *cluster) timeStart(ctx context.Context, into *report.Series) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	ctx, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	server, began := c.Servers[0], time.Now()
	if err := server.Start(); err != nil {
		return err
	}
	go func() {
		for sleep(ctx, 100*time.Millisecond) == nil {
			if !server.Running() {
				exited(errors.New("it exited"))
			}
		}
	}()
	granted, err := load.FirstSession(ctx, c.target)
	if err != nil {
		return fmt.Errorf("starting %s: %w", nameOf(c.program), cmp.Or(context.Cause(ctx), err))
	}
	into.Add(granted.Sub(began).Seconds())
	return nil
}

func (c *cluster) recordResident(into *report.Series) error {
	bytes, err := c.resident()
	into.Add(bytes)
	return err
}

func (l *lab) measureEmpty(ctx context.Context, p launch.Program, idle time.Duration, start, memory *report.Series) error {
	return l.withStopped(ctx, p, 1, func(c *cluster) error {
		if err := c.timeStart(ctx, start); err != nil {
			return err
		}
		return load.Idle(ctx, c.target, 1, idle, func() error { return c.recordResident(memory) })
	})
}

// withTree calls job with a single server that has just been loaded.
func (l *lab) withTree(ctx context.Context, p launch.Program, t tree, job func(*cluster, *load.Fixture) error) error {
	return l.withRunning(ctx, []launch.Program{p}, 1, func(clusters []*cluster) error {
		l.progress("%s: loading %v", nameOf(p), t)
		fixture, err := load.Prepare(ctx, clusters[0].target, t.workload())
		if err != nil {
			return err
		}
		return job(clusters[0], fixture)
	})
}

// measureLoaded records memory with the tree, and the time to restart with it.
func (l *lab) measureLoaded(ctx context.Context, p launch.Program, t tree, memory, restart *report.Series) error {
	return l.withTree(ctx, p, t, func(c *cluster, fixture *load.Fixture) error {
		if err := c.recordResident(memory); err != nil {
			return err
		}
		// A server may write a snapshot as it starts, which would make the next
		// start an easier one. So each starts from a copy of what the crash left.
		server := c.Servers[0]
		crashed := server.DataDir + ".crashed"
		if err := cmp.Or(server.Kill(), os.Rename(server.DataDir, crashed)); err != nil {
			return err
		}
		for range t.trials {
			if err := cmp.Or(server.Kill(), os.RemoveAll(server.DataDir), copySynced(server.DataDir, crashed)); err != nil {
				return err
			}
			if err := c.timeStart(ctx, restart); err != nil {
				return err
			}
		}
		l.progress("%s: reading every node back", nameOf(p))
		return fixture.Verify(ctx)
	})
}

// copySynced copies a directory and syncs its files, so that the server's first
// sync does not pay for the copy.
func copySynced(to, from string) error {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(to), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(to, name))
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}
