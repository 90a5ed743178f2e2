package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// WriteMarkdown writes the medians, as tables that also line up in a terminal.
func (r *Report) WriteMarkdown(w io.Writer) error {
	var text strings.Builder
	for _, line := range r.Setting {
		fmt.Fprintf(&text, "- %s\n", line)
	}
	for _, t := range r.Tables {
		if len(t.Rows) == 0 {
			continue
		}
		fmt.Fprintf(&text, "\n### %s\n\n", t.Title)
		writeColumns(&text, t.Rows, []column{
			{"", func(r *Row) string { return strings.TrimSuffix(r.Name+": "+r.Detail, ": ") }},
			{t.Baseline, func(r *Row) string { return r.Baseline.cell(r.Unit) }},
			{t.Subject, func(r *Row) string { return r.Subject.cell(r.Unit) }},
			{"Ratio", (*Row).ratioCell},
			{"Target", (*Row).targetCell},
			{"Server CPU per op", bothSides(func(s Sample) float64 { return s.ServerCPU })},
			{"Client CPU per op", bothSides(func(s Sample) float64 { return s.ClientCPU })},
			{"p50", bothSides(func(s Sample) float64 { return s.P50 })},
			{"p99", bothSides(func(s Sample) float64 { return s.P99 })},
		})
	}
	_, err := io.WriteString(w, text.String())
	return err
}

type column struct {
	heading string
	cell    func(*Row) string
}

// writeColumns leaves out each column that has nothing in it.
func writeColumns(text *strings.Builder, rows []Row, columns []column) {
	lines := make([]string, 2+len(rows))
	for _, c := range columns {
		cells := []string{c.heading, ""}
		for i := range rows {
			cells = append(cells, strings.ReplaceAll(c.cell(&rows[i]), "|", `\|`))
		}
		if slices.Max(cells[2:]) == "" {
			continue
		}
		width := 3
		for _, cell := range cells {
			width = max(width, utf8.RuneCountInString(cell))
		}
		cells[1] = strings.Repeat("-", width)
		for i, cell := range cells {
			lines[i] += fmt.Sprintf("| %-*s ", width, cell)
		}
	}
	text.WriteString(strings.Join(lines, "|\n") + "|\n")
}

func (s Series) cell(unit Unit) string {
	switch {
	case len(s.Samples) == 0:
		return s.Note
	case s.Note != "":
		return unit.Format(s.Median().Value) + " (" + s.Note + ")"
	}
	return unit.Format(s.Median().Value)
}

func (r *Row) ratioCell() string {
	if r.Ratio() == 0 {
		return ""
	}
	return r.ratioText(r.Ratio())
}

func (r *Row) ratioText(ratio float64) string {
	if r.Unit == PerSecond || r.Target.Growth > 0 {
		return times(ratio)
	}
	return times(ratio) + " less"
}

func (r *Row) targetCell() string {
	met, known := r.Met()
	verdict := ", **missed**"
	if met {
		verdict = ", met"
	}
	switch {
	case !known:
		return ""
	case r.Target.Limit > 0:
		return "at most " + r.Unit.Format(r.Target.Limit) + verdict
	case r.Target.Growth > 0:
		return "at most " + times(r.Target.Growth) + verdict
	}
	return r.ratioText(r.Target.Better) + verdict
}

// bothSides shows a time as "baseline / subject".
func bothSides(field func(Sample) float64) func(*Row) string {
	return func(r *Row) string {
		var sides []string
		for _, side := range []Series{r.Baseline, r.Subject} {
			if value := field(side.Median()); value > 0 {
				sides = append(sides, Seconds.Format(value))
			}
		}
		return strings.Join(sides, " / ")
	}
}
