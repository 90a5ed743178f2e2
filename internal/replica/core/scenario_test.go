package core

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wal/waltest"
)

// healthy returns a serving ensemble with no random faults. Its clock is
// simulated, so the times in these tests do not depend on the machine.
func healthy(t testing.TB, seed uint64, size int) (w *world, leader, follower *process) {
	w = newWorld(seed, noBug, nil)
	w.calm = true
	w.found(size)
	w.runFor(time.Second + w.upTo(simTick))
	leader = w.leader()
	require.NotNil(t, leader)
	return w, leader, w.hosts[(int(leader.slot)+1+w.rand.IntN(size-1))%size].proc
}

// commits reports whether a new record is applied, and the lease renewed, within limit.
func (p *process) commits(limit time.Duration) bool {
	began := p.now
	p.write(1)
	return p.runUntil(limit, func() bool {
		return p.machine.writer.applied == p.machine.writer.proposed && p.node.Confirmed().After(began)
	})
}

func TestFailoverIsQuick(t *testing.T) {
	for name, c := range map[string]struct {
		fail  func(*process)
		limit time.Duration
	}{
		"killed":  {func(p *process) { p.kill() }, 100 * time.Millisecond},
		"frozen":  {func(p *process) { p.frozen = p.now.Add(time.Hour) }, time.Second},
		"leaving": {func(p *process) { p.later(0, func() { p.node.Leave(p.now) }) }, 50 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range usualSeeds(60) {
				w, leader, follower := healthy(t, seed, 3+int(seed%2)*2)
				follower.write(1)
				w.runFor(w.upTo(2 * time.Millisecond)) // so that the followers' logs may differ
				c.fail(leader)
				w.runFor(w.delay)
				require.True(t, follower.commits(c.limit), "seed %d", seed)
			}
		})
	}
}

func TestMemberThatCanOnlySendFallsSilent(t *testing.T) {
	w, leader, follower := healthy(t, 1, 3)
	for from := range w.blocked {
		w.blocked[from][follower.slot] = true
	}
	deaf := w.now
	w.runFor(1500 * time.Millisecond)
	require.WithinDuration(t, deaf, leader.node.LastContact(w.now, follower.slot), 2*simTick)
}

func TestCommitAloneIsNotSynced(t *testing.T) {
	w, _, follower := healthy(t, 1, 3)
	syncs := map[member.Slot]int{}
	for _, p := range w.running() {
		p.disk.Intercept(func(op waltest.Op, path string) error {
			if op == waltest.Sync && strings.HasSuffix(path, ".seg") {
				syncs[p.slot]++
			}
			return nil
		})
	}
	for range 10 {
		require.True(t, follower.commits(time.Second))
	}
	w.runFor(time.Second)
	require.Equal(t, map[member.Slot]int{0: 10, 1: 10, 2: 10}, syncs)
}

// stopsWith runs until some process stops by itself, and returns why.
func stopsWith(w *world, limit time.Duration) (why violation) {
	defer func() { why, _ = recover().(violation) }()
	w.runFor(limit)
	return ""
}

func TestDivergenceIsFoundWhileMembersAreNeverIdle(t *testing.T) {
	w, leader, follower := healthy(t, 1, 3)
	follower.machine.digest++
	var flood func()
	flood = func() {
		leader.write(1)
		w.after(300*time.Microsecond, flood)
	}
	flood()
	require.Contains(t, stopsWith(w, time.Second), ErrDiverged.Error())
	require.ErrorIs(t, follower.node.Err(), ErrDiverged)
}

func TestFollowerStopsWhenNoMajorityCanTellWhoDiverged(t *testing.T) {
	w, leader, follower := healthy(t, 1, 2)
	leader.machine.digest++
	leader.write(1)
	require.Contains(t, stopsWith(w, 10*time.Second), "too few members are running")
	require.ErrorIs(t, follower.node.Err(), ErrDiverged)
}

func TestMemberRestoredFromAnOldCopyStopsWithAdvice(t *testing.T) {
	w, leader, follower := healthy(t, 1, 3)
	old := follower.disk.Files()
	require.True(t, leader.commits(time.Second))
	w.runFor(simTick)
	follower.kill()
	follower.disk = waltest.With(old)
	follower.start()
	require.Contains(t, stopsWith(w, time.Second), wal.Remedy)
}

func TestTwoWipedMembersOfThreeDoNotStartOver(t *testing.T) {
	w, _, _ := healthy(t, 1, 3)
	for _, h := range w.hosts[:3] {
		h.kill()
	}
	for _, h := range w.hosts[:2] {
		h.disk = new(waltest.Disk)
		h.start()
	}
	w.runFor(3 * time.Second)
	w.hosts[2].start()
	w.runFor(3 * time.Second)
	require.Nil(t, w.leader())
	require.Zero(t, w.hosts[0].proc.node.Cluster())
}

