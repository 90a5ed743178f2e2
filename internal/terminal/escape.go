// Package terminal shows other people's text, and progress, on a terminal.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Line spells out, as Go would, whatever in s a terminal could act on or hide:
// control characters, direction marks and malformed UTF-8.
func Line(s string) string { return escape(s, "", goEscape) }

// Text is Line for text of several lines: it keeps newlines and tabs.
func Text(s string) string { return escape(s, "\n\t", goEscape) }

// JSON returns an encoded document with the same value and nothing in it that
// Text would escape. encoding/json lets C1 controls and direction marks through.
func JSON(document string) string { return escape(document, "\n\t", jsonEscape) }

func escape(s, keep string, spell func(char string) string) string {
	var b strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		malformed := r == utf8.RuneError && size == 1
		if malformed || !strconv.IsGraphic(r) && !strings.ContainsRune(keep, r) {
			b.WriteString(s[copied:i])
			b.WriteString(spell(s[i : i+size]))
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	b.WriteString(s[copied:])
	return b.String()
}

func goEscape(char string) string {
	quoted := strconv.Quote(char)
	return quoted[1 : len(quoted)-1]
}

func jsonEscape(char string) string {
	var spelled []byte
	for _, unit := range utf16.Encode([]rune(char)) {
		spelled = fmt.Appendf(spelled, `\u%04x`, unit)
	}
	return string(spelled)
}
