package registry_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/roost/roost/internal/conformance"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformsOnRoost(t *testing.T) {
	t.Parallel()
	conformance.OnRoost(t, conformance.Registry)
}

func TestRoostChecksTheOwnerOfEachDelete(t *testing.T) {
	t.Parallel()
	conformance.OnRoost(t, conformance.RegistryOnRoost)
}
