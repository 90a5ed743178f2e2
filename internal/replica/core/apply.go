package core

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/wal"
)

// applyState is the line of work for the Machine.
type applyState struct {
	applier  *applier
	busy     bool
	tasks    []applyTask
	restores int // waiting or running
}

// applyTask is either committed entries or a snapshot to restore.
type applyTask struct {
	committed  *pb.Message
	needCommit uint64 // it waits until the log on disk says that this much is committed

	snapshot wal.Position
	boot     Boot
}

// replay brings the Machine up to the commit index on disk.
func (n *Node) replay(m Machine) error {
	a := &applier{machine: m, id: n.id, level: n.cfg.Level, roster: new(roster), streams: map[uint64]place{}}
	n.applying.applier = a
	conf, size, err := a.load(n.store, n.state.Commit)
	if err != nil {
		return err
	}
	n.snapshots.size, n.snapshots.conf = size, conf
	p := a.settle()
	n.applied, n.snapshots.logBytes = a.at.Index, p.bytes
	n.digests.record(p.checks, a.check())
	n.setRoster(a.roster)
	return nil
}

// load restores the store's snapshot, which it describes, and applies the entries after it up to last.
func (a *applier) load(store *wal.Store, last uint64) (conf *pb.ConfState, size int64, err error) {
	if at := store.State().Snapshot; at.Index > 0 {
		if size, err = a.restore(store, at); err != nil {
			return nil, 0, err
		}
		conf = a.roster.confState()
	}
	scanErr := store.Scan(a.at.Index+1, last+1, func(e wal.Entry) bool {
		err = a.apply(e)
		return err == nil
	})
	return conf, size, errors.Join(err, scanErr)
}

func (n *Node) queueApply(m *pb.Message) {
	task := applyTask{committed: m}
	for _, e := range m.Entries {
		if e.GetType() == pb.EntryConfChange {
			// A member that restarted two configurations behind its log could win
			// an election with a majority that no longer overlaps the real one.
			task.needCommit, n.disk.needCommit = e.GetIndex(), e.GetIndex()
		}
	}
	n.applying.tasks = append(n.applying.tasks, task)
}

func (n *Node) canApply() bool {
	a := &n.applying
	if a.busy {
		return false
	}
	if len(a.tasks) == 0 || n.canFreeze() {
		return n.canFreeze()
	}
	return a.tasks[0].needCommit <= n.disk.durable.Commit && (a.tasks[0].committed != nil || !n.snapshots.busy)
}

// applyIsQuick cannot tell that a small record ends a session with many nodes.
func (n *Node) applyIsQuick() bool {
	tasks := n.applying.tasks
	return !n.canFreeze() && len(tasks) == 1 && tasks[0].committed != nil && areFew(tasks[0].committed.Entries)
}

func (n *Node) startApply() Job {
	a := &n.applying
	a.busy = true
	if n.canFreeze() {
		return n.startFreeze()
	}
	if task := a.tasks[0]; task.committed == nil {
		a.tasks = dropFirst(a.tasks, 1)
		return &restoreJob{applier: a.applier, store: n.store, task: task}
	}
	job := &applyJob{applier: a.applier}
	for _, task := range a.tasks {
		if task.committed == nil || task.needCommit > n.disk.durable.Commit {
			break
		}
		job.committed = append(job.committed, task.committed)
	}
	a.tasks = dropFirst(a.tasks, len(job.committed))
	return job
}

type applyJob struct {
	applier   *applier
	committed []*pb.Message
	progress  progress
	latest    check
	err       error
}

func (j *applyJob) Run() {
	for _, m := range j.committed {
		for _, e := range m.Entries {
			if j.err = j.applier.apply(entryOf(e)); j.err != nil {
				return
			}
		}
	}
	j.progress, j.latest = j.applier.settle(), j.applier.check()
}

func entryOf(e *pb.Entry) wal.Entry {
	return wal.Entry{Position: wal.Position{Index: e.GetIndex(), Term: e.GetTerm()}, Type: e.GetType(), Data: e.Data}
}

func (j *applyJob) finish(n *Node) error {
	if j.err != nil {
		return j.err
	}
	n.applying.busy, n.applied = false, j.latest.Index
	n.snapshots.logBytes += j.progress.bytes
	n.digests.record(j.progress.checks, j.latest)
	for _, r := range j.progress.rosters {
		old := n.roster
		n.setRoster(r)
		// A snapshot that is waiting to be restored has given raft a later configuration.
		if n.applying.restores == 0 {
			for _, change := range r.changesFrom(old) {
				n.raft.ApplyConfChange(change)
			}
		}
	}
	if j.applier.boot == n.outbox.boot {
		n.batchesApplied(j.progress.seq, j.progress.conflicts)
	}
	for _, m := range j.committed {
		for _, response := range m.Responses {
			n.step(response)
		}
	}
	n.trimTail()
	n.completeProbe()
	if len(j.progress.rosters) > 0 {
		return n.rosterChanged()
	}
	return nil
}

type restoreJob struct {
	applier *applier
	store   *wal.Store
	task    applyTask
	size    int64
	latest  check
	err     error
}

func (j *restoreJob) Run() {
	j.applier.boot = j.task.boot
	if j.size, j.err = j.applier.restore(j.store, j.task.snapshot); j.err == nil {
		j.latest = j.applier.check()
	}
}

func (j *restoreJob) finish(n *Node) error {
	if j.err != nil {
		return j.err
	}
	n.log.Info("caught up from a snapshot", "index", j.latest.Index, "bytes", j.size)
	n.applying.busy, n.applied = false, j.latest.Index
	n.applying.restores--
	n.snapshots.size, n.snapshots.logBytes = j.size, 0
	n.digests.record(nil, j.latest)
	n.setRoster(j.applier.roster)
	n.completeProbe()
	return n.rosterChanged()
}

func (n *Node) setRoster(r *roster) {
	n.roster = r
	n.alone.Store(len(r.Seats) == 1 && r.Seats[0].ID == n.id)
}

// Alone reports whether no other member can have been sent an entry. It is safe for concurrent use.
func (n *Node) Alone() bool { return n.alone.Load() }

func (n *Node) rosterChanged() error {
	if err := n.checkRoster(); err != nil {
		return err
	}
	n.drain()
	if n.leading != nil {
		n.leading.restartRead()
	}
	n.resumeElection()
	n.reconcile()
	return nil
}

// checkRoster makes sure that this process may go on as a member.
func (n *Node) checkRoster() error {
	if slices.Contains(n.roster.Retired, n.id) {
		return ErrRemoved
	}
	if s := n.roster.seat(n.id); s != nil && s.Slot != n.cfg.Slot && len(n.roster.Members) > 0 {
		return fmt.Errorf("this data directory belongs to server.%d, but the server was started as server.%d. Correct its id, or give it an empty directory", s.Slot, n.cfg.Slot)
	}
	// Clients that list all the members would find two services, and two holders of a lock.
	if n.roster.seat(n.id) != nil && len(n.roster.Members) == 0 && len(n.cfg.Seeds) > 1 {
		return errors.New("this data directory is a standalone server's, so it cannot join the listed members. To join them, give it an empty directory. " +
			"To keep its data, start it without the members, and add them with roost members add")
	}
	return nil
}
