//go:build unix

package clitest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/testproxy"
)

var outageScenarios = []scenario{
	{"CommandOfACutOffHolderStopsBeforeTheLockPassesOn", cutOffHolder},
	{"BriefCutDoesNotCostTheLock", briefCut},
	{"InstanceComesBackAfterAnOutageStillDrained", registerOutage},
	{"OneShotCommandsGiveUpAndSayWhatIsKnown", oneShotOutage},
	{"InterruptedImportCanBeRunAgain", resumedImport},
}

// Proxied returns a Shell that reaches the same tree through a proxy.
func (s *Shell) Proxied() (*Shell, *testproxy.Proxy) {
	proxy := testproxy.Start(s.T, testproxy.TCP(s.Server))
	return s.With("ROOST_SERVER=" + proxy.Addr() + s.Chroot), proxy
}

func cutOffHolder(_ *testing.T, s *Shell) {
	far, proxy := s.Proxied()
	holder := far.With(heldSession).Start("lock", "/job", "--", "sh", "-c", Stubborn)
	s.Succeed(holder, "/job", proxy.Silence)
	holder.Stdout.Next("warned")
	holder.Exits(LockLost)
	holder.Stderr.Await("could not be renewed in time")
}

func briefCut(_ *testing.T, s *Shell) {
	far, proxy := s.Proxied()
	holder, finish := far.Gated("lock", "/job", "--", "sh", "-c", "echo ready; cat")
	holder.Stdout.Next("ready")
	proxy.Cut()
	holder.Stderr.Await("connected again")
	s.Queue("/job", "holding")
	finish()
	holder.Exits(0)
}

func registerOutage(t *testing.T, s *Shell) {
	far, proxy := s.Proxied()
	changes := s.Start("services", "web", "--watch")
	farView := far.Start("services", "web", "--watch", "--json")
	p := far.With(heldSession).Start("register", "web", web, "--id", "a")
	changes.Stdout.Next("+ a " + web + " UP")
	s.OK("drain", "web", "a")
	changes.Stdout.Next("~ a " + web + " OUT_OF_SERVICE")
	p.Stderr.Await("OUT_OF_SERVICE")
	farView.Stdout.Await("OUT_OF_SERVICE")
	farView.Stdout.Line()

	proxy.Refuse()
	require.Contains(t, farView.Stdout.Line(), `{"stale":true,"instances":[{"service":"web","id":"a",`)
	changes.Stdout.Next("- a " + web)
	proxy.Restore()
	changes.Stdout.Next("+ a " + web + " OUT_OF_SERVICE")
	farView.Stdout.Await(`{"stale":false,`)
	p.Stop()
}

func cutOnce(proxy *testproxy.Proxy, match func(testproxy.Frame) bool) {
	proxy.Once(match, func() testproxy.Verdict { return testproxy.Cut })
}

func oneShotOutage(t *testing.T, s *Shell) {
	far, proxy := s.Proxied()
	cutOnce(proxy, testproxy.Reply(testproxy.OpCreate))
	far.Fails(Unreachable, "outcome unknown", "create", "--sequential", "/n")
	cutOnce(proxy, testproxy.Reply(testproxy.OpGetChildren))
	require.Equal(t, "n0000000000\n", far.OK("ls", "/"))

	proxy.Once(testproxy.Request(testproxy.OpGetChildren), func() testproxy.Verdict {
		proxy.Refuse()
		return testproxy.Cut
	})
	far.Fails(Unreachable, proxy.Addr(), "ls", "/", "--connect-timeout", "2s")
}

func resumedImport(t *testing.T, s *Shell) {
	far, proxy := s.With("ROOST_AUTH=amy:one").Proxied()
	file := Export(`"path":"/","acl":["world:anyone:r"]`, `"path":"/a",`+openACL)
	cutOnce(proxy, testproxy.Request(testproxy.OpMulti))
	far.Piping(file).Fails(Unreachable, "run it again with --overwrite", "import", "/app")
	far.Piping(file).OK("import", "/app", "--overwrite")
	require.Equal(t, file, s.OK("export", "/app"))
}
