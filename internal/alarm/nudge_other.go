//go:build !linux

package alarm

import "time"

// nudge has nothing to do where the runtime's own timers are fine enough.
type nudge struct{}

func newNudge() (nudge, error) { return nudge{}, nil }

func (nudge) after(time.Duration) {}

func (nudge) close() {}
