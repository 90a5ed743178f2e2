package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/internal/launch"
)

func (b *bench) cliCommand() *cli.Command {
	var trials int
	var zkCli string
	l := &lab{bench: b}
	return b.command("cli", "time one roost command, and the same in zkCli", l.action(func(c *cli.Context) error {
		return l.withRunning(c.Context, l.programs, 1, func(clusters []*cluster) error {
			row := report.Row{Name: "Get one node, from start to exit", Unit: report.Seconds, Target: report.Target{Limit: 0.02}}
			path, value := load.NewRoot(), "the-value-of-the-node"
			for _, server := range clusters {
				if _, err := l.oneShot(c.Context, server, zkCli, path, "create", path, value); err != nil {
					return err
				}
			}
			for range trials {
				for _, server := range clusters {
					took, err := l.oneShot(c.Context, server, zkCli, value, "get", path)
					if err != nil {
						return err
					}
					side(&row, server.program).Add(took.Seconds())
				}
			}
			b.table("A one-shot command, each on its own server", "zkCli", roostName).Rows = []report.Row{row}
			return nil
		})
	}), []cli.Flag{
		countFlag(&trials, "trials", 11, maxRounds, "take the median of `N` commands"),
		&cli.StringFlag{Name: "zkcli", Usage: "ZooKeeper's `SCRIPT`", Value: "/usr/share/zookeeper/bin/zkCli.sh", Destination: &zkCli},
	}, l.flags())
}

// oneShot times the server's own command-line client, which must print want.
func (l *lab) oneShot(ctx context.Context, c *cluster, zkCli, want string, args ...string) (time.Duration, error) {
	if _, err := awaitIdle(ctx, c.pids()); err != nil {
		return 0, err
	}
	program, flag := zkCli, "-server"
	if roost, ok := c.program.(launch.Roost); ok {
		program, flag = roost.Path, "--server"
	}
	cmd := exec.CommandContext(ctx, program, append([]string{flag, c.ConnectString()}, args...)...)
	cmd.Env = launch.Environ(l.dir)
	began := time.Now()
	output, err := cmd.CombinedOutput()
	took := time.Since(began)
	if err == nil && !bytes.Contains(output, []byte(want)) {
		err = fmt.Errorf("it did not print %q", want)
	}
	if err != nil {
		return 0, fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return took, nil
}
