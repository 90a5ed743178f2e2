package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go's collector lets the heap double between collections. That wastes hundreds
// of megabytes over a large tree, and runs far too often over a small one. The
// server allows garbage of garbagePercent of what is live, but at least
// garbageFloor bytes.
const (
	garbagePercent = 12
	garbageFloor   = 24 << 20
)

// paceCollector applies that rule from now on, unless GOGC is set.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		repace(100)
	}
}

func repace(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Setting the percentage stops the world, so small changes are not worth it.
	if want := percentFor(live[0].Value.Uint64()); max(want-percent, percent-want) > percent/8 {
		percent = want
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new([64]byte), repace, percent) // runs after the next collection
}

func percentFor(live uint64) int {
	const smallest = 4 << 20 // the runtime takes any heap to be at least this
	return max(garbagePercent, int(100*garbageFloor/max(live, smallest)))
}
