package lock

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

func TestNamesGiveTheirModeAndSequence(t *testing.T) {
	modes := map[string]Mode{
		"lock-": Exclusive, "__WRIT__": Exclusive, "__lock__": Exclusive, "__WRIT__0-__lock__": Exclusive,
		"__READ__": Shared, "__rlock__": Shared, "__READ__0-__lock__": Shared,
	}
	rapid.Check(t, func(t *rapid.T) {
		m, sequence := rapid.SampledFrom(slices.Sorted(maps.Keys(modes))).Draw(t, "marker"), rapid.Int32().Draw(t, "sequence")
		name := fmt.Sprintf("%s%s%010d", rapid.String().Draw(t, "prefix"), m, sequence)
		got, ok := parsePlace(name)
		require.True(t, ok)
		require.Equal(t, place{name: name, mode: modes[m], sequence: sequence}, got)
	})
	for _, name := range []string{"", "lock-", "lock-7", "0000000001", "item-0000000001", "lock-0000000001.bak", "lock-9999999999"} {
		_, ok := parsePlace(name)
		require.False(t, ok, name)
	}
}

func FuzzParsePlace(f *testing.F) {
	f.Add("_c_1-lock--000000001")
	f.Fuzz(func(t *testing.T, name string) {
		if p, ok := parsePlace(name); ok {
			require.Contains(t, name, strings.TrimPrefix(fmt.Sprint(p.sequence), "-"))
		}
	})
}

// Whatever the counter starts at and the order of the list, those with no
// blocker are a first writer or the readers before it, and others watch the
// nearest one in their way.
func TestOnlyTheHeadOfTheQueueIsGranted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SampledFrom([]int32{0, math.MaxInt32 - 3, -3}).Draw(t, "first")
		var arrived []place
		for i, mode := range rapid.SliceOf(rapid.SampledFrom([]Mode{Exclusive, Shared})).Draw(t, "modes") {
			arrived = append(arrived, place{mode: mode, sequence: first + int32(i)})
		}
		listed := rapid.Permutation(arrived).Draw(t, "listed")
		var lastWriter *place
		for i, own := range arrived {
			want := lastWriter
			if own.mode == Exclusive {
				if lastWriter = &arrived[i]; i > 0 {
					want = &arrived[i-1]
				}
			}
			got, ahead := blocker(listed, own)
			require.Equal(t, want, got)
			require.Equal(t, i, ahead)
		}
	})
}

// czxids is a parent whose children have the given czxids.
type czxids struct {
	client.Tree
	of map[string]int64
}

func (c czxids) Children(context.Context, string) ([]string, znode.Stat, error) {
	return slices.Collect(maps.Keys(c.of)), znode.Stat{}, nil
}

func (c czxids) Exists(_ context.Context, path string) (bool, znode.Stat, error) {
	return true, znode.Stat{Czxid: c.of[path[1:]]}, nil
}

func TestOrderHoldsWhenTheCounterSticks(t *testing.T) {
	places, err := listPlaces(t.Context(), czxids{of: map[string]int64{
		"d-lock-2147483646": 1, "c-lock-2147483647": 2, "b-lock--2147483648": 3, "a-lock-2147483647": 4,
	}}, "/")
	require.NoError(t, err)
	slices.SortFunc(places, place.compare)
	var order string
	for _, p := range places {
		order += p.name[:1]
	}
	require.Equal(t, "dcba", order)
}
