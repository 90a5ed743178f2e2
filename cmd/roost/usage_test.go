package main

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/clitest"
	"github.com/roost/roost/internal/launch"
)

// eachCommand visits the root and every command below it.
func eachCommand(names []string, command *cli.Command, visit func(names []string, command *cli.Command)) {
	visit(names, command)
	for _, sub := range command.Subcommands {
		eachCommand(append(slices.Clone(names), sub.Name), sub, visit)
	}
}

func TestEveryHelpPageEndsInExamplesAndKeepsSecrets(t *testing.T) {
	s := newShell(t).With("ROOST_AUTH=amy:do-not-show")
	eachCommand(nil, rootCommand(), func(names []string, command *cli.Command) {
		page := s.OK(append(names, "--help")...)
		require.Equal(t, page, s.OK(append([]string{"help"}, names...)...))
		require.Regexp(t, `\nExamples:\n(  .*roost.*\n)+$`, page)
		require.Contains(t, page, command.Usage)
		require.NotContains(t, page, "do-not-show")
		for _, name := range append(flagNames(command), commandNames(command)...) {
			require.Contains(t, page, "\n  "+name)
		}
	})
	require.Equal(t, s.OK("help"), s.OK())
}

func TestExamplesInHelpUseRealCommandsAndFlags(t *testing.T) {
	eachCommand(nil, rootCommand(), func(_ []string, command *cli.Command) {
		_, examples, _ := strings.Cut(command.CustomHelpTemplate, "Examples:\n")
		for example := range strings.Lines(examples) {
			for _, use := range regexp.MustCompile(`[ (]roost `).Split(example, -1)[1:] {
				use = regexp.MustCompile(`[|)]`).Split(use, 2)[0]
				require.NoError(t, parseLine(rootCommand(), strings.Fields(use)).check(), example)
			}
		}
	})
}

func TestFlagsStandAnywhereBeforeTheDashes(t *testing.T) {
	for typed, want := range map[string]string{
		"--server x ls /a":                 "roost ls --server x -- /a",
		"ls /a --server=x --json":          "roost ls --server=x --json -- /a",
		"--server ls ls ls":                "roost ls --server ls -- ls",
		"acl --auth u:p set /a --json e":   "roost acl set --auth u:p --json -- /a e",
		"set /a -1.5 --version -1":         "roost set --version -1 -- /a -1.5",
		"set /a - -p":                      "roost set -p -- /a -",
		"lock /a --wait 0 -- ls --json --": "roost lock --wait 0 -- /a -- ls --json --",
	} {
		l := parseLine(rootCommand(), strings.Fields(typed))
		require.NoError(t, l.check())
		require.Equal(t, want, strings.Join(l.ordered(), " "))
	}
}

func FuzzReorderingKeepsEveryWord(f *testing.F) {
	f.Add("--server x lock /a --wait -- -- - ---")
	f.Add("acl -= set --version")
	f.Fuzz(func(t *testing.T, typed string) {
		words := strings.Fields(typed)
		if l := parseLine(rootCommand(), words); l.check() == nil && !l.wantsHelp() && len(words) > 1 {
			require.Len(t, l.ordered(), len(words)+2)
		}
	})
}

// closedPort returns an address at which nothing listens.
func closedPort(t *testing.T) string {
	ports, err := launch.ReservePorts(1)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	return fmt.Sprint("127.0.0.1:", ports.First)
}

