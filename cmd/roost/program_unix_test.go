//go:build unix

package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/clitest"
)

func lockedScript(s *clitest.Shell, script string) *clitest.Process {
	return s.Start("lock", "/job", "--", "sh", "-c", script)
}

func TestCommandGetsItsArgumentsInputAndDescriptorsUntouched(t *testing.T) {
	s := newShell(t)
	require.Equal(t, "[a b][$HOME][--json][\xff][]", s.OK("lock", "/job", "--", "printf", "[%s]", "a b", "$HOME", "--json", "\xff", ""))
	require.Equal(t, "input", s.Piping("input").OK("lock", "/job", "--", "cat"))
	require.Equal(t, "nested\n", s.OK("lock", "/outer", "--", "roost", "lock", "/inner", "--", "echo", "nested"))

	p := s.StartCommand(s.Command("sh", "-c", `roost lock /job -- sh -c 'echo three >&3' 3>&1`))
	p.Exits(0)
	p.Stdout.Next("three")
}

func TestCommandsFateIsTheExitStatus(t *testing.T) {
	s := newShell(t)
	lockedScript(s, "exit 42").Exits(42)
	lockedScript(s, "kill -KILL $$").Exits(128 + 9)

	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "plain"), []byte("text"), 0o644))
	s.Fails(126, "permission denied", "lock", "/job", "--", "./plain")
	require.NoError(t, os.Chmod(filepath.Join(s.Dir, "plain"), 0o755))
	s.Fails(126, "a script with a #! line", "lock", "/job", "--", "./plain")
	s.Queue("/job")
}

func TestSignalsAreForwardedWhileTheLockStaysHeld(t *testing.T) {
	s := newShell(t)
	p := lockedScript(s, `trap '' INT TERM QUIT USR1 USR2; sleep 600 &
		for s in INT TERM QUIT USR1; do trap "echo $s" $s; done; trap 'kill -9 $!; exit 7' USR2
		echo ready; while :; do wait; done`)
	p.Stdout.Next("ready")
	for name, signal := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1} {
		p.Signal(signal)
		p.Stdout.Next(name)
		s.Queue("/job", "holding")
	}
	p.Signal(syscall.SIGUSR2)
	p.Exits(7)
	require.Equal(t, "[]\n", s.OK("locks", "/job", "--json"))
}

func TestWhatTheCommandLeavesBehindEndsBeforeTheLockPassesOn(t *testing.T) {
	s := newShell(t)
	holder, finish := s.Gated("lock", "/job", "--", "sh", "-c", `sleep 600 & echo $! > pids; echo ready; cat`)
	s.Succeed(holder, "/job", finish)
	holder.Exits(0)
}

func TestChildrenThatLeaveTheGroupDieWithRoost(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets us find them")
	}
	s := newShell(t)
	p := lockedScript(s, `(timeout 600 sh -c 'echo ready; exec sleep 600' &); (setsid sh -c 'echo ready; exec sleep 600' &); sleep 600`)
	p.Stdout.Next("ready", "ready")
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

func TestDaemonOutlivesACommandThatEndsByItself(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("setsid is a Linux command")
	}
	s := newShell(t)
	p := lockedScript(s, `mkfifo f; setsid sh -c 'echo $$ > f; exec sleep 60' >/dev/null 2>&1 & cat f`)
	pid, err := strconv.Atoi(p.Stdout.Line())
	require.NoError(t, err)
	p.Exits(0)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL), "the daemon should still be there")
}

func TestCommandDoesNotOutliveItsGuard(t *testing.T) {
	s := newShell(t)
	p := lockedScript(s, `sleep 600 & echo $PPID; wait`)
	guard, err := strconv.Atoi(p.Stdout.Line())
	require.NoError(t, err)
	s.Queue("/job", "holding")
	require.NoError(t, syscall.Kill(guard, syscall.SIGKILL))
	p.Exits(clitest.Failure)
	p.Stderr.Await("guard was killed")
}

func TestClosedPipeEndsACommandQuietlyWithItsSessionClosed(t *testing.T) {
	s := newShell(t)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	require.NoError(t, r.Close())
	cmd := s.Command(s.Roost, "create", "--ephemeral", "/n")
	cmd.Stdout = w
	p := s.StartCommand(cmd)
	p.Exits(128 + int(syscall.SIGPIPE))
	require.Empty(t, p.Stderr.String())
	require.Empty(t, s.OK("ls", "/"))
}
