package lock

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Curator orders a path's children by the text after its own kind of marker, or
// by the whole name if there is none. So its mutex and its read/write lock each
// take the other's nodes for the last in line, and ignore them.
//
// Our names end in one kind's marker, and have a rank where the other kind looks:
//
//	_c_ID-__WRIT__RANK-lock-N
//	RANK-_c_ID-__WRIT__N
//	RANK-_c_ID-__READ__N
//
// To that other kind, a node stands just behind the sequence number RANK. The rank
// is chosen before N is known, so a contender checks afterwards that it has put
// nobody on the wrong side of itself, and otherwise joins the queue again.
type rank int32

// frontRank stands before every sequence number. It is right unless a contender
// of Curator's other kind came earlier.
const frontRank rank = -1

var errMisranked = errors.New("another client would misjudge our place in the queue")

// prefix returns a contender's name, up to its sequence number.
func (r rank) prefix(id string, m marker) string {
	text := "0-"
	if r != frontRank {
		text = fmt.Sprintf("%010d-", r)
	}
	if m == mutexMarker {
		return "_c_" + id + "-" + writeMarker.text + text + m.text
	}
	return text + "_c_" + id + "-" + m.text
}

// rankBehind returns the rank that follows all of places.
func rankBehind(places []place) rank {
	r := frontRank
	for _, p := range places {
		r = max(r, rank(p.sequence))
	}
	return r
}

// bySequence matches our names and go-zookeeper's, whose owners pay no heed to
// ranks. Curator's have dashes in the id.
var bySequence = regexp.MustCompile(`_c_[0-9a-f]{32}`)

// fits reports whether Curator's other kind of lock sees own where it stands. A
// later contender that it put first would hold the lock along with own, and an
// earlier one that it put behind would wait for own while own waits for it.
func (r rank) fits(own place, m marker, places []place) bool {
	if own.overflowed() {
		return true // Curator has no order left to keep
	}
	return r < rank(own.sequence) && !slices.ContainsFunc(places, func(p place) bool {
		if rank(p.sequence) <= r || p.sequence >= own.sequence {
			return false
		}
		otherKind := strings.Contains(p.name, mutexMarker.text)
		if m == mutexMarker {
			otherKind = !otherKind && (strings.Contains(p.name, writeMarker.text) || strings.Contains(p.name, readMarker.text))
		}
		return otherKind && !bySequence.MatchString(p.name)
	})
}
