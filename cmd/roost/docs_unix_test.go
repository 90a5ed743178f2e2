//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/clitest"
)

var consoleBlock = regexp.MustCompile("(?s)\n```console(\n.*?)\n```")

// Each page is played on an empty tree. In a console block, a command follows
// "$ ", and its output and messages follow it, with "..." for any text within a
// line. A command that ends in "&" runs until the end of its block.
func TestSessionsInTheDocsAreReal(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"cli.md", "config.md", "locks.md", "registry.md"} {
		t.Run(page, func(t *testing.T) {
			s := newShell(t)
			text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
			require.NoError(t, err)
			blocks := consoleBlock.FindAllStringSubmatch(string(text), -1)
			require.NotEmpty(t, blocks)
			for _, block := range blocks {
				playBlock(t, s, block[1])
			}
		})
	}
}

func playBlock(t *testing.T, s *clitest.Shell, block string) {
	steps := strings.Split(block, "\n$ ")
	require.Empty(t, steps[0], "a block starts with a command")
	status := 0
	for _, step := range steps[1:] {
		command, shown, _ := strings.Cut(step+"\n", "\n")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`, ".*") + "$")

		if command, background := strings.CutSuffix(command, "&"); background {
			p := s.StartCommand(s.Command("sh", "-c", "exec 2>&1; exec "+command))
			clitest.Until(t, func() (bool, string) {
				return want.MatchString(p.Stdout.String()), fmt.Sprintf("%s printed %q", command, p.Stdout)
			})
			defer p.End()
			continue
		}
		p := s.StartCommand(s.Command("sh", "-c", fmt.Sprintf("exec 2>&1; (exit %d); %s", status, command)))
		status = p.Wait()
		require.Regexp(t, want, p.Stdout.String(), command)
		require.True(t, status == 0 || strings.Contains(shown, "roost: "), "%s exited with %d", command, status)
	}
}
