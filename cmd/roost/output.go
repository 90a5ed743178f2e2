package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/roost/roost/internal/terminal"
)

// errOutputClosed means that the reader of a pipe has left, as head does.
var errOutputClosed = errors.New("standard output is closed")

// output is a command's standard output, which carries only data, and its
// standard error. Data is buffered until the command ends or calls flush, which
// also reports any failure to write.
type output struct {
	stdout   *bufio.Writer
	stderr   *os.File
	terminal bool // whether stdout is one
	err      error
}

func newOutput(stdout, stderr *os.File) *output {
	return &output{stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr, terminal: isTerminal(stdout)}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// line prints one line, escaped on a terminal.
func (o *output) line(text string) {
	if o.terminal {
		text = terminal.Line(text)
	}
	fmt.Fprintln(o.stdout, text)
}

// data prints a node's data: byte for byte on a pipe, and as whole lines of
// escaped text on a terminal.
func (o *output) data(data []byte) {
	if o.terminal && len(data) > 0 {
		data = []byte(terminal.Text(strings.TrimSuffix(string(data), "\n")) + "\n")
	}
	_, _ = o.stdout.Write(data) // flush reports it
}

// json prints a value as one line of JSON.
func (o *output) json(value any) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	o.err = errors.Join(o.err, encoder.Encode(value))
	fmt.Fprint(o.stdout, terminal.JSON(b.String()))
}

// table prints rows in aligned columns. Cells are always escaped, so that a row
// is one line.
func (o *output) table(rows [][]string) {
	w := tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = terminal.Line(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	_ = w.Flush() // flush reports it
}

// note prints a message on standard error.
func (o *output) note(format string, args ...any) {
	fmt.Fprintln(o.stderr, "roost:", terminal.Line(fmt.Sprintf(format, args...)))
}

// hint is a note that only a person at a terminal needs.
func (o *output) hint(format string, args ...any) {
	if isTerminal(o.stderr) {
		o.note(format, args...)
	}
}

// progress shows a count, through a format with one %d, to a person at a terminal.
func (o *output) progress(format string) *terminal.Progress {
	if !isTerminal(o.stderr) {
		return terminal.ShowProgress(io.Discard, format)
	}
	return terminal.ShowProgress(o.stderr, "roost: "+format)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (o *output) flush() error {
	_ = o.stdout.Flush() // failure reports it
	return o.failure()
}

// failure reports whether any output has been lost so far.
func (o *output) failure() error {
	_, err := o.stdout.Write(nil) // a bufio.Writer keeps its first error
	if errors.Is(err, syscall.EPIPE) {
		return errOutputClosed
	}
	return errors.Join(o.err, err)
}

// list prints a line for each item, or a JSON array.
func (c *call) list(items []string) {
	if c.Bool("json") {
		c.out.json(append([]string{}, items...))
		return
	}
	for _, item := range items {
		c.out.line(item)
	}
}

// listing prints records as JSON, or else rows as a table. If rows has only its
// header, a note takes the table's place.
func (c *call) listing(records any, rows [][]string, ifEmpty string) {
	switch {
	case c.Bool("json"):
		c.out.json(records)
	case len(rows) == 1:
		c.out.note("%s", ifEmpty)
	default:
		c.out.table(rows)
	}
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// hex spells a zxid or a session id as ZooKeeper's tools do.
func hex(id int64) string { return fmt.Sprintf("%#x", uint64(id)) }
