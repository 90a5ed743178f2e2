package core

import (
	"bytes"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/wal"
)

const (
	// maxTailBytes bounds the synced entries kept in memory; older ones are read from disk.
	maxTailBytes = 32 << 20
	// appliedTailBytes is how much stays after it is applied, for followers a little behind.
	appliedTailBytes = 2 << 20
	// entryOverheadBytes is about what an entry costs besides its data, in memory or in a frame of its own.
	entryOverheadBytes = 128
	// maxHeldResponses bounds the replies that wait for a hung disk. Past it, the leader's entries are ignored.
	maxHeldResponses = 4096
)

// diskState gathers everything that arrives during one write into the next.
type diskState struct {
	durable wal.State
	quick   bool // the latest writes were
	writing bool
	since   time.Time // when the current write began

	entries    []*pb.Entry
	reset      bool
	needCommit uint64        // the commit index is otherwise never worth a sync of its own
	responses  []*pb.Message // delivered once all of the above is durable
	unanswered bool          // the message in hand gets no response

	tail      []*pb.Entry // the newest synced entries
	tailBytes int

	maintaining, maintenanceDue bool
}

func entryBytes(data []byte) int { return len(data) + entryOverheadBytes }

// supersede appends entries to list, in place of those with the same or a higher index.
func supersede(list, entries []*pb.Entry) []*pb.Entry {
	if len(list) > 0 && len(entries) > 0 && entries[0].GetIndex() <= list[len(list)-1].GetIndex() {
		list = slices.Clip(list[:max(entries[0].GetIndex(), list[0].GetIndex())-list[0].GetIndex()])
	}
	return append(list, entries...)
}

func (n *Node) queueWrite(m *pb.Message) {
	d := &n.disk
	if meta := m.GetSnapshot().GetMetadata(); meta != nil {
		d.entries, d.reset, n.last = nil, true, meta.GetIndex()
		n.beginInstall(meta)
	}
	if len(m.Entries) > 0 {
		d.entries, n.last = supersede(d.entries, m.Entries), m.Entries[len(m.Entries)-1].GetIndex()
	}
	for _, response := range m.Responses {
		if !d.unanswered || response.GetType() != pb.MsgAppResp {
			d.responses = append(d.responses, response)
		}
	}
}

// dirty reports whether anything waits to be written.
func (n *Node) dirty() bool {
	d, state := &n.disk, n.state
	state.Commit, state.Cluster = d.durable.Commit, d.durable.Cluster
	return len(d.entries) > 0 || state != d.durable || d.needCommit > d.durable.Commit
}

func (n *Node) diskIdle() bool { return !n.disk.writing && !n.dirty() }

func (n *Node) canWrite() bool { return !n.disk.writing && n.dirty() }

func (n *Node) writeIsQuick() bool { return n.disk.quick && areFew(n.disk.entries) }

func areFew(entries []*pb.Entry) bool {
	bytes := 0
	for _, e := range entries {
		if bytes += entryBytes(e.Data); bytes > maxQuickBytes {
			return false
		}
	}
	return true
}

// releaseResponses delivers the responses that need no write.
func (n *Node) releaseResponses() {
	if d := &n.disk; len(d.responses) > 0 && n.diskIdle() {
		for _, m := range d.responses {
			n.deliver(m)
		}
		d.responses = dropFirst(d.responses, len(d.responses))
	}
}

type writeJob struct {
	store           *wal.Store
	update          wal.Update
	responses       []*pb.Message
	maintain, quick bool
	err             error
}

func (n *Node) startWrite() Job {
	d := &n.disk
	job := &writeJob{store: n.store, update: wal.Update{State: n.state, Reset: d.reset, Entries: d.entries}, responses: d.responses}
	// A member whose disk stalls must leave its clients to the others in any case,
	// but only if those are a majority. Else it has to go on answering reads and pings.
	job.update.MayFreeze = n.roster.voters() > majority(n.roster.voters())
	d.writing, d.since, d.entries, d.reset, d.responses = true, n.now, nil, false, nil
	return job
}

