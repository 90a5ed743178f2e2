package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/consulload"
	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/internal/launch"
)

const consulName = "Consul"

// consulShape is what the flags of consul ask for.
type consulShape struct {
	instances, connections, waiters int
	timing
}

// consulSide is a server that speaks Consul's API.
type consulSide struct {
	name, addr string
	pids       []int
	of         func(*report.Row) *report.Series
}

func (b *bench) consulCommand() *cli.Command {
	var shape consulShape
	l := &lab{bench: b, only: "roost"}
	return b.command("consul", "compare lookups and blocking queries with those of the consul on PATH", l.action(func(c *cli.Context) error {
		path, err := launch.FindConsul()
		if err != nil {
			return err
		}
		version, err := exec.CommandContext(c.Context, path, "version").Output()
		if err != nil {
			return fmt.Errorf("%s version: %w", path, err)
		}
		line, _, _ := strings.Cut(string(version), "\n")
		l.report.Setting = append(l.report.Setting, line+", agent -dev")
		starting, cancel := context.WithTimeout(c.Context, startLimit)
		defer cancel()
		consul, err := launch.StartConsul(starting, path, l.dir)
		if err != nil {
			return err
		}
		roost := l.programs[0].(launch.Roost).WithFaces()
		err = l.withRunning(c.Context, []launch.Program{roost}, 1, func(clusters []*cluster) error {
			addr, err := clusters[0].Servers[0].Listening(starting, "HTTP")
			if err != nil {
				return err
			}
			return b.compareConsul(c.Context, shape, []consulSide{
				{consulName, consul.Addr, []int{consul.PID()}, func(r *report.Row) *report.Series { return &r.Baseline }},
				{roostName, addr, clusters[0].pids(), func(r *report.Row) *report.Series { return &r.Subject }},
			})
		})
		return errors.Join(err, consul.Close())
	}), []cli.Flag{
		countFlag(&shape.instances, "instances", 20, 10_000, "give the service `N` instances"),
		countFlag(&shape.connections, "connections", 16, 10_000, "look it up over `N` connections"),
		countFlag(&shape.waiters, "waiters", 1000, 10_000, "block `N` queries on it"),
	}, shape.flags(), l.roostFlags())
}

func (b *bench) compareConsul(ctx context.Context, shape consulShape, sides []consulSide) error {
	table := b.table("Consul's API, one server", consulName, roostName)
	lookups := report.Row{
		Name: "Healthy-instance lookups", Unit: report.PerSecond, Target: report.Target{Better: 10},
		Detail: fmt.Sprintf("%d instances, %d connections", shape.instances, shape.connections),
	}
	change := report.Row{
		Name: "A change reaches every blocked query", Unit: report.Seconds, Target: report.Target{Limit: 0.1},
		Detail: fmt.Sprintf("%d instances, %d queries", shape.instances, shape.waiters),
	}
	var services []*consulload.Service
	var runners []runner
	var pids []int
	for _, side := range sides {
		service, err := consulload.Register(ctx, side.addr, shape.instances)
		if err != nil {
			return fmt.Errorf("%s: %w", side.name, err)
		}
		services, pids = append(services, service), append(pids, side.pids...)
		runners = append(runners, runner{name: side.name, pids: side.pids, into: side.of(&lookups), start: func(ctx context.Context) (round, error) {
			conns, err := service.Dial(ctx, shape.connections)
			round := &lookupRound{conns: conns}
			for _, conn := range conns {
				round.calls = append(round.calls, func(context.Context) error { return conn.Lookup() })
			}
			return round, err
		}})
	}
	if err := b.race(ctx, lookups.Name, shape.timing, runners); err != nil {
		return err
	}
	table.Rows = append(table.Rows, lookups)

	settle := func(ctx context.Context) error {
		_, err := awaitIdle(ctx, pids)
		return err
	}
	for range shape.rounds {
		for i, side := range sides {
			took, err := services[i].TimeChange(ctx, shape.waiters, settle)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", change.Name, side.name, err)
			}
			side.of(&change).Add(took.Seconds())
		}
	}
	table.Rows = append(table.Rows, change)
	return nil
}

type lookupRound struct {
	callers
	conns consulload.Conns
}

func (r *lookupRound) Stop(context.Context) error {
	r.conns.Close()
	return nil
}
