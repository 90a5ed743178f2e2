package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/proc"
	"github.com/roost/roost/cmd/roostbench/internal/report"
	"github.com/roost/roost/internal/launch"
)

// The names that results give the two servers.
const zooKeeperName, roostName = "ZooKeeper", "roost"

// defaultDir is not /tmp, which many systems keep in memory.
const defaultDir = "/var/tmp"

// startLimit is how long a server may take to serve, with the largest tree.
const startLimit = 5 * time.Minute

// lab starts the servers for a command that compares them.
type lab struct {
	*bench
	only, roostPath, parentDir string

	dir      string // holds every file of this run
	programs []launch.Program
}

func (l *lab) flags() []cli.Flag {
	return append(l.roostFlags(), &cli.StringFlag{Name: "only", Usage: "measure only this `SERVER`: roost or zookeeper", Destination: &l.only})
}

func (l *lab) roostFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "roost", Usage: "the roost `BINARY`", DefaultText: "built from this module", Destination: &l.roostPath},
		&cli.StringFlag{Name: "dir", Usage: "keep the servers' data under `DIR`, which must be on a disk", Value: defaultDir, Destination: &l.parentDir},
	}
}

// action finds the programs, runs measure, and removes every file.
func (l *lab) action(measure func(*cli.Context) error) func(*cli.Context) error {
	return func(c *cli.Context) error {
		inMemory, err := proc.InMemory(l.parentDir)
		if err != nil {
			return err
		}
		if inMemory {
			return fmt.Errorf("%s is in memory, where syncing costs nothing: give --dir a directory on a disk", l.parentDir)
		}
		if l.dir, err = os.MkdirTemp(l.parentDir, "roostbench-"); err != nil {
			return err
		}
		if l.dir, err = filepath.Abs(l.dir); err == nil {
			err = l.findPrograms(c.Context)
		}
		if err == nil {
			err = measure(c)
		}
		return errors.Join(err, os.RemoveAll(l.dir))
	}
}

func (l *lab) findPrograms(ctx context.Context) error {
	if !slices.Contains([]string{"", "roost", "zookeeper"}, l.only) {
		return fmt.Errorf("--only %q is neither roost nor zookeeper", l.only)
	}
	if l.only != "roost" {
		zooKeeper, err := launch.FindZooKeeper()
		if err != nil {
			return fmt.Errorf("%w; or measure roost alone, with --only roost", err)
		}
		l.programs = append(l.programs, zooKeeper)
	}
	if l.only == "zookeeper" {
		return nil
	}
	var roost launch.Roost
	var err error
	if l.roostPath == "" {
		l.progress("building roost")
		roost, err = launch.BuildRoost(ctx, l.dir)
	} else if roost.Path, err = exec.LookPath(l.roostPath); err == nil {
		roost.Path, err = filepath.Abs(roost.Path) // servers run in their own directories
	}
	l.programs = append(l.programs, roost)
	return err
}

// cluster is one server's members.
type cluster struct {
	*launch.Cluster
	program launch.Program
	target  load.Target
}

func isRoost(p launch.Program) bool {
	_, ok := p.(launch.Roost)
	return ok
}

func nameOf(p launch.Program) string {
	if isRoost(p) {
		return roostName
	}
	return zooKeeperName
}

// side returns the program's side of a row that compares the two.
func side(row *report.Row, p launch.Program) *report.Series {
	if isRoost(p) {
		return &row.Subject
	}
	return &row.Baseline
}

// withStopped calls job with a new cluster that is not started, and removes it.
func (l *lab) withStopped(ctx context.Context, p launch.Program, members int, job func(*cluster) error) error {
	servers, err := launch.New(launch.Options{Program: p, Size: members, Dir: l.dir})
	if err != nil {
		return err
	}
	c := &cluster{Cluster: servers, program: p}
	if c.target, err = load.Resolve(c.Addrs()...); err == nil {
		err = job(c)
	}
	if err != nil && ctx.Err() == nil {
		l.progress("The end of %s's log:\n%s", nameOf(p), c.Logs())
	}
	return errors.Join(err, c.Close())
}

// withRunning calls job with a running cluster of each program.
func (l *lab) withRunning(ctx context.Context, programs []launch.Program, members int, job func([]*cluster) error) error {
	if len(programs) == 0 {
		return job(nil)
	}
	return l.withStopped(ctx, programs[0], members, func(c *cluster) error {
		if err := l.start(ctx, c); err != nil {
			return err
		}
		return l.withRunning(ctx, programs[1:], members, func(rest []*cluster) error {
			return job(append([]*cluster{c}, rest...))
		})
	})
}

// start starts the members that are not running, and notes the server's version.
func (l *lab) start(ctx context.Context, c *cluster) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if err := c.Start(ctx); err != nil {
		return fmt.Errorf("starting %s: %w", nameOf(c.program), err)
	}
	status, err := c.Servers[0].Ask(ctx, "srvr")
	if err != nil {
		return err
	}
	version, _, _ := strings.Cut(strings.TrimPrefix(status, "Zookeeper version: "), "\n")
	if line := nameOf(c.program) + ": " + version; !slices.Contains(l.report.Setting, line) {
		l.report.Setting = append(l.report.Setting, line)
	}
	return nil
}

func (c *cluster) pids() []int {
	var pids []int
	for _, s := range c.Servers {
		pids = append(pids, s.PID())
	}
	return pids
}

// resident returns the first member's resident memory.
func (c *cluster) resident() (float64, error) {
	bytes, err := proc.Resident(c.Servers[0].PID())
	return float64(bytes), err
}

// roles returns the leader, and the addresses of the other members.
func (c *cluster) roles(ctx context.Context) (leader *launch.Server, followers []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if leader, err = c.Leader(ctx); err != nil {
		return nil, nil, err
	}
	return leader, slices.DeleteFunc(c.Addrs(), func(addr string) bool { return addr == leader.Addr }), nil
}

// spread returns all members with the leader last, so that clients land on the
// same roles in both servers whoever was elected. A lone client gets a follower.
func (c *cluster) spread(ctx context.Context) (load.Target, error) {
	leader, followers, err := c.roles(ctx)
	if err != nil {
		return load.Target{}, err
	}
	return load.Resolve(append(followers, leader.Addr)...)
}
