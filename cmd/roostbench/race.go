package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/cmd/roostbench/internal/load"
	"github.com/roost/roost/cmd/roostbench/internal/proc"
	"github.com/roost/roost/cmd/roostbench/internal/report"
)

const (
	maxRounds = 1000
	// A server that uses less than this share of a core counts as idle.
	idleShare = 0.1
)

// round is a load under way.
type round interface {
	Measure(ctx context.Context, d time.Duration, t *load.Tally) error
	Stop(ctx context.Context) error
}

// runner is one side of a race: a load, and the server that takes it.
type runner struct {
	name  string
	pids  []int // the server's processes, if they are known
	cold  bool  // may need warming up
	start func(context.Context) (round, error)
	into  *report.Series
}

// timing says how long a race lasts.
type timing struct {
	rounds           int
	duration, warmUp time.Duration
}

func (t *timing) flags() []cli.Flag {
	return []cli.Flag{
		countFlag(&t.rounds, "rounds", 5, maxRounds, "take the median of `N` rounds"),
		durationFlag(&t.duration, "duration", time.Second, time.Millisecond, "the `LENGTH` of a round"),
		durationFlag(&t.warmUp, "warm-up", 30*time.Second, 0, "warm up for each workload until the rate levels off, but for at most this `LENGTH`"),
	}
}

// race measures the runners in turn. Every other round reverses their order, so
// that a drift in the machine's speed favours none.
func (b *bench) race(ctx context.Context, name string, t timing, runners []runner) error {
	var everyone []int
	for _, r := range runners {
		everyone = append(everyone, r.pids...)
	}
	slices.Sort(everyone)
	everyone = slices.Compact(everyone)

	for _, r := range runners {
		if r.cold && t.warmUp > 0 {
			if err := b.warmUp(ctx, name, t, r); err != nil {
				return fmt.Errorf("%s, %s: %w", name, r.name, err)
			}
		}
	}
	order := slices.Clone(runners)
	for range t.rounds {
		for _, r := range order {
			others := slices.DeleteFunc(slices.Clone(everyone), func(pid int) bool { return slices.Contains(r.pids, pid) })
			if _, err := awaitIdle(ctx, everyone); err != nil {
				return err
			}
			sample, err := r.sample(ctx, t.duration, others)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", name, r.name, err)
			}
			r.into.Samples = append(r.into.Samples, sample)
		}
		slices.Reverse(order)
	}
	for _, r := range runners {
		var rates []string
		for _, sample := range r.into.Samples {
			rates = append(rates, report.PerSecond.Format(sample.Value))
		}
		b.progress("%s, %s: %v", name, r.name, rates)
	}
	return nil
}

// warmUp runs rounds until the rate has levelled off and the server falls idle
// as soon as its load ends, which a JVM that is still compiling does not.
func (b *bench) warmUp(ctx context.Context, name string, t timing, r runner) error {
	var rates []float64
	for began := time.Now(); time.Since(began) < t.warmUp; {
		sample, err := r.sample(ctx, min(t.duration, time.Second), nil)
		if err != nil {
			return err
		}
		atOnce, err := awaitIdle(ctx, r.pids)
		if err != nil {
			return err
		}
		if rates = append(rates, sample.Value); atOnce && level(rates) {
			b.progress("%s, %s: warm after %v", name, r.name, time.Since(began).Round(time.Second))
			return nil
		}
	}
	r.into.Note = "warm-up cut short"
	return nil
}

// level reports whether the last three rates have failed to beat the best before
// them by 5%.
func level(rates []float64) bool {
	recent := len(rates) - 3
	return recent > 0 && slices.Max(rates[recent:]) <= 1.05*slices.Max(rates[:recent])
}

// awaitIdle waits, for a few seconds at most, until the processes have finished
// what an earlier load left them: a snapshot, a collection, compiling.
func awaitIdle(ctx context.Context, pids []int) (atOnce bool, err error) {
	const window, tries = 40 * time.Millisecond, 75
	if len(pids) == 0 {
		return true, nil
	}
	for try := range tries {
		used, err := cpuDuring(func() error { return sleep(ctx, window) }, pids)
		if err != nil || used[0] < idleShare*window.Seconds() {
			return try < 2, err
		}
	}
	return false, nil
}

// cpuDuring returns the seconds of CPU that each group of processes used during
// job. They are 0 on a system that cannot tell.
func cpuDuring(job func() error, groups ...[]int) ([]float64, error) {
	used := make([]float64, len(groups))
	add := func(sign float64) error {
		for i, pids := range groups {
			cpu, err := proc.CPU(pids...)
			if err != nil && !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
			used[i] += sign * cpu.Seconds()
		}
		return nil
	}
	if err := add(-1); err != nil {
		return nil, err
	}
	if err := job(); err != nil {
		return nil, err
	}
	return used, add(+1)
}

// sample runs one round, after a short lead-in that fills the pipelines. Others
// are the processes that should be idle meanwhile.
func (r runner) sample(ctx context.Context, d time.Duration, others []int) (report.Sample, error) {
	running, err := r.start(ctx)
	if err != nil {
		return report.Sample{}, err
	}
	var tally load.Tally
	var used []float64
	if err = running.Measure(ctx, min(d/10, 100*time.Millisecond), new(load.Tally)); err == nil {
		used, err = cpuDuring(func() error {
			// A round that is shorter than one operation goes on until it has a rate.
			for tally.Ops == 0 {
				if err := running.Measure(ctx, d, &tally); err != nil {
					return err
				}
			}
			return nil
		}, r.pids, []int{os.Getpid()}, others)
	}
	if err = cmp.Or(err, running.Stop(ctx)); err != nil {
		return report.Sample{}, err
	}
	if used[2] > idleShare*tally.Elapsed.Seconds() {
		r.into.Note = "the other server was busy"
	}
	return report.Sample{
		Value: tally.Rate(), P50: tally.Percentile(50).Seconds(), P99: tally.Percentile(99).Seconds(),
		ServerCPU: used[0] / float64(tally.Ops), ClientCPU: used[1] / float64(tally.Ops),
	}, nil
}
