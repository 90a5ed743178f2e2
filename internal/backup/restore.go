package backup

import (
	"errors"
	"fmt"
	"time"
)

const (
	// zxidsPerMicrosecond is more changes than a cluster can average. Twice as many
	// would take zxids past 2^53, where JSON readers round them, in 2041.
	zxidsPerMicrosecond = 2
	// clockSlack is how far two machines' clocks may differ before that looks like a fault.
	clockSlack = time.Minute
)

// ErrClock reports that the clock cannot be trusted to give a zxid.
var ErrClock = errors.New("the clock gives no safe zxid")

// NextZxid returns the zxid for a cluster that is restored from the backup now.
//
// The backup cannot say which zxids were used after it, by its own cluster or by
// one restored from it before. So the result is a reading of the clock, on a
// scale that outruns them all.
func (h Header) NextZxid(now time.Time) (int64, error) {
	zxid := zxidAt(now)
	if now.Before(h.Taken.Add(-clockSlack)) {
		return 0, fmt.Errorf("%w: it says %s, and the backup was taken later, at %s", ErrClock, now.UTC().Format(time.RFC3339), h.Taken.UTC().Format(time.RFC3339))
	}
	if h.Zxid >= min(zxid, zxidAt(h.Taken.Add(clockSlack))) {
		return 0, fmt.Errorf("%w: the backup's own, %#x, is ahead of it", ErrClock, h.Zxid)
	}
	return zxid, nil
}

func zxidAt(t time.Time) int64 { return t.UnixMicro() * zxidsPerMicrosecond }
