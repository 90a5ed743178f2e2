package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGarbageIsAShareOfALargeHeapAndAFloorForASmallOne(t *testing.T) {
	for live, percent := range map[uint64]int{0: 600, 24 << 20: 100, 96 << 20: 25, 10 << 30: 12} {
		require.Equal(t, percent, percentFor(live), live)
	}
}
