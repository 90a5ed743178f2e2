package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/internal/launch"
)

// fault is a row of the failover table.
type fault struct {
	flag, name string
	inflict    func(*launch.Server) error
	limit      float64 // seconds
}

func (f fault) id() string { return f.flag }

var faults = []fault{
	{"kill", "Leader killed", (*launch.Server).Kill, 0.1},
	{"freeze", "Leader frozen", (*launch.Server).Freeze, 1},
	{"term", "Leader stopped with SIGTERM", (*launch.Server).Terminate, 0.05},
}

func (b *bench) failoverCommand() *cli.Command {
	const members = 3
	var chosen []fault
	var trials int
	l := &lab{bench: b}
	return b.command("failover", "compare the pause in writes when the leader of three fails", l.action(func(c *cli.Context) error {
		table := b.table("Pause in writes, 3 members", zooKeeperName, roostName)
		return l.withRunning(c.Context, l.programs, members, func(clusters []*cluster) error {
			for _, f := range chosen {
				row, err := l.failovers(c.Context, f, trials, clusters)
				if err != nil {
					return err
				}
				table.Rows = append(table.Rows, row)
			}
			return nil
		})
	}), []cli.Flag{
		choiceFlag(&chosen, "fault", faults),
		countFlag(&trials, "trials", 5, maxRounds, "take the median of `N` failures"),
	}, l.flags())
}

func (l *lab) failovers(ctx context.Context, f fault, trials int, clusters []*cluster) (report.Row, error) {
	row := report.Row{Name: f.name, Unit: report.Seconds, Target: report.Target{Limit: f.limit}}
	disconnections := make([]int, len(clusters))
	for trial := range trials {
		for i, c := range clusters {
			var everyone []int
			for _, c := range clusters {
				everyone = append(everyone, c.pids()...)
			}
			if _, err := awaitIdle(ctx, everyone); err != nil {
				return row, err
			}
			outage, err := l.failover(ctx, f, c)
			if err != nil {
				return row, fmt.Errorf("%s, %s: %w", f.name, nameOf(c.program), err)
			}
			if outage.Disconnected {
				disconnections[i]++
			}
			series := side(&row, c.program)
			series.Add(outage.Pause.Seconds())
			series.Note = fmt.Sprintf("clients disconnected in %d of %d", disconnections[i], trial+1)
			l.progress("%s, %s: %s", f.name, nameOf(c.program), report.Seconds.Format(outage.Pause.Seconds()))
		}
	}
	return row, nil
}

// failover fails the leader once, and then brings it back.
func (l *lab) failover(ctx context.Context, f fault, c *cluster) (load.Outage, error) {
	leader, followers, err := c.roles(ctx)
	if err != nil {
		return load.Outage{}, err
	}
	survivors, err := load.Resolve(followers...)
	if err != nil {
		return load.Outage{}, err
	}
	outage, err := load.MeasureOutage(ctx, survivors, func() error { return f.inflict(leader) })
	if err := cmp.Or(err, leader.Kill()); err != nil {
		return outage, err
	}
	return outage, l.start(ctx, c)
}
