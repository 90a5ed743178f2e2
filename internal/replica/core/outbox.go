package core

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
)

// maxBatchesInFlight is how many small batches a follower has on their way.
// Later records gather into one meanwhile.
const maxBatchesInFlight = 16

// minOverlapBytes of records are worth a sync of their own while the Machine is
// still busy. Fewer wait for it: the clients that it is answering will add to them.
const minOverlapBytes = 16 << 10

// outbox holds this boot's batches until they are applied. A proposal can
// vanish without a trace, so they are resent whenever that may have happened.
type outbox struct {
	boot    Boot
	seq     uint64 // the last one given out
	batches []pending
	sent    int // how many of batches the current leader has been sent

	resendAt time.Time
	patience time.Duration
}

type pending struct {
	batch
	done func(error) // of a reconfiguration
}

func (n *Node) newBoot(boot Boot) {
	n.outbox.abandon(ErrStaleBoot)
	n.outbox = outbox{boot: boot}
	n.state.Boot = uint64(boot)
	n.Queue.restart(boot)
	n.addBatch(batchRecords, nil, nil)
}

func (o *outbox) abandon(err error) {
	for _, p := range o.batches {
		if p.done != nil {
			p.done(err)
		}
	}
	o.batches, o.sent = nil, 0
}

func (n *Node) addBatch(kind batchKind, data []byte, done func(error)) {
	o := &n.outbox
	if len(o.batches) == 0 {
		n.expectProgress(n.timeout)
	}
	o.seq++
	o.batches = append(o.batches, pending{batch{kind, n.id, place{o.boot, o.seq}, data}, done})
}

func (n *Node) expectProgress(within time.Duration) {
	n.outbox.patience, n.outbox.resendAt = within, n.now.Add(within)
}

// sendBatches passes what the leader has not had to it, which may be this member.
func (n *Node) sendBatches() {
	o := &n.outbox
	if n.leading != nil {
		n.leading.company.awaited = false
	}
	// A boot that is not on disk could be used again after a crash.
	if n.lead == raft.None || n.leaving || Boot(n.disk.durable.Boot) != o.boot || n.roster.seat(n.id) == nil {
		return
	}
	leave := 1
	if n.wantsRecords() {
		leave = 0
	}
	count := n.Queue.take(leave, func(records []byte) { n.addBatch(batchRecords, records, nil) })
	for ; o.sent < len(o.batches); o.sent, count = o.sent+1, 0 {
		n.sendToLeader(message{kind: kindBatch, a: o.batches[0].Seq, b: uint64(count), batch: o.batches[o.sent].batch})
	}
}

// wantsRecords reports whether the queue's newest batch should stop growing, and leave.
func (n *Node) wantsRecords() bool {
	queued, l := n.Queue.waiting(0), n.leading
	if l != nil && n.state.Commit < n.last {
		l.company.overlap(l.gathered.plus(queued).records)
	}
	switch {
	case l == nil && len(n.outbox.batches) >= maxBatchesInFlight, l != nil && !n.diskIdle():
		return false
	case l != nil:
		if n.applied == n.last {
			l.company.land(n.now, l.gathered.plus(queued).records)
		}
		queued = n.Queue.waiting(l.company.expected - l.gathered.records)
		if l.company.await(n.now, l.gathered.plus(queued)); l.company.awaited {
			return false
		}
	}
	return !n.applying.busy && len(n.applying.tasks) == 0 || queued.bytes >= minOverlapBytes
}

func (n *Node) resendIfStuck() {
	if o := &n.outbox; len(o.batches) > 0 && !n.now.Before(o.resendAt) {
		o.sent = 0
		n.expectProgress(min(2*o.patience, 8*n.timeout))
	}
}

func (n *Node) batchesApplied(seq uint64, conflicts []uint64) {
	o, count := &n.outbox, 0
	for ; count < len(o.batches) && o.batches[count].Seq <= seq; count++ {
		switch p := o.batches[count]; {
		case p.done == nil:
			n.Queue.release(p.data)
		case slices.Contains(conflicts, p.Seq):
			p.done(ErrBadVersion)
		default:
			p.done(nil)
		}
	}
	if count > 0 {
		o.batches, o.sent = dropFirst(o.batches, count), max(o.sent-count, 0)
		n.expectProgress(n.timeout)
	}
}
