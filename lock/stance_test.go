package lock

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/roost/roost/internal/nodename"
)

// curatorKey is the text by which a Curator lock of the given kind sorts a name.
func curatorKey(kind, name string) string {
	known := []string{nodename.ReadMarker, nodename.WriteMarker}
	if kind == nodename.MutexMarker {
		known = []string{nodename.MutexMarker}
	}
	for _, marker := range known {
		if i := strings.LastIndex(name, marker); i >= 0 {
			name = name[i+len(marker):]
		}
	}
	return name
}

const id = "ABCDEFGH234567YZ"

var endings = []ending{forKazoo, forCuratorMutex, forCuratorReadWrite}

const curatorID = "_c_5f0c1b9e-7d3a-4c55-9a10-3b2e8d6f4a71-"

func TestARankFitsOnlyIfCuratorSeesTheOrderOfArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours := rapid.SampledFrom([]Mode{Exclusive, Shared}).Draw(t, "ours")
		theirs := rapid.SampledFrom([]string{nodename.MutexMarker, nodename.WriteMarker, nodename.ReadMarker}).Draw(t, "theirs")
		s := stance{rapid.Int32Range(-1, 12).Draw(t, "rank"), rapid.SampledFrom(endings).Draw(t, "ending")}
		n := rapid.SliceOfNDistinct(rapid.Int32Range(0, 12), 2, 2, rapid.ID).Draw(t, "sequences")
		own, ok := parsePlace(fmt.Sprintf("%s%010d", s.prefix(id, ours), n[0]))
		require.True(t, ok)
		require.Equal(t, ours, own.mode)
		require.Equal(t, ours == Exclusive, strings.Contains(own.name, nodename.WriteMarker), "what Curator's readers wait for")
		require.Equal(t, s.ending == forKazoo, strings.HasSuffix(own.name, fmt.Sprintf("__lock__%010d", n[0])), "what kazoo waits for")
		other, _ := parsePlace(fmt.Sprintf("%s%s%010d", curatorID, theirs, n[1]))

		seenFirst := curatorKey(theirs, own.name) < curatorKey(theirs, other.name)
		if s.rank < n[0] {
			require.Equal(t, seenFirst == (n[0] < n[1]), s.fits(own, []place{own, other}))
		} else {
			require.False(t, s.fits(own, []place{own}), "a rank from before the path was made again")
		}
	})
}

func TestOnlyCuratorsContendersCostAPlace(t *testing.T) {
	earlier := []place{{name: "_c_" + strings.Repeat("b", 32) + "-lock-0000000000"}, {name: "b__lock__0000000000"}, {name: "b__rlock__0000000000"}}
	for _, e := range endings {
		earlier = append(earlier, place{name: stance{-1, e}.prefix(id, Shared) + "0000000000"})
	}
	require.True(t, firstStance.fits(place{sequence: 1}, earlier))
}

// Otherwise a slow client could lose the race to a busy Curator for ever.
func TestTheSecondTryFitsHoweverManyCameMeanwhile(t *testing.T) {
	for _, kind := range []string{nodename.MutexMarker, nodename.WriteMarker, nodename.ReadMarker} {
		var queue []place
		for i := range int32(5) {
			queue = append(queue, place{name: fmt.Sprintf("%s%s%010d", curatorID, kind, i), sequence: i})
		}
		require.False(t, firstStance.fits(place{sequence: 5}, queue))
		require.True(t, stanceBehind(queue[:1]).fits(place{sequence: 5}, queue), kind)
	}
}
