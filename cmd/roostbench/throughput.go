package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/report"
)

// workload is a row of the throughput table.
type workload struct {
	flag, name string
	load.Workload
	targets map[int]float64 // times ZooKeeper's rate, by the number of members
}

func (w workload) id() string { return w.flag }

var workloads = []workload{
	{"get", "Pipelined get", load.GetSet(load.Shape{Connections: 16, Depth: 64, Size: 100, Keys: 1000}, 0), map[int]float64{1: 25, 3: 25}},
	{"set", "Pipelined set", load.GetSet(load.Shape{Connections: 16, Depth: 64, Size: 100, Keys: 1000}, 100), map[int]float64{1: 10, 3: 10}},
	{"mixed", "Pipelined, 90% get and 10% set", load.GetSet(load.Shape{Connections: 16, Depth: 64, Size: 1000, Keys: 1000}, 10), map[int]float64{1: 6, 3: 5}},
	{"blocking-get", "Blocking get", load.GetSet(load.Shape{Connections: 64, Depth: 1, Size: 100, Keys: 1000}, 0), map[int]float64{1: 2, 3: 2}},
	{"blocking-set", "Blocking set", load.GetSet(load.Shape{Connections: 64, Depth: 1, Size: 100, Keys: 1000}, 100), map[int]float64{1: 2, 3: 2}},
	{"one-writer", "One blocking writer", load.GetSet(load.Shape{Connections: 1, Depth: 1, Size: 100, Keys: 1000}, 100), map[int]float64{1: 1.4, 3: 1.5}},
	{"list", "List children", load.List(load.Shape{Connections: 16, Depth: 1, Keys: 500}), map[int]float64{1: 4, 3: 4}},
	{"lock", "Lock hand-offs", load.Lock(load.Shape{Connections: 16}), map[int]float64{1: 2, 3: 2}},
	{"watch", "Watch deliveries", load.Watch(load.Shape{Connections: 500, Size: 100}), map[int]float64{1: 2, 3: 2}},
	{"sessions", "Sessions opened and closed", load.Sessions(load.Shape{Connections: 16}), map[int]float64{1: 2, 3: 2}},
}

// otherShapes are the sizes that --varied gives each workload in place of its own.
var otherShapes = map[string][]load.Shape{
	"get":          {{Connections: 200, Depth: 8, Keys: 300_000}, {Connections: 4, Size: 20_000}},
	"set":          {{Connections: 200, Depth: 8, Keys: 300_000}, {Connections: 4, Depth: 16, Size: 20_000}},
	"blocking-get": {{Connections: 4}, {Connections: 1000, Size: 2000}},
	"blocking-set": {{Connections: 4}, {Connections: 1000, Size: 2000}},
	"list":         {{Keys: 10}, {Keys: 20_000}},
	"lock":         {{Connections: 3}, {Connections: 200}},
	"watch":        {{Connections: 20}, {Connections: 4000}},
	"sessions":     {{Connections: 200}},
}

// throughput is what the flags of compare and run ask for.
type throughput struct {
	timing
	workloads []workload
	shape     load.Shape
	varied    bool
}

func (t *throughput) flags() []cli.Flag {
	return append([]cli.Flag{
		choiceFlag(&t.workloads, "workload", workloads),
		countFlag(&t.shape.Connections, "connections", 0, load.MaxConnections, "use `N` connections"),
		countFlag(&t.shape.Depth, "depth", 0, load.MaxDepth, "keep `N` gets, sets or lists in flight on each connection"),
		countFlag(&t.shape.Size, "size", 0, load.MaxSize, "put `BYTES` in each node"),
		countFlag(&t.shape.Keys, "keys", 0, load.MaxKeys, "choose among, or list, `N` nodes"),
		&cli.BoolFlag{Name: "varied", Usage: "run the workloads at other sizes, smaller and larger, which have no targets", Destination: &t.varied},
	}, t.timing.flags()...)
}

// shaped returns the chosen workloads at the chosen sizes.
func (t *throughput) shaped() ([]workload, error) {
	var shaped []workload
	for _, w := range t.workloads {
		shapes, own := []load.Shape{{}}, w.Shape
		if t.varied {
			shapes, w.targets = otherShapes[w.flag], nil
		}
		for _, shape := range shapes {
			w.Shape = own.With(shape).With(t.shape)
			if err := w.Check(); err != nil {
				return nil, fmt.Errorf("%s: %w", w.name, err)
			}
			shaped = append(shaped, w)
		}
	}
	return shaped, nil
}

