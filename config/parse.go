package config

import (
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Format is a document's syntax.
type Format string

// The formats.
const (
	YAML       Format = "yaml"
	Properties Format = "properties"
	JSON       Format = "json"
)

// FormatOf returns the format that a name's extension stands for, or "".
func FormatOf(name string) Format {
	switch strings.ToLower(path.Ext(name)) {
	case ".yml", ".yaml":
		return YAML
	case ".properties":
		return Properties
	case ".json":
		return JSON
	}
	return ""
}

// Nesting and YAML's aliases let a small document stand for a huge one. Past any of
// these limits it is refused.
const (
	maxDepth = 100      // of nested values, and of placeholders
	maxKeys  = 100_000  // in one document, counting those that hold others
	maxText  = 16 << 20 // bytes of one document's keys and values, and of what placeholders stand for
)

// SyntaxError says where a document goes wrong.
type SyntaxError struct {
	Name         string
	Line, Column int // from 1; a column counts characters
	Reason       string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("%s: line %d, column %d: %s", e.Name, e.Line, e.Column, e.Reason)
}

// errorAt places a fault by its offset in bytes.
func errorAt(text string, offset int, format string, args ...any) *SyntaxError {
	before := text[:min(max(offset, 0), len(text))]
	return &SyntaxError{
		Line: 1 + strings.Count(before, "\n"), Column: 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]),
		Reason: fmt.Sprintf(format, args...),
	}
}

// Check returns a *SyntaxError if data is not in the format that name implies. A
// name with no Format admits anything.
func Check(name string, data []byte) error {
	_, err := parse(name, data)
	return err
}

// decode returns UTF-8, or UTF-16 that starts with its mark, as text with \n ending each line.
func decode(data []byte) string {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // neither transformer can fail
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
}

// A section is the settings between two of YAML's "---", or of properties' "#---",
// under Spring's flat keys, such as db.hosts[0].
type section map[string]string

func parse(name string, data []byte) ([]section, error) {
	read := map[Format]func(*flattener, string) *SyntaxError{YAML: readYAML, Properties: readProperties, JSON: readJSON}[FormatOf(name)]
	if read == nil {
		return nil, nil
	}
	text, f := decode(data), &flattener{sections: []section{{}}}
	err := checkCharacters(text)
	if err == nil {
		err = read(f, text)
	}
	if err != nil {
		err.Name = name
		return nil, err
	}
	return f.sections, nil
}

func checkCharacters(text string) *SyntaxError {
	for i, r := range text {
		switch {
		case r == 0:
			return errorAt(text, i, "this is binary, or UTF-16 with no byte order mark: save the file as UTF-8")
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			return errorAt(text, i, "the byte %#x is not UTF-8: save the file as UTF-8", text[i])
		}
	}
	return nil
}

// flattener gathers a document's sections, within the limits. Its methods return
// what is wrong, or "".
type flattener struct {
	sections   []section
	keys, size int
}

func (f *flattener) nextSection() {
	if len(f.sections[len(f.sections)-1]) > 0 {
		f.sections = append(f.sections, section{})
	}
}

// visit counts a key, whether it holds a value or other keys.
func (f *flattener) visit(key string, depth int) string {
	switch f.keys, f.size = f.keys+1, f.size+len(key); {
	case depth > maxDepth:
		return fmt.Sprintf("values are nested more than %d deep", maxDepth)
	case f.keys > maxKeys || f.size > maxText:
		return fmt.Sprintf("the document stands for more than %d keys or %d MiB", maxKeys, maxText>>20)
	}
	return ""
}

func (f *flattener) put(key, value string) {
	if f.size += len(value); key != "" {
		f.sections[len(f.sections)-1][key] = value
	}
}

// checkName refuses the invisible characters that come with text copied from a web
// page. They would make a key that looks right and matches nothing.
func checkName(name string) string {
	if r := firstInvisible(name); r != 0 {
		return fmt.Sprintf("the key holds the invisible character %U: type the line again", r)
	}
	return ""
}

func firstInvisible(text string) (r rune) {
	if i := strings.IndexAny(text, "\u00a0\u00ad\u2007\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"); i >= 0 {
		r, _ = utf8.DecodeRuneInString(text[i:])
	}
	return r
}

func childKey(parent, name string) string {
	if parent == "" || strings.HasPrefix(name, "[") {
		return parent + name
	}
	return parent + "." + name
}

func itemKey(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }
