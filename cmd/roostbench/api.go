package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/report"
)

// library is one session of a Go client. Its nodes are all below one root.
type library interface {
	create(ctx context.Context, path string, data []byte) error
	get(ctx context.Context, path string) ([]byte, error)
	set(ctx context.Context, path string, data []byte) (version int32, err error)
	lock(ctx context.Context, path string) (unlock func() error, err error)
	register(ctx context.Context, service, id string) (deregister func() error, err error)
	// instances returns the id of each, from its record.
	instances(ctx context.Context, service string) ([]string, error)
	close(ctx context.Context) error
}

type connector func(ctx context.Context, addr string) (library, error)

// call is one operation, with a check of its result.
type call func(context.Context) error

// apiJob is a row of the Go API tables.
type apiJob struct {
	flag, name string
	callers    int
	ownSession bool    // each caller has one; otherwise they share one
	target     float64 // times the bare library's rate on ZooKeeper
	// prepare makes the nodes for a round, and returns what makes each caller.
	prepare func(ctx context.Context, first library, root string) (func(library) call, error)
}

func (j apiJob) id() string { return j.flag }

var apiJobs = []apiJob{
	{"get-1", "Get, one caller", 1, false, 0, prepareGet},
	{"set-1", "Set, one caller", 1, false, 0, prepareSet},
	{"get", "Get, concurrent callers", 64, false, 2, prepareGet},
	{"set", "Set, concurrent callers", 64, false, 2, prepareSet},
	{"lock", "Lock hand-offs", 16, true, 2, prepareLock},
	{"register", "Register and deregister", 16, false, 2, prepareRegister},
	{"instances", "List 20 instances", 16, false, 2, prepareInstances},
}

var apiValue = bytes.Repeat([]byte("0123456789"), 10)

func prepareGet(ctx context.Context, first library, root string) (func(library) call, error) {
	return func(lib library) call {
		return func(ctx context.Context) error {
			data, err := lib.get(ctx, root)
			if err == nil && !bytes.Equal(data, apiValue) {
				return fmt.Errorf("%s holds %q, which was never written", root, data)
			}
			return err
		}
	}, first.create(ctx, root, apiValue)
}

func prepareSet(ctx context.Context, first library, root string) (func(library) call, error) {
	return func(lib library) call {
		var last int32
		return func(ctx context.Context) error {
			version, err := lib.set(ctx, root, apiValue)
			if err == nil && version <= last {
				return fmt.Errorf("a write took %s from version %d to %d", root, last, version)
			}
			last = version
			return err
		}
	}, first.create(ctx, root, apiValue)
}

func prepareLock(ctx context.Context, first library, root string) (func(library) call, error) {
	var held atomic.Bool
	return func(lib library) call {
		return func(ctx context.Context) error {
			unlock, err := lib.lock(ctx, root)
			if err != nil {
				return err
			}
			if held.Swap(true) {
				return errors.New("mutual exclusion is broken: the lock has two holders")
			}
			runtime.Gosched() // gives a second holder the chance to show
			held.Store(false)
			return unlock()
		}
	}, first.create(ctx, root, nil)
}

// prepareService registers instances that stay for the round. It returns a new
// service's name, and their ids in order.
func prepareService(ctx context.Context, first library, root string, n int) (service string, ids []string, err error) {
	service = root[1:]
	for i := 0; i < n && err == nil; i++ {
		ids = append(ids, fmt.Sprintf("standing-%03d", i))
		_, err = first.register(ctx, service, ids[i])
	}
	return service, ids, err
}

func prepareRegister(ctx context.Context, first library, root string) (func(library) call, error) {
	service, _, err := prepareService(ctx, first, root, 1)
	var serial atomic.Int64
	return func(lib library) call {
		return func(ctx context.Context) error {
			deregister, err := lib.register(ctx, service, strconv.FormatInt(serial.Add(1), 10))
			if err != nil {
				return err
			}
			return deregister()
		}
	}, err
}

func prepareInstances(ctx context.Context, first library, root string) (func(library) call, error) {
	service, want, err := prepareService(ctx, first, root, 20)
	return func(lib library) call {
		return func(ctx context.Context) error {
			ids, err := lib.instances(ctx, service)
			if slices.Sort(ids); err == nil && !slices.Equal(ids, want) {
				return fmt.Errorf("%s has the instances %q instead of %q", service, ids, want)
			}
			return err
		}
	}, err
}

// start opens the job's sessions, and makes new nodes for one round. They are
// few, and go with the server.
func (j apiJob) start(ctx context.Context, connect connector, addr string) (round, error) {
	c := new(callers)
	for len(c.sessions) == 0 || j.ownSession && len(c.sessions) < j.callers {
		session, err := connect(ctx, addr)
		if err != nil {
			return nil, errors.Join(err, c.Stop(ctx))
		}
		c.sessions = append(c.sessions, session)
	}
	newCaller, err := j.prepare(ctx, c.sessions[0], load.NewRoot())
	if err != nil {
		return nil, errors.Join(err, c.Stop(ctx))
	}
	for i := range j.callers {
		c.calls = append(c.calls, newCaller(c.sessions[i%len(c.sessions)]))
	}
	return c, nil
}

func (b *bench) apiCommand() *cli.Command {
	const bareName, ownName = "go-zookeeper/zk", "roost's packages"
	var t timing
	var jobs []apiJob
	var callers int
	l := &lab{bench: b}
	measure := func(ctx context.Context, clusters []*cluster) error {
		across := b.table("Go calls per second, each on its own server", bareName, ownName)
		same := b.table("Go calls per second, both on "+nameOf(clusters[len(clusters)-1].program), bareName, ownName)
		for _, job := range jobs {
			if job.callers > 1 {
				job.callers = cmp.Or(callers, job.callers)
			}
			// Each server gets the bare library, and the last gets roost's packages too.
			results := make([]report.Series, len(clusters)+1)
			var runners []runner
			for i := range results {
				c, connect, name := clusters[len(clusters)-1], connector(connectOwn), ownName
				if i < len(clusters) {
					c, connect, name = clusters[i], connectBare, bareName
				}
				runners = append(runners, runner{
					name: name + " on " + nameOf(c.program), pids: c.pids(), cold: !isRoost(c.program), into: &results[i],
					start: func(ctx context.Context) (round, error) { return job.start(ctx, connect, c.ConnectString()) },
				})
			}
			if err := b.race(ctx, job.name, t, runners); err != nil {
				return err
			}
			row := report.Row{Name: job.name, Detail: job.detail(), Unit: report.PerSecond, Subject: results[len(clusters)]}
			if len(clusters) > 1 {
				row.Baseline, row.Target.Better = results[0], job.target
				across.Rows = append(across.Rows, row)
			}
			row.Baseline, row.Target.Better = results[len(clusters)-1], 1
			same.Rows = append(same.Rows, row)
		}
		return nil
	}
	return b.command("api", "compare roost's Go packages with plain go-zookeeper/zk", l.action(func(c *cli.Context) error {
		return l.withRunning(c.Context, l.programs, 1, func(clusters []*cluster) error { return measure(c.Context, clusters) })
	}), []cli.Flag{
		choiceFlag(&jobs, "workload", apiJobs),
		countFlag(&callers, "callers", 0, 1000, "use `N` goroutines where there are several"),
	}, t.flags(), l.flags())
}

func (j apiJob) detail() string {
	switch {
	case j.callers == 1:
		return ""
	case j.ownSession:
		return plural(j.callers, "session")
	}
	return plural(j.callers, "goroutine") + ", 1 session"
}
