package soak

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/faults"
	"github.com/roost/roost/interop/harness"
)

var (
	duration = flag.Duration("for", 3*time.Second, "keep causing faults for this `long`, and for at least one of each kind")
	seed     = flag.Uint64("seed", 1, "the seed that orders the faults")
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestEverythingAtOnceUnderFaults(t *testing.T) {
	s := newSoak(t, faults.Start(t, 3))
	// A leak shows only in a process that lasts, so the elder is not killed until the end.
	elder, _ := s.Roles()
	counters := s.startCounters()
	s.startLocks()
	// The living write nothing, so they carry on while the trees are compared.
	fleet := s.withNewCrew().startFleet()
	fleet.startCrashes(s)
	s.startBackups()
	s.startConsole()
	s.awaitProgress()

	stopGauges := s.startGauges(elder)
	s.causeFaults(elder)
	readings := stopGauges()
	for _, member := range s.Servers {
		s.suffer("restart", member, 0, func() error { return s.stop(member, member.Terminate) })
	}
	s.awaitProgress()

	s.stopClients()
	fleet.requireNoDead()
	s.requireNoLocks()
	s.suffer("kill all, with", elder, 0, func() error {
		for _, member := range s.Servers {
			require.NoError(t, s.stop(member, member.Kill))
		}
		return nil
	})
	for _, c := range counters {
		require.NoError(t, retry(t.Context(), func(ctx context.Context) error { _, _, err := c.check(ctx); return err }))
	}
	fleet.awaitRenewals()
	fleet.requireTheLiving()
	s.RequireEqualTrees()
	fleet.stopClients()
	s.report()
	requireFlat(t, readings)
}

// causeFaults goes through every kind of fault, in rounds, until the time is up.
func (s *soak) causeFaults(elder *launch.Server) {
	kinds := []struct {
		name  string
		fatal bool
		cause func(*launch.Server) error
	}{
		{"kill", true, func(m *launch.Server) error { return s.stop(m, m.Kill) }},
		{"freeze", false, (*launch.Server).Freeze},
		{"isolate", false, func(m *launch.Server) error { s.Isolate(m); return nil }},
		{"deafen", false, func(m *launch.Server) error { s.Deafen(m); return nil }},
		{"mute", false, func(m *launch.Server) error { s.Mute(m); return nil }},
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	// The longer faults outlast every lease and session.
	longest, end := min(lifetime*3/2, *duration/6), time.Now().Add(*duration)
	for round := 0; round == 0 || time.Now().Before(end); round++ {
		for _, i := range random.Perm(len(kinds)) {
			if round > 0 && time.Now().After(end) {
				break
			}
			leader, others := s.Roles()
			victims := slices.Concat(others, []*launch.Server{leader, leader})
			if kinds[i].fatal {
				victims = slices.DeleteFunc(victims, func(m *launch.Server) bool { return m == elder })
			}
			victim := victims[random.IntN(len(victims))]
			s.suffer(kinds[i].name, victim, time.Duration(random.Int64N(int64(longest))), func() error { return kinds[i].cause(victim) })
			time.Sleep(longest / 3)
		}
		s.awaitProgress()
	}
}

// suffer causes a fault, lets it last, and undoes it.
func (s *soak) suffer(name string, victim *launch.Server, lasts time.Duration, cause func() error) {
	leader, _ := s.Roles()
	s.t.Logf("%s: %s %d for %v (%d leads)", time.Now().Format(time.TimeOnly), name, victim.ID, lasts.Round(time.Millisecond), leader.ID)
	require.NoError(s.t, cause())
	time.Sleep(lasts)
	s.Mend()
	s.findFaces()
}
