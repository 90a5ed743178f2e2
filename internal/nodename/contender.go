package nodename

import (
	"strconv"
	"strings"
)

// A marker comes just before the sequence number in a contender's name.
const (
	KazooMarker     = "__lock__"
	KazooReadMarker = "__rlock__"
	MutexMarker     = "lock-"    // Curator's and go-zookeeper's
	WriteMarker     = "__WRIT__" // Curator's
	ReadMarker      = "__READ__" // Curator's
)

// IsContender reports whether a node of this name holds or waits for the lock at
// its parent.
func IsContender(name string) bool {
	_, _, ok := ParseContender(name)
	return ok
}

// ParseContender is IsContender, and also returns whether the contender is a reader,
// and its sequence number.
func ParseContender(name string) (shared bool, sequence int32, ok bool) {
	const sequenceWidth = 10
	digits := len(name)
	for digits > 0 && name[digits-1] >= '0' && name[digits-1] <= '9' {
		digits--
	}
	shared, ok = parseMarker(name[:digits])
	if !ok && strings.HasSuffix(name[:digits], "-") { // a counter that has wrapped
		digits--
		shared, ok = parseMarker(name[:digits])
	}
	if !ok || len(name)-digits < sequenceWidth {
		return false, 0, false
	}
	number, err := strconv.ParseInt(name[digits:], 10, 32)
	return shared, int32(number), err == nil
}

// parseMarker takes a contender's name up to its sequence number.
func parseMarker(prefix string) (shared, ok bool) {
	switch {
	case strings.HasSuffix(prefix, KazooMarker), strings.HasSuffix(prefix, MutexMarker):
		return strings.Contains(prefix, ReadMarker), true // package lock's readers have both markers
	case strings.HasSuffix(prefix, ReadMarker), strings.HasSuffix(prefix, KazooReadMarker):
		return true, true
	}
	return false, strings.HasSuffix(prefix, WriteMarker)
}
