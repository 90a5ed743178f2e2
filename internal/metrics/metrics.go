// Package metrics writes Prometheus's text format, version 0.0.4. It has no
// registry and does nothing at start-up, so commands that never serve pay nothing.
package metrics

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// ContentType is that of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// bounds reach from a read out of memory to a stalled disk.
var bounds = [...]time.Duration{
	10 * time.Microsecond, 25 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, time.Second, 5 * time.Second,
}

// Histogram counts durations. It is safe for concurrent use, and its zero value is empty.
type Histogram struct {
	sum    atomic.Int64
	counts [len(bounds) + 1]atomic.Int64
}

// Observe adds one duration.
func (h *Histogram) Observe(d time.Duration) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.sum.Add(int64(d))
}

// Page is the answer to one scrape. Give a Family all its values before beginning
// the next. Labels come as name, value, name, value.
type Page struct{ text bytes.Buffer }

// WriteTo sends the page.
func (p *Page) WriteTo(w io.Writer) (int64, error) { return p.text.WriteTo(w) }

// Family is the values that share a name.
type Family struct {
	page *Page
	name string
}

// Counter begins a family of values that only rise.
func (p *Page) Counter(name, help string) Family { return p.begin(name, help, "counter") }

// Gauge begins a family of values that rise and fall.
func (p *Page) Gauge(name, help string) Family { return p.begin(name, help, "gauge") }

// Histogram begins a family of histograms, in seconds.
func (p *Page) Histogram(name, help string) Family { return p.begin(name, help, "histogram") }

func (p *Page) begin(name, help, kind string) Family {
	fmt.Fprintf(&p.text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	return Family{p, name}
}

// Int adds a counter's or a gauge's value.
func (f Family) Int(value int64, labels ...string) { f.line("", labels, strconv.FormatInt(value, 10)) }

// Histogram adds a histogram.
func (f Family) Histogram(h *Histogram, labels ...string) {
	var count int64
	for i := range h.counts {
		bound := "+Inf"
		if i < len(bounds) {
			bound = seconds(bounds[i])
		}
		count += h.counts[i].Load()
		f.line("_bucket", append(slices.Clip(labels), "le", bound), strconv.FormatInt(count, 10))
	}
	f.line("_sum", labels, seconds(time.Duration(h.sum.Load())))
	f.line("_count", labels, strconv.FormatInt(count, 10))
}

func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'g', -1, 64) }

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (f Family) line(suffix string, labels []string, value string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+escaper.Replace(pair[1])+`"`)
	}
	if pairs != nil {
		suffix += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintf(&f.page.text, "%s%s %s\n", f.name, suffix, value)
}
