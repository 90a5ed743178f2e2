package main

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/registry"
)

func manyInstances(n int) (all []*registry.Instance) {
	for i := range n {
		all = append(all, &registry.Instance{ID: fmt.Sprint("i", i), Address: "h", Port: 80, Weight: 1, Health: registry.Up})
	}
	return all
}

func TestOnlyTheInstancesThatChangedArePrinted(t *testing.T) {
	all, drained := manyInstances(5), manyInstances(3)[2]
	drained.Drained = true
	changes := func(before, after []*registry.Instance) string {
		var text strings.Builder
		c := &call{out: &output{stdout: bufio.NewWriter(&text)}}
		printInstanceChanges(c, before, after)
		require.NoError(t, c.out.flush())
		return text.String()
	}
	require.Empty(t, changes(all, all))
	require.Empty(t, changes(all, manyInstances(5)))
	require.Equal(t, "+ i4 h:80 UP\n", changes(all[:4], all))
	require.Equal(t, "- i0 h:80\n", changes(all, all[1:]))
	require.Equal(t, "~ i2 h:80 OUT_OF_SERVICE\n- i1 h:80\n", changes(all, []*registry.Instance{all[0], drained, all[3], all[4]}))
}

func BenchmarkPrintOneChangedInstance(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			before := manyInstances(n)
			after := slices.Delete(slices.Clone(before), n/2, n/2+1)
			c := &call{out: &output{stdout: bufio.NewWriter(io.Discard)}}
			for b.Loop() {
				printInstanceChanges(c, before, after)
			}
		})
	}
}
