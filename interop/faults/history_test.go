package faults

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	duration = flag.Duration("for", 0, "keep causing faults for this `long`, after one of each kind")
	members  = flag.Int("members", 3, "the size of the ensemble")
	seed     = flag.Uint64("seed", 1, "the seed that orders the faults")
)

// fault breaks a healthy ensemble. The followers come in random order.
type fault struct {
	name  string
	cause func(e Ensemble, leader *launch.Server, followers []*launch.Server) error
}

var faults = []fault{
	{"kill the leader", func(_ Ensemble, l *launch.Server, _ []*launch.Server) error { return l.Kill() }},
	{"terminate the leader", func(_ Ensemble, l *launch.Server, _ []*launch.Server) error { return l.Terminate() }},
	{"freeze the leader", func(_ Ensemble, l *launch.Server, _ []*launch.Server) error { return l.Freeze() }},
	{"freeze a follower", func(_ Ensemble, _ *launch.Server, f []*launch.Server) error { return f[0].Freeze() }},
	{"wipe the leader", func(_ Ensemble, l *launch.Server, _ []*launch.Server) error { return l.Wipe() }},
	{"kill all", func(e Ensemble, _ *launch.Server, _ []*launch.Server) (err error) {
		for _, s := range e.Servers {
			err = errors.Join(err, s.Kill())
		}
		return err
	}},
	{"isolate the leader", func(e Ensemble, l *launch.Server, _ []*launch.Server) error { e.Isolate(l); return nil }},
	{"deafen the leader", func(e Ensemble, l *launch.Server, _ []*launch.Server) error { e.Deafen(l); return nil }},
	{"mute a follower", func(e Ensemble, _ *launch.Server, f []*launch.Server) error { e.Mute(f[0]); return nil }},
	{"part the leader from a follower", func(e Ensemble, l *launch.Server, f []*launch.Server) error {
		e.Cut(l, f[0])
		e.Cut(f[0], l)
		return nil
	}},
	{"isolate a follower and kill the leader", func(e Ensemble, l *launch.Server, f []*launch.Server) error {
		e.Isolate(f[0])
		time.Sleep(200 * time.Millisecond) // it misses writes, which it must not undo by leading
		return l.Kill()
	}},
	{"leave a follower a snapshot behind", func(e Ensemble, l *launch.Server, f []*launch.Server) error {
		err := f[0].Kill()
		e.fill(l)
		return err
	}},
}

func TestHistoriesAreLinearizableAndLocksExclusiveUnderFaults(t *testing.T) {
	t.Parallel()
	e := Start(t, *members)
	w := &workload{began: time.Now(), histories: map[string][]porcupine.Operation{}}
	e.create(guardedPath)
	e.create(registerPath(0))
	stop := w.start(e)

	random := rand.New(rand.NewPCG(*seed, 0))
	for round := 0; round == 0 || time.Since(w.began) < *duration; round++ {
		for _, i := range random.Perm(len(faults)) {
			e.suffer(faults[i], random)
			w.awaitProgress(t)
			e.create(registerPath(w.register.Load() + 1))
			w.register.Add(1)
		}
	}
	stop()

	operations := 0
	for path, history := range w.histories {
		operations += len(history)
		requireLinearizable(t, path, history)
	}
	require.NoError(t, checkHolds(w.holds))
	e.awaitAbsent(lockPath) // the last holder left without closing its session
	e.RequireEqualTrees()
	t.Logf("%d faults, %d operations (%d writes acknowledged, %d unanswered), %d turns with the lock",
		w.register.Load(), operations, w.writes.Load(), w.unknown.Load(), w.turns.Load())
}

// suffer causes a fault, lets it last, and undoes it.
func (e Ensemble) suffer(f fault, random *rand.Rand) {
	leader, followers := e.Roles()
	random.Shuffle(len(followers), func(i, j int) { followers[i], followers[j] = followers[j], followers[i] })
	lasts := time.Duration(random.Int64N(int64(1500 * time.Millisecond)))
	if random.IntN(4) == 0 {
		lasts += sessionTimeout
	}
	e.t.Logf("%s for %v (%d leads, %d is the follower)", f.name, lasts.Round(time.Millisecond), leader.ID, followers[0].ID)
	require.NoError(e.t, f.cause(e, leader, followers))
	time.Sleep(lasts)
	e.Mend()
}

// once makes one request through the leader, in a session of its own.
func (e Ensemble) once(request rawzk.Request) error {
	leader, _ := e.Roles()
	conn := e.dial(leader, sessionTimeout)
	defer conn.Close()
	_, err := conn.Call(request)
	return err
}

func (e Ensemble) create(path string) {
	e.await("create "+path, func() bool {
		err := e.once(rawzk.Create(path, []byte{}, znode.Persistent))
		return err == nil || errors.Is(err, znode.ErrNodeExists)
	})
}

func (e Ensemble) awaitAbsent(path string) {
	e.await(path+" to go", func() bool { return errors.Is(e.once(rawzk.Read(wire.OpExists, path, false)), znode.ErrNoNode) })
}

func (e Ensemble) await(what string, done func() bool) {
	e.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(e.t, time.Now().Before(deadline), "waiting for: %s", what)
	}
}

// start runs the clients, and returns a function that stops them.
func (w *workload) start(e Ensemble) (stop func()) {
	const writers, contenders = 6, 3
	ctx, cancel := context.WithCancel(e.t.Context())
	var clients sync.WaitGroup
	for i := range writers + contenders {
		s := &session{Rand: rand.New(rand.NewPCG(*seed, uint64(i+1))), ctx: ctx, addrs: e.Addrs(), report: func(err error) { e.t.Error(err) }}
		clients.Go(func() {
			if s.connect(); s.conn == nil {
				return
			}
			if i < writers {
				w.useRegister(s, i)
			} else {
				w.contend(s)
			}
			s.conn.Close()
		})
	}
	e.t.Cleanup(clients.Wait)
	return func() {
		defer cancel()
		defer time.AfterFunc(harness.Patience, cancel).Stop()
		w.stopping.Store(true)
		clients.Wait()
		require.NoError(e.t, ctx.Err(), "a client cannot connect")
	}
}

// awaitProgress keeps a run in which nothing works from passing as one in which nothing went wrong.
func (w *workload) awaitProgress(t *testing.T) {
	writes, turns := w.writes.Load(), w.turns.Load()
	require.Eventually(t, func() bool { return w.writes.Load() > writes+50 && w.turns.Load() > turns+2 },
		harness.Patience, 10*time.Millisecond, "the clients make no progress")
}

func requireLinearizable(t *testing.T, path string, history []porcupine.Operation) {
	result := porcupine.CheckOperationsTimeout(registerModel, history, harness.Patience)
	if result != porcupine.Illegal {
		require.Equal(t, porcupine.Ok, result, "checking the %d operations on %s", len(history), path)
		return
	}
	_, info := porcupine.CheckOperationsVerbose(registerModel, history, harness.Patience)
	page, err := os.CreateTemp("", "roost-history-*.html") //nolint:usetesting // The page must outlast the test.
	require.NoError(t, err)
	require.NoError(t, errors.Join(porcupine.Visualize(registerModel, info, page), page.Close()))
	t.Fatalf("the history of %s is not linearizable: see %s", path, page.Name())
}
