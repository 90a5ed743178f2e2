package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/terminal"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

func registryFlags(own ...cli.Flag) []cli.Flag {
	return clientFlags(append(own, &cli.StringFlag{
		Name: "root", EnvVars: []string{"ROOST_SERVICES_ROOT"}, Value: registry.DefaultRoot, Usage: "the `PATH` that services are under",
		Action: func(_ *cli.Context, root string) error { return znode.CheckPath(root) },
	})...)
}

func (c *call) registryOptions() registry.Options { return registry.Options{Root: c.String("root")} }

// withRegistry is session for a task on the registry.
func (c *call) withRegistry(do func(context.Context, *registry.Registry) error) error {
	return c.session(func(ctx context.Context, cl *client.Client) error {
		return do(ctx, registry.New(cl, c.registryOptions()))
	})
}

type instanceJSON struct {
	Service    string            `json:"service"`
	ID         string            `json:"id"`
	Address    string            `json:"address"`
	Host       string            `json:"host"`
	Port       int               `json:"port"`
	TLS        bool              `json:"tls"`
	Status     registry.Status   `json:"status"`
	Drained    bool              `json:"drained"`
	Zone       string            `json:"zone"`
	Weight     float64           `json:"weight"`
	Metadata   map[string]string `json:"metadata"`
	Permanent  bool              `json:"permanent"`
	Registered string            `json:"registered"`
}

func newInstanceJSON(in *registry.Instance) instanceJSON {
	metadata := in.Metadata
	if metadata == nil {
		metadata = map[string]string{}
	}
	return instanceJSON{
		in.Service, in.ID, in.HostPort(), in.Address, in.Port, in.TLS, in.Status(), in.Drained,
		in.Zone, in.Weight, metadata, in.Permanent, timestamp(in.Registered),
	}
}

// printInstance prints the whole instance as JSON, or else just one of its fields.
func (c *call) printInstance(in *registry.Instance, field string) {
	if c.Bool("json") {
		c.out.json(newInstanceJSON(in))
	} else {
		c.out.line(terminal.Line(field))
	}
}

func resolveCommand() *cli.Command {
	return &cli.Command{
		Name:               "resolve",
		Category:           categoryRegistry,
		Usage:              "print the HOST:PORT of one instance that is up",
		Description:        "It picks at random, in proportion to the weights.",
		ArgsUsage:          "NAME",
		Flags:              registryFlags(&cli.StringFlag{Name: "zone", Usage: "pick in `ZONE` if any instance there is up"}),
		CustomHelpTemplate: examples(`curl "http://$(roost resolve web)/"`, "roost resolve db --zone eu-1"),
		Action: action(func(c *call) error {
			return c.withRegistry(func(ctx context.Context, r *registry.Registry) error {
				name := c.args[0]
				snapshot, err := r.Instances(ctx, name)
				if err != nil {
					return err
				}
				c.noteBadRecords(snapshot.Bad)
				switch in := snapshot.Pick(registry.Balance{Policy: registry.Weighted, Zone: c.String("zone")}); {
				case in != nil:
					c.printInstance(in, in.HostPort())
					return nil
				case len(snapshot.All) == 0:
					return failf(exitNotFound, "the service %s has no instances", name)
				default:
					return failf(exitNotFound, "the service %s has %s, but none is up", name, plural(len(snapshot.All), "instance"))
				}
			})
		}),
	}
}

func (c *call) noteBadRecords(faults []error) {
	for _, fault := range faults {
		c.out.note("skipping %v", fault)
	}
}

func drainCommand() *cli.Command {
	return &cli.Command{
		Name:               "drain",
		Category:           categoryRegistry,
		Usage:              "take an instance out of service, and leave it listed",
		ArgsUsage:          "NAME ID",
		Flags:              registryFlags(boolFlag("undo", "put it back in service")),
		CustomHelpTemplate: examples("roost drain web 10.0.0.5:8080", "roost drain web 10.0.0.5:8080 --undo"),
		Action: action(func(c *call) error {
			return c.withRegistry(func(ctx context.Context, r *registry.Registry) error {
				if c.Bool("undo") {
					return r.Undrain(ctx, c.args[0], c.args[1])
				}
				return r.Drain(ctx, c.args[0], c.args[1])
			})
		}),
	}
}

func deregisterCommand() *cli.Command {
	return &cli.Command{
		Name:               "deregister",
		Category:           categoryRegistry,
		Usage:              "remove an instance",
		Description:        "A 'roost register' that keeps the instance exits, unless it is running a command.",
		ArgsUsage:          "NAME ID",
		Flags:              registryFlags(),
		CustomHelpTemplate: examples("roost deregister db 10.0.0.9:5432"),
		Action: action(func(c *call) error {
			return c.withRegistry(func(ctx context.Context, r *registry.Registry) error { return r.Deregister(ctx, c.args[0], c.args[1]) })
		}),
	}
}
