//go:build unix

package clitest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var lockScenarios = []scenario{
	{"TwentyLocksRunOneAtATimeInArrivalOrder", twentyLocks},
	{"SharedHoldersOverlapEachOtherButNeverAWriter", sharedLocks},
	{"WaitersGiveUpAndLeaveTheQueue", givingUp},
	{"ForcedReleaseStopsTheCommand", forcedRelease},
	{"CommandDoesNotOutliveAKilledHolder", killedHolder},
	{"CommandOfAPausedHolderStopsBeforeTheLockPassesOn", pausedHolder},
}

// Queue waits until the contenders for a lock are in these states.
func (s *Shell) Queue(path string, states ...string) {
	s.T.Helper()
	Until(s.T, func() (bool, string) {
		var got []string
		for _, c := range Decode[[]struct{ State string }](s.T, s.OK("locks", path, "--json")) {
			got = append(got, c.State)
		}
		return strings.Join(got, " ") == strings.Join(states, " "), fmt.Sprint("the queue is ", got)
	})
}

// Gated starts roost with a standard input that ends when open is called.
func (s *Shell) Gated(args ...string) (p *Process, open func()) {
	s.T.Helper()
	r, w, err := os.Pipe()
	require.NoError(s.T, err)
	defer r.Close()
	s.T.Cleanup(func() { w.Close() })
	cmd := s.Command(s.Roost, args...)
	cmd.Stdin = r
	return s.StartCommand(cmd), func() { w.Close() }
}

func twentyLocks(t *testing.T, s *Shell) {
	gate := s.Start("lock", "/locks/job")
	lastToken, err := strconv.Atoi(gate.Stdout.Line())
	require.NoError(t, err)

	// mkdir fails if another is inside.
	const script = `mkdir inside && echo $0 >> order && echo $ROOST_LOCK_TOKEN && sleep 0.02 && rmdir inside`
	var contenders []*Process
	states, order := []string{"holding"}, ""
	for i := range 20 {
		contenders = append(contenders, s.Start("lock", "/locks/job", "--", "sh", "-c", script, strconv.Itoa(i)))
		states, order = append(states, "waiting"), order+strconv.Itoa(i)+"\n"
		s.Queue("/locks/job", states...)
	}
	s.Fails(0, "'roost ls /locks' shows", "locks", "/locks")
	gate.Stop()

	for _, p := range contenders {
		p.Exits(0)
		token, err := strconv.Atoi(p.Stdout.Line())
		require.NoError(t, err)
		require.Greater(t, token, lastToken)
		lastToken = token
	}
	ran, err := os.ReadFile(filepath.Join(s.Dir, "order"))
	require.NoError(t, err)
	require.Equal(t, order, string(ran))
	s.Fails(0, "nobody holds the lock", "locks", "/locks/job")
}

func sharedLocks(t *testing.T, s *Shell) {
	// Each looks at who else is inside as it enters and as it leaves.
	const script = `touch $0; echo *; cat; echo *; rm $0`
	enter := func(name string, flags ...string) (*Process, func()) {
		return s.Gated(append(append([]string{"lock", "/rw"}, flags...), "--", "sh", "-c", script, name)...)
	}
	first, endFirst := enter("reader1", "--shared")
	first.Stdout.Next("reader1")
	second, endSecond := enter("reader2", "--shared")
	second.Stdout.Next("reader1 reader2")
	writer, endWriter := enter("writer", "--label", "migration")
	s.Queue("/rw", "holding", "holding", "waiting")
	late, endLate := enter("reader3", "--shared")
	s.Queue("/rw", "holding", "holding", "waiting", "waiting")
	require.Regexp(t, fmt.Sprintf(`^STATE +MODE +TOKEN +SINCE +OWNER +LABEL\n(holding +shared +\d+ +20\S+Z .* sh\n){2}`+
		`waiting +exclusive .* \(pid %d\) +migration\nwaiting +shared `, writer.PID()), s.OK("locks", "/rw"))

	endFirst()
	first.Stdout.Next("reader1 reader2")
	first.Exits(0)
	endSecond()
	second.Stdout.Next("reader2")
	writer.Stdout.Next("writer")
	s.Fails(NotAcquired, "is taken", "lock", "/rw", "--shared", "--wait", "0")
	endWriter()
	writer.Stdout.Next("writer")
	endLate()
	late.Stdout.Next("reader3", "reader3")
	late.Exits(0)
}

