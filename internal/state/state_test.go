package state_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

func TestNothingLandsFromAConnectionThatTheSessionHasLeft(t *testing.T) {
	m := newMachine(t)
	old := m.open(1)
	resume := state.Connect{Resume: true, Session: session.Session{ID: 1, Generation: 1}}
	require.Equal(t, state.Attached, m.connect(resume))

	require.Equal(t, znode.ErrSessionMoved, m.send(old, rawzk.Create("/orphan", nil, znode.Ephemeral)))
	require.False(t, m.has("/orphan"))
	m.apply(state.AppendExpire(nil, 1, 1))
	require.Equal(t, 1, m.Sessions().Len())
	require.Equal(t, state.Conflict, m.connect(resume))

	m.apply(state.AppendExpire(nil, 1, 2))
	require.Zero(t, m.Sessions().Len())
}

func TestAResumeIsRefusedWithoutDisturbingTheSession(t *testing.T) {
	m := newMachine(t)
	from := m.open(1)
	right := session.Session{ID: 1, Generation: 1}
	wrong := session.Session{ID: 1, Generation: 1, Password: session.Password{1}}
	require.Equal(t, state.Expired, m.connect(state.Connect{Resume: true, Session: wrong}))
	require.Equal(t, state.ClientAhead, m.connect(state.Connect{Resume: true, Session: right, LastZxid: 99}))
	require.Equal(t, state.Conflict, m.connect(state.Connect{Session: right}), "a new session with a taken id")
	m.must(from, rawzk.Create("/a", nil, znode.Ephemeral))
}

func TestASnapshotHoldsTheStateOfItsMoment(t *testing.T) {
	m := newMachine(t)
	from := m.open(1)
	secret := znode.ACL{Perms: znode.PermAll, Scheme: "digest", ID: "u:h"}
	m.must(from, rawzk.Create("/e", nil, znode.Ephemeral))
	for range 3 { // the list is shared across frames
		m.must(from, rawzk.Create("/big", make([]byte, 70_000), znode.PersistentSequential, secret))
	}
	want, frozen := m.snapshot(), m.Snapshot()
	m.must(from, rawzk.SetData("/e", []byte("later"), -1), rawzk.Create("/later", nil, znode.Persistent))

	var got bytes.Buffer
	_, err := frozen.WriteTo(&got)
	require.NoError(t, err)
	require.Equal(t, want, got.Bytes())

	m.State, err = state.Load(&got)
	require.NoError(t, err)
	require.Equal(t, want, m.snapshot())
	m.apply(state.AppendExpire(nil, 1, 1))
	require.False(t, m.has("/e"))
}

func TestASnapshotThatIsCutOrFromANewerReleaseIsRefused(t *testing.T) {
	m := newMachine(t)
	m.open(1)
	whole := m.snapshot()
	for size := range whole {
		_, err := state.Load(bytes.NewReader(whole[:size]))
		require.Error(t, err, size)
	}
	whole[7]++
	_, err := state.Load(bytes.NewReader(whole))
	require.ErrorContains(t, err, "upgrade roost")
}

// scenarios returns a machine that has run each scenario file.
func scenarios(t require.TestingT) (machines []*machine) {
	files, err := filepath.Glob("../../testdata/scenarios/*.txt")
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		s := newScenario(t)
		s.run(string(text))
		machines = append(machines, s.machine)
	}
	return machines
}

// FuzzApply applies any bytes as a log. A member that only follows, and restarts
// from a snapshot halfway, must end in the same state as the one that proposed.
func FuzzApply(f *testing.F) {
	for _, m := range scenarios(f) {
		f.Add(m.log)
	}
	f.Fuzz(func(t *testing.T, log []byte) {
		proposer, follower := newMachine(t), newMachine(t)
		half := len(log) / 2
		for now := int64(0); len(log) > 0; now += 60 {
			rest, err := proposer.Apply(log, state.Origin{Time: now, Local: true}, proposer)
			_, followerErr := follower.Apply(log, state.Origin{Time: now}, follower)
			require.Equal(t, err, followerErr)
			if log = rest; len(log) <= half {
				follower.State, err = state.Load(bytes.NewReader(follower.snapshot()))
				require.NoError(t, err)
				half = -1
			}
		}
		require.Equal(t, proposer.snapshot(), follower.snapshot())
	})
}

