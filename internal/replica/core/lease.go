package core

import (
	"time"

	"go.etcd.io/raft/v3"

	"github.com/roost/roost/internal/member"
)

// A lease lets a member serve its clients without asking the leader about each one.
//
//  1. The member sends a probe and notes the time.
//  2. The leader notes the contact, makes sure with a ReadIndex that it still
//     leads, and answers with an index.
//  3. Once the member has applied that far, the noted time is confirmed.
//
// So whoever leads, now or later, has a LastContact for the member that is no
// earlier than the member's Confirmed: either it noted that very probe, or it
// was elected after the ReadIndex.
//
// A probe counts only if the one before it completed. Otherwise a member that
// can send but not receive, or apply, would keep its sessions alive for ever.
type probe struct {
	nonce    uint64
	sentAt   time.Time // zero if none is out
	counts   bool      // of the probe that is out, or else of the next
	answered bool
	index    uint64
	resting  bool // until the next tick
	hurried  bool // somebody waits for a probe that is not yet sent
}

// asked is a probe that the leader has yet to answer.
type asked struct{ id, nonce uint64 }

func (n *Node) sendProbe() {
	p := &n.probe
	if !p.sentAt.IsZero() || p.resting || n.lead == raft.None || n.roster.seat(n.id) == nil {
		return
	}
	p.nonce++
	p.sentAt, p.answered, p.hurried = n.now, false, false
	m := message{kind: kindProbe, a: p.nonce}
	if p.counts {
		m.b = 1
	}
	n.sendToLeader(m)
}

// Hurry makes Confirmed reach now as soon as it can, rather than by the next tick.
func (n *Node) Hurry(now time.Time) {
	n.handle(now, func() { n.probe.hurried, n.probe.resting = true, false })
}

func (n *Node) abandonProbe() {
	p := &n.probe
	if !p.sentAt.IsZero() {
		p.sentAt, p.counts = time.Time{}, false
	}
	p.resting = false
}

func (n *Node) tickProbe() {
	p := &n.probe
	if p.resting = false; !p.sentAt.IsZero() && !p.answered && n.now.Sub(p.sentAt) >= n.timeout {
		n.abandonProbe()
	}
}

func (n *Node) receiveAnswer(nonce, index uint64) {
	if p := &n.probe; nonce == p.nonce && !p.answered {
		p.answered, p.index = true, index
		n.completeProbe()
	}
}

func (n *Node) completeProbe() {
	p := &n.probe
	if p.sentAt.IsZero() || !p.answered || n.applied < p.index {
		return
	}
	if p.counts {
		n.confirmed.Store(int64(p.sentAt.Sub(n.started)) + 1)
		select {
		case n.renewed <- struct{}{}:
		default:
		}
		p.resting = !p.hurried
	}
	p.sentAt, p.counts = time.Time{}, true
}

func (n *Node) receiveProbe(from Peer, nonce uint64, counts bool) {
	l := n.leading
	if counts {
		l.contact[from.Slot] = n.now
	}
	if earlier := find(l.waiting, func(a *asked) bool { return a.id == from.ID }); earlier != nil {
		earlier.nonce = nonce
	} else {
		l.waiting = append(l.waiting, asked{from.ID, nonce})
	}
}

// startRead waits until the leader's own records have an index. They may
// expire the very sessions that a lease would let the member serve.
func (n *Node) startRead() {
	if l := n.leading; len(l.waiting) > 0 && len(l.reading) == 0 && !l.barrierWaiting {
		l.waiting, l.reading = l.reading, l.waiting
		l.reads++
		n.raft.ReadIndex(le.AppendUint64(nil, l.reads))
	}
}

// restartRead gives up the read in flight. Raft finishes one only on a heartbeat's
// response, and a change of configuration may have left nobody to send it.
func (l *leadership) restartRead() {
	l.waiting, l.reading = append(l.reading, l.waiting...), nil
	l.reads++
}

func (n *Node) answerProbes(read raft.ReadState) {
	l := n.leading
	if l == nil || le.Uint64(read.RequestCtx) != l.reads {
		return
	}
	index := max(read.Index, l.barrier)
	for _, a := range l.reading {
		n.sendTo(a.id, message{kind: kindAnswer, a: a.nonce, b: index})
	}
	l.reading = l.reading[:0]
}

// Confirmed returns when the latest completed probe that counts was sent, or
// zero before the first. It is safe for concurrent use.
func (n *Node) Confirmed() time.Time {
	if since := n.confirmed.Load(); since > 0 {
		return n.started.Add(time.Duration(since - 1))
	}
	return time.Time{}
}

// Renewed is signalled when Confirmed advances. It is safe for concurrent use.
func (n *Node) Renewed() <-chan struct{} { return n.renewed }

// LastContact returns when a slot's last probe that counts arrived, or when this
// leadership began if that is later. A member that does not lead answers now.
func (n *Node) LastContact(now time.Time, slot member.Slot) time.Time {
	if n.leading == nil {
		return now
	}
	if at, ok := n.leading.contact[slot]; ok {
		return at
	}
	return n.leading.since
}