func TestPushWaitsWhileTooMuchIsUnapplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue
		q.room.L = &q.mu
		pushed, record := 0, make([]byte, 1<<20)
		var err error
		go func() {
			for _, err = q.Push(0, record); err == nil; _, err = q.Push(0, record) {
				pushed++
			}
		}()
		synctest.Wait()
		require.Equal(t, 16, pushed)

		var taken [][]byte
		q.take(0, func(buffer []byte) { taken = append(taken, buffer) })
		q.release(taken[0])
		synctest.Wait()
		require.Equal(t, 17, pushed)

		q.restart(1)
		synctest.Wait()
		require.ErrorIs(t, err, ErrStaleBoot)
	})
}

func TestPromotedMemberThatMissedTheCommitCanStillBeElected(t *testing.T) {
	w, leader, other := healthy(t, 1, 2)
	leader.node.Reconfigure(w.now, listing(0, 1, 2), AnyVersion, func(err error) { require.NoError(t, err) })
	joiner := w.hosts[2]
	joiner.start()
	require.True(t, w.runUntil(2*time.Second, func() bool { return joiner.proc.node.roster.seat(joiner.proc.node.id) != nil }))

	// The joiner gets the promotion and a later entry, but not the commit index. The other voter gets only the commit.
	require.True(t, w.runUntil(time.Second, func() bool { return leader.node.leading.settledAt > leader.node.applied }))
	promotion := leader.node.last
	w.withhold = func(to member.Slot, m *pb.Message) bool {
		if to == joiner.slot {
			m.Commit = new(min(m.GetCommit(), promotion-1))
			return false
		}
		return len(m.Entries) > 0 && m.Entries[len(m.Entries)-1].GetIndex() > promotion
	}
	require.True(t, w.runUntil(time.Second, func() bool { return other.node.applied == promotion }))
	leader.write(1)
	require.True(t, w.runUntil(time.Second, func() bool { return joiner.proc.node.last > promotion }))
	require.False(t, joiner.proc.node.roster.isVoter(joiner.proc.node.id))
	leader.kill()
	w.withhold = nil
	require.True(t, other.commits(time.Second))
}

func TestLeaseIsNotRenewedPastAnUncommittedExpiry(t *testing.T) {
	w, leader, follower := healthy(t, 1, 3)
	w.withhold = func(_ member.Slot, m *pb.Message) bool { return len(m.Entries) > 0 }
	id, expiry := w.newWriter()
	expiry.proposed = 1
	leader.node.ProposeAsLeader(leader.node.state.Term, simRecord(id, 1))
	decided := w.now
	w.runFor(time.Second)
	require.False(t, follower.node.Confirmed().After(decided))

	w.withhold = nil
	require.True(t, w.runUntil(time.Second, func() bool { return follower.node.Confirmed().After(decided) }))
	require.Equal(t, simRecordBytes, follower.machine.size)
}

func TestSnapshotThatOvertakesAConfigurationChangeIsNotUndoneByIt(t *testing.T) {
	w, leader, follower := healthy(t, 1, 3)
	leader.node.cfg.SnapshotBytes = 1 << 10
	leader.node.Reconfigure(w.now, listing(0, 1, 2, 3), AnyVersion, func(err error) { require.NoError(t, err) })
	w.runFor(time.Second)

	// The follower's machine sits on the entry that adds a learner, and it never gets the promotion.
	follower.stuck = w.now.Add(5 * time.Second)
	added := leader.node.last + 1
	w.withhold = func(to member.Slot, m *pb.Message) bool {
		return to == follower.slot && m.GetIndex()+uint64(len(m.Entries)) > added
	}
	w.hosts[3].start()
	require.True(t, w.runUntil(time.Second, func() bool { return leader.node.roster.voters() == 4 }))
	for range 30 {
		require.True(t, leader.commits(time.Second))
	}
	w.withhold = nil
	require.True(t, w.runUntil(time.Second, func() bool { return follower.node.applying.restores == 1 }))
	require.Less(t, follower.node.applied, added)

	w.runFor(5 * time.Second) // Every step compares raft's configuration with the roster.
	require.Equal(t, 4, follower.node.roster.voters())
}

func TestLeaverKeepsItsVoteWhileTheRestLackAQuorum(t *testing.T) {
	w, leader, leaver := healthy(t, 1, 3)
	dying := w.hosts[3-leader.slot-leaver.slot]
	dying.proc.frozen = w.now.Add(time.Hour) // It looks present for a while yet.
	rest, err := SortMembers(listing(int(leader.slot), int(dying.slot)))
	require.NoError(t, err)
	leader.node.Reconfigure(w.now, rest, AnyVersion, func(err error) { require.NoError(t, err) })
	w.runFor(2 * time.Second)
	require.True(t, leader.commits(time.Second))
}

