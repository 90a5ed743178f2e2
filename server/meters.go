package server

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/metrics"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wire"
)

// meters are the numbers that only WriteMetrics needs. A request touches none of
// them: its connection adds to them once a burst, and reads no clock for that.
type meters struct {
	requests [len(operations)]atomic.Int64
	latency  [len(operations)]metrics.Histogram
	fsync    metrics.Histogram
	limits   [len(limitNames)]atomic.Int64

	expired, faults, failedHandshakes, leaderChanges atomic.Int64

	ledTerm uint64 // noteLeader's own: the last term that had a leader
}

// operations names the requests. Variants of one share its name.
var operations = [...]struct {
	name string
	ops  []wire.Op
}{
	{"other", nil},
	{"connect", []wire.Op{opConnect}},
	{"close", []wire.Op{wire.OpCloseSession}},
	{"ping", []wire.Op{wire.OpPing}},
	{"auth", []wire.Op{wire.OpAuth, wire.OpSASL, wire.OpWhoAmI}},
	{"create", []wire.Op{wire.OpCreate, wire.OpCreate2, wire.OpCreateContainer, wire.OpCreateTTL}},
	{"delete", []wire.Op{wire.OpDelete}},
	{"exists", []wire.Op{wire.OpExists}},
	{"getData", []wire.Op{wire.OpGetData}},
	{"setData", []wire.Op{wire.OpSetData}},
	{"getACL", []wire.Op{wire.OpGetACL}},
	{"setACL", []wire.Op{wire.OpSetACL}},
	{"getChildren", []wire.Op{wire.OpGetChildren, wire.OpGetChildren2}},
	{"getEphemerals", []wire.Op{wire.OpGetEphemerals}},
	{"getAllChildrenNumber", []wire.Op{wire.OpGetAllChildrenNumber}},
	{"sync", []wire.Op{wire.OpSync}},
	{"multi", []wire.Op{wire.OpMulti}},
	{"multiRead", []wire.Op{wire.OpMultiRead}},
	{"watches", []wire.Op{wire.OpSetWatches, wire.OpSetWatches2, wire.OpAddWatch, wire.OpCheckWatches, wire.OpRemoveWatches}},
	{"reconfig", []wire.Op{wire.OpReconfig}},
}

// opConnect stands for the handshake, which has no number of its own.
const opConnect wire.Op = 0

var operationIndexes = func() (indexes [256]uint8) {
	for i, operation := range operations {
		for _, op := range operation.ops {
			indexes[uint8(op)] = uint8(i)
		}
	}
	return indexes
}()

// operationOf returns an index of operations.
func operationOf(op wire.Op) uint8 {
	if op != wire.Op(int8(op)) {
		return 0
	}
	return operationIndexes[uint8(op)]
}

// tally counts a connection's requests until the end of their burst.
type tally struct {
	counts [len(operations)]uint32
	used   uint32 // a bit for each count that is not 0
}

func (t *tally) count(op wire.Op) {
	i := operationOf(op)
	t.counts[i]++
	t.used |= 1 << i
}

func (t *tally) moveTo(m *meters) {
	for ; t.used != 0; t.used &= t.used - 1 {
		i := bits.TrailingZeros32(t.used)
		m.requests[i].Add(int64(t.counts[i]))
		t.counts[i] = 0
	}
}

// timeBurst has the last request of a burst timed, unless an earlier one still is.
// The caller holds mu, and is about to flush.
func (c *conn) timeBurst() {
	if c.timed.arrived != 0 {
		return
	}
	if c.timed = c.latest; c.out.queued == nil && c.isIdle() { // its reply went early
		c.stopTiming(c.srv.now())
	}
}

// stopTiming is called under mu as output leaves. That holds the timed request's
// reply once all that was admitted up to it has finished.
func (c *conn) stopTiming(now time.Duration) {
	if t := &c.timed; t.arrived != 0 && c.finished.Load() >= t.admitted {
		c.srv.meters.latency[operationOf(t.op)].Observe(now - t.arrived)
		t.arrived = 0
	}
}

// limit is a bound that a client can run into.
type limit int

const (
	limitConnections limit = iota
	limitConnectionsPerAddress
	limitRequestSize
	limitReplySize
	limitWatches
	limitUnreadOutput
	limitBuffers
	limitIdentities
	limitQuota
	limitLeases
)

var limitNames = [...]string{
	limitConnections: "connections", limitConnectionsPerAddress: "connections_per_address", limitRequestSize: "request_size",
	limitReplySize: "reply_size", limitWatches: "watches", limitUnreadOutput: "unread_output", limitIdentities: "identities",
	limitBuffers: "buffers", limitQuota: "quota", limitLeases: "leases",
}

func (m *meters) hit(l limit) { m.limits[l].Add(1) }

// noteLeader counts the terms that have had a leader, but for the first.
func (m *meters) noteLeader(status *replica.Status) {
	if status.HasLeader && status.Term != m.ledTerm {
		if m.ledTerm != 0 {
			m.leaderChanges.Add(1)
		}
		m.ledTerm = status.Term
	}
}

// timedDisk times the log's syncs. Only the log writes to files that it has not
// just created.
type timedDisk struct {
	wal.FS
	syncs *metrics.Histogram
}

func (d timedDisk) Open(path string) (wal.File, error) {
	f, err := d.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return timedFile{f, d.syncs}, nil
}

type timedFile struct {
	wal.File
	syncs *metrics.Histogram
}

func (f timedFile) Sync() error {
	began := time.Now()
	err := f.File.Sync()
	f.syncs.Observe(time.Since(began))
	return err
}
