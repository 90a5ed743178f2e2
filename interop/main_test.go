package interop

import (
	"testing"

	"github.com/roost/roost/interop/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
