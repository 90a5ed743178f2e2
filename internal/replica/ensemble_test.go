package replica_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/wal/waltest"
)

func TestEveryMemberAppliesEveryMembersRecordsInOneOrder(t *testing.T) {
	t.Parallel()
	e := launch(t, 3)
	var writers sync.WaitGroup
	for i, s := range e.servers {
		writers.Go(func() { s.write(numbered(fmt.Sprint(i, ":"), 2000)...) })
	}
	writers.Wait()
	e.servers[0].write("end:0")
	all := e.servers[0].lines()
	require.Len(t, all, 6001)
	requireEachWriterInOrder(t, all)
	e.allHave(all...)
	for _, s := range e.servers {
		require.False(t, s.Alone())
		require.Equal(t, []replica.Membership{{Members: e.members, Version: 1}}, s.memberships)
	}
}

func TestRecordsInFlightOutliveTheirLeader(t *testing.T) {
	for name, depose := range map[string]func(e *ensemble, leader int){
		"cut off": func(e *ensemble, leader int) { e.isolate(leader, true) },
		"closed":  func(e *ensemble, leader int) { e.stop(leader) },
		"transferred": func(e *ensemble, leader int) {
			require.NoError(e.t, e.servers[(leader+2)%3].Transfer(e.t.Context(), member.Slot((leader+1)%3)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := launch(t, 3)
			leader := e.leader()
			follower := e.servers[(leader+1)%3]
			boot, stop, count := follower.ready(), make(chan struct{}), make(chan int)
			go func() {
				for i := 0; ; i++ {
					select {
					case <-stop:
						count <- i
						return
					case <-time.After(50 * time.Microsecond):
						assert.NoError(t, follower.Propose(boot, fmt.Appendf(nil, "r%d\n", i)))
					}
				}
			}()
			eventually(t, "writes flow", func() bool { return len(follower.lines()) > 20 })
			depose(e, leader)
			e.leader(leader)
			close(stop)
			e.isolate(leader, false)
			e.allHave(numbered("r", <-count)...)
			require.Equal(t, boot, follower.currentBoot())
		})
	}
}

func TestLeaseStopsWhileAMemberIsCutOffOrCannotApply(t *testing.T) {
	for name, disable := range map[string]func(*testing.T, *ensemble, int) (repair func()){
		"cut off": func(_ *testing.T, e *ensemble, i int) func() {
			e.isolate(i, true)
			return func() { e.isolate(i, false) }
		},
		"stuck": func(t *testing.T, e *ensemble, i int) func() {
			g, s := newGate(t), e.servers[i]
			s.change(func() { s.onApply = func(replica.Batch) error { g.pass(); return nil } })
			return g.open
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := launch(t, 3)
			i := (e.leader() + 1) % 3
			s := e.servers[i]
			<-s.Renewed()
			repair := disable(t, e, i)
			e.servers[(i+1)%3].write("a")
			written := time.Now()
			eventually(t, "the leader finds the member silent", func() bool {
				return time.Since(e.servers[e.leader(i)].LastContact(member.Slot(i))) > time.Second
			})
			require.True(t, s.Confirmed().Before(written))

			repair()
			eventually(t, "the lease is renewed", func() bool { return s.Confirmed().After(written) })
			require.Equal(t, []string{"a"}, s.lines())
			confirmed := s.Confirmed()
			require.False(t, e.servers[e.leader()].LastContact(member.Slot(i)).Before(confirmed))
		})
	}
}

func smallLog(cfg *replica.Config) { cfg.SnapshotBytes = 16 << 10 }

func TestLaggingMemberCatchesUpBySnapshotAndBootsAgain(t *testing.T) {
	t.Parallel()
	e := launch(t, 3, smallLog)
	i := (e.leader() + 1) % 3
	lagging, other := e.servers[i], e.servers[(i+1)%3]
	old := lagging.ready()
	e.isolate(i, true)
	var saves atomic.Int64
	for _, s := range e.servers {
		s.change(func() { s.onSave = func() { saves.Add(1) } })
	}
	for saves.Load() < 12 {
		other.write(strings.Repeat("x", 20<<10))
	}
	e.isolate(i, false)

	eventually(t, "a new boot begins", func() bool { return lagging.currentBoot() > old })
	require.ErrorIs(t, lagging.Propose(old, []byte("stale\n")), replica.ErrStaleBoot)
	lagging.write("fresh")
	e.allHave(lagging.lines()...)
}

func TestWipedMembersRejoinInTurn(t *testing.T) {
	t.Parallel()
	e := launch(t, 3, smallLog)
	want := numbered("a-record-of-some-length-", 2000)
	e.servers[0].write(want...)
	for i := range e.servers {
		e.stop(i)
		e.configs[i].Dir = t.TempDir()
		e.start(i).votes()
		e.servers[i].ready()
		e.allHave(want...)
	}
}