func (w workload) row() report.Row {
	parts := []string{plural(w.Connections, "connection")}
	if w.Depth > 1 {
		parts[0] += fmt.Sprintf(" x %d", w.Depth)
	}
	if w.Keys > 0 {
		parts = append(parts, plural(w.Keys, "node"))
	}
	if w.Size > 0 {
		parts = append(parts, report.Bytes.Format(float64(w.Size)))
	}
	return report.Row{Name: w.name, Detail: strings.Join(parts, ", "), Unit: report.PerSecond}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// raceWorkload prepares w on each runner's target, races them, checks what the
// race left in each tree, and removes it.
func (b *bench) raceWorkload(ctx context.Context, w workload, t timing, runners []runner, targets []load.Target) (err error) {
	fixtures := make([]*load.Fixture, len(runners))
	for i := range runners {
		if fixtures[i], err = load.Prepare(ctx, targets[i], w.Workload); err != nil {
			return fmt.Errorf("%s, %s: %w", w.name, runners[i].name, err)
		}
		defer func() { err = errors.Join(err, fixtures[i].Close(ctx)) }()
		runners[i].start = func(ctx context.Context) (round, error) { return fixtures[i].Start(ctx) }
	}
	err = b.race(ctx, w.name, t, runners)
	for i := 0; i < len(fixtures) && err == nil; i++ {
		if err = fixtures[i].Verify(ctx); err != nil {
			err = fmt.Errorf("%s, %s: %w", w.name, runners[i].name, err)
		}
	}
	return err
}

func (b *bench) runCommand() *cli.Command {
	var t throughput
	servers := &cli.StringSliceFlag{Name: "server", Usage: "the `HOST:PORT` of a server, or of each member of an ensemble", Required: true}
	pids := &cli.IntSliceFlag{Name: "pid", Usage: "the servers' process `IDS`, to report their CPU time"}
	return b.command("run", "load a server that is already running", func(c *cli.Context) error {
		chosen, err := t.shaped()
		target, resolveErr := load.Resolve(servers.Get(c)...)
		if err := cmp.Or(err, resolveErr); err != nil {
			return err
		}
		name := strings.Join(servers.Get(c), ",")
		table := b.table("Operations per second", "", name)
		for _, w := range chosen {
			row := w.row()
			runners := []runner{{name: name, pids: pids.Get(c), cold: true, into: &row.Subject}}
			if err := b.raceWorkload(c.Context, w, t.timing, runners, []load.Target{target}); err != nil {
				return err
			}
			table.Rows = append(table.Rows, row)
		}
		return nil
	}, []cli.Flag{servers, pids}, t.flags())
}

func membersFlag(sizes ...int) *cli.IntSliceFlag {
	const most = 9
	return &cli.IntSliceFlag{
		Name: "members", Usage: "compare ensembles of these `SIZES`", Value: cli.NewIntSlice(sizes...),
		Action: func(_ *cli.Context, sizes []int) error {
			return cmp.Or(checkCount("members", slices.Min(sizes), most), checkCount("members", slices.Max(sizes), most))
		},
	}
}

func (b *bench) compareCommand() *cli.Command {
	var t throughput
	l, members := &lab{bench: b}, membersFlag(1, 3)
	return b.command("compare", "start ZooKeeper and roost, and compare their throughput", l.action(func(c *cli.Context) error {
		chosen, err := t.shaped()
		if err != nil {
			return err
		}
		for _, size := range members.Get(c) {
			err := l.withRunning(c.Context, l.programs, size, func(clusters []*cluster) error {
				return b.compare(c.Context, chosen, t.timing, clusters)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}), []cli.Flag{members}, t.flags(), l.flags())
}

func (b *bench) compare(ctx context.Context, chosen []workload, t timing, clusters []*cluster) error {
	members := len(clusters[0].Servers)
	table := b.table("Operations per second, "+plural(members, "member"), zooKeeperName, roostName)
	b.progress("%s", table.Title)
	for _, w := range chosen {
		row := w.row()
		row.Target.Better = w.targets[members]
		var runners []runner
		var targets []load.Target
		for _, c := range clusters {
			target, err := c.spread(ctx)
			if err != nil {
				return err
			}
			runners = append(runners, runner{name: nameOf(c.program), pids: c.pids(), cold: !isRoost(c.program), into: side(&row, c.program)})
			targets = append(targets, target)
		}
		if err := b.raceWorkload(ctx, w, t, runners, targets); err != nil {
			return err
		}
		table.Rows = append(table.Rows, row)
	}
	return nil
}