func givingUp(t *testing.T, s *Shell) {
	require.Equal(t, "free\n", s.OK("lock", "/job", "--wait", "0", "--", "echo", "free"))
	require.Equal(t, "free\n", s.OK("lock", "/job", "--wait", "1ns", "--", "echo", "free"))

	holder := s.Start("lock", "/job", "--json")
	require.Regexp(t, `^{"token":"\d+"}$`, holder.Stdout.Line())
	s.Fails(NotAcquired, "the lock /job is taken", "lock", "/job", "--wait", "0", "--", "echo", "ran")
	s.Fails(NotAcquired, "the lock /job is taken", "lock", "/job", "--wait", "50ms", "--", "echo", "ran")

	waiter := s.Start("lock", "/job", "--", "echo", "ran")
	s.Queue("/job", "holding", "waiting")
	waiter.Signal(syscall.SIGINT)
	waiter.Exits(128 + int(syscall.SIGINT))
	require.Empty(t, waiter.Stdout.String()+waiter.Stderr.String())
	require.Equal(t, 1, strings.Count(s.OK("ls", "/job"), "\n"))
}

// Stubborn is a script that only SIGKILL ends, with a child of the same kind. It
// writes their ids to the file "pids", and prints "ready".
const Stubborn = `trap '' TERM HUP; sleep 600 & echo $$ $! > pids; trap 'echo warned' TERM; echo ready; while :; do wait; done`

// Alone is a script that prints "alone" if Stubborn's processes are gone.
const Alone = `for pid in $(cat pids); do kill -0 $pid 2>/dev/null && exit 9; done; echo alone`

func forcedRelease(t *testing.T, s *Shell) {
	s.Fails(NotFound, "nobody holds the lock", "locks", "/job", "--release")
	holder := s.Start("lock", "/job", "--", "sh", "-c", Stubborn)
	holder.Stdout.Next("ready")
	next := s.Start("lock", "/job")
	s.Queue("/job", "holding", "waiting")

	require.Regexp(t, `^STATE .*\nreleased +exclusive .* sh\n$`, s.OK("locks", "/job", "--release"))
	holder.Exits(LockLost)
	holder.Stderr.Await("released by force, so the command was stopped")

	next.Stdout.Line()
	s.OK("locks", "/job", "--release")
	next.Exits(LockLost)
}

// Succeed queues a rival behind a Stubborn holder, lets fault happen, and
// requires that the rival finds the holder's command gone.
func (s *Shell) Succeed(holder *Process, path string, fault func()) {
	s.T.Helper()
	holder.Stdout.Next("ready")
	rival := s.Start("lock", path, "--", "sh", "-c", Alone)
	s.Queue(path, "holding", "waiting")
	fault()
	rival.Exits(0)
	rival.Stdout.Next("alone")
}

// heldSession is short enough to wait out, and long enough to keep a lock on a
// loaded machine.
const heldSession = "ROOST_SESSION_TIMEOUT=4s"

func killedHolder(_ *testing.T, s *Shell) {
	holder := s.With(heldSession).Start("lock", "/job", "--", "sh", "-c", Stubborn)
	s.Succeed(holder, "/job", func() { holder.Signal(syscall.SIGKILL) })
}

func pausedHolder(_ *testing.T, s *Shell) {
	holder := s.With(heldSession).Start("lock", "/job", "--", "sh", "-c", Stubborn)
	s.Succeed(holder, "/job", func() { holder.Signal(syscall.SIGSTOP) })
	holder.Stdout.Next("warned")
	holder.Signal(syscall.SIGCONT)
	holder.Exits(LockLost)
}
