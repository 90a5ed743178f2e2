// Package core is a member of a raft group with no goroutine, clock or socket
// of its own, so that a simulation can run the very logic that a server runs.
//
// A driver's duties:
//
//  1. Call Node's methods one at a time, but for those that say otherwise.
//  2. Call Advance when Queue.Push asks for it, and at Deadline.
//  3. Report links and messages. They may be lost, repeated or reordered.
//  4. After any call, take jobs with NextJob until there is none, Run each
//     wherever it likes, and hand it to Finish.
//  5. Stop once Err is not nil.
package core

import (
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal"
)

const (
	// maxInflightBytes and maxInflightMessages bound what a follower has been sent but has not synced.
	maxInflightBytes    = 8 << 20
	maxInflightMessages = 512
	// maxApplyingBytes bounds the entries that wait for the Machine.
	maxApplyingBytes = 4 << 20
)

// Config is a Node's settings. Only Seeds, Bootstrap and SnapshotBytes may be zero.
type Config struct {
	Slot          member.Slot
	Seeds         []member.Member // sorted
	Bootstrap     bool
	Tick          time.Duration
	ElectionTicks int
	Level         uint32
	SnapshotBytes int64
	Rand          *rand.Rand
	Logger        *slog.Logger
}

// Network carries a Node's output. Its methods must neither block nor call the Node.
type Network interface {
	// Send sends a message, which is valid only during the call, or drops it.
	Send(to member.Slot, message []byte)
	// SendSnapshot starts a transfer: WriteSnapshot here, ReadSnapshot and
	// SnapshotReceived there, and in the end SnapshotSent here.
	SendSnapshot(to member.Slot, offer Offer)
}

// Job is work that may block: a write to disk or a call of the Machine. Up to
// MaxJobs can be out at once, and Run beside each other and the Node's methods.
type Job interface {
	Run()
	finish(n *Node) error
}

// maxQuickBytes of entries are quick to write or to apply.
const maxQuickBytes = 16 << 10

// MaxJobs counts the kinds of job: the log, the Machine, a snapshot and maintenance.
const MaxJobs = 4

// Node is one member.
type Node struct {
	Queue Queue

	cfg     Config
	id      uint64
	timeout time.Duration // of elections
	log     *slog.Logger
	net     Network
	store   *wal.Store
	raft    *raft.RawNode
	err     error
	scratch []byte

	started, now, nextTick time.Time
	waitingSaid            time.Time // when the log last said who is missing for a founding

	state   wal.State // as it will be once all writes are done
	last    uint64    // raft's last index, synced or not
	lead    uint64    // raft.None if unknown
	leading *leadership
	applied uint64
	roster  *roster // as of applied
	leaving bool
	seed    *wal.Rank // nil unless the directory had only a seed at the start

	alone     atomic.Bool
	confirmed atomic.Int64 // nanoseconds after started, plus one
	renewed   chan struct{}

	disk      diskState
	applying  applyState
	snapshots snapshotState
	outbox    outbox
	election  election
	probe     probe
	digests   digests
	peers     []*peer // sorted by slot
}

// Open restores the Machine from store and replays what is known to be committed.
// It changes nothing on disk unless all of that succeeds.
func Open(cfg Config, store *wal.Store, m Machine, net Network, now time.Time) (*Node, error) {
	n := &Node{
		cfg: cfg, id: store.ID(), log: cfg.Logger, net: net, store: store,
		timeout: cfg.Tick * time.Duration(cfg.ElectionTicks),
		started: now, now: now, nextTick: now,
		state:   store.State(),
		renewed: make(chan struct{}, 1),
	}
	n.Queue.room.L = &n.Queue.mu
	n.probe.nonce = cfg.Rand.Uint64() // An answer to an earlier process must not match.
	_, n.last = store.Bounds()
	if err := n.replay(m); err != nil {
		return nil, err
	}
	if err := n.findSeed(); err != nil {
		return nil, err
	}
	if err := n.checkRoster(); err != nil {
		return nil, err
	}
	n.warnOfStaleSeeds()
	if err := store.Resume(); err != nil {
		return nil, err
	}
	if store.Torn() {
		n.log.Info("dropped an unfinished write from the end of the log")
	}

	n.newBoot(max(Boot(n.state.Boot), n.applying.applier.streams[n.id].Boot) + 1)
	n.applying.applier.boot = n.outbox.boot
	if err := store.Append(wal.Update{State: n.state}); err != nil {
		return nil, err
	}
	n.disk.durable = n.state
	n.startRaft()
	return n, n.err
}

func (n *Node) startRaft() {
	defer n.guard()
	var err error
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        n.id,
		ElectionTick:              n.cfg.ElectionTicks,
		HeartbeatTick:             1,
		Storage:                   storage{n},
		Applied:                   n.applied,
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             maxBatchBytes,
		MaxCommittedSizePerReady:  maxApplyingBytes,
		MaxInflightMsgs:           maxInflightMessages,
		MaxInflightBytes:          maxInflightBytes,
		CheckQuorum:               true,
		PreVote:                   true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    raftLogger{n.log},
	})
	n.fail(err)
	n.campaignSoon()
}

// Err returns why the Node stopped by itself.
func (n *Node) Err() error { return n.err }

