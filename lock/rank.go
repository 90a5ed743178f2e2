package lock

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// One name has to put our contender in its place for every other client:
//
//	RANK-ID__WRIT__RANK-__lock__N
//	RANK-ID__READ__RANK-__lock__N
//
// kazoo knows only names that end in __lock__N, and go-zookeeper takes N from the
// same spot. Curator sorts by text: its read/write lock by what follows its own
// markers, and its mutex, which finds no "lock-", by the whole name. Both meet
// RANK, so to them our node stands just behind the sequence number RANK.
//
// The rank is chosen before N is known, so a contender checks afterwards that it
// has put nobody on the wrong side of itself, and otherwise joins the queue again.
type rank int32

// frontRank stands before every sequence number. It is right unless one of
// Curator's contenders came earlier.
const frontRank rank = -1

var errMisranked = errors.New("another client would misjudge our place in the queue")

// prefix returns a contender's name, up to its sequence number.
func (r rank) prefix(id string, mode Mode) string {
	text, kind := "0-", writeMarker
	if r != frontRank {
		text = fmt.Sprintf("%010d-", r)
	}
	if mode == Shared {
		kind = readMarker
	}
	return text + id + kind + text + kazooMarker
}

// rankBehind returns the rank that follows all of places.
func rankBehind(places []place) rank {
	r := frontRank
	for _, p := range places {
		r = max(r, rank(p.sequence))
	}
	return r
}

// goZooKeeperName has no dashes in its id, unlike Curator's.
var goZooKeeperName = regexp.MustCompile(`^_c_[0-9a-f]{32}-`)

// heedsRanks reports whether p's owner may be Curator.
func (p place) heedsRanks() bool {
	return !strings.Contains(p.name, kazooMarker) && !strings.Contains(p.name, kazooReadMarker) && !goZooKeeperName.MatchString(p.name)
}

// fits reports whether Curator sees own where it stands. A later contender that it
// put first would hold the lock along with own, and an earlier one that it put
// behind would wait for own while own waits for it.
func (r rank) fits(own place, places []place) bool {
	if own.overflowed() {
		return true // Curator has no order left to keep
	}
	return r < rank(own.sequence) && !slices.ContainsFunc(places, func(p place) bool {
		return rank(p.sequence) > r && p.sequence < own.sequence && p.heedsRanks()
	})
}