func (j *writeJob) Run() {
	j.err = j.store.Append(j.update)
	j.maintain, j.quick = j.store.NeedsMaintenance(), j.store.Quick()
}

func (j *writeJob) finish(n *Node) error {
	if j.err != nil {
		return j.err
	}
	d := &n.disk
	previous := d.durable.Snapshot
	d.writing, d.durable, d.quick = false, j.update.State, j.quick
	d.maintenanceDue = d.maintenanceDue || j.maintain
	d.extendTail(j.update)
	n.trimTail()
	if d.durable.Snapshot != previous {
		n.compact(previous.Index)
	}
	for _, m := range j.responses {
		n.deliver(m)
	}
	n.releaseResponses()
	return nil
}

func (d *diskState) extendTail(u wal.Update) {
	rewritten := len(d.tail) > 0 && len(u.Entries) > 0 && u.Entries[0].GetIndex() <= d.tail[len(d.tail)-1].GetIndex()
	if u.Reset || rewritten {
		d.tail, d.tailBytes = nil, 0
	}
	d.tail = append(d.tail, u.Entries...)
	for _, e := range u.Entries {
		d.tailBytes += entryBytes(e.Data)
	}
}

func (n *Node) trimTail() {
	d, keep := &n.disk, appliedTailBytes
	if n.Alone() {
		keep = 0
	}
	for len(d.tail) > 1 && d.tailBytes > maxTailBytes || d.tailBytes > keep && d.tail[0].GetIndex() <= n.applied {
		d.tailBytes -= entryBytes(d.tail[0].Data)
		d.tail[0], d.tail = nil, d.tail[1:]
	}
}

type maintenanceJob struct {
	store *wal.Store
	err   error
}

// canMaintain waits for restores, because maintenance removes old snapshots.
func (n *Node) canMaintain() bool {
	return n.disk.maintenanceDue && !n.disk.maintaining && n.applying.restores == 0
}

func (n *Node) startMaintenance() Job {
	n.disk.maintaining, n.disk.maintenanceDue = true, false
	return &maintenanceJob{store: n.store}
}

func (j *maintenanceJob) Run() { j.err = j.store.Maintain() }

func (j *maintenanceJob) finish(n *Node) error {
	n.disk.maintaining = false
	return j.err
}

// storage is raft's view of the synced log.
type storage struct{ n *Node }

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	state := s.n.state
	return &pb.HardState{Term: &state.Term, Vote: &state.Vote, Commit: &state.Commit}, s.n.roster.confState(), nil
}

func (s storage) FirstIndex() (uint64, error) {
	first, _ := s.n.store.Bounds()
	return first, nil
}

func (s storage) LastIndex() (uint64, error) {
	_, last := s.n.store.Bounds()
	return last, nil
}

func (s storage) Term(index uint64) (uint64, error) {
	if term, ok := s.n.store.Term(index); ok {
		return term, nil
	}
	if first, _ := s.n.store.Bounds(); index < first {
		return 0, raft.ErrCompacted
	}
	return 0, raft.ErrUnavailable
}

func (s storage) Entries(lo, hi, maxSize uint64) (entries []*pb.Entry, err error) {
	var size uint64
	fits := func(data []byte) bool {
		size += uint64(entryBytes(data))
		return size <= maxSize || len(entries) == 0
	}
	tail, onDisk := s.n.disk.tail, hi
	if len(tail) > 0 {
		onDisk = min(hi, tail[0].GetIndex())
	}
	if lo < onDisk {
		err := s.n.store.Scan(lo, onDisk, func(e wal.Entry) bool {
			if !fits(e.Data) {
				return false
			}
			entries = append(entries, &pb.Entry{Index: &e.Index, Term: &e.Term, Type: &e.Type, Data: bytes.Clone(e.Data)})
			return true
		})
		if err != nil {
			panic(halt{err})
		}
	}
	for i := lo + uint64(len(entries)); i >= onDisk && i < hi; i++ {
		e := tail[i-tail[0].GetIndex()]
		if !fits(e.Data) {
			break
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (s storage) Snapshot() (*pb.Snapshot, error) { return s.n.snapshotToSend() }