// FuzzLoad checks that whatever loads can be saved and loaded again.
func FuzzLoad(f *testing.F) {
	for _, m := range scenarios(f) {
		f.Add(m.snapshot())
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		loaded, err := state.Load(bytes.NewReader(b))
		if err != nil {
			return
		}
		again, err := state.Load(bytes.NewReader((&machine{State: loaded, t: t}).snapshot()))
		require.NoError(t, err)
		require.Equal(t, loaded.Digest(), again.Digest())
	})
}

func BenchmarkApplySetData(b *testing.B) {
	m := newMachine(b)
	from := m.open(1)
	m.must(from, rawzk.Create("/bench", nil, znode.Persistent), rawzk.Create("/bench/key", nil, znode.Persistent))
	set := record(from, rawzk.SetData("/bench/key", make([]byte, 100), -1))
	b.ReportAllocs()
	for b.Loop() {
		m.events = m.events[:0]
		if _, err := m.Apply(set, state.Origin{}, m); err != nil {
			b.Fatal(err)
		}
	}
}

// A quota's limits node can be ephemeral, and then the order of removal decides
// whether the session's other nodes are taken off its stats.
func TestASessionEndsAlikeOnAMemberThatLoadedASnapshot(t *testing.T) {
	m := newMachine(t)
	from := m.open(1)
	for _, path := range []string{"/p", "/zookeeper/quota/p", "/zookeeper/quota/p/zookeeper_stats"} {
		m.must(from, rawzk.Create(path, nil, znode.Persistent))
	}
	m.must(from, rawzk.Create("/p/a", nil, znode.Ephemeral), rawzk.Multi(wire.OpMulti,
		rawzk.Create("/p/b", nil, znode.Ephemeral), rawzk.Create("/zookeeper/quota/p/zookeeper_limits", nil, znode.Ephemeral)))
	restarted := newMachine(t)
	var err error
	restarted.State, err = state.Load(bytes.NewReader(m.snapshot()))
	require.NoError(t, err)

	m.apply(state.AppendExpire(nil, 1, 1))
	restarted.apply(state.AppendExpire(nil, 1, 1))
	require.Equal(t, m.Digest(), restarted.Digest())
	require.Equal(t, m.events, restarted.events)
}

func TestTheAuthSchemeCannotMakeARequestGrowWithoutBound(t *testing.T) {
	m := newMachine(t)
	from := m.open(1)
	for i := range 64 {
		from.Identities = append(from.Identities, znode.Identity{Scheme: znode.SchemeDigest, ID: fmt.Sprintf("%01000d:hash", i)})
	}
	creates := make([]rawzk.Request, 1000) // 50 KB that stand for 64 MB
	for i := range creates {
		creates[i] = rawzk.Create(fmt.Sprint("/n", i), nil, znode.Persistent, znode.ACL{Perms: znode.Perm(i), Scheme: znode.SchemeAuth})
	}
	m.must(from, rawzk.Multi(wire.OpMulti, creates...))
	require.False(t, m.has("/n0"))
	require.True(t, bytes.Contains(m.body, wire.AppendMultiError(nil, znode.ErrInvalidACL)))

	m.must(from, rawzk.Multi(wire.OpMulti, creates[:100]...), rawzk.Multi(wire.OpMulti, creates[100:200]...))
	require.True(t, m.has("/n199"))
}

func TestARecordOfALaterLevelIsNotApplied(t *testing.T) {
	s, r := state.New(), record(&state.Sender{}, rawzk.Create("/a", nil, znode.Persistent))
	_, err := s.Apply(r, state.Origin{Level: state.Level + 1}, state.Unobserved)
	require.ErrorIs(t, err, state.ErrBadRecord)
	require.Zero(t, s.Zxid())
	_, err = s.Apply(r, state.Origin{Level: state.Level}, state.Unobserved)
	require.NoError(t, err)
	require.EqualValues(t, 1, s.Zxid())
}

func TestAVersionThatWrapsSkipsThoseWithAnotherMeaning(t *testing.T) {
	for from, to := range map[int32]int32{-2: 0, math.MaxInt32: math.MinInt32 + 1} {
		m := newMachine(t)
		m.Tree().SetData(znode.Root, nil, from, znode.Stamp{})
		m.must(m.open(1), rawzk.SetData("/", nil, from))
		require.Equal(t, to, m.Tree().Version(znode.Root))
	}
}
