package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGarbageIsASmallShareOfTheTreeAndALargeOneOfTheRest(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, tree int64
		percent    int
	}{{0, 0, 600}, {24 * mib, 0, 100}, {96 * mib, 96 * mib, 25}, {1000 * mib, 1100 * mib, 12}, {1000 * mib, 500 * mib, 43}, {1000 * mib, 0, 75}} {
		require.Equal(t, c.percent, percentFor(c.live, c.tree), c)
	}
}
