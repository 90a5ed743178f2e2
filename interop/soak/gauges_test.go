package soak

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
)

// gauge is something that must not grow. Most swing with the faults and with the
// log, so what counts is the lowest reading of a period, which only a leak raises.
type gauge struct {
	name  string
	line  string // that its value follows, in the text that examine gathers
	unit  float64
	over  func([]float64) float64
	slack float64 // in units
}

var gauges = []gauge{
	{"live heap, lowest MiB", "# HeapAlloc =", 1 << 20, slices.Min[[]float64], 4},
	{"resident, highest MiB", "VmRSS:", 1 << 10, slices.Max[[]float64], 32},
	{"goroutines, lowest", "go_goroutines", 1, slices.Min[[]float64], 20},
	{"descriptors, lowest", "process_open_fds", 1, slices.Min[[]float64], 15},
	{"nodes, lowest", "roost_nodes", 1, slices.Min[[]float64], 40},
	{"sessions, lowest", "roost_sessions", 1, slices.Min[[]float64], 5},
	{"disk, highest MiB", "disk", 1 << 20, slices.Max[[]float64], 33}, // two segments of the log
}

// startGauges examines a member at intervals. Each reading has a value for each gauge.
func (s *soak) startGauges(member *launch.Server) (stop func() [][]float64) {
	s.mu.Lock()
	at := s.faces[member]
	s.mu.Unlock()
	var readings [][]float64
	ctx, cancel := context.WithCancel(s.ctx)
	done := make(chan struct{})
	s.clients.Go(func() {
		defer close(done)
		for ; ctx.Err() == nil; sleep(ctx, min(5*time.Second, *duration/12)) {
			if reading, err := s.examine(ctx, member, at); err == nil {
				readings = append(readings, reading)
			} else if ctx.Err() == nil {
				s.t.Log("no reading:", err)
			}
		}
	})
	return func() [][]float64 {
		cancel()
		<-done
		return readings
	}
}

func (s *soak) examine(ctx context.Context, member *launch.Server, at faces) (reading []float64, err error) {
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", member.PID()))
	metrics, _, metricsErr := s.call(ctx, at, http.MethodGet, "/metrics", "")
	heap, _, heapErr := s.call(ctx, at, http.MethodGet, "/debug/pprof/heap?gc=1&debug=1", "", "Authorization", "Bearer "+at.token)
	if err := errors.Join(statusErr, metricsErr, heapErr); err != nil {
		return nil, err
	}
	text := slices.Concat(fmt.Appendln(nil, "disk", bytesUnder(member.DataDir)), status, metrics, heap)
	for _, g := range gauges {
		found := regexp.MustCompile(`(?m)^` + g.line + `\s+(\d+)`).FindSubmatch(text)
		if found == nil {
			return nil, fmt.Errorf("nothing says %q", g.line)
		}
		value, _ := strconv.ParseFloat(string(found[1]), 64) // It is all digits.
		reading = append(reading, value/g.unit)
	}
	return reading, nil
}

// bytesUnder leaves out files that go while it counts.
func bytesUnder(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

// requireFlat compares the last quarter of a run with the second. In the first, the log and the caches fill.
func requireFlat(t *testing.T, readings [][]float64) {
	const shortest = 10 * time.Minute // for every quarter to have a snapshot
	require.GreaterOrEqual(t, len(readings), 4, "readings")
	for i, g := range gauges {
		var quarters [4]float64
		for q := range quarters {
			var values []float64
			for _, reading := range readings[q*len(readings)/4 : (q+1)*len(readings)/4] {
				values = append(values, reading[i])
			}
			quarters[q] = g.over(values)
		}
		t.Logf("%-24s by quarter of %d readings: %.1f", g.name, len(readings), quarters)
		if *duration >= shortest {
			assert.LessOrEqual(t, quarters[3], quarters[1]+g.slack, g.name)
		}
	}
}
