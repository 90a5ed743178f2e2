package core

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/roost/roost/internal/member"
)

// leadership is the state that lasts for one term as leader.
type leadership struct {
	since time.Time

	entries  [][]byte // gathered for the next write
	gathered load     // in entries
	company  company
	spare    []byte
	accepted map[uint64]place // each proposer's last batch in this term

	// barrier is the last entry that a member must apply before its lease is
	// renewed: the term's first, or one with records from ProposeAsLeader.
	barrier        uint64
	barrierWaiting bool // such records are still in entries

	contact          map[member.Slot]time.Time
	waiting, reading []asked // probes before and during the one ReadIndex in flight
	reads            uint64

	settledAt   uint64 // the roster is final once this entry is applied
	commitAgo   uint64 // the commit index at the last tick
	handingOver bool   // raft takes no proposals meanwhile
}

func (n *Node) beginLeading() {
	n.leading = &leadership{
		since: n.now, barrier: n.last, settledAt: n.last, commitAgo: n.last,
		accepted: map[uint64]place{}, contact: map[member.Slot]time.Time{},
	}
}

// accept takes a proposer's next batch. Within one term the log loses nothing,
// so a repeat need not be logged again. oldest says where to begin: the
// proposer has seen all earlier batches applied.
func (l *leadership) accept(b batch, oldest uint64, records int) {
	last := l.accepted[b.proposer]
	if b.Boot > last.Boot || b.Boot == last.Boot && last.Seq+1 < oldest {
		last = place{b.Boot, oldest - 1}
	}
	if b.follows(last) {
		l.accepted[b.proposer] = b.place
		l.gathered.records += records
		l.gather(b)
	}
}

func (l *leadership) gather(b batch) {
	last := len(l.entries) - 1
	if last < 0 || len(l.entries[last])+len(b.data) > maxBatchBytes {
		l.entries, last = append(l.entries, le.AppendUint64(l.spare, 0)), last+1
		l.spare = nil
	}
	l.entries[last] = b.appendTo(l.entries[last])
	l.gathered.bytes += len(b.data)
}

// proposeEntries waits for the disk, so that all that arrives during one sync shares the next.
func (n *Node) proposeEntries() {
	l := n.leading
	if len(l.entries) == 0 || l.handingOver || !n.diskIdle() || l.company.awaited {
		return
	}
	l.company.depart(n.now, l.gathered.records)
	l.gathered = load{}
	count := 0
	for _, entry := range l.entries {
		le.PutUint64(entry, uint64(n.now.UnixMilli()))
		if n.raft.Propose(entry) != nil {
			break
		}
		if count++; cap(entry) <= 2*maxBatchBytes {
			l.spare = entry[:0] // raft has made a copy
		}
	}
	if l.entries = dropFirst(l.entries, count); l.barrierWaiting && len(l.entries) == 0 {
		l.barrier, l.barrierWaiting = n.last+uint64(count), false
	}
}

// ProposeAsLeader logs record if this member leads in term. The caller must then Advance.
func (n *Node) ProposeAsLeader(term uint64, record []byte) {
	l := n.leading
	if l == nil || term != n.state.Term || len(record) > MaxRecordBytes || len(l.entries) > maxUnappliedBytes/maxBatchBytes*len(n.roster.Seats) {
		return
	}
	l.gather(batch{kind: batchLeader, data: record})
	l.barrierWaiting = true
}

func (n *Node) tickLeader() {
	l := n.leading
	l.handingOver = n.raft.BasicStatus().LeadTransferee != raft.None
	if n.disk.writing && n.now.Sub(n.disk.since) > n.timeout && !l.handingOver {
		// A leader whose disk hangs would go on leading, and log nothing more.
		if id := n.successor(); id != raft.None && n.progress(id).Match == n.last {
			n.log.Warn("handing over leadership, because a write to disk is taking too long", "for", n.now.Sub(n.disk.since))
			n.handOver(id)
		}
	}
	if n.leaving {
		n.handOver(n.successor())
	}
	n.reconcile()
	l.commitAgo = n.state.Commit
}

// progress returns what the leader knows of a member's log.
func (n *Node) progress(id uint64) (found tracker.Progress) {
	if n.leading != nil {
		n.raft.WithProgress(func(other uint64, _ raft.ProgressType, pr tracker.Progress) {
			if other == id {
				found = pr
			}
		})
	}
	return found
}

func (n *Node) caughtUp(id uint64) bool {
	pr := n.progress(id)
	return n.isLive(n.peerWithID(id)) && pr.State == tracker.StateReplicate && pr.Match >= n.leading.commitAgo
}

// successor returns the best voter to lead instead of this member, or raft.None.
func (n *Node) successor() (best uint64) {
	var bestMatch uint64
	for _, s := range n.roster.Seats {
		if n.staysToVote(s) && (n.wantsVoter(s) || !n.wantsVoter(*n.roster.seat(n.id))) {
			match := n.progress(s.ID).Match
			if n.wantsVoter(s) {
				match += 1 << 63 // One that is on its way out would only hand over again.
			}
			if best == raft.None || match > bestMatch {
				best, bestMatch = s.ID, match
			}
		}
	}
	return best
}

func (n *Node) staysToVote(s seat) bool {
	p := n.peerWithID(s.ID)
	return s.Voter && n.isLive(p) && !p.hello.Leaving
}

func (n *Node) handOver(id uint64) {
	if id != raft.None && !n.leading.handingOver {
		n.leading.handingOver = true
		n.raft.TransferLeader(id)
	}
}

// Transfer asks the leader, once, to hand over to a slot.
func (n *Node) Transfer(now time.Time, to member.Slot) (err error) {
	n.handle(now, func() {
		switch s := n.roster.seatAt(to); {
		case s == nil || !s.Voter:
			err = fmt.Errorf("%w: server.%d is not a voting member", ErrBadMembers, to)
		case !n.isPresent(*s):
			err = fmt.Errorf("%w: server.%d %w", ErrBadMembers, to, ErrUnreachable)
		default:
			n.sendToLeader(message{kind: kindTransfer, a: s.ID})
		}
	})
	return err
}

// Leave makes the member hand over leadership, and neither campaign nor propose again.
func (n *Node) Leave(now time.Time) {
	n.handle(now, func() {
		n.leaving = true
		n.greetAll()
		if n.leading != nil && n.NeededForHandover() {
			n.handOver(n.successor())
		}
	})
}

// NeededForHandover reports whether staying on a little would spare the others a pause.
func (n *Node) NeededForHandover() bool {
	othersCanServe := n.roster.countVoters(n.staysToVote) >= majority(n.roster.voters())
	return n.err == nil && othersCanServe && (n.leading != nil || n.lead == raft.None)
}
