package lock

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/roost/roost/internal/nodename"
)

// A stance is how a contender's name puts it in its place for other clients:
//
//	RANK-ID__WRIT__RANK-__lock__N   for kazoo
//	RANK-ID__WRIT__RANK-lock-N      for Curator's mutex
//	RANK-ID__WRIT__N                for Curator's read/write lock
//
// A reader has __READ__ for __WRIT__. kazoo sees only names that end its way, and
// go-zookeeper finds N in all three. Curator sorts by the text after its own kind of
// marker, or by the whole name if there is none. Where that is not N it is RANK, and
// the node stands just behind the sequence number RANK.
//
// The rank is chosen before N is known, so a contender checks afterwards that it has
// put nobody on the wrong side of itself. If it has, it joins the queue again with the
// ending of the Curator lock that it met, which cannot misjudge it twice. kazoo loses
// nothing by that: it ignores Curator, so the two cannot share a path anyway.
type stance struct {
	rank   int32
	ending ending
}

type ending int

const (
	forKazoo ending = iota
	forCuratorMutex
	forCuratorReadWrite
)

// firstStance ranks before every sequence number. It suits every client, unless one
// of Curator's contenders came earlier.
var firstStance = stance{-1, forKazoo}

var errMisranked = errors.New("another client would misjudge our place in the queue")

// prefix returns a contender's name, up to its sequence number.
func (s stance) prefix(id string, mode Mode) string {
	rank, kind := "0-", nodename.WriteMarker
	if s.rank >= 0 {
		rank = fmt.Sprintf("%010d-", s.rank)
	}
	if mode == Shared {
		kind = nodename.ReadMarker
	}
	switch s.ending {
	case forKazoo:
		return rank + id + kind + rank + nodename.KazooMarker
	case forCuratorMutex:
		return rank + id + kind + rank + nodename.MutexMarker
	default:
		return rank + id + kind
	}
}

// stanceBehind returns the stance that follows all of places.
func stanceBehind(places []place) stance {
	s := firstStance
	for _, p := range places {
		if s.rank = max(s.rank, p.sequence); p.curator() != forKazoo {
			s.ending = p.curator()
		}
	}
	return s
}

// bySequence matches our names and go-zookeeper's. Curator's have dashes in the id.
var bySequence = regexp.MustCompile(`^(\d+-[A-Z2-7]{16}__|_c_[0-9a-f]{32}-)`)

// curator returns the ending of the Curator lock that may own p, or forKazoo if its
// owner goes by sequence numbers alone.
func (p place) curator() ending {
	switch {
	case strings.Contains(p.name, nodename.KazooMarker), strings.Contains(p.name, nodename.KazooReadMarker), bySequence.MatchString(p.name):
		return forKazoo
	case strings.Contains(p.name, nodename.MutexMarker):
		return forCuratorMutex
	}
	return forCuratorReadWrite
}

// fits reports whether Curator sees own where it stands. A later contender that it
// put first would hold the lock along with own, and an earlier one that it put
// behind would wait for own while own waits for it.
func (s stance) fits(own place, places []place) bool {
	if own.overflowed() {
		return true // Curator has no order left to keep
	}
	return s.rank < own.sequence && !slices.ContainsFunc(places, func(p place) bool {
		return p.sequence > s.rank && p.sequence < own.sequence && p.curator() != forKazoo && p.curator() != s.ending
	})
}
