package core

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal"
)

// DefaultSnapshotBytes is the least log between two snapshots, unless Config says otherwise.
const DefaultSnapshotBytes = 64 << 20

type snapshotState struct {
	conf     *pb.ConfState // of the snapshot that the state names
	size     int64
	logBytes int64 // applied since
	wanted   bool  // however little log there is
	busy     bool  // from the freeze until the file is written
	frozen   *saveJob
	sending  []Offer
}

func (n *Node) canFreeze() bool {
	s, limit := &n.snapshots, n.cfg.SnapshotBytes
	if limit == 0 {
		limit = max(DefaultSnapshotBytes, s.size)
	}
	return (s.wanted || s.logBytes >= limit) && !s.busy && n.applying.restores == 0
}

type freezeJob struct {
	applier *applier
	save    *saveJob
}

func (n *Node) startFreeze() Job {
	s := &n.snapshots
	s.busy, s.wanted, s.logBytes = true, false, 0
	return &freezeJob{n.applying.applier, &saveJob{store: n.store}}
}

func (j *freezeJob) Run() {
	a := j.applier
	j.save.at, j.save.preamble, j.save.state = a.at, preamble{Roster: a.roster, Streams: maps.Clone(a.streams)}, a.machine.Snapshot()
}

func (j *freezeJob) finish(n *Node) error {
	n.applying.busy, n.snapshots.frozen = false, j.save
	return nil
}

type saveJob struct {
	store    *wal.Store
	at       wal.Position
	preamble preamble
	state    Snapshot
	size     int64
	err      error
}

func (n *Node) canSave() bool { return n.snapshots.frozen != nil }

func (n *Node) startSave() Job {
	job := n.snapshots.frozen
	n.snapshots.frozen = nil
	return job
}

func (j *saveJob) Run() {
	defer j.state.Release()
	j.size, j.err = j.store.SaveSnapshot(j.at, func(w io.Writer) error { return writeSnapshot(w, j.preamble, j.state) })
}

func (j *saveJob) finish(n *Node) error {
	n.snapshots.busy = false
	if j.err == nil && j.preamble.Founding {
		n.installSeed(j.preamble.Roster)
	} else if j.err == nil && j.at.Index > n.state.Snapshot.Index {
		n.state.Snapshot, n.snapshots.conf, n.snapshots.size = j.at, j.preamble.Roster.confState(), j.size
	}
	return j.err
}

// compact drops the log that a newly durable snapshot covers. An ensemble keeps
// the entries since the previous one, because a member that has to be sent a
// snapshot must disconnect its clients.
func (n *Node) compact(previous uint64) {
	index := previous
	if n.Alone() {
		index = n.disk.durable.Snapshot.Index
	}
	for _, offer := range n.snapshots.sending {
		index = min(index, offer.position().Index)
	}
	n.store.Compact(index)
	n.disk.maintenanceDue = true
}

// Offer is a snapshot on its way from the leader to another member.
type Offer struct{ m message }

func (o Offer) position() wal.Position { return positionOf(o.m.raft.GetSnapshot().GetMetadata()) }

func positionOf(meta *pb.SnapshotMetadata) wal.Position {
	return wal.Position{Index: meta.GetIndex(), Term: meta.GetTerm()}
}

// snapshotToSend asks for a new snapshot if a member would not find itself in the current one.
func (n *Node) snapshotToSend() (*pb.Snapshot, error) {
	s, at := &n.snapshots, n.state.Snapshot
	if s.wanted || at != n.disk.durable.Snapshot {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	for _, seat := range n.roster.Seats {
		if !slices.Contains(s.conf.GetVoters(), seat.ID) && !slices.Contains(s.conf.GetLearners(), seat.ID) {
			s.wanted = !s.busy
			return nil, raft.ErrSnapshotTemporarilyUnavailable
		}
	}
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: &at.Index, Term: &at.Term, ConfState: s.conf}}, nil
}

func (n *Node) sendSnapshot(to member.Slot, m *pb.Message) {
	// If an earlier transfer is still running, its end is reported for both.
	if !slices.ContainsFunc(n.snapshots.sending, func(o Offer) bool { return o.m.raft.GetTo() == m.GetTo() }) {
		offer := Offer{message{kind: kindRaft, cluster: n.Cluster(), raft: m}}
		n.snapshots.sending = append(n.snapshots.sending, offer)
		n.net.SendSnapshot(to, offer)
	}
}

// WriteSnapshot streams an offered snapshot. It is safe for concurrent use.
func (n *Node) WriteSnapshot(w io.Writer, offer Offer) error {
	r, err := n.store.OpenSnapshot(offer.position())
	if err != nil {
		return err
	}
	defer r.Close()
	encoded := offer.m.appendTo(nil)
	if _, err := w.Write(append(le.AppendUint32(nil, uint32(len(encoded))), encoded...)); err != nil {
		return err
	}
	_, err = wal.EncodeSnapshot(w, r.Position, copyFrom(r))
	return err
}

func copyFrom(r io.Reader) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	}
}

// SnapshotSent reports the end of a transfer.
func (n *Node) SnapshotSent(now time.Time, offer Offer, err error) {
	n.handle(now, func() {
		to, status := offer.m.raft.GetTo(), raft.SnapshotFinish
		n.snapshots.sending = slices.DeleteFunc(n.snapshots.sending, func(o Offer) bool { return o.m.raft == offer.m.raft })
		if err != nil {
			status = raft.SnapshotFailure
			n.complain(n.peerWithID(to), "cannot send a snapshot", err)
		}
		if errors.Is(err, wal.ErrDamaged) && offer.position() == n.state.Snapshot {
			n.snapshots.wanted = true // The state in memory is still good.
		}
		n.raft.ReportSnapshot(to, status)
	})
}

// ReadSnapshot saves what WriteSnapshot sent. It is safe for concurrent use.
func (n *Node) ReadSnapshot(r io.Reader) (offer Offer, err error) {
	encoded, err := readSized(r)
	if err != nil {
		return offer, err
	}
	if offer.m, err = decodeMessage(encoded); err != nil {
		return offer, err
	}
	if offer.m.raft.GetType() != pb.MsgSnap || offer.m.raft.GetTo() != n.id {
		return offer, errors.New("the snapshot is meant for another data directory")
	}
	contents, err := wal.DecodeSnapshot(r, "the stream")
	if err != nil {
		return offer, err
	}
	if contents.Position != offer.position() {
		return offer, fmt.Errorf("the snapshot is of %v, but was offered as %v", contents.Position, offer.position())
	}
	_, err = n.store.SaveSnapshot(contents.Position, copyFrom(contents))
	return offer, err
}

// SnapshotReceived reports that ReadSnapshot succeeded.
func (n *Node) SnapshotReceived(now time.Time, offer Offer) {
	n.handle(now, func() { n.receiveRaft(offer.m) })
}

// beginInstall takes the path of a restart, because the snapshot may hold this
// member's own records without their results.
func (n *Node) beginInstall(meta *pb.SnapshotMetadata) {
	n.state.Snapshot, n.snapshots.conf = positionOf(meta), meta.GetConfState()
	n.newBoot(n.outbox.boot + 1)
	n.applying.restores++
	n.applying.tasks = append(n.applying.tasks, applyTask{snapshot: n.state.Snapshot, boot: n.outbox.boot, needCommit: meta.GetIndex()})
}

// Checkpoint asks for a snapshot, unless the current one has everything that is applied.
func (n *Node) Checkpoint() {
	n.snapshots.wanted = n.applied > n.state.Snapshot.Index
}