func TestFoundingWaitsForEveryParticipant(t *testing.T) {
	t.Parallel()
	e := plan(t, 3)
	log := listenTo(&e.configs[0])
	e.start(0)
	e.start(1)
	log.says(t, "waiting for every participant")
	require.Equal(t, replica.Joining, e.servers[0].Status().Role)
	require.Zero(t, e.servers[0].Status().Committed)

	e.start(2).write("a")
	e.allHave("a")
}

func TestBootstrapFoundsWithoutTheAbsentButJoinsAClusterThatExists(t *testing.T) {
	t.Parallel()
	e := plan(t, 3, func(cfg *replica.Config) { cfg.Bootstrap = true })
	e.start(1).write("a")
	e.start(0).votes()
	e.start(2).votes()
	e.allHave("a")
}

func TestStandaloneServerGrowsIntoThreeWhileServing(t *testing.T) {
	t.Parallel()
	e := plan(t, 3)
	e.configs[1].Members = nil
	s := e.start(1)
	s.write("a")
	require.NoError(t, s.Close()) // so that the joiners need a snapshot
	s = e.start(1)
	boot := s.ready()

	require.ErrorIs(t, s.Reconfigure(t.Context(), e.members[2:], 1), replica.ErrBadMembers)
	require.ErrorIs(t, s.Reconfigure(t.Context(), e.members, 7), replica.ErrBadVersion)
	require.NoError(t, s.Reconfigure(t.Context(), e.members, 1))
	require.Equal(t, replica.Membership{Members: e.members, Version: 2}, s.Status().Membership)
	s.write("b")
	require.True(t, s.Alone())

	e.start(0).votes()
	e.start(2).votes()
	require.False(t, s.Alone())
	require.Equal(t, boot, s.currentBoot())
	eventually(t, "both joiners are known to vote", func() bool {
		return !slices.ContainsFunc(s.Status().Peers, func(p replica.PeerStatus) bool { return !p.Voting || !p.Connected })
	})
	e.stop(1)
	e.servers[0].write("c")
	e.start(1)
	e.allHave("a", "b", "c")
}

func TestGrowingOntoATakenPortIsRefused(t *testing.T) {
	t.Parallel()
	e := plan(t, 2)
	taken, err := net.Listen("tcp", e.members[0].PeerAddr)
	require.NoError(t, err)
	defer taken.Close()
	e.configs[0].Members = nil
	s := e.start(0)
	s.ready()
	require.ErrorContains(t, s.Reconfigure(t.Context(), e.members, replica.AnyVersion), "cannot listen for peers")
	require.Empty(t, s.Status().Membership.Members)
}

func TestRemovedLeaderHandsOverAndStopsForGood(t *testing.T) {
	t.Parallel()
	e := launch(t, 3)
	i := e.leader()
	removed, other := e.servers[i], e.servers[(i+1)%3]
	require.NoError(t, other.Reconfigure(t.Context(), slices.Delete(slices.Clone(e.members), i, i+1), 1))
	require.ErrorIs(t, removed.stopsWith(), replica.ErrRemoved)
	e.stop(i)
	other.write("a")
	e.allHave("a")

	if r, err := replica.Open(removed.cfg, new(journal)); err == nil {
		defer r.Close()
		<-r.Done() // It had not logged its own removal, and is told again.
		require.ErrorIs(t, r.Err(), replica.ErrRemoved)
	} else {
		require.ErrorIs(t, err, replica.ErrRemoved)
	}
}

func TestReconfigureKeepsAQuorum(t *testing.T) {
	t.Parallel()
	e := launch(t, 3)
	s := e.servers[0]
	absent := plan(t, 5).members[3:]
	require.ErrorIs(t, s.Reconfigure(t.Context(), slices.Concat(e.members[:1], absent), 1), replica.ErrNoQuorum)
	require.ErrorIs(t, s.Transfer(t.Context(), 4), replica.ErrBadMembers)

	require.NoError(t, s.Reconfigure(t.Context(), slices.Concat(e.members, absent), 1), "absent joiners are not waited for")
	e.stop(2)
	s.write("a")

	e.stop(1)
	eventually(t, "the peer is gone", func() bool { return !s.Status().Peers[0].Connected })
	require.ErrorIs(t, s.Reconfigure(t.Context(), e.members[:1], 2), replica.ErrNoQuorum)
}

