package core

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/wal"
)

// bug is a fault planted in the simulation, to show that it would be noticed.
type bug int

const (
	noBug bug = iota
	noDeduplication
	ackBeforeSync
	leaseWithoutQuorum
)

// applyWithoutDeduplication runs the job, but admits a batch of records however often it is logged.
func applyWithoutDeduplication(j *applyJob) {
	a := j.applier
	for _, m := range j.committed {
		for _, e := range m.Entries {
			if e.GetType() == pb.EntryNormal && len(e.Data) > 0 {
				if b, _, _ := cutBatch(e.Data[entryHeaderBytes:]); b.kind == batchRecords && b.Seq > 1 && a.streams[b.proposer].Boot == b.Boot {
					a.streams[b.proposer] = place{b.Boot, b.Seq - 1}
				}
			}
			j.err = a.apply(entryOf(e))
		}
	}
	j.progress, j.latest = a.settle(), a.check()
}

// lateSyncs puts off each sync of the log until the next write, so that every write is acknowledged first.
type lateSyncs struct{ wal.FS }

func (d lateSyncs) Open(path string) (wal.File, error) {
	f, err := d.FS.Open(path)
	if err != nil || !strings.HasSuffix(path, ".seg") {
		return f, err
	}
	return lateFile{f}, nil
}

type lateFile struct{ wal.File }

func (lateFile) Sync() error { return nil }

func (f lateFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.File.Sync(); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, offset)
}

// answerProbesAtOnce has a leader renew leases without making sure that it still leads.
func answerProbesAtOnce(n *Node) {
	if l := n.leading; l != nil && len(l.reading) == 1 && l.reading[0].id == n.id {
		n.answerProbes(raft.ReadState{RequestCtx: le.AppendUint64(nil, l.reads)})
	}
}

func TestSimulationCatchesPlantedBugs(t *testing.T) {
	for name, c := range map[string]struct {
		bug  bug
		want string
	}{
		"no de-duplication of resends": {noDeduplication, "not exactly once"},
		"acknowledgement before sync":  {ackBeforeSync, "lost or forked"},
		"lease without a quorum":       {leaseWithoutQuorum, "lease"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(300) {
				if _, broken := simulate(seed, c.bug, nil); strings.Contains(broken, c.want) {
					t.Logf("seed %d: %s", seed, broken)
					_, again := simulate(seed, c.bug, nil)
					require.Equal(t, broken, again, "a failure replays from its seed")
					return
				}
			}
			t.Fatal("no seed noticed")
		})
	}
}
