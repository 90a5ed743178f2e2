package faults

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/znode"
)

// register is a node's data and version.
type register struct {
	value   string
	version int32
}

// input is sync-then-read, or a write that needs the given version.
type input struct {
	write   bool
	value   string
	version int32
}

type output struct {
	register      // what was read, or the version that a write made
	refused  bool // with BadVersion
	unknown  bool
}

var registerModel = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{register{}} },
	Step: func(state, in, out any) []any { return step(state.(register), in.(input), out.(output)) },
}).ToModel()

// step returns the states that the operation can leave: none, if it is impossible.
func step(now register, in input, out output) []any {
	next := register{in.value, now.version + 1}
	matches := in.version == znode.AnyVersion || in.version == now.version
	switch {
	case !in.write && out.register == now, in.write && !matches && (out.refused || out.unknown):
		return []any{now}
	case in.write && matches && out.unknown:
		return []any{now, next}
	case in.write && matches && !out.refused && out.version == next.version:
		return []any{next}
	}
	return nil
}

// hold is a span in which a session certainly had the lock: from the reply that
// granted it to the sending of the last write that the session got through.
type hold struct {
	token    int64 // the lock node's czxid
	from, to int64
}

// checkHolds requires the holds to follow one another, in the order of their tokens.
func checkHolds(holds []hold) error {
	slices.SortFunc(holds, func(a, b hold) int { return cmp.Or(cmp.Compare(a.token, b.token), cmp.Compare(a.from, b.from)) })
	for i := 1; i < len(holds); i++ {
		if holds[i].from <= holds[i-1].to {
			return fmt.Errorf("two holders of the lock: %+v and %+v", holds[i-1], holds[i])
		}
	}
	return nil
}

func TestTheChecksRejectWhatMustNeverHappen(t *testing.T) {
	write := func(value string, needs int32, out output) porcupine.Operation {
		return porcupine.Operation{Input: input{true, value, needs}, Output: out}
	}
	read := func(value string, version int32) porcupine.Operation {
		return porcupine.Operation{Input: input{}, Output: output{register: register{value, version}}}
	}
	made := func(version int32) output { return output{register: register{version: version}} }
	accepted := func(history ...porcupine.Operation) bool {
		for i := range history {
			history[i].Call, history[i].Return = int64(2*i), int64(2*i+1)
		}
		return porcupine.CheckOperations(registerModel, history)
	}
	lost := output{unknown: true}

	require.True(t, accepted(write("a", -1, made(1)), write("b", 0, output{refused: true}), write("c", 1, lost), read("c", 2), write("d", -1, lost), read("c", 2)))
	require.False(t, accepted(write("a", -1, made(1)), read("", 0)), "a stale read")
	require.False(t, accepted(write("a", -1, made(1)), write("b", -1, made(1))), "a lost write")
	require.False(t, accepted(write("a", -1, lost), read("a", 2)), "a write applied twice")
	require.False(t, accepted(write("a", -1, lost), read("", 0), read("a", 1)), "a write that lands after its session moved")
	require.False(t, accepted(write("a", 0, made(1)), write("b", 0, made(2))), "two winners of one version")
	require.False(t, accepted(write("a", 0, output{refused: true})), "a refusal for no reason")

	require.NoError(t, checkHolds([]hold{{2, 30, 40}, {1, 10, 20}}))
	require.Error(t, checkHolds([]hold{{1, 10, 35}, {2, 30, 40}}), "an overlap")
	require.Error(t, checkHolds([]hold{{2, 10, 20}, {1, 30, 40}}), "a token that goes back")
}