func TestObserverServesWithoutAVote(t *testing.T) {
	t.Parallel()
	e := plan(t, 2)
	e.members[1].Observer = true
	e.start(0).write("a")
	observer := e.start(1)
	observer.write("b")
	<-observer.Renewed()
	require.Equal(t, replica.Observer, observer.Status().Role)
	e.stop(1)
	e.servers[0].write("c")
}

func TestMemberMovesToItsNewAddress(t *testing.T) {
	t.Parallel()
	e := launch(t, 3, func(cfg *replica.Config) { cfg.DialPeer = nil })
	moved := slices.Clone(e.members)
	moved[2].PeerAddr = freeAddr(t)
	require.NoError(t, e.servers[0].Reconfigure(t.Context(), moved, 1))
	eventually(t, "it listens there", func() bool {
		conn, err := net.Dial("tcp", moved[2].PeerAddr)
		return err == nil && conn.Close() == nil
	})
}

func TestDirectoryRefusesAnotherSlot(t *testing.T) {
	t.Parallel()
	e := launch(t, 2)
	e.stop(0)
	e.stop(1)
	e.configs[0].Dir = e.configs[1].Dir
	require.ErrorContains(t, refusal(t, e.configs[0]), "belongs to server.1")
}

func TestLeaderWithAHungDiskHandsOver(t *testing.T) {
	for name, quick := range map[string]bool{"under a worker": false, "under a link's reader": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := launch(t, 3, func(cfg *replica.Config) { cfg.FS = &waltest.Disk{Quick: quick} })
			i := e.leader()
			holdSyncs(t, e.configs[i].FS.(*waltest.Disk))
			follower := e.servers[(i+1)%3]
			follower.write("a")
			follower.write("b")
			e.leader(i)
			require.Empty(t, e.servers[i].lines())
		})
	}
}

func TestOnlyAMemberThatTheOthersCanDoWithoutRisksFreezing(t *testing.T) {
	t.Parallel()
	onQuickDisk := func(cfg *replica.Config) { cfg.FS = &waltest.Disk{Quick: true} }
	mayFreeze := func(s *server) bool {
		s.write("a")
		return s.cfg.FS.(*waltest.Disk).MayFreeze.Load()
	}
	require.False(t, mayFreeze(start(t, inMemory(&waltest.Disk{Quick: true}))))
	require.False(t, mayFreeze(launch(t, 2, onQuickDisk).servers[0]))

	e := launch(t, 3, onQuickDisk)
	for _, s := range e.servers {
		s.votes()
	}
	require.True(t, mayFreeze(e.servers[e.leader()]))
}

func TestSyncWaitsForWhatOthersHaveCommitted(t *testing.T) {
	t.Parallel()
	e := launch(t, 3)
	i := (e.leader() + 1) % 3
	behind, other := e.servers[i], e.servers[(i+1)%3]
	e.isolate(i, true)
	other.write("a")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, behind.Sync(ctx), context.DeadlineExceeded)

	e.isolate(i, false)
	require.NoError(t, behind.Sync(t.Context()))
	require.Equal(t, []string{"a"}, behind.lines())

	e.stop(i)
	require.ErrorIs(t, behind.Sync(t.Context()), replica.ErrClosed)
}

func TestDivergedMemberStopsEvenIfItLeads(t *testing.T) {
	t.Parallel()
	e := launch(t, 3)
	i := e.leader()
	odd, other := e.servers[i], e.servers[(i+1)%3]
	odd.change(func() { odd.digest++ })
	other.write("a")
	require.ErrorIs(t, odd.stopsWith(), replica.ErrDiverged)
	other.write("b")
	e.servers[(i+2)%3].has("a", "b")
}

func TestLevelRisesOnlyOnceEveryMemberSupportsIt(t *testing.T) {
	t.Parallel()
	e := launch(t, 3)
	for i := range e.servers {
		e.servers[i].write("x")
		require.EqualValues(t, 1, read(e.servers[i].journal, func() uint32 { return e.servers[i].level }))
		e.stop(i)
		e.configs[i].Level = 2
		e.start(i).ready()
	}
	e.servers[0].reachesLevel(2)
}

func TestLargeRecordIsReplicatedAndALargerOneRefused(t *testing.T) {
	e := launch(t, 3, func(cfg *replica.Config) { cfg.ElectionTicks = 100 })
	s := e.servers[(e.leader()+1)%3]
	require.ErrorContains(t, s.Propose(s.ready(), make([]byte, replica.MaxRecordBytes+1)), "exceeds the limit")
	const size = 20 << 20 // above every limit on a batch, a message in flight and the unapplied bytes
	s.write(strings.Repeat("x", size-1), "y")
	for _, s := range e.servers {
		eventually(t, "it arrives", func() bool { return read(s.journal, func() int { return len(s.text) }) == size+2 })
	}
}
