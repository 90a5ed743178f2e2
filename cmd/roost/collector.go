package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"

	"github.com/roost/roost/internal/host"
)

// Go's collector lets the heap double between collections. That wastes hundreds
// of megabytes over a large tree, which is cheap to scan, and runs far too often
// over a small one. The server allows garbage of treePercent of the tree and
// otherPercent of whatever else is live, but at least garbageFloor bytes.
const (
	treePercent  = 12
	otherPercent = 75
	garbageFloor = 24 << 20
	// nodeBytes is about what a node takes beside its name and data.
	nodeBytes = 144
)

// pacer applies that rule after each collection.
type pacer struct {
	host atomic.Pointer[host.Host] // nil while the tree is loading
}

// paceCollector starts a pacer, unless GOGC is set.
func paceCollector() *pacer {
	p := new(pacer)
	if os.Getenv("GOGC") == "" {
		p.repace(100)
	}
	return p
}

func (p *pacer) follow(h host.Host) { p.host.Store(&h) }

func (p *pacer) repace(percent int) {
	var tree int64
	if h := p.host.Load(); h != nil {
		nodes, bytes := (*h).Size()
		tree = bytes + nodeBytes*int64(nodes)
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Setting the percentage stops the world, so small changes are not worth it.
	if want := percentFor(int64(live[0].Value.Uint64()), tree); max(want-percent, percent-want) > percent/8 {
		percent = want
		debug.SetGCPercent(percent)
	}
	// This runs after the next collection. Size may wait for a lock, which a cleanup must not.
	runtime.AddCleanup(new([64]byte), func(percent int) { go p.repace(percent) }, percent)
}

func percentFor(live, tree int64) int {
	const smallest = 4 << 20 // the runtime takes any heap to be at least this
	tree = min(tree, live)
	return int(max(treePercent*tree+otherPercent*(live-tree), 100*garbageFloor) / max(live, smallest))
}
