package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
)

// The headings under which help lists the commands.
const (
	categoryServer        = "Server"
	categoryTree          = "Tree"
	categoryRegistry      = "Registry"
	categoryLocks         = "Locks"
	categoryConfiguration = "Configuration"
	categoryOperations    = "Operations"
	categoryOther         = "Other"
)

// clientFlags returns a command's own flags followed by those of every command
// that talks to a server.
func clientFlags(own ...cli.Flag) []cli.Flag {
	return append(append(own,
		&cli.StringFlag{Name: "server", EnvVars: []string{"ROOST_SERVER"}, Value: client.DefaultServers, Usage: "where to connect: `HOST:PORT`[,HOST:PORT...][/chroot]"},
		&cli.DurationFlag{Name: "session-timeout", EnvVars: []string{"ROOST_SESSION_TIMEOUT"}, Value: client.DefaultSessionTimeout, Usage: "let the session expire after `DURATION` of silence"},
		&cli.DurationFlag{Name: "connect-timeout", EnvVars: []string{"ROOST_CONNECT_TIMEOUT"}, DefaultText: "3s a server, at most 9s", Usage: "give up on the servers after `DURATION`"},
		jsonFlag(),
	), credentialFlags()...)
}

func jsonFlag() cli.Flag { return boolFlag("json", "print JSON (JSON Lines for a stream)") }

func boolFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}

// call is one run of a command.
type call struct {
	*cli.Context // the flags, and a context that ends on Ctrl-C

	args    []string // as many as the command's ArgsUsage allows
	program []string // what follows "--", if ArgsUsage ends in programUsage
	out     *output

	fallbackAuth string // credentials to use if there is no --auth
	obliging     int    // which of the servers anyServer asks first
}

// Value makes a call a context.Context; cli.Context's own Value reads a flag.
func (c *call) Value(key any) any { return c.Context.Context.Value(key) }

// programUsage ends the ArgsUsage of a command that can run a program.
const programUsage = "[-- CMD...]"

// action makes a command's Action. It checks the number of arguments against
// ArgsUsage, in which optional ones are in brackets, and flushes the output.
func action(do func(*call) error) cli.ActionFunc {
	return func(ctx *cli.Context) error {
		c := &call{Context: ctx, args: ctx.Args().Slice(), out: newOutput(os.Stdout, os.Stderr)}
		usage, runsProgram := strings.CutSuffix(ctx.Command.ArgsUsage, programUsage)
		if i := slices.Index(c.args, "--"); i >= 0 && runsProgram {
			if c.args, c.program = c.args[:i], c.args[i+1:]; len(c.program) == 0 {
				return usagef("no command follows --")
			}
		} else if i >= 0 {
			c.args = slices.Delete(c.args, i, i+1)
		}

		names := strings.Fields(usage)
		switch n := len(c.args); {
		case n < len(names) && !strings.HasPrefix(names[n], "["):
			return usagef("%s is missing", strings.TrimSuffix(names[n], "..."))
		case n > len(names) && runsProgram:
			return usagef("unexpected argument %q: put -- before the command to run", c.args[len(names)])
		case n > len(names) && strings.HasSuffix(c.args[len(names)], ".cfg") && findFlag(ctx.Command, "--config") != nil:
			return usagef("unexpected argument %q: put --config before it", c.args[len(names)])
		case n > len(names) && !strings.Contains(usage, "..."):
			return usagef("unexpected argument %q", c.args[len(names)])
		}

		if err := c.checkFileFlags(); err != nil {
			return err
		}
		if err := c.readAuthFile(); err != nil {
			return err
		}
		err := do(c)
		if flushErr := c.out.flush(); err == nil {
			err = flushErr
		}
		return err
	}
}

// checkFileFlags refuses what a shell has failed to expand. Taken literally, or as
// no value, it could have a server start on an empty directory.
func (c *call) checkFileFlags() error {
	for _, flag := range c.Command.Flags {
		file, ok := flag.(*cli.StringFlag)
		if !ok || !file.TakesFile || !c.IsSet(file.Name) {
			continue
		}
		switch path := c.String(file.Name); {
		case path == "~" || strings.HasPrefix(path, "~/"):
			return usagef("--%s is %s, and the shell has not expanded the ~: write the path in full", file.Name, path)
		case path == "" && (file.Name == "config" || strings.HasSuffix(file.Name, "-dir")):
			return usagef("--%s is empty: is a shell variable unset?", file.Name)
		}
	}
	return nil
}

// run carries out a command line, given without the program's name.
func run(ctx context.Context, args []string) error {
	root := rootCommand()
	if len(args) > 0 && args[0] == completeCommandName {
		return complete(ctx, root, args[1:])
	}
	line := parseLine(root, args)
	err := line.check()
	switch {
	case err != nil:
	case line.wantsHelp():
		showHelp(os.Stdout, line)
	default:
		err = line.execute(ctx, root)
	}
	if exitCode(err) == exitUsage {
		return fmt.Errorf("%w\nUsage: %s\nRun '%s --help' for more.", err, line.usage(), line.name()) //nolint:revive,staticcheck // Whole sentences, for a person.
	}
	return err
}

// execute has urfave/cli read the flags and run the command.
func (l *line) execute(ctx context.Context, root *cli.Command) error {
	l.command.HideHelp = true // or an argument "h" would be taken for a subcommand
	l.command.OnUsageError = func(_ *cli.Context, err error, _ bool) error { return flagError(l.command, err) }
	app := &cli.App{
		Name:                      root.Name,
		Commands:                  root.Subcommands,
		HideHelp:                  true,
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {}, // main exits
	}
	return app.RunContext(ctx, l.ordered())
}

func rootCommand() *cli.Command {
	return &cli.Command{
		Name:        "roost",
		Usage:       "a coordination service for ZooKeeper clients: service discovery, locks and watches",
		Flags:       clientFlags(),
		Subcommands: commands(),
		CustomHelpTemplate: examples(
			"roost serve",
			"roost register web 127.0.0.1:8080 -- ./web-server",
			"roost watch /services/web",
			"roost lock /locks/backup -- ./backup.sh",
			"roost help lock",
		),
	}
}
