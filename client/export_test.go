package client

import (
	"testing"
	"time"
)

// SetRecheckPause is for a test that is not parallel.
func SetRecheckPause(t *testing.T, pause time.Duration) {
	usual := recheckPause
	recheckPause = pause
	t.Cleanup(func() { recheckPause = usual })
}
