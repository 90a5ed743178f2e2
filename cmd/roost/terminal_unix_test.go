//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/clitest"
	"github.com/roost/roost/internal/testproxy"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// screen is a terminal with an interactive shell on it.
type screen struct {
	*clitest.Stream
	keyboard *os.File
}

func newScreen(t *testing.T, s *clitest.Shell) screen {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	keyboard, tty, err := pty.Open()
	require.NoError(t, err)
	defer tty.Close()
	cmd := s.With("PS1=prompt> ", "HISTFILE=", "LC_ALL=C").Command("bash", "--norc", "--noediting", "-i")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.StartCommand(cmd)
	t.Cleanup(func() { keyboard.Close() })

	sc := screen{&clitest.Stream{T: t}, keyboard}
	go io.Copy(sc.Stream, keyboard) //nolint:errcheck // It ends in an error when the terminal closes.
	sc.prompt()
	sc.run("stty -echo")
	return sc
}

func (s screen) press(keys string) {
	_, err := s.keyboard.WriteString(keys)
	require.NoError(s.T, err)
}

// prompt waits for the shell, and returns what was shown before it.
func (s screen) prompt() string {
	s.T.Helper()
	return s.Await("prompt> ")
}

func (s screen) run(command string) string {
	s.T.Helper()
	s.press(command + "\n")
	return s.prompt()
}

// converse starts a command that echoes the terminal, and checks that it does.
func (s screen) converse(command string) {
	s.T.Helper()
	s.press(command + "\n")
	s.Await("ready")
	s.says("hello")
}

func (s screen) says(word string) {
	s.T.Helper()
	s.press(word + "\n")
	s.Await("got " + word)
}

const echoer = `sh -c 'echo ready; while read line; do echo got $line; done'`

func TestInteractiveCommandKeepsItsTerminalThroughCtrlZAndCtrlC(t *testing.T) {
	for name, command := range map[string]string{
		"alone":         "roost lock /job -- " + echoer,
		"in a pipeline": "set -o pipefail; roost lock /job -- " + echoer + " | cat",
		"in a script":   `bash -c 'roost lock /job -- "$@"; echo carried on' - ` + echoer,
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			screen := newScreen(t, s)
			screen.converse(command)

			screen.press(ctrlZ)
			require.Contains(t, screen.prompt(), "suspended: resume within")
			s.Queue("/job", "holding")
			screen.press("fg\n")
			screen.says("again")

			screen.press(ctrlC)
			require.NotContains(t, screen.prompt(), "carried on")
			require.Equal(t, "130\r\n", screen.run("echo $?"))
			s.Queue("/job")
		})
	}
}

func TestScriptGetsTheTerminalBackAfterTheCommand(t *testing.T) {
	screen := newScreen(t, newShell(t))
	screen.converse(`sh -c 'roost lock /job -- true; "$@"' - ` + echoer)
}

func TestPagerKeepsTheTerminalFromACommandThatDoesNotUseIt(t *testing.T) {
	s := newShell(t)
	screen := newScreen(t, s)
	screen.converse(`roost lock /job -- sh -c 'echo; exec sleep 600' | { read; ` + echoer + ` </dev/tty; }`)
	screen.press(ctrlZ)
	screen.prompt()
	screen.press("fg\n")
	screen.says("again")
	screen.press(ctrlC)
	screen.prompt()
	s.Queue("/job")
}

func TestCommandSuspendedForTooLongNeverWakes(t *testing.T) {
	s := newShell(t)
	screen := newScreen(t, s)
	screen.converse("roost lock /job --session-timeout 4s -- " + echoer)
	screen.press(ctrlZ)
	screen.prompt()
	s.OK("lock", "/job", "--", "true")
	require.Contains(t, screen.run("fg"), "could not be renewed in time")
	require.Equal(t, "76\r\n", screen.run("echo $?"))
}

func TestTerminalModesAreRestoredAfterTheCommandIsStopped(t *testing.T) {
	s := newShell(t)
	screen := newScreen(t, s)
	before := screen.run("stty -g")
	screen.press("roost lock /job -- sh -c 'stty raw; echo ready; sleep 600'\n")
	screen.Await("ready")
	s.OK("locks", "/job", "--release")
	screen.prompt()
	require.Equal(t, before, screen.run("stty -g"))
}

func TestServersTextStaysTextOnATerminal(t *testing.T) {
	s := newShell(t)
	s.OK("create", "-p", "/n/exe.\u202etxt")
	s.OK("set", "/n", "\x1b[2J\u009b\tone\ntwo")
	screen := newScreen(t, s)
	require.Equal(t, `\x1b[2J\u009b`+"\tone\r\ntwo\r\n", screen.run("roost get /n"))
	require.Equal(t, `exe.\u202etxt`+"\r\n", screen.run("roost ls /n"))
	require.Regexp(t, `^[ -~\r\n└─]+$`, screen.run(`roost tree /n; roost export /n; roost get /n --json; roost get "/n/$(roost ls /n)/x"`))
}

func TestPersonAtATerminalIsToldWhatACommandWaitsFor(t *testing.T) {
	s := newShell(t)
	screen := newScreen(t, s)
	s.Start("lock", "/job").Stdout.Line()
	for command, hint := range map[string]string{
		"roost watch /new":        "nothing at /new yet",
		"roost lock /job":         "waiting for /job, with 1 ahead",
		"roost register web h:80": "until you press Ctrl-C",
		"roost import /new":       "reading from the terminal",
	} {
		screen.press(command + "\n")
		screen.Await(hint)
		screen.press(ctrlC)
		screen.prompt()
	}
}

func TestLongWorkShowsProgressOnATerminal(t *testing.T) {
	s, proxy := newShell(t).Proxied()
	s.OK("create", "-p", "/a/b")
	screen := newScreen(t, s)
	screen.run("roost export /a > file")
	proxy.Intercept(func(f testproxy.Frame) testproxy.Verdict {
		if f.Op == testproxy.OpGetData || f.Op == testproxy.OpGetChildren {
			return testproxy.Drop
		}
		return testproxy.Pass
	})
	for command, progress := range map[string]string{
		"roost tree /a":               "\rroost: listed 0 nodes",
		"roost export /a > /dev/null": "\rroost: exported 0 nodes",
		"roost import /a < file":      "\rroost: imported 0 of 2 nodes",
		"roost rm -r /a":              "\rroost: removed 0 nodes",
	} {
		screen.press(command + "\n")
		screen.Await(progress)
		screen.press(ctrlC)
		screen.prompt()
	}
}
