package main

import (
	"context"
	"flag"
	"log"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/clitest"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/server"
)

var buildDir string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "roost-cli-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() (launch.Roost, error) { return launch.BuildRoost(context.Background(), buildDir) })

// builtRoost returns the command, which is built once for all tests.
func builtRoost(t *testing.T) launch.Roost {
	t.Helper()
	program, err := build()
	require.NoError(t, err)
	return program
}

// newTarget starts a server for this test alone.
func newTarget(t *testing.T) clitest.Target {
	t.Helper()
	program := builtRoost(t)
	srv, err := server.Start(server.Config{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", MinSessionTimeout: time.Second, ReapInterval: 100 * time.Millisecond,
	})
	require.NoError(t, err)
	t.Cleanup(func() { srv.Close() })
	return clitest.Target{Roost: program.Path, Server: srv.Addr()}
}

// newShell makes the test parallel, and gives it a server of its own.
func newShell(t *testing.T) *clitest.Shell {
	t.Helper()
	t.Parallel()
	return clitest.NewShell(t, newTarget(t))
}

func TestCommands(t *testing.T) {
	t.Parallel()
	clitest.Run(t, newTarget(t))
}
