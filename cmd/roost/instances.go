package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/terminal"
	"github.com/roost/roost/registry"
)

func servicesCommand() *cli.Command {
	return &cli.Command{
		Name:     "services",
		Category: categoryRegistry,
		Usage:    "list the services, or one service's instances",
		Description: `With --watch it prints "+ ID HOST:PORT STATUS" for each instance now, and a line
that starts with +, ~ or - as one comes, changes or goes. With --json as well it
prints the whole list each time. With no NAME, --watch follows the names.`,
		ArgsUsage:          "[NAME]",
		Flags:              registryFlags(boolFlag("watch", "follow the changes until interrupted", "w")),
		CustomHelpTemplate: examples("roost services", "roost services web", "roost services web --watch --json"),
		Action: action(func(c *call) error {
			switch named := len(c.args) > 0; {
			case c.Bool("watch") && named:
				return c.standby(func(cl *client.Client) error { return c.untilStopped(followInstances(c, cl)) })
			case c.Bool("watch"):
				return c.standby(func(cl *client.Client) error { return c.untilStopped(follow(c, cl, c.String("root"))) })
			case named:
				return c.withRegistry(func(ctx context.Context, r *registry.Registry) error { return listInstances(ctx, c, r) })
			default:
				return c.withRegistry(func(ctx context.Context, r *registry.Registry) error { return listServices(ctx, c, r) })
			}
		}),
	}
}

type serviceJSON struct {
	Name      string `json:"name"`
	Up        int    `json:"up"`
	Instances int    `json:"instances"`
}

func listServices(ctx context.Context, c *call, r *registry.Registry) error {
	names, err := r.Services(ctx)
	if err != nil {
		return err
	}
	snapshots := make([]registry.Snapshot, len(names))
	err = fanout.Each(len(names), func(i int) (err error) {
		if snapshots[i], err = r.Instances(ctx, names[i]); client.Refused(err) {
			snapshots[i].Bad, err = []error{err}, nil
		}
		return err
	})
	if err != nil {
		return err
	}

	services, rows := []serviceJSON{}, [][]string{{"NAME", "UP", "INSTANCES"}}
	for i, s := range snapshots {
		c.noteBadRecords(s.Bad)
		if len(s.All) > 0 { // an empty service's node lingers until the server reaps it
			services = append(services, serviceJSON{names[i], len(s.Up), len(s.All)})
			rows = append(rows, []string{names[i], strconv.Itoa(len(s.Up)), strconv.Itoa(len(s.All))})
		}
	}
	c.listing(services, rows, "no services are registered")
	return nil
}

func listInstances(ctx context.Context, c *call, r *registry.Registry) error {
	snapshot, err := r.Instances(ctx, c.args[0])
	if err != nil {
		return err
	}
	c.noteBadRecords(snapshot.Bad)
	rows := [][]string{{"ID", "ADDRESS", "STATUS", "ZONE", "WEIGHT", "METADATA"}}
	for _, in := range snapshot.All {
		rows = append(rows, instanceRow(in))
	}
	c.listing(instancesJSON(snapshot), rows, fmt.Sprintf("the service %s has no instances", c.args[0]))
	return nil
}

func instanceRow(in *registry.Instance) []string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(in.Metadata)) {
		pairs = append(pairs, key+"="+in.Metadata[key])
	}
	weight := strconv.FormatFloat(in.Weight, 'f', -1, 64)
	return []string{in.ID, in.HostPort(), string(in.Status()), cmp.Or(in.Zone, "-"), weight, cmp.Or(strings.Join(pairs, ","), "-")}
}

func instancesJSON(snapshot registry.Snapshot) []instanceJSON {
	instances := make([]instanceJSON, len(snapshot.All))
	for i, in := range snapshot.All {
		instances[i] = newInstanceJSON(in)
	}
	return instances
}

func followInstances(c *call, cl *client.Client) error {
	var last registry.Snapshot
	for snapshot, err := range registry.New(cl, c.registryOptions()).Watch(c, c.args[0]) {
		if err != nil {
			return err
		}
		if !last.Loaded && len(snapshot.All) == 0 {
			c.out.hint("the service %s has no instances yet; watching until you press Ctrl-C", c.args[0])
		}
		noted := make(map[error]bool, len(last.Bad))
		for _, fault := range last.Bad {
			noted[fault] = true
		}
		c.noteBadRecords(slices.DeleteFunc(slices.Clone(snapshot.Bad), func(fault error) bool { return noted[fault] }))
		if c.Bool("json") {
			c.out.json(struct {
				Stale     bool           `json:"stale"`
				Instances []instanceJSON `json:"instances"`
			}{snapshot.Stale, instancesJSON(snapshot)})
		} else {
			printInstanceChanges(c, last.All, snapshot.All)
		}
		if err := c.out.flush(); err != nil {
			return err
		}
		last = snapshot
	}
	return nil
}

func printInstanceChanges(c *call, before, after []*registry.Instance) {
	show := func(sign string, in *registry.Instance) {
		c.out.line(terminal.Line(sign + " " + in.ID + " " + in.HostPort() + " " + string(in.Status())))
	}
	// Snapshots share the instances that have not changed, which are nearly all.
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after = before[1:], after[1:]
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	gone := make(map[string]*registry.Instance, len(before))
	for _, in := range before {
		gone[in.ID] = in
	}
	for _, in := range after {
		if old := gone[in.ID]; old == nil {
			show("+", in)
		} else if old != in && !slices.Equal(instanceRow(old), instanceRow(in)) {
			show("~", in)
		}
		delete(gone, in.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		c.out.line(terminal.Line("- " + id + " " + gone[id].HostPort()))
	}
}
