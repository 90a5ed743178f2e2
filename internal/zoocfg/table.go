package zoocfg

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/magiconair/properties"

	"github.com/roost/roost/internal/textfile"
)

// entry is one key with its value.
type entry struct {
	key    string // without the zookeeper. prefix
	value  string
	source string // a file's path, or --set
	used   bool
}

func newEntry(key, value, source string) *entry {
	return &entry{key: strings.TrimPrefix(strings.TrimSpace(key), "zookeeper."), value: strings.TrimSpace(value), source: source}
}

// table holds the keys. Reading one marks it as used. A bad value reads as
// unset and adds to errs, so that one run reports every mistake.
type table struct {
	entries map[string]*entry
	asked   []string // every key looked for, present or not
	errs    []error
}

func readTable(path string) (*table, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseTable(text, path)
}

func parseTable(text, source string) (*table, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	props, err := loader.LoadBytes([]byte(text + "\n"))
	if err != nil {
		return nil, fmt.Errorf(`%s: %w (each line is KEY=VALUE, and a backslash is written \\)`, source, err)
	}
	t := &table{}
	for _, key := range props.Keys() {
		value, _ := props.Get(key)
		e := newEntry(key, value, source)
		if other := t.entries[e.key]; other != nil && other.value != e.value {
			return nil, fmt.Errorf("%s: %q has two values, with and without the zookeeper. prefix: remove one", source, e.key)
		}
		if strings.ContainsFunc(e.key, func(r rune) bool { return r > '~' || r < ' ' }) {
			// It might be a key that matters, with an invisible character pasted in.
			return nil, fmt.Errorf("%s: the key %+.80q has a character outside ASCII: type it again", source, e.key)
		}
		t.put(e)
	}
	return t, nil
}

func (t *table) put(e *entry) {
	if t.entries == nil {
		t.entries = map[string]*entry{}
	}
	t.entries[e.key] = e
}

func (t *table) has(key string) bool { return t.entries[key] != nil }

// withPrefix returns the entries whose keys start with prefix, sorted.
func (t *table) withPrefix(prefix string) (found []*entry) {
	for _, key := range slices.Sorted(maps.Keys(t.entries)) {
		if strings.HasPrefix(key, prefix) {
			found = append(found, t.entries[key])
		}
	}
	return found
}

func (t *table) unused() []*entry {
	return slices.DeleteFunc(t.withPrefix(""), func(e *entry) bool { return e.used })
}

func (t *table) failf(format string, args ...any) {
	t.errs = append(t.errs, fmt.Errorf(format, args...))
}

func (t *table) fail(e *entry, format string, args ...any) {
	quoted := strconv.Quote(e.key)
	t.failf("%s: %s: %w", e.source, quoted[1:len(quoted)-1], fmt.Errorf(format, args...))
}

// secret returns a value exactly as it is.
func (t *table) secret(key string) string {
	t.asked = append(t.asked, key)
	e := t.entries[key]
	if e == nil {
		return ""
	}
	e.used = true
	return e.value
}

var (
	trailingComment = regexp.MustCompile(`\s#`)
	quotedValue     = regexp.MustCompile(`^["'“‘].*["'”’]$`)
)

// text returns a value, refusing what the format would take literally although
// its writer cannot have meant that. An empty value is the same as none.
func (t *table) text(key string) string {
	value := t.secret(key)
	switch {
	case trailingComment.MatchString(value):
		t.fail(t.entries[key], "a comment cannot follow a value: put it on a line of its own")
	case quotedValue.MatchString(value):
		t.fail(t.entries[key], "the quotes would be part of the value: remove them")
	case strings.ContainsRune(value, unicode.ReplacementChar):
		t.fail(t.entries[key], "the value is not UTF-8: save the file as UTF-8")
	case strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		t.fail(t.entries[key], `the value has a control character: write a backslash as \\ or /`)
	default:
		return value
	}
	return ""
}

// path returns flag if that is set, and else the key's value.
func (t *table) path(key, flag string) string {
	if flag != "" {
		t.secret(key)
		return flag
	}
	value := t.text(key)
	if strings.Contains(value, "\t") {
		t.fail(t.entries[key], `the path has a tab: write a backslash as \\ or /`)
	} else if strings.Contains(value, "${") || strings.HasPrefix(value, "$") || strings.HasPrefix(value, "~/") {
		t.fail(t.entries[key], "variables and ~ are not expanded: write %q in full", value)
	}
	return value
}

func (t *table) list(key string) []string {
	return strings.FieldsFunc(t.text(key), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// number reads decimal or, as the JVM does for its options, hexadecimal.
func (t *table) number(key string, least, most int) (n int, ok bool) {
	value := t.text(key)
	if value == "" {
		return 0, false
	}
	base := 10
	digits, isHex := strings.CutPrefix(strings.ToLower(value), "0x")
	if isHex {
		base = 16
	}
	parsed, err := strconv.ParseInt(digits, base, 32)
	if n = int(parsed); err != nil || n < least || n > most {
		t.fail(t.entries[key], "%q is not a whole number from %d to %d", value, least, most)
		return 0, false
	}
	return n, true
}

// boolean is strict. Java reads "yes" as false, which would silently leave a
// protection off.
func (t *table) boolean(key string, unset bool) bool {
	switch value := t.text(key); strings.ToLower(value) {
	case "true":
		return true
	case "false":
		return false
	case "":
	default:
		t.fail(t.entries[key], "%q is neither true nor false", value)
	}
	return unset
}
