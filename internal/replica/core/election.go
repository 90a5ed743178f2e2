package core

import (
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/wal"
)

// election replaces raft's own timer: only the leader's raft is ever ticked.
// Raft would wait for up to twice the timeout, knows nothing of closed links,
// and draws its delays from a source that a simulation cannot seed.
type election struct {
	heard      time.Time // from the leader
	campaignAt time.Time // if there is no leader by then
	polls      int       // pre-votes since there last was a leader
	terms      int       // terms since there last was a leader

	takeOver   *pb.Message // the leader's request, while it may still be waiting
	takeOverBy time.Time
}

// phantom stands in for a leader when raft must be told something that no leader sent.
const phantom = wal.MinID - 1

func (n *Node) leaderChanged(newTerm bool) {
	e := &n.election
	n.leading = nil
	if n.lead == n.id {
		n.beginLeading()
	}
	n.restartWithLeader()
	switch {
	case n.lead == phantom:
	case n.lead != raft.None:
		*e = election{heard: n.now}
		if p := n.peerWithID(n.lead); p != nil {
			n.log.Info("following", "leader", p.Slot, "term", n.state.Term)
		} else if n.leading != nil && len(n.roster.Members) > 0 {
			n.log.Info("leading", "term", n.state.Term)
		}
	case newTerm:
		// Votes are being synced to disk. Starting over would only void them.
		e.campaignAt = n.now.Add(n.backOff(2*n.cfg.Tick, e.terms, 8*n.timeout))
		e.terms++
	}
}

// restartWithLeader repeats whatever may have been lost on the way to the leader.
func (n *Node) restartWithLeader() {
	n.outbox.sent = 0
	n.abandonProbe()
}

// backOff doubles base for each attempt, up to limit, and adds as much again at random.
func (n *Node) backOff(base time.Duration, attempts int, limit time.Duration) time.Duration {
	d := min(base<<min(attempts, 16), limit)
	return d + time.Duration(n.cfg.Rand.Int64N(int64(d)+1))
}

// campaignSoon staggers the voters, so that they do not split the vote.
func (n *Node) campaignSoon() {
	delay := time.Duration(0)
	if n.roster.voters() > 1 {
		ahead := n.roster.countVoters(func(s seat) bool { return s.Slot < n.cfg.Slot && s.ID != n.lead && n.staysToVote(s) })
		delay = n.cfg.Tick/50 + time.Duration(ahead)*n.cfg.Tick/5
	}
	n.election.campaignAt, n.election.polls = n.now.Add(delay), 0
}

func (n *Node) loseLeader() {
	n.campaignSoon()
	_ = n.raft.ForgetLeader() // fails only with lease-based reads
	n.drain()
}

func (n *Node) electionDeadline() (at time.Time, ok bool) {
	if n.lead != raft.None {
		return n.election.heard.Add(n.timeout), n.leading == nil
	}
	return n.election.campaignAt, n.mayCampaign()
}

func (n *Node) mayCampaign() bool {
	return n.roster.isVoter(n.id) && n.applying.restores == 0 && !n.leaving
}

func (n *Node) runElectionTimer() {
	e := &n.election
	switch at, ok := n.electionDeadline(); {
	case !ok || n.now.Before(at):
	case n.lead != raft.None:
		n.loseLeader()
	case n.disk.writing && n.now.Sub(n.disk.since) > n.cfg.Tick:
		e.campaignAt = n.now.Add(n.cfg.Tick) // A member whose disk is stuck would make a poor leader.
	default:
		e.campaignAt = n.now.Add(n.backOff(n.cfg.Tick/2, e.polls, n.timeout/2))
		e.polls++
		_ = n.raft.Campaign() // raft ignores it while a configuration change is unapplied
	}
}

// resumeElection retries what raft refused while a configuration change was unapplied.
func (n *Node) resumeElection() {
	e := &n.election
	if e.takeOver != nil && n.mayCampaign() && n.now.Before(e.takeOverBy) {
		n.step(e.takeOver)
	} else if n.lead == raft.None {
		n.campaignSoon()
		n.runElectionTimer()
	}
}

func (n *Node) receiveRaft(m message) {
	e, kind := &n.election, m.raft.GetType()
	if m.raft.GetTo() != n.id || kind == pb.MsgApp && len(n.disk.responses) >= maxHeldResponses {
		return
	}
	if n.last == 0 && m.cluster != 0 {
		n.state.Cluster = m.cluster // Only a cluster that has seated this member knows its id.
	}
	if kind == pb.MsgTimeoutNow {
		if e.takeOver, e.takeOverBy = m.raft, n.now.Add(n.timeout/2); !n.mayCampaign() {
			return
		}
	}
	n.step(m.raft)
	// An append that only tells of a commit needs no answer. If the leader did want
	// one, it asks again at the next tick, when the commit is no longer news.
	n.disk.unanswered = kind == pb.MsgApp && len(m.raft.Entries) == 0 && n.raft.BasicStatus().GetCommit() > n.state.Commit
	n.drain()
	n.disk.unanswered = false
	if m.raft.GetFrom() == n.lead && m.raft.GetTerm() == n.state.Term && (kind == pb.MsgApp || kind == pb.MsgHeartbeat) {
		e.heard = n.now
	}
}

// yieldTo gives a candidate that this member has just encouraged the time to win.
func (n *Node) yieldTo(m *pb.Message) {
	if at := n.now.Add(n.cfg.Tick / 2); m.GetType() == pb.MsgPreVoteResp && !m.GetReject() && at.After(n.election.campaignAt) {
		n.election.campaignAt = at
	}
}

// appendAsPhantom has raft append and commit entries, subject to its usual checks.
func (n *Node) appendAsPhantom(term uint64, after wal.Position, entries ...*pb.Entry) {
	n.step(&pb.Message{
		Type: pb.MsgApp.Enum(), From: new(uint64(phantom)), To: new(n.id), Term: &term,
		Index: &after.Index, LogTerm: &after.Term, Entries: entries, Commit: new(after.Index + uint64(len(entries))),
	})
	n.loseLeader()
}

// learnCommit takes another member's word that a configuration change is
// committed. Only a leader would say so otherwise, and there may never be one:
//
//  1. The leader commits a change that promotes B, tells A, and dies.
//  2. A needs B's vote, but B's log is longer.
//  3. B does not know that it may campaign.
func (n *Node) learnCommit(at wal.Position) {
	if n.lead != raft.None || at.Index <= n.state.Commit {
		return
	}
	if term, ok := n.store.Term(at.Index); ok && term == at.Term {
		n.appendAsPhantom(n.state.Term, at)
	}
}