func TestFounderReplacesItsWildcardWithTheAddressOthersDial(t *testing.T) {
	w := newWorld(1, noBug, nil)
	w.calm = true
	for _, h := range w.hosts[:3] {
		h.seeds = listing(0, 1, 2)
		h.seeds[h.slot].PeerAddr = "0.0.0.0:1"
		h.start()
	}
	w.runFor(time.Second)
	require.Equal(t, listing(0, 1, 2), w.hosts[2].proc.node.Status().Membership.Members)
}

func TestServersThatListDifferentParticipantsFoundNothing(t *testing.T) {
	w := newWorld(1, noBug, nil)
	w.calm = true
	for i, seeds := range [][]member.Member{listing(0, 1), listing(0, 1, 2)} {
		w.hosts[i].seeds = seeds
		w.hosts[i].start()
	}
	w.runFor(2 * time.Second)
	require.Empty(t, w.leaders)
}

func TestDamagedSnapshotIsReplacedForALaggingMember(t *testing.T) {
	w, leader, follower := healthy(t, 1, 3)
	w.snapshotBytes = 1 << 10
	leader.node.cfg.SnapshotBytes = w.snapshotBytes
	for range 30 {
		require.True(t, leader.commits(time.Second))
	}
	w.blocked[leader.slot][follower.slot] = true
	for range 30 {
		require.True(t, leader.commits(time.Second))
	}
	w.runFor(time.Second)
	for path := range leader.disk.Files() {
		if strings.HasSuffix(path, ".snap") {
			require.NoError(t, leader.disk.Remove(path))
		}
	}
	clear(w.blocked[:])
	require.True(t, w.runUntil(5*time.Second, func() bool { return follower.machine.size == len(w.history) }))
	require.Equal(t, 1, w.installs)
}

func FuzzMessage(f *testing.F) {
	entries := []*pb.Entry{{Index: new(uint64(1)), Data: []byte("data")}}
	for _, m := range []message{
		{kind: kindRaft, raft: &pb.Message{Type: pb.MsgApp.Enum(), Term: new(uint64(1)), Entries: entries}},
		{kind: kindHello, cluster: 7, hello: &hello{Level: 1, Seeds: listing(1, 2)}},
		{kind: kindBatch, a: 1, batch: batch{batchRecords, 9, place{1, 1}, []byte("data")}},
		{kind: kindProbe, a: 1, b: 1},
	} {
		f.Add(m.appendTo(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decodeMessage(data)
		if err != nil {
			return
		}
		encoded := m.appendTo(nil)
		again, err := decodeMessage(encoded)
		require.NoError(t, err)
		require.Equal(t, encoded, again.appendTo(nil))
	})
}

// idle is a Machine without state.
type idle struct{ Machine }

func (idle) Apply(Batch) error       { return nil }
func (idle) Reconfigured(Membership) {}
func (idle) Restore(io.Reader) error { return nil }

// FuzzState feeds an applier any snapshot and any entry. A panic there would stop every member at every start.
func FuzzState(f *testing.F) {
	var snapshot bytes.Buffer
	r := &roster{Serial: 1, Version: 1, Level: 1, Seats: []seat{{ID: 9, Voter: true}}}
	require.NoError(f, writeSnapshot(&snapshot, preamble{Roster: r, Streams: map[uint64]place{}}, new(bytes.Buffer)))
	change, err := proto.Marshal(r.next().confChange())
	require.NoError(f, err)
	f.Add(snapshot.Bytes(), change, true)
	for _, b := range []batch{{batchRecords, 9, place{1, 1}, []byte("data")}, {batchMembers, 9, place{1, 1}, mustJSON(membersChange{1, 1, listing(1)})}} {
		f.Add(snapshot.Bytes(), b.appendTo(make([]byte, entryHeaderBytes)), false)
	}
	f.Fuzz(func(t *testing.T, snapshot, data []byte, isRoster bool) {
		a := &applier{machine: idle{}, id: 9, level: 1}
		if a.restoreFrom(bytes.NewReader(snapshot)) != nil {
			return
		}
		e := wal.Entry{Position: wal.Position{Index: 1}, Data: data}
		if isRoster {
			e.Type = pb.EntryConfChange
		}
		if a.apply(e) == nil {
			require.LessOrEqual(t, a.roster.Level, a.level)
		}
	})
}

func TestAHurriedLeaseDoesNotWaitForTheTick(t *testing.T) {
	w, _, follower := healthy(t, 1, 3)
	for range 20 {
		w.runFor(w.upTo(time.Millisecond))
		asked := w.now
		follower.later(time.Microsecond, func() { follower.node.Hurry(w.now) })
		require.True(t, w.runUntil(simTick/4, func() bool { return follower.node.Confirmed().After(asked) }))
	}
}
