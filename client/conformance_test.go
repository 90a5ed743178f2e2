package client_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/roost/roost/internal/conformance"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformsOnRoost(t *testing.T) {
	t.Parallel()
	conformance.OnRoost(t, conformance.Client)
}

func TestClientRecoversFromAWipedServer(t *testing.T) {
	t.Parallel()
	conformance.Wipe(t, conformance.Roost(t).Dial, conformance.Roost(t).Dial)
}