func (n *Node) fail(err error) {
	if n.err == nil && err != nil {
		n.err = err
		n.Queue.Stop(err)
		n.outbox.abandon(err)
	}
}

// handle runs one event and everything that follows from it.
func (n *Node) handle(now time.Time, event func()) {
	if n.err != nil {
		return
	}
	defer n.guard()
	n.now = now
	event()
	for more := true; more && n.err == nil; {
		n.drain()
		n.sendBatches()
		n.sendProbe()
		if n.leading != nil {
			n.proposeEntries()
			n.startRead()
		}
		more = n.raft.HasReady()
	}
}

// Deadline returns when Advance is next due.
func (n *Node) Deadline() time.Time {
	due := n.nextTick
	if at, ok := n.electionDeadline(); ok && at.Before(due) {
		due = at
	}
	if l := n.leading; l != nil && l.company.awaited && l.company.until.Before(due) {
		due = l.company.until
	}
	return due
}

// Advance runs the timers that are due and takes records from the Queue.
func (n *Node) Advance(now time.Time) {
	n.handle(now, func() {
		if !now.Before(n.nextTick) {
			n.nextTick = now.Add(n.cfg.Tick)
			n.tick()
		}
		n.runElectionTimer()
	})
}

func (n *Node) tick() {
	n.found()
	n.greetAll()
	n.resendIfStuck()
	n.tickProbe()
	n.compareDigests()
	if n.leading != nil {
		n.raft.Tick()
		n.drain()
	}
	if n.leading != nil {
		n.tickLeader()
	}
}

// step gives raft a message. Its errors only say that it ignored one.
func (n *Node) step(m *pb.Message) { _ = n.raft.Step(m) }

// drain acts on raft's output until there is none.
func (n *Node) drain() {
	for n.err == nil && n.raft.HasReady() {
		rd := n.raft.Ready()
		term, lead := n.state.Term, n.lead
		if hs := rd.HardState; hs != nil {
			n.state.Term, n.state.Vote, n.state.Commit = hs.GetTerm(), hs.GetVote(), hs.GetCommit()
		}
		if rd.SoftState != nil {
			n.lead = rd.Lead
		}
		for _, m := range rd.Messages {
			switch m.GetType() {
			case pb.MsgStorageAppend:
				n.queueWrite(m)
			case pb.MsgStorageApply:
				n.queueApply(m)
			case pb.MsgVote:
				// Others' votes could elect a candidate whose own term is not yet on
				// disk. After a crash it could then win the same term a second time.
				n.disk.responses = append(n.disk.responses, m)
			default:
				n.deliver(m)
			}
		}
		if n.state.Term != term || n.lead != lead {
			n.leaderChanged(n.state.Term != term)
		}
		for _, read := range rd.ReadStates {
			n.answerProbes(read)
		}
		n.releaseResponses()
	}
}

// NextJob returns a job to run, the most urgent first, or nil.
func (n *Node) NextJob() Job {
	switch {
	case n.err != nil:
		return nil
	case n.canWrite():
		return n.startWrite()
	case n.canApply():
		return n.startApply()
	case n.canSave():
		return n.startSave()
	case n.canMaintain():
		return n.startMaintenance()
	}
	return nil
}

// NextQuickJob is NextJob, but returns nil unless the job usually takes microseconds.
func (n *Node) NextQuickJob() Job {
	if n.canWrite() && n.writeIsQuick() || !n.canWrite() && n.canApply() && n.applyIsQuick() {
		return n.NextJob()
	}
	return nil
}

// HasJob reports whether NextJob would return one.
func (n *Node) HasJob() bool {
	return n.err == nil && (n.canWrite() || n.canApply() || n.canSave() || n.canMaintain())
}

// Finish takes back a job that has Run.
func (n *Node) Finish(now time.Time, job Job) {
	n.handle(now, func() { n.fail(job.finish(n)) })
}

// Status describes the ensemble as this member sees it.
func (n *Node) Status() Status {
	s := Status{Role: n.role(), Term: n.state.Term, Applied: n.applied, Committed: n.state.Commit, Membership: n.roster.membership()}
	if p := n.peerWithID(n.lead); p != nil {
		s.Leader, s.HasLeader = p.Slot, true
	} else if n.leading != nil {
		s.Leader, s.HasLeader = n.cfg.Slot, true
	}
	for _, m := range n.roster.Members {
		if m.Slot == n.cfg.Slot {
			continue
		}
		ps := PeerStatus{Slot: m.Slot, Connected: n.isLive(n.peerAt(m.Slot))}
		if seat := n.roster.seatAt(m.Slot); seat != nil {
			ps.Voting, ps.Match = seat.Voter, n.progress(seat.ID).Match
		}
		s.Peers = append(s.Peers, ps)
	}
	return s
}

func (n *Node) role() Role {
	seat, listed := n.roster.seat(n.id), memberAt(n.roster.Members, n.cfg.Slot)
	switch {
	case n.leading != nil:
		return Leader
	case seat != nil && seat.Voter && n.lead == raft.None:
		return Candidate
	case seat != nil && seat.Voter:
		return Follower
	case seat != nil && listed != nil && listed.Observer:
		return Observer
	}
	return Joining
}
