package lock

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// curatorKey is the text by which a Curator lock of the given kind sorts a name.
func curatorKey(kind marker, name string) string {
	known := []marker{readMarker, writeMarker}
	if kind == mutexMarker {
		known = []marker{mutexMarker}
	}
	for _, m := range known {
		if i := strings.LastIndex(name, m.text); i >= 0 {
			name = name[i+len(m.text):]
		}
	}
	return name
}

func TestARankFitsOnlyIfCuratorSeesTheOrderOfArrival(t *testing.T) {
	kinds := rapid.SampledFrom([]marker{mutexMarker, writeMarker, readMarker})
	rapid.Check(t, func(t *rapid.T) {
		ours, theirs := kinds.Draw(t, "ours"), kinds.Draw(t, "theirs")
		r := rank(rapid.Int32Range(-1, 12).Draw(t, "rank"))
		n := rapid.SliceOfNDistinct(rapid.Int32Range(0, 12), 2, 2, rapid.ID).Draw(t, "sequences")
		own, ok := parsePlace(fmt.Sprintf("%s%010d", r.prefix(strings.Repeat("a", 36), ours), n[0]))
		require.True(t, ok)
		require.Equal(t, ours.mode, own.mode)
		require.Equal(t, ours.mode == Exclusive, strings.Contains(own.name, writeMarker.text), "what Curator's readers wait for")
		other, _ := parsePlace(fmt.Sprintf("_c_5f0c1b9e-7d3a-4c55-9a10-3b2e8d6f4a71-%s%010d", theirs.text, n[1]))

		seenFirst := curatorKey(theirs, own.name) < curatorKey(theirs, other.name)
		if r < rank(n[0]) {
			require.Equal(t, seenFirst == (n[0] < n[1]), r.fits(own, ours, []place{own, other}))
		} else {
			require.False(t, r.fits(own, ours, []place{own}), "a rank from before the path was made again")
		}
	})
}

func TestOurOwnAndGoZooKeepersContendersNeverCostAPlace(t *testing.T) {
	kinds := []marker{mutexMarker, writeMarker, readMarker}
	earlier := []place{{name: "_c_" + strings.Repeat("b", 32) + "-lock-0000000000"}, {name: "b__lock__0000000000"}}
	for _, m := range kinds {
		earlier = append(earlier, place{name: frontRank.prefix(strings.Repeat("b", 36), m) + "0000000000"})
	}
	for _, m := range kinds {
		require.True(t, frontRank.fits(place{sequence: 1}, m, earlier), m.text)
	}
}
