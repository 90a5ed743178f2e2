package core

import (
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/wal"
)

// A seed (see wal.Plant) belongs to no cluster, so giving one to every member
// cannot make several:
//
//  1. The voters wait for each other, as empty ones do, and report their seeds.
//  2. The one with the newest copies it into the snapshot of entry 1, under a
//     roster that seats them all, and installs that as if a leader had sent it.
//  3. It is elected, since no other has an entry, and sends them the snapshot.

// ErrSeedTooLate reports a seed that had no part in founding the ensemble.
var ErrSeedTooLate = errors.New("this member's imported or restored data cannot be used")

func (n *Node) findSeed() error {
	rank, err := n.store.ReadSeed(nil)
	if n.last == 0 {
		n.seed = rank
		return err
	}
	if rank != nil {
		n.log.Warn("ignoring imported or restored data, since this member has data of its own", "file", n.store.SeedPath())
	}
	return nil
}

func (n *Node) seedTooLate(p *peer) error {
	return fmt.Errorf("%w: server.%d is in an ensemble that was founded without it. To start from this data, stop every other member and move its data aside. "+
		"To join them and take their data instead, delete %s", ErrSeedTooLate, p.Slot, n.store.SeedPath())
}

func (n *Node) foundOnSeed(r *roster) {
	r.At = wal.Position{Index: 1, Term: n.state.Term + 1}
	n.snapshots.busy = true
	n.snapshots.frozen = &saveJob{
		store: n.store, at: r.At, state: seedContents{n.store},
		preamble: preamble{Roster: r, Streams: map[uint64]place{}, Founding: true},
	}
}

// seedContents is a Snapshot.
type seedContents struct{ store *wal.Store }

func (s seedContents) WriteTo(w io.Writer) (written int64, err error) {
	rank, err := s.store.ReadSeed(func(r io.Reader) (err error) {
		written, err = io.Copy(w, r)
		return err
	})
	if rank == nil && err == nil {
		err = fmt.Errorf("%s has gone", s.store.SeedPath())
	}
	return written, err
}

func (seedContents) Release() {}

// installSeed founds the cluster, once the snapshot is on disk.
func (n *Node) installSeed(r *roster) {
	if n.last > 0 {
		n.fail(fmt.Errorf("%w: two members were told to found the ensemble without waiting", ErrSeedTooLate))
		return
	}
	n.log.Info("starting from imported or restored data", "sourceZxid", fmt.Sprintf("%#x", n.seed.Zxid))
	n.state.Cluster = n.cfg.Rand.Uint64() | 1
	n.step(&pb.Message{
		Type: pb.MsgSnap.Enum(), From: new(uint64(phantom)), To: new(n.id), Term: new(r.At.Term),
		Snapshot: &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(r.At.Index), Term: new(r.At.Term), ConfState: r.confState()}},
	})
	n.loseLeader()
}

// Replay gives m all that a stopped member has: its seed, or else its snapshot
// and its whole log. That includes the entries not known to be committed, since
// a member learns that of an entry only after clients may have been told.
func Replay(store *wal.Store, m Machine, level uint32) error {
	_, last := store.Bounds()
	if last == 0 {
		_, err := store.ReadSeed(m.Restore)
		return err
	}
	a := &applier{machine: m, level: level, roster: new(roster), streams: map[uint64]place{}}
	_, _, err := a.load(store, last)
	return err
}
