// Package clitest tests the roost command as real processes, against any server
// that speaks ZooKeeper's protocol.
package clitest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
)

// patience is how long to wait for something that should happen. It is far above
// any real delay, so that only a hang fails a test on a loaded machine.
const patience = 30 * time.Second

// Target is the command to test and the server to test it on. The server must
// grant sessions of 2 to 40 s, allow TTL nodes, and reap them within a second.
type Target struct {
	Roost  string // the executable
	Server string // HOST:PORT
}

// Shell is one test's place to run commands in: a directory, and an empty tree
// that no other test sees.
type Shell struct {
	Target
	T      *testing.T
	Dir    string
	Chroot string
	Env    []string
	Input  string // the standard input of each command
}

var chroots atomic.Int64

// NewShell returns a Shell that lasts until the end of the test.
func NewShell(t *testing.T, target Target) *Shell {
	t.Helper()
	s := &Shell{Target: target, T: t, Dir: t.TempDir(), Chroot: fmt.Sprintf("/cli-%d", chroots.Add(1))}
	s.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ROOST_") }),
		"ROOST_SERVER="+target.Server+s.Chroot,
		"ROOST_SESSION_TIMEOUT=40s", // longer than patience: what goes in time was removed, and did not expire
		"ROOST_CONNECT_TIMEOUT=20s",
		"PATH="+filepath.Dir(target.Roost)+string(os.PathListSeparator)+os.Getenv("PATH"),
	)
	s.OK("create", s.Chroot, "--server", target.Server)
	return s
}

// With returns a Shell whose environment also has these NAME=VALUE settings.
func (s Shell) With(settings ...string) *Shell {
	s.Env = slices.Concat(s.Env, settings)
	return &s
}

// Piping returns a Shell that feeds input to its commands.
func (s Shell) Piping(input string) *Shell {
	s.Input = input
	return &s
}

// Command prepares any program to run in the Shell.
func (s *Shell) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = s.Dir, s.Env
	return cmd
}

// Start starts roost.
func (s *Shell) Start(args ...string) *Process {
	s.T.Helper()
	return s.StartCommand(s.Command(s.Roost, args...))
}

// StartCommand starts cmd, which is killed at the end of the test.
func (s *Shell) StartCommand(cmd *exec.Cmd) *Process {
	s.T.Helper()
	p := &Process{t: s.T, cmd: cmd, Stdout: &Stream{T: s.T}, Stderr: &Stream{T: s.T}, ended: make(chan struct{})}
	if cmd.Stdin == nil {
		cmd.Stdin = strings.NewReader(s.Input)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p.Stderr
	}
	require.NoError(s.T, launch.StartChild(cmd))
	go func() {
		_ = cmd.Wait() // Wait reads the status
		close(p.ended)
	}()
	s.T.Cleanup(func() {
		_ = cmd.Process.Kill() // it has usually ended
		if s.T.Failed() && p.Stderr.String() != "" {
			s.T.Logf("%q said:\n%s", cmd.Args[1:], p.Stderr)
		}
		p.Wait()
	})
	return p
}

// OK runs roost, requires success, and returns its standard output.
func (s *Shell) OK(args ...string) string {
	s.T.Helper()
	p := s.Start(args...)
	p.Exits(0)
	return p.Stdout.String()
}

// Fails runs roost, and requires the exit code, the message and no output.
func (s *Shell) Fails(code int, message string, args ...string) {
	s.T.Helper()
	p := s.Start(args...)
	p.Exits(code)
	require.Contains(s.T, p.Stderr.String(), message)
	require.Empty(s.T, p.Stdout.String())
}

// Await runs roost until it prints want, and nothing else.
func (s *Shell) Await(want string, args ...string) {
	s.T.Helper()
	Until(s.T, func() (bool, string) {
		p := s.Start(args...)
		p.Wait()
		return p.Stdout.String() == want, fmt.Sprintf("%q prints %q, not %q", args, p.Stdout, want)
	})
}

// Until waits for a condition, which also says what is amiss while it is false.
func Until(t *testing.T, condition func() (bool, string)) {
	t.Helper()
	for start, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		ok, amiss := condition()
		if ok {
			return
		}
		require.Less(t, time.Since(start), patience, amiss)
		time.Sleep(pause)
	}
}

// Process is a running command.
type Process struct {
	Stdout, Stderr *Stream

	t     *testing.T
	cmd   *exec.Cmd
	ended chan struct{}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process alone.
func (p *Process) Signal(s os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(s))
}

// Wait returns the exit status as a shell would. It waits for the process, and
// for every other that has inherited its outputs.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		require.FailNow(p.t, "still running, or outlived by a child", "%q", p.cmd.Args)
	}
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Exits waits, and requires the exit status.
func (p *Process) Exits(code int) {
	p.t.Helper()
	require.Equal(p.t, code, p.Wait(), "exit status of %.200q, which said: %s", p.cmd.Args[1:], p.Stderr)
}

// Stream collects what a process writes.
type Stream struct {
	T *testing.T

	mu   sync.Mutex
	text bytes.Buffer
	read int // how much Await has passed over
}

func (s *Stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

// String returns everything so far.
func (s *Stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// Await waits for want to follow what was last awaited, and returns the text
// between the two.
func (s *Stream) Await(want string) (skipped string) {
	s.T.Helper()
	Until(s.T, func() (found bool, amiss string) {
		skipped, _, found = strings.Cut(s.String()[s.read:], want)
		return found, fmt.Sprintf("no %q in %q", want, skipped)
	})
	s.read += len(skipped) + len(want)
	return skipped
}

// Line waits for the next line.
func (s *Stream) Line() string {
	s.T.Helper()
	return s.Await("\n")
}

// Next requires the next lines to be these.
func (s *Stream) Next(lines ...string) {
	s.T.Helper()
	for _, line := range lines {
		require.Equal(s.T, line, s.Line())
	}
}
