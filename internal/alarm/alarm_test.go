package alarm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/roost/roost/internal/alarm"
)

func TestAnAlarmRingsForItsLatestSettingAndNeverEarly(t *testing.T) {
	defer goleak.VerifyNone(t)
	rang := make(chan time.Time)
	a, err := alarm.New(func() { rang <- time.Now() })
	require.NoError(t, err)
	for _, d := range []time.Duration{-time.Second, 0, 100 * time.Microsecond, 5 * time.Millisecond} {
		a.Set(time.Hour)
		due := time.Now().Add(d)
		a.Set(d)
		require.False(t, (<-rang).Before(due), "set for %v", d)
	}
	a.Close()
}

// BenchmarkWait100µs takes over a millisecond with a plain time.Timer.
func BenchmarkWait100µs(b *testing.B) {
	rang := make(chan struct{})
	a, err := alarm.New(func() { rang <- struct{}{} })
	require.NoError(b, err)
	defer a.Close()
	for b.Loop() {
		a.Set(100 * time.Microsecond)
		<-rang
	}
}
