package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/member"
)

func TestRecordsWaitOnlyBrieflyAndOnlyForLikelyCompany(t *testing.T) {
	const commit = 200 * time.Microsecond
	var c company
	var now time.Time
	round := func(took time.Duration, records, waiting int) {
		c.depart(now, records)
		c.overlap(waiting)
		now = now.Add(took)
		c.land(now, waiting)
	}
	held := func(after time.Duration, waiting load) bool {
		c.await(now.Add(after), waiting)
		return c.awaited
	}
	one := load{1, 100}

	round(commit, 1, 0)
	require.False(t, held(0, one), "a lone writer")

	round(commit, 1, 1)
	require.True(t, held(commit-1, one))
	require.False(t, held(commit, one), "waiting took as long as a commit")
	require.False(t, held(0, load{2, 200}), "the other has come")
	require.False(t, held(0, load{1, enoughBytes}))

	round(commit, 10, 6)
	require.True(t, held(0, load{7, 700}))
	require.False(t, held(0, load{8, 800}), "half of a crowd")

	round(time.Second, 1, 1)
	require.False(t, held(maxCompanyWait, one), "on a slow disk")

	for range c.recent {
		round(commit, 1, 0)
	}
	require.False(t, held(0, one), "the other has left")
}

func TestWritersThatWouldTakeTurnsShareEntries(t *testing.T) {
	const each = 200
	w, leader, _ := healthy(t, 1, 3)
	first, wr := leader.node.last, leader.machine.writer
	leader.write(1)
	w.runFor(100 * time.Microsecond)
	leader.write(1)
	for wr.proposed < 2*each {
		applied := wr.applied
		require.True(t, w.runUntil(time.Second, func() bool { return wr.applied > applied }))
		for i := range wr.applied - applied { // they come back one after the other
			w.after(time.Duration(i+1)*60*time.Microsecond, func() { leader.write(1) })
		}
	}
	require.Less(t, leader.node.last-first, uint64(each*5/4))
}

func TestANoticeOfACommitIsNotAnswered(t *testing.T) {
	w, leader, follower := healthy(t, 1, 3)
	answers := 0
	w.withhold = func(_ member.Slot, m *pb.Message) bool {
		if m.GetType() == pb.MsgAppResp && m.GetFrom() == follower.node.id {
			answers++
		}
		return false
	}
	for range 100 {
		before := follower.node.applied
		leader.write(1)
		require.True(t, w.runUntil(time.Second, func() bool { return follower.node.applied > before }))
	}
	require.InDelta(t, 110, answers, 10, "one for each entry, and a few that heartbeats ask for")
}

// Its reply leaves, and its next record can come, before the leader has finished applying.
func TestALoneWriterIsNotTakenForItsOwnCompany(t *testing.T) {
	w, leader, _ := healthy(t, 1, 3)
	for _, p := range w.running() {
		for range 200 {
			p.write(1)
			require.True(t, w.runUntil(time.Second, func() bool {
				require.False(t, leader.node.leading.company.awaited)
				return p.machine.writer.applied == p.machine.writer.proposed
			}))
		}
	}
}
