package terminal_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/terminal"
)

func TestOnlyWhatATerminalActsOnIsEscaped(t *testing.T) {
	for text, want := range map[string]string{
		`plain "quoted" C:\dir`: `plain "quoted" C:\dir`,
		"héllo 世界 🐔\ufffd":      "héllo 世界 🐔\ufffd",
		"\x1b[2Jred\a":          `\x1b[2Jred\a`,
		"a\rb\x7f\u009b":        `a\rb\x7f\u009b`,
		"exe.\u202etxt":         `exe.\u202etxt`,
		"\xff\xc3":              `\xff\xc3`,
	} {
		require.Equal(t, want, terminal.Line(text))
		require.Equal(t, want, terminal.Text(text))
	}
	require.Equal(t, `a\n\tb`, terminal.Line("a\n\tb"))
	require.Equal(t, "a\n\tb", terminal.Text("a\n\tb"))
}

func FuzzEscapedTextIsInertAndJSONKeepsItsValue(f *testing.F) {
	for _, seed := range []string{"", "\x1b]0;title\a", "\x7f\u0085\u202e\U000e0001", "\xff\\"} {
		f.Add(seed)
	}
	inert := func(s string) bool {
		return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) })
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.True(t, inert(terminal.Line(text)))

		encoded, err := json.Marshal(text)
		require.NoError(t, err)
		escaped := terminal.JSON(string(encoded))
		require.True(t, inert(escaped))
		require.JSONEq(t, string(encoded), escaped)
	})
}

func TestProgressIsRedrawnAndThenWiped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var quick, slow strings.Builder
		terminal.ShowProgress(&quick, "%d done").Close()
		require.Empty(t, quick.String())

		p := terminal.ShowProgress(&slow, "%d done")
		for range 2 {
			p.Add(7)
			time.Sleep(300 * time.Millisecond)
		}
		p.Close()
		require.Equal(t, "\r7 done\r14 done\r       \r", slow.String())
	})
}
