// Package report holds a benchmark's results, and writes them as Markdown, as
// JSON and as a chart.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
)

// Version is that of the JSON format.
const Version = 1

// Report is everything that one command measured.
type Report struct {
	Version int      `json:"version"`
	Command string   `json:"command"`
	Setting []string `json:"setting"` // the machine and the servers' versions
	Tables  []*Table `json:"tables"`
}

// Table compares a subject with a baseline. Either may be missing from a row.
type Table struct {
	Title    string `json:"title"`
	Baseline string `json:"baseline,omitempty"`
	Subject  string `json:"subject"`
	Rows     []Row  `json:"rows"`
}

// Row is one measurement, taken several times.
type Row struct {
	Name     string `json:"name"`
	Detail   string `json:"detail,omitempty"` // the sizes used
	Unit     Unit   `json:"unit"`
	Baseline Series `json:"baseline,omitzero"`
	Subject  Series `json:"subject,omitzero"`
	Target   Target `json:"target,omitzero"`
}

// Unit is what a row's values count. More is better only for PerSecond.
type Unit string

// The units.
const (
	PerSecond Unit = "per second"
	Seconds   Unit = "seconds"
	Bytes     Unit = "bytes"
	Cores     Unit = "cores"
)

// Series is one side's samples.
type Series struct {
	Samples []Sample `json:"samples"`
	Note    string   `json:"note,omitempty"` // what a reader of the median must know
}

// Sample is one round or trial. The fields after Value are in seconds, and only
// a rate has them.
type Sample struct {
	Value     float64 `json:"value"`
	P50       float64 `json:"p50,omitempty"`
	P99       float64 `json:"p99,omitempty"`
	ServerCPU float64 `json:"serverCPU,omitempty"` // for each operation, all members together
	ClientCPU float64 `json:"clientCPU,omitempty"` // for each operation
}

// Add appends a sample that is only a value.
func (s *Series) Add(value float64) { s.Samples = append(s.Samples, Sample{Value: value}) }

// Median returns the median of each field, or zeros if there are no samples.
func (s Series) Median() Sample {
	n := len(s.Samples)
	if n == 0 {
		return Sample{}
	}
	median := func(field func(Sample) float64) float64 {
		values := make([]float64, n)
		for i, sample := range s.Samples {
			values[i] = field(sample)
		}
		slices.Sort(values)
		return (values[(n-1)/2] + values[n/2]) / 2
	}
	return Sample{
		Value:     median(func(s Sample) float64 { return s.Value }),
		P50:       median(func(s Sample) float64 { return s.P50 }),
		P99:       median(func(s Sample) float64 { return s.P99 }),
		ServerCPU: median(func(s Sample) float64 { return s.ServerCPU }),
		ClientCPU: median(func(s Sample) float64 { return s.ClientCPU }),
	}
}

// Target is what the subject's median should reach. At most one field is set.
type Target struct {
	Better float64 `json:"better,omitempty"` // at least this many times better than the baseline
	Growth float64 `json:"growth,omitempty"` // at most this many times the baseline
	Limit  float64 `json:"limit,omitempty"`  // at most this, in the row's unit
}

// Ratio returns how many times better the subject is or, if the target bounds
// growth, how many times larger. It is 0 unless both sides were measured.
func (r *Row) Ratio() float64 {
	baseline, subject := r.Baseline.Median().Value, r.Subject.Median().Value
	switch {
	case baseline <= 0 || subject <= 0:
		return 0
	case r.Unit == PerSecond || r.Target.Growth > 0:
		return subject / baseline
	}
	return baseline / subject
}

// Met reports whether the target is met, and whether that can be told.
func (r *Row) Met() (met, known bool) {
	switch ratio := r.Ratio(); {
	case r.Target.Limit > 0:
		return r.Subject.Median().Value <= r.Target.Limit, len(r.Subject.Samples) > 0
	case r.Target.Growth > 0:
		return ratio <= r.Target.Growth, ratio > 0
	default:
		return ratio >= r.Target.Better, ratio > 0 && r.Target.Better > 0
	}
}

// WriteJSON writes every sample.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Format writes a value in the unit, to three significant digits.
func (u Unit) Format(value float64) string {
	first, suffixes := 1.0, []string{"", "k", "M"}
	switch u {
	case Seconds:
		first, suffixes = 1e-6, []string{" µs", " ms", " s"}
	case Cores:
		suffixes = []string{" cores"}
	case Bytes:
		suffixes = []string{" B", " KB", " MB", " GB"}
	}
	value /= first
	for len(suffixes) > 1 && math.Abs(value) >= 999.5 {
		value, suffixes = value/1000, suffixes[1:]
	}
	return significant(value) + suffixes[0]
}

func significant(value float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64) // it parses what fmt prints
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func times(ratio float64) string { return significant(ratio) + "x" }