func TestMistakesAreNamedBeforeAnyServerIsAsked(t *testing.T) {
	s := newShell(t).With("ROOST_SERVER="+closedPort(t), "ROOST_CONNECT_TIMEOUT=50ms")
	for typed, message := range map[string]string{ //nolint:gosec // No real credentials.
		"regster":                     "did you mean register?",
		"delete /a":                   "did you mean rm?",
		"serve zoo.cfg":               "put --config before it",
		"restore b --data-dir=~/data": "has not expanded the ~",
		"verify --data-dir=":          "--data-dir is empty",
		"help nothing":                `unknown command "nothing"`,
		"acl":                         "choose one of: get, set, digest",
		"completion csh":              "choose bash, fish, zsh",
		"ls":                          "PATH is missing\nUsage: roost ls [flags] PATH",
		"ls /a /b":                    `unexpected argument "/b"`,
		"ls app":                      "did you mean /app?",
		"ls /a//b":                    "empty part",
		"ls //":                       "must not end with /",
		"ls / --sever x":              "did you mean --server?",
		"ls / --server":               "--server needs a value",
		"ls / --server=":              "--server or ROOST_SERVER is empty",
		"ls / --server http://x:2181": "with no scheme",
		"ls / --server x:99999":       "a port from 1 to 65535",
		"ls / --auth secret":          "credentials must be USER:PASSWORD\n",
		"ls / --session-timeout 10":   "takes a duration with a unit",
		"ls / --connect-timeout 0":    "must be above 0",

		"create /a -x":                          "put -- before data",
		"create /a x --file y":                  "not both",
		"create /a --ephemeral --ttl 1s":        "cannot be both --ephemeral and --ttl",
		"create /a --container --sequential":    "cannot be both --container and --sequential",
		"create /a --ttl 0s":                    "at least 1ms",
		"create /a --acl auth::r":               "there is no --auth",
		"acl set /a":                            "ENTRY is missing",
		"acl set /a digest:amy:password:r":      "roost acl digest",
		"acl set /a world:anyone:rwx":           "permission 'x'",
		"set /a":                                "DATA is missing",
		"set /a x -p --version 1":               "cannot go with -p",
		"set /a x --version one":                `--version takes a number, not "one"`,
		"rm /a --version 4294967295":            "--version must be from 0",
		"rm -r /":                               "the root cannot be removed",
		"rm -r /app/":                           "leave the slash out",
		"lock /a sleep 1":                       "put -- before the command",
		"lock /a ls -l":                         "put -- before the command",
		"lock /a --":                            "no command follows --",
		"lock /a --wait -1s":                    "cannot be negative",
		"register web":                          "HOST:PORT is missing",
		"register web 8080":                     "is not HOST:PORT",
		"register web http://h:80":              "is not HOST:PORT",
		"register web 0.0.0.0:80":               "the one that clients should dial",
		"register web h:0":                      "from 1 to 65535",
		"register a/b h:80":                     "service name",
		"register web h:80 --weight 0":          "--weight must be above 0",
		"register web h:80 --meta v":            "KEY=VALUE",
		"register web h:80 --check h:80/health": "--check takes a URL",
		"register web h:80 --check-interval 1s": "need --check",
		"register web h:80 --permanent -- true": "cannot go with a command",
		"services --root services":              "must start with /",
	} {
		s.Fails(clitest.Usage, message, strings.Fields(typed)...)
	}
	s.With("ROOST_SESSION_TIMEOUT=10").Fails(clitest.Usage, "ROOST_SESSION_TIMEOUT", "ls", "/")
	s.Fails(127, "command not found: no-such-program", "lock", "/a", "--", "no-such-program")
	s.Fails(clitest.Failure, "missing.txt", "set", "/a", "--file", "missing.txt")
}

func TestAFailedPipeDoesNotEmptyADocument(t *testing.T) {
	s := newShell(t)
	s.OK("config", "set", "cart.yml", "a: 1")
	s.Piping("").Fails(clitest.Failure, "the input is empty", "config", "set", "cart.yml", "-")
	s.Piping("").Fails(clitest.Failure, "the input is empty", "config", "set", "cart.yml", "--file", "-")
	require.Equal(t, "a: 1", s.OK("config", "get", "cart.yml"))
	s.OK("config", "set", "cart.yml", "")
	require.Empty(t, s.OK("config", "get", "cart.yml"))
}

func TestUnreachableServerIsReportedWithItsAddress(t *testing.T) {
	address := closedPort(t)
	s := newShell(t).With("ROOST_SERVER=" + address)
	s.With("ROOST_CONNECT_TIMEOUT=").Fails(clitest.Unreachable, address, "ls", "/")
	for _, typed := range []string{"watch /", "lock /a", "register web h:80", "services"} {
		s.Fails(clitest.Unreachable, address, append(strings.Fields(typed), "--connect-timeout", "50ms")...)
	}
	require.Equal(t, "/n\n", s.OK("create", "/n", "--server", address+","+s.Server))
}

func TestVersionNamesTheBuild(t *testing.T) {
	s := newShell(t)
	version := clitest.Decode[map[string]string](t, s.OK("version", "--json"))["version"]
	require.Regexp(t, `^\d+\.\d+\.\d+`, version)
	require.Contains(t, s.OK("version"), "roost "+version+" (go")
	require.Equal(t, s.OK("version"), s.OK("--version"))
}

func TestExportOfTheRootLeavesOutTheServersNodes(t *testing.T) {
	s := newShell(t)
	want := clitest.Export(`"path":"/","data":""`, `"path":"`+s.Chroot+`","data":""`)
	require.Equal(t, want, s.OK("export", "/", "--no-acl", "--server", s.Server))
}

func TestContainersAndTTLNodesSurviveExportAndImport(t *testing.T) {
	s := newShell(t)
	s.OK("create", "/a", "--container")
	s.OK("create", "/a/brief", "--ttl", "1h")
	s.OK("create", "/a/brief/plain")
	file := clitest.Export(`"path":"/","data":"","container":true`, `"path":"/brief","data":"","ttlMs":3600000`, `"path":"/brief/plain","data":""`)
	require.Equal(t, file, s.OK("export", "/a", "--no-acl"))
	s.Piping(file).OK("import", "/b")
	require.Equal(t, file, s.OK("export", "/", "--no-acl", "--server", closedPort(t)+","+s.Server+s.Chroot+"/b"))
	s.OK("rm", "-r", "/b/brief")
	s.Await("a\n", "ls", "/")
}

func TestAPortThatStaysSilentIsSuspectedOfBeingAnother(t *testing.T) {
	s := newShell(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	for _, typed := range []string{"ls /", "status", "members list", "backup saved"} {
		clitest.Until(t, func() (bool, string) { // a busy machine may not even dial in time
			p := s.Start(append(strings.Fields(typed), "--server", silent.Addr().String(), "--connect-timeout", "200ms")...)
			p.Exits(clitest.Unreachable)
			return strings.Contains(p.Stderr.String(), "not the HTTP or the peer port"), p.Stderr.String()
		})
	}
}
