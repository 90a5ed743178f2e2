//go:build unix

package clitest

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// runningScenarios are those of commands that keep running, which need sh and signals.
func runningScenarios() []scenario {
	return slices.Concat(registryScenarios, lockScenarios, outageScenarios, []scenario{
		{"WatchFollowsChildrenDataAndSubtrees", watchModes},
		{"WatchLastsThroughExpiry", watchExpiry},
		{"ConfigWatchSkipsBadVersionsAndOutlastsItsSession", watchConfig},
		{"EphemeralNodeStaysUntilInterrupted", ephemeralNode},
	})
}

// ShortSession is the setting for a command whose session is meant to expire.
const ShortSession = "ROOST_SESSION_TIMEOUT=2s"

// Stop interrupts a command that runs until then, and requires a clean end.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGINT)
	p.Exits(0)
}

// End asks the process to end, unless it has, and waits for that.
func (p *Process) End() {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails if it has ended
	p.Wait()
}

func watchModes(t *testing.T, s *Shell) {
	children := s.Start("watch", "/app")
	data := s.Start("watch", "/app/a", "--data")
	subtree := s.Start("watch", "--recursive", "/app")
	stream := s.Start("watch", "-r", "--data", "--json", "/app/a")

	s.OK("create", "-p", "/app/a", "one\n+ forged")
	children.Stdout.Next("+ a")
	data.Stdout.Next(`+ /app/a one\n+ forged`)
	subtree.Stdout.Next("+ /app", "+ /app/a")
	require.Contains(t, stream.Stdout.Line(), `{"event":"created","name":"a","path":"/app/a","data":"one\n+ forged","stat":{"version":0,`)

	s.OK("set", "/app/a", "two")
	data.Stdout.Next("~ /app/a two")
	subtree.Stdout.Next("~ /app/a")
	require.Contains(t, stream.Stdout.Line(), `{"event":"changed","name":"a","path":"/app/a","data":"two",`)

	s.OK("rm", "-r", "/app")
	children.Stdout.Next("- a")
	data.Stdout.Next("- /app/a")
	subtree.Stdout.Next("- /app/a", "- /app")
	stream.Stdout.Next(`{"event":"deleted","name":"a","path":"/app/a"}`)
	for _, p := range []*Process{children, data, subtree, stream} {
		p.Stop()
		require.Empty(t, p.Stderr.String())
	}
}

// pauseUntilExpired stops p, and a younger session with the same timeout, which shows
// when p's has gone. root is what ls / prints without that one's node.
func (s *Shell) pauseUntilExpired(p *Process, root string) (witness *Process) {
	p.Signal(syscall.SIGSTOP)
	witness = s.With(ShortSession).Start("create", "--ephemeral", "/witness")
	witness.Stdout.Line()
	witness.Signal(syscall.SIGSTOP)
	s.Await(root, "ls", "/")
	return witness
}

func watchExpiry(_ *testing.T, s *Shell) {
	s.OK("create", "-p", "/app/old")
	watch := s.With(ShortSession).Start("watch", "/app")
	watch.Stdout.Next("+ old")

	witness := s.pauseUntilExpired(watch, "app\n")
	s.OK("rm", "/app/old")
	s.OK("create", "/app/new")

	watch.Signal(syscall.SIGCONT)
	watch.Stdout.Next("- old", "+ new")
	watch.Stderr.Await("lost the session")
	watch.Stderr.Await("connected again")

	witness.Signal(syscall.SIGCONT)
	witness.Exits(Unreachable)
	witness.Stderr.Await("the node is gone")
}

func watchConfig(_ *testing.T, s *Shell) {
	s.OK("config", "set", "cart.yml", "a: 1\nb: 2")
	watch := s.With(ShortSession).Start("config", "watch", "cart", "--profile", "prod")
	watch.Stdout.Next("+ a=1", "+ b=2")
	s.OK("config", "set", "cart.yml", "a: ${c}")
	watch.Stderr.Await("${c} is not set")
	s.OK("create", "-p", "/config/cart,prod/c", "3")
	watch.Stdout.Next("~ a=3", "- b", "+ c=3")

	s.pauseUntilExpired(watch, "config\n").Signal(syscall.SIGCONT)
	s.OK("set", "/config/cart,prod/c", "4")
	watch.Signal(syscall.SIGCONT)
	watch.Stdout.Next("~ a=4", "~ c=4")
	watch.Stop()
}

func ephemeralNode(t *testing.T, s *Shell) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		p := s.Start("create", "--ephemeral", "--sequential", "/n-")
		path := p.Stdout.Line()
		s.Fails(Conflict, "ephemeral nodes cannot have children", "create", path+"/child")
		p.Signal(signal)
		_ = p.cmd.Process.Signal(signal) // as timeout(1) does; the process may have ended
		p.Exits(0)
		require.Empty(t, s.OK("ls", "/"))
	}
}
