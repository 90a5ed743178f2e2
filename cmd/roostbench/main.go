// Command roostbench measures any server that speaks ZooKeeper's protocol, and
// compares roost with Apache ZooKeeper. docs/performance.md gives the method.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/proc"
	"github.com/roost/roost/cmd/roostbench/internal/report"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the clean-up too
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "roostbench:", err)
		os.Exit(1)
	}
}

// bench is one command's run. Tables go to stdout at the end, progress to stderr.
type bench struct {
	report         report.Report
	stdout, stderr io.Writer
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	args = append([]string{"roostbench"}, args...)
	b := &bench{stdout: stdout, stderr: stderr, report: report.Report{
		Version: report.Version,
		Command: strings.Join(args, " "),
		Setting: []string{fmt.Sprintf("%d cores, %s, %s", runtime.NumCPU(), proc.Hardware(), runtime.Version())},
	}}
	app := &cli.App{
		Name:  "roostbench",
		Usage: "measure ZooKeeper-protocol servers, checking every reply",
		Description: `Examples:
   roostbench compare --json results.json --chart ratios.svg
   roostbench compare --members 1 --workload set --size 1000
   roostbench run --server zk1:2181,zk2:2181,zk3:2181 --workload get,lock`,
		Commands: []*cli.Command{
			b.compareCommand(), b.runCommand(), b.footprintCommand(), b.growthCommand(),
			b.failoverCommand(), b.apiCommand(), b.nacosCommand(), b.cliCommand(), b.eurekaCommand(), b.consulCommand(),
		},
		Writer: stdout, ErrWriter: stderr,
		ExitErrHandler: func(*cli.Context, error) {}, // main exits, after the clean-up
		OnUsageError:   usageError,
	}
	return app.RunContext(ctx, args)
}

func usageError(_ *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w (see --help)", err)
}

// command makes a command that runs measure, and then writes what was measured,
// even if that is only a part.
func (b *bench) command(name, usage string, measure func(*cli.Context) error, flags ...[]cli.Flag) *cli.Command {
	outputs := []struct {
		flag  *cli.StringFlag
		write func(io.Writer) error
	}{
		{&cli.StringFlag{Name: "json", Usage: "keep every sample in `FILE`", Action: checkOutput}, b.report.WriteJSON},
		{&cli.StringFlag{Name: "chart", Usage: "draw the ratios in the SVG `FILE`", Action: checkOutput}, b.report.WriteChart},
	}
	return &cli.Command{
		Name: name, Usage: usage, OnUsageError: usageError, HideHelpCommand: true,
		Flags: append(slices.Concat(flags...), outputs[0].flag, outputs[1].flag),
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("%s takes only flags, not %q", name, c.Args().First())
			}
			err := measure(c)
			if !slices.ContainsFunc(b.report.Tables, func(t *report.Table) bool { return len(t.Rows) > 0 }) {
				return err
			}
			err = errors.Join(err, b.report.WriteMarkdown(b.stdout))
			for _, output := range outputs {
				if file := output.flag.Get(c); file != "" {
					err = errors.Join(err, writeFile(file, output.write))
				}
			}
			return err
		},
	}
}

// checkOutput finds a mistyped directory before minutes of measuring, not after.
func checkOutput(_ *cli.Context, file string) error {
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	}
	return nil
}

func writeFile(file string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(file, content.Bytes(), 0o644) //nolint:gosec // Results are made to be published.
}

func (b *bench) table(title, baseline, subject string) *report.Table {
	t := &report.Table{Title: title, Baseline: baseline, Subject: subject}
	b.report.Tables = append(b.report.Tables, t)
	return t
}

func (b *bench) progress(format string, args ...any) { fmt.Fprintf(b.stderr, format+"\n", args...) }

// countFlag is a number from 1 to most.
func countFlag(to *int, name string, value, most int, usage string) cli.Flag {
	flag := &cli.IntFlag{Name: name, Value: value, Usage: usage, Destination: to, Action: func(_ *cli.Context, n int) error {
		return checkCount(name, n, most)
	}}
	if value == 0 {
		flag.DefaultText = "the workload's own"
	}
	return flag
}

func checkCount(flag string, n, most int) error {
	if n < 1 || n > most {
		return fmt.Errorf("--%s is %d, but must be from 1 to %d", flag, n, most)
	}
	return nil
}

func durationFlag(to *time.Duration, name string, value, least time.Duration, usage string) cli.Flag {
	return &cli.DurationFlag{Name: name, Value: value, Usage: usage, Destination: to, Action: func(_ *cli.Context, d time.Duration) error {
		if d < least {
			return fmt.Errorf("--%s is %v, but must be at least %v", name, d, least)
		}
		return nil
	}}
}

// choice is one of the things that a command can measure.
type choice interface{ id() string }

// choiceFlag picks some of all, in the order given. Unset, it picks them all.
func choiceFlag[T choice](to *[]T, name string, all []T) cli.Flag {
	*to = all
	var ids []string
	for _, one := range all {
		ids = append(ids, one.id())
	}
	known := strings.Join(ids, ", ")
	return &cli.StringSliceFlag{Name: name, Usage: "measure only these `NAMES`: " + known, Action: func(_ *cli.Context, picked []string) error {
		*to = nil
		for _, id := range picked {
			i := slices.Index(ids, id)
			if i < 0 {
				return fmt.Errorf("--%s %q is none of %s", name, id, known)
			}
			*to = append(*to, all[i])
		}
		return nil
	}}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
