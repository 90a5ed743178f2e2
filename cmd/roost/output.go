package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"text/tabwriter"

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

func (o *output) flush() error {
	err := o.stdout.Flush()
	if errors.Is(err, syscall.EPIPE) {
		return errOutputClosed
	}
	return errors.Join(o.err, err)
}
