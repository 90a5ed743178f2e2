// Package alarm is a timer for waits shorter than a millisecond.
//
// On Linux an idle Go program sleeps in epoll_wait, which counts whole
// milliseconds, so a time.Timer set for 100 µs can take ten times that.
package alarm

import (
	"math"
	"time"
)

// Alarm calls a function when it is due, as time.AfterFunc does.
type Alarm struct {
	timer *time.Timer
	nudge nudge
}

// New returns an Alarm that is not set.
func New(ring func()) (*Alarm, error) {
	n, err := newNudge()
	if err != nil {
		return nil, err
	}
	return &Alarm{time.AfterFunc(math.MaxInt64, ring), n}, nil
}

// Set makes the Alarm due after d, in place of any earlier setting.
func (a *Alarm) Set(d time.Duration) {
	if a.timer.Reset(d); d > 0 && d <= time.Millisecond {
		a.nudge.after(d)
	}
}

// Close frees the Alarm, which must not be Set again. It does not wait for a call that has begun.
func (a *Alarm) Close() {
	a.timer.Stop()
	a.nudge.close()
}
