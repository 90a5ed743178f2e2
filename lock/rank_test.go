package lock

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// curatorKey is the text by which a Curator lock of the given kind sorts a name.
func curatorKey(kind, name string) string {
	known := []string{readMarker, writeMarker}
	if kind == mutexMarker {
		known = []string{mutexMarker}
	}
	for _, marker := range known {
		if i := strings.LastIndex(name, marker); i >= 0 {
			name = name[i+len(marker):]
		}
	}
	return name
}

func TestARankFitsOnlyIfCuratorSeesTheOrderOfArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours := rapid.SampledFrom([]Mode{Exclusive, Shared}).Draw(t, "ours")
		theirs := rapid.SampledFrom([]string{mutexMarker, writeMarker, readMarker}).Draw(t, "theirs")
		r := rank(rapid.Int32Range(-1, 12).Draw(t, "rank"))
		n := rapid.SliceOfNDistinct(rapid.Int32Range(0, 12), 2, 2, rapid.ID).Draw(t, "sequences")
		own, ok := parsePlace(fmt.Sprintf("%s%010d", r.prefix("ID", ours), n[0]))
		require.True(t, ok)
		require.Equal(t, ours, own.mode)
		require.Equal(t, ours == Exclusive, strings.Contains(own.name, writeMarker), "what Curator's readers wait for")
		require.Regexp(t, `__lock__\d{10}$`, own.name, "what kazoo waits for")
		require.NotContains(t, own.name, mutexMarker, "go-zookeeper would look for the number there")
		other, _ := parsePlace(fmt.Sprintf("_c_5f0c1b9e-7d3a-4c55-9a10-3b2e8d6f4a71-%s%010d", theirs, n[1]))

		seenFirst := curatorKey(theirs, own.name) < curatorKey(theirs, other.name)
		if r < rank(n[0]) {
			require.Equal(t, seenFirst == (n[0] < n[1]), r.fits(own, []place{own, other}))
		} else {
			require.False(t, r.fits(own, []place{own}), "a rank from before the path was made again")
		}
	})
}

func TestOnlyCuratorsContendersCostAPlace(t *testing.T) {
	var earlier []place
	for _, prefix := range []string{
		"_c_" + strings.Repeat("b", 32) + "-lock-", "b__lock__", "b__rlock__", frontRank.prefix("ID", Exclusive), frontRank.prefix("ID", Shared),
	} {
		earlier = append(earlier, place{name: prefix + "0000000000"})
	}
	require.True(t, frontRank.fits(place{sequence: 1}, earlier))
}
