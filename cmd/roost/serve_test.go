package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/clitest"
	"github.com/roost/roost/internal/launch"
)

// serveShell makes the test parallel, and gives it a directory but no server.
func serveShell(t *testing.T) *clitest.Shell {
	t.Parallel()
	sh := &clitest.Shell{Target: clitest.Target{Roost: builtRoost(t).Path}, T: t, Dir: t.TempDir(), Env: launch.Environ(t.TempDir())}
	return sh.With("ROOST_LISTEN=127.0.0.1:0", "ROOST_CONNECT_TIMEOUT=30s")
}

// serveIn starts a server, and returns once it has logged its address.
func serveIn(sh *clitest.Shell, args ...string) (p *clitest.Process, addr string) {
	sh.T.Helper()
	p = sh.Start(append([]string{"serve"}, args...)...)
	p.Stderr.Await(`msg="listening for clients" address=`)
	return p, p.Stderr.Await(" ")
}

func writeIn(sh *clitest.Shell, name, text string) {
	require.NoError(sh.T, os.WriteFile(filepath.Join(sh.Dir, name), []byte(text), 0o600))
}

func TestServeStopsCleanlyOnASignalAndKeepsItsData(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be signalled")
	}
	sh := serveShell(t)
	for i, signals := range [][]os.Signal{{os.Interrupt}, {syscall.SIGTERM}, {syscall.SIGTERM, syscall.SIGTERM, syscall.SIGTERM}} {
		p, addr := serveIn(sh)
		require.Equal(t, fmt.Sprintf("/n%010d\n", i), sh.OK("create", "/n", "--sequential", "--server", addr))
		require.Equal(t, i == 0, strings.Contains(p.Stderr.String(), "EMPTY tree"))
		require.Contains(t, p.Stderr.String(), string(filepath.Separator)+"roost-data")
		process, err := os.FindProcess(p.PID())
		require.NoError(t, err)
		p.Signal(signals[0])
		for _, again := range signals[1:] {
			_ = process.Signal(again) // it may have ended
		}
		p.Exits(0)
		require.Empty(t, p.Stdout.String())
	}
	require.DirExists(t, filepath.Join(sh.Dir, "roost-data"))
}

func TestServeTakesFlagsOverVariablesOverTheFile(t *testing.T) {
	sh := serveShell(t)
	writeIn(sh, "zoo.cfg", "dataDir=from-file\nclientPort=1\ninitLimit=5\n")
	sh = sh.With("ROOST_CONFIG=zoo.cfg", "ROOST_DATA_DIR=from-variable", "ROOST_SET=tickTime=500\n4lw.commands.whitelist=ruok,mntr")

	p, addr := serveIn(sh)
	require.Equal(t, 1, strings.Count(p.Stderr.String(), "key=initLimit"))
	require.Contains(t, sh.OK("status", "--json", "--server", addr), `"sessions":0`)
	_, addr = serveIn(sh, "--data-dir", "from-flag", "--set", "4lw.commands.whitelist=ruok,isro")
	require.Contains(t, sh.OK("status", "--json", "--server", addr), `"sessions":null`)

	require.DirExists(t, filepath.Join(sh.Dir, "from-variable"))
	require.DirExists(t, filepath.Join(sh.Dir, "from-flag"))
	require.NoDirExists(t, filepath.Join(sh.Dir, "from-file"))
}

func TestServeSaysWhatToDoAboutTheUsualMistakes(t *testing.T) {
	sh := serveShell(t)
	_, taken := serveIn(sh, "--data-dir", "busy")
	writeIn(sh, "file", "")
	for message, args := range map[string][]string{
		"another address with --listen":  {"--listen", taken},
		"or set peerListenAddress":       {"--id", "1", "--member", "1=" + taken, "--data-dir", "peers"},
		"choose another with --data-dir": {"--data-dir", "file/data"},
		"in use by another roost server": {"--data-dir", "busy"},
		"myid is missing":                {"--member", "1=" + taken},
		"needs ssl.quorum.keyStore":      {"--set", "sslQuorum=true"},
		"give a JAAS file":               {"--jaas", "file", "--set", "sessionRequireClientSASLAuth=true"},
	} {
		sh.Fails(exitFailure, message, append([]string{"serve"}, args...)...)
	}
	sh.Fails(exitUsage, "--log-level takes", "serve", "--log-level", "loud")
	sh.With("ROOST_DATA_DIR=").Fails(exitUsage, "--data-dir is empty", "serve")
}

func TestAStandaloneDirectoryIsNotServedAsAMember(t *testing.T) {
	sh := serveShell(t)
	alone, addr := serveIn(sh)
	sh.OK("create", "/kept", "--server", addr)
	alone.Signal(os.Kill)
	alone.Wait()
	sh.Fails(exitFailure, "is a standalone server's", "serve", "--id", "1", "--member", "1="+closedPort(t), "--member", "2="+closedPort(t))
	_, addr = serveIn(sh)
	sh.OK("get", "/kept", "--server", addr)
}

func TestAnEnsembleIsRunWithFlagsAlone(t *testing.T) {
	sh := serveShell(t)
	ports, err := launch.ReservePorts(4)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	line := func(id int) string { return fmt.Sprintf("%d=127.0.0.1:%d", id, ports.First+id-1) }
	var addrs []string
	join := func(id int, members ...string) *clitest.Process {
		p, addr := serveIn(sh.With("ROOST_MEMBER="+strings.Join(members, ", ")),
			"--id", fmt.Sprint(id), "--data-dir", fmt.Sprint("data", id), "--election-timeout", "2s")
		addrs = append(addrs, addr)
		return p
	}
	until := func(pattern string, args ...string) {
		t.Helper()
		clitest.Until(t, func() (bool, string) {
			p := sh.Start(append(args, "--server", strings.Join(addrs, ","))...)
			return p.Wait() == 0 && regexp.MustCompile(pattern).MatchString(p.Stdout.String()), p.Stdout.String() + p.Stderr.String()
		})
	}

	join(1, line(1), line(2))
	waiting := sh.Start("status", "--server", fmt.Sprintf("%s,127.0.0.1:%d", addrs[0], ports.First+3))
	waiting.Exits(exitUnreachable)
	require.Regexp(t, `(?s)not-serving.*unreachable`, waiting.Stdout.String())
	sh.Fails(exitUnreachable, "without a quorum", "members", "list", "--server", addrs[0])

	join(2, line(1), line(2))
	until(`(?s)leader.*follower|follower.*leader`, "status")
	sh.Fails(exitDenied, "--admin-token-file", "members", "add", line(3), "--server", addrs[0])
	sh.Fails(exitUsage, "is not a port", "members", "add", "3=host:port", "--server", addrs[0])

	sh = sh.With("ROOST_ADMIN_TOKEN_FILE=data2/admin-token") // the first server refuses it, and the second is asked
	until(`3 +joining +no`, "members", "add", line(3))
	third := join(3, line(1), line(2), line(3))
	until(`3 +leader +yes`, "members", "transfer", "3")
	until(`"role":"leader"[^{]*"lag":0}]`, "status", "--json")
	sh.Fails(exitConflict, "--replace", "members", "add", line(3)+":observer", "--server", addrs[1])
	sh.Fails(exitNotFound, "no server.9", "members", "remove", "9", "--server", addrs[1])

	require.NotContains(t, sh.OK("members", "remove", "3", "--json", "--server", addrs[1]), `"id":3`)
	third.Exits(exitFailure)
	require.Contains(t, third.Stderr.String(), "the server stopped: this member was removed")
}
