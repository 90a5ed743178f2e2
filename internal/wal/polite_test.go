package wal

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASnapshotRestsOnlyWhileItIsAheadOfAGrowingLog(t *testing.T) {
	p := politeWriter{log: new(Log)}
	for i, step := range []struct {
		logged int64
		rests  bool
	}{{0, false}, {10, true}, {0, false}, {500, false}, {10, false}, {10, true}} {
		p.log.appended.Add(step.logged)
		require.Equal(t, step.rests, p.rest(100, time.Millisecond) > 0, "step %d", i)
	}
}
