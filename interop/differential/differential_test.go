package differential

import (
	"encoding/binary"
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

var (
	steps = flag.Int("steps", 8000, "how many steps to run")
	seed  = flag.Uint64("seed", 1, "the seed of the random requests")
	self  = flag.Bool("self", false, "compare ZooKeeper with itself, to check that the requests have only one right answer")
)

func TestMain(m *testing.M) { harness.Main(m) }

const superCredentials = "super:secret"

// start returns the address of a server in which nothing happens by the clock.
func start(t *testing.T, program launch.Program) string {
	return harness.Start(t, launch.Options{Program: program, Config: map[string]string{
		"minSessionTimeout": "600000", "maxSessionTimeout": "900000", "znode.container.checkIntervalMs": "2000000000",
		"extendedTypesEnabled": "true", "enforceQuota": "true",
		"DigestAuthenticationProvider.superDigest": znode.DigestID(superCredentials),
	}}).Servers[0].Addr
}

func zooKeeperSide(t *testing.T) *side {
	program := harness.ZooKeeper(t)
	program.JVMFlags = append(program.JVMFlags, "-Dzookeeper.forceSync=no", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off")
	return newSide(start(t, program), false)
}

func roostSide(t *testing.T) *side { return newSide(start(t, harness.Roost(t)), true) }

func TestRoostAnswersAsZooKeeperDoes(t *testing.T) {
	t.Parallel()
	subject := roostSide
	if *self {
		subject = zooKeeperSide
	}
	r := newRun(*seed, zooKeeperSide(t), subject(t))

	require.NoError(t, r.play(*steps), "seed %d", *seed)

	t.Logf("%d steps: %d requests and %d events matched", *steps, r.requests, r.events)
	// A generator that stopped reaching an outcome would pass by proving nothing.
	for _, op := range []wire.Op{1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 14, 15, 17, 18, 19, 21, 22, 100, 101, 103, 104, 105, 106, 107, -11} {
		require.True(t, r.succeeded[op], "op %d never succeeded", op)
	}
	for _, code := range []znode.Error{-5, -6, -8, -101, -102, -103, -108, -110, -111, -114, -115, -121, -125} {
		require.True(t, r.refused[code], "no request was refused with %d", code)
	}
	require.Greater(t, r.events, *steps/20)
}

func TestEachKindOfWrongAnswerIsNoticed(t *testing.T) {
	t.Parallel()
	event := func(f frame) bool { return f.IsEvent() }
	stat := func(f frame) bool { return f.Code == znode.OK && f.request.Op == wire.OpSetData }
	flip := func(offset int) func([]frame, int) []frame {
		return func(frames []frame, i int) []frame { frames[i].Body[offset] ^= 1; return frames }
	}
	for name, fault := range map[string]struct {
		at   func(frame) bool
		make func(frames []frame, i int) []frame
	}{
		"lost event":     {event, func(f []frame, i int) []frame { return slices.Delete(f, i, i+1) }},
		"repeated event": {event, func(f []frame, i int) []frame { return slices.Insert(f, i, f[i]) }},
		"late event":     {event, func(f []frame, i int) []frame { f[i], f[i+1] = f[i+1], f[i]; return f }},
		"event zxid":     {event, func(f []frame, i int) []frame { f[i].Zxid = 1; return f }},
		"reply zxid":     {stat, func(f []frame, i int) []frame { f[i].Zxid++; return f }},
		"error code":     {stat, func(f []frame, i int) []frame { f[i].Code, f[i].Body = znode.ErrNoAuth, nil; return f }},
		"short reply":    {stat, func(f []frame, i int) []frame { f[i].Body = f[i].Body[:wire.StatSize-4]; return f }},
		"long reply":     {stat, func(f []frame, i int) []frame { f[i].Body = binary.BigEndian.AppendUint32(f[i].Body, 0); return f }},
		"mtime":          {stat, flip(27)},
		"cversion":       {stat, flip(39)},
		"owner":          {stat, flip(51)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			subject, planted := roostSide(t), false
			subject.tamper = func(frames []frame) []frame {
				if i := slices.IndexFunc(frames, fault.at); i >= 0 && !planted {
					planted = true
					return fault.make(frames, i)
				}
				return frames
			}

			err := newRun(1, roostSide(t), subject).play(2000)

			require.True(t, planted, "the run ended first: %v", err)
			require.ErrorIs(t, err, errDiffer)
		})
	}
}

var ping = request{Request: rawzk.Request{Op: wire.OpPing}}
