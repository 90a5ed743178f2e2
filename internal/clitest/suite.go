package clitest

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The exit codes that docs/cli.md promises.
const (
	Failure     = 1
	Usage       = 2
	NotFound    = 66
	Unreachable = 69
	Conflict    = 73
	NotAcquired = 75
	LockLost    = 76
	Denied      = 77
)

type scenario struct {
	name string
	run  func(t *testing.T, s *Shell)
}

// Run checks what the commands promise on every server.
func Run(t *testing.T, target Target) {
	for _, scenario := range slices.Concat(treeScenarios, transferScenarios, configScenarios, runningScenarios()) {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			scenario.run(t, NewShell(t, target))
		})
	}
}

// Decode requires text to be one JSON value, and returns it.
func Decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
