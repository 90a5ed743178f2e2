package config

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// readProperties follows java.util.Properties. The library that reads zoo.cfg would
// not do: it gives no column, spoils an emoji written as two \u escapes, and leaves
// a goroutine behind for each bad document.
func readProperties(f *flattener, text string) *SyntaxError {
	r := propertiesReader{text: text}
	for r.skip(blanks + "\n"); r.at < len(text); r.skip(blanks + "\n") {
		start := r.at
		if text[start] == '#' || text[start] == '!' {
			comment, _, _ := strings.Cut(text[start:], "\n")
			if r.at += len(comment); strings.TrimRight(comment[1:], blanks) == "---" {
				f.nextSection()
			}
			continue
		}
		key, err := r.until(blanks + "=:\n")
		if err != nil {
			return err
		}
		if r.skip(blanks); r.at < len(text) && (text[r.at] == '=' || text[r.at] == ':') {
			r.at++
			r.skip(blanks)
		}
		value, err := r.until("\n")
		if err != nil {
			return err
		}
		if key == "" {
			return errorAt(text, start, "the line has no key")
		}
		if reason := cmp.Or(checkName(key), f.visit(key, 0)); reason != "" {
			return errorAt(text, start, "%s", reason)
		}
		f.put(key, value)
	}
	return nil
}

const blanks = " \t\f"

type propertiesReader struct {
	text string
	at   int
}

// skip passes over chars, and over the line breaks that a backslash cancels.
func (r *propertiesReader) skip(chars string) {
	for rest, cut := r.text[r.at:], true; cut; r.at = len(r.text) - len(rest) {
		rest, cut = strings.CutPrefix(strings.TrimLeft(rest, chars), "\\\n")
	}
}

// until reads up to the first of stops that is not escaped. Unlike Java it leaves out
// the blanks that end a line, which nobody can see; an escaped one counts.
func (r *propertiesReader) until(stops string) (string, *SyntaxError) {
	var out []byte
	meant := 0
	for r.at < len(r.text) && strings.IndexByte(stops, r.text[r.at]) < 0 {
		c := r.text[r.at]
		switch r.at++; {
		case c != '\\':
			if out = append(out, c); strings.IndexByte(blanks, c) >= 0 {
				continue
			}
		case r.at == len(r.text) || r.text[r.at] == '\n':
			r.at = min(r.at+1, len(r.text))
			r.skip(blanks)
		case r.text[r.at] == 'u':
			char, err := r.unicodeEscape()
			if err != nil {
				return "", err
			}
			out = utf8.AppendRune(out, char)
		default:
			out = append(out, cmp.Or(controls[r.text[r.at]], r.text[r.at]))
			r.at++
		}
		meant = len(out)
	}
	return string(out[:meant]), nil
}

var controls = map[byte]byte{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f'}

// unicodeEscape starts after the backslash.
func (r *propertiesReader) unicodeEscape() (rune, *SyntaxError) {
	start := r.at - 1
	unit := func(at int) rune {
		if at+6 <= len(r.text) && r.text[at:at+2] == `\u` {
			if n, err := strconv.ParseUint(r.text[at+2:at+6], 16, 16); err == nil {
				r.at = at + 6
				return rune(n)
			}
		}
		return -1
	}
	char := unit(start)
	if char < 0 {
		return 0, errorAt(r.text, start, `\u needs four hexadecimal digits; a backslash itself is written \\`)
	}
	if utf16.IsSurrogate(char) {
		if char = utf16.DecodeRune(char, unit(r.at)); char == utf8.RuneError {
			return 0, errorAt(r.text, start, `this \u escape is half of a surrogate pair`)
		}
	}
	return char, nil
}
