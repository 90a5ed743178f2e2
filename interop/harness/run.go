package harness

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
)

// Output runs a program that cannot outlive the tests, and returns all that it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	err := launch.StartChild(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	return output.String(), err
}

// Run is Output for a program that must succeed.
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	output, err := Output(cmd)
	require.NoError(t, err, "%s printed:\n%s", cmd, output)
	return output
}

// Python returns Debian's interpreter, having checked that it has the modules.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	const python = "/usr/bin/python3"
	const find = "import importlib.util as u, sys; sys.exit(', '.join(m for m in sys.argv[1:] if not u.find_spec(m)) or None)"
	if missing, err := Output(exec.Command(python, append([]string{"-c", find}, modules...)...)); err != nil {
		Need(t, fmt.Errorf("%s lacks modules (%w): %s", python, err, missing))
	}
	return python
}
