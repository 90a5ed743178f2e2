package report

import (
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 760
	plotLeft   = 250
	plotRight  = chartWidth - 60
	lineHeight = 22
)

// WriteChart draws, as SVG, a bar for each row that says how many times better
// the subject is, with a mark at its target. The scale is logarithmic, and bars
// start at 1x, so one that points left is a loss.
func (r *Report) WriteChart(w io.Writer) error {
	var tables []Table
	low, high := 0.0, 1.0 // the scale's ends, as powers of two
	for _, t := range r.Tables {
		drawn := *t
		drawn.Rows = slices.DeleteFunc(slices.Clone(t.Rows), func(row Row) bool { return row.Ratio() == 0 || row.Target.Growth > 0 })
		for _, row := range drawn.Rows {
			low = min(low, math.Floor(math.Log2(row.Ratio())))
			high = max(high, math.Ceil(math.Log2(max(row.Ratio(), row.Target.Better))))
		}
		if len(drawn.Rows) > 0 {
			tables = append(tables, drawn)
		}
	}
	if len(tables) == 0 {
		return errors.New("there is nothing to chart: no row compares two servers")
	}
	x := func(ratio float64) float64 {
		return plotLeft + (math.Log2(ratio)-low)/(high-low)*(plotRight-plotLeft)
	}

	var svg strings.Builder
	label := func(x float64, y int, attributes, text string) {
		fmt.Fprintf(&svg, "<text x=\"%.1f\" y=\"%d\" %s>%s</text>\n", x, y+15, attributes, html.EscapeString(text))
	}
	line := func(x float64, top, bottom int, attributes string) {
		fmt.Fprintf(&svg, "<path d=\"M%.1f %dV%d\" %s/>\n", x, top, bottom, attributes)
	}
	y := 8
	for _, t := range tables {
		label(12, y, `font-weight="bold"`, fmt.Sprintf("%s: %s against %s", t.Title, t.Subject, t.Baseline))
		y += lineHeight + 4
		bottom := y + len(t.Rows)*lineHeight
		for power := low; power <= high; power++ {
			ratio := math.Exp2(power)
			line(x(ratio), y, bottom, `stroke="#d8dee4"`)
			label(x(ratio), bottom, `text-anchor="middle" fill="#59636e"`, times(ratio))
		}
		for _, row := range t.Rows {
			left, right := x(min(row.Ratio(), 1)), x(max(row.Ratio(), 1))
			label(plotLeft-10, y, `text-anchor="end"`, row.Name)
			fmt.Fprintf(&svg, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"14\" fill=\"#4c8fd6\"/>\n", left, y+4, right-left)
			if row.Target.Better > 0 {
				line(x(row.Target.Better), y+1, y+lineHeight-1, `stroke="#1f2328" stroke-width="2"`)
				right = max(right, x(row.Target.Better))
			}
			label(right+6, y, `font-weight="bold"`, times(row.Ratio()))
			y += lineHeight
		}
		y += 3 * lineHeight / 2
	}
	label(12, y, `fill="#59636e"`, "Times better, on a logarithmic scale. A black mark is the target.")

	const frame = `<svg xmlns="http://www.w3.org/2000/svg" version="1.1" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`
	_, err := fmt.Fprintf(w, frame, chartWidth, y+lineHeight+8, svg.String())
	return err
}
