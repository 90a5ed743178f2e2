package report

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func series(values ...float64) Series {
	var s Series
	for _, v := range values {
		s.Add(v)
	}
	return s
}

func example() *Report {
	return &Report{Version: Version, Setting: []string{"a machine"}, Tables: []*Table{
		{Title: "Empty"},
		{Title: "Mixed", Baseline: "old", Subject: "<new>", Rows: []Row{
			{
				Name: "Reads", Detail: "a|b", Unit: PerSecond, Target: Target{Better: 8},
				Baseline: Series{Samples: []Sample{{Value: 1000, P99: 0.002}}},
				Subject:  Series{Samples: []Sample{{Value: 4000, P99: 9e-6}, {Value: 1, P99: 5e-6}, {Value: 9e6, P99: 1}}},
			},
			{Name: "Memory", Unit: Bytes, Baseline: series(6e6), Subject: series(2e6, 4e6), Target: Target{Better: 2}},
			{Name: "Growth", Unit: Seconds, Baseline: series(1), Subject: series(13), Target: Target{Growth: 12}},
			{Name: "Pause", Unit: Seconds, Subject: Series{Samples: []Sample{{Value: 0.05}}, Note: "once"}, Target: Target{Limit: 0.1}},
			{Name: "Alone", Unit: PerSecond, Subject: series(999.7), Target: Target{Better: 2}},
		}},
	}}
}

func TestMarkdownGivesMediansRatiosAndVerdicts(t *testing.T) {
	var text strings.Builder
	require.NoError(t, example().WriteMarkdown(&text))
	require.Equal(t, `- a machine

### Mixed

|             | old  | <new>        | Ratio   | Target                  | p99         |
| ----------- | ---- | ------------ | ------- | ----------------------- | ----------- |
| Reads: a\|b | 1k   | 4k           | 4x      | 8x, **missed**          | 2 ms / 9 µs |
| Memory      | 6 MB | 3 MB         | 2x less | 2x less, met            |             |
| Growth      | 1 s  | 13 s         | 13x     | at most 12x, **missed** |             |
| Pause       |      | 50 ms (once) |         | at most 100 ms, met     |             |
| Alone       |      | 1k           |         |                         |             |
`, text.String())
}

func TestJSONKeepsEverySample(t *testing.T) {
	var text strings.Builder
	require.NoError(t, example().WriteJSON(&text))
	var back Report
	require.NoError(t, json.Unmarshal([]byte(text.String()), &back))
	require.Equal(t, example(), &back)
}

func TestChartDrawsEachRatioToScale(t *testing.T) {
	var text strings.Builder
	require.NoError(t, example().WriteChart(&text))
	var svg struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(text.String()), &svg))
	require.Contains(t, svg.Texts, "Mixed: <new> against old")
	require.Len(t, svg.Rects, 3)
	// The scale ends at the target of 8x, which is three doublings in 450 pixels.
	require.Equal(t, "300.0", svg.Rects[1].Width)
	require.Equal(t, "150.0", svg.Rects[2].Width)

	require.ErrorContains(t, new(Report).WriteChart(&text), "nothing to chart")
}
