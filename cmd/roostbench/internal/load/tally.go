package load

import (
	"math"
	"math/bits"
	"time"
)

// Each doubling of latency is split into 1<<precision buckets, so a percentile
// is right to within 1%.
const precision = 6

// Tally counts operations and their latencies. The zero value is empty.
type Tally struct {
	Ops     int64
	Elapsed time.Duration
	buckets [64 << precision]int64
}

// Record counts one operation.
func (t *Tally) Record(latency time.Duration) {
	ns := uint64(max(latency, 0))
	shift := max(bits.Len64(ns)-precision-1, 0)
	t.buckets[shift<<precision+int(ns>>shift)]++
	t.Ops++
}

// Add counts the operations of other too, as having run at the same time.
func (t *Tally) Add(other *Tally) {
	t.Ops += other.Ops
	for i, n := range &other.buckets {
		t.buckets[i] += n
	}
}

// Rate returns operations per second.
func (t *Tally) Rate() float64 { return float64(t.Ops) / t.Elapsed.Seconds() }

// Percentile returns the latency that p percent of the operations stayed within.
func (t *Tally) Percentile(p float64) time.Duration {
	left := int64(math.Ceil(float64(t.Ops) * p / 100))
	for i, n := range &t.buckets {
		if left -= n; left <= 0 && n > 0 {
			shift := max(i>>precision-1, 0)
			return time.Duration((i-shift<<precision)<<shift + 1<<shift/2)
		}
	}
	return 0
}
