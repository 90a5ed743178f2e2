package config

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Values are merged settings with their placeholders resolved, under flat keys such
// as db.hosts[0]. They never change.
type Values struct {
	byKey map[string]setting
}

type setting struct {
	text   string
	origin string // the node that it came from
	rank   int    // of its layer; the highest is the strongest
}

// Get returns one setting.
func (v *Values) Get(key string) (value string, ok bool) {
	s, ok := v.byKey[key]
	return s.text, ok
}

// Origin returns the path of the node that a setting came from.
func (v *Values) Origin(key string) string { return v.byKey[key].origin }

// Len returns the number of settings.
func (v *Values) Len() int { return len(v.byKey) }

// All yields the settings in the order of their keys.
func (v *Values) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, key := range slices.Sorted(maps.Keys(v.byKey)) {
			if !yield(key, v.byKey[key].text) {
				return
			}
		}
	}
}

func (v *Values) equal(other *Values) bool {
	return maps.EqualFunc(v.byKey, other.byKey, func(a, b setting) bool { return a.text == b.text && a.origin == b.origin })
}

var firstIndex = regexp.MustCompile(`\[\d+\]`)

// listOf returns the outermost list that a key is in, or else the key.
func listOf(key string) string {
	if at := firstIndex.FindStringIndex(key); at != nil {
		return key[:at[0]]
	}
	return key
}

func merge(nodes []node, profiles []string) (*Values, error) {
	slices.SortStableFunc(nodes, func(a, b node) int { return cmp.Compare(a.layer, b.layer) })
	v, rank := &Values{map[string]setting{}}, 0
	strongest := map[string]int{} // the rank that last set each list
	put := func(key, text, origin string) {
		v.byKey[key], strongest[listOf(key)] = setting{text, origin, rank}, rank
	}
	for i := range nodes {
		switch n := &nodes[i]; {
		case !n.exists:
		case !n.spring:
			sections, err := parse(n.path, n.data)
			if err != nil {
				return nil, err
			}
			for _, s := range sections {
				if applies, err := s.applies(profiles); err != nil {
					return nil, fmt.Errorf("%s: %w", n.path, err)
				} else if rank++; applies {
					for key, text := range s {
						put(key, text, n.path)
					}
				}
			}
		case n.key == "":
			rank++
		case len(n.data) > 0 || len(n.children) == 0:
			put(n.key, string(n.data), n.path)
		}
	}
	// As in Spring, a list is replaced whole, so a shorter one leaves no old items.
	maps.DeleteFunc(v.byKey, func(key string, s setting) bool { return s.rank < strongest[listOf(key)] })
	if err := v.resolve(); err != nil {
		return nil, err
	}
	return v, nil
}

// resolver replaces each ${key} or ${key:default}. Either part may hold further
// placeholders, and \${ stands for ${ itself.
type resolver struct {
	values *Values
	done   map[string]bool
	chain  []string // the keys being resolved, outermost first
	size   int
}

func (v *Values) resolve() error {
	r := resolver{values: v, done: map[string]bool{}}
	for key := range v.All() {
		if _, err := r.key(key, 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) key(key string, depth int) (_ string, err error) {
	s := r.values.byKey[key]
	if r.done[key] || !strings.Contains(s.text, "${") {
		return s.text, nil
	}
	if i := slices.Index(r.chain, key); i >= 0 {
		return "", r.failf("placeholders form a cycle: %s -> %s", strings.Join(r.chain[i:], " -> "), key)
	}
	r.chain = append(r.chain, key)
	if s.text, err = r.expand(s.text, depth); err != nil {
		return "", err
	}
	r.chain, r.values.byKey[key], r.done[key] = r.chain[:len(r.chain)-1], s, true
	return s.text, nil
}

func (r *resolver) failf(format string, args ...any) error {
	key := r.chain[len(r.chain)-1]
	return fmt.Errorf("%s: %s: %s", r.values.Origin(key), key, fmt.Sprintf(format, args...))
}

func (r *resolver) expand(text string, depth int) (string, error) {
	if depth > maxDepth {
		return "", r.failf("placeholders are nested more than %d deep", maxDepth)
	}
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		if plain, escaped := strings.CutSuffix(before, `\`); found && escaped {
			out.WriteString(plain + "${")
			text = rest
			continue
		}
		colon, end := splitPlaceholder(rest)
		if end < 0 { // an unclosed one is plain text, as in Spring
			return out.String() + text, nil
		}
		value, err := r.placeholder(rest[:end], colon, depth+1)
		if err != nil {
			return "", err
		}
		if r.size += len(value); r.size > maxText {
			return "", r.failf("placeholders stand for more than %d MiB", maxText>>20)
		}
		out.WriteString(before + value)
		text = rest[end+1:]
	}
}

// splitPlaceholder finds the closing brace and the first colon of the placeholder
// whose inside starts text. Either is -1 if there is none.
func splitPlaceholder(text string) (colon, end int) {
	colon, open := -1, 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '{':
			open++
		case c == '}' && open == 0:
			return colon, i
		case c == '}':
			open--
		case c == ':' && open == 0 && colon < 0:
			colon = i
		}
	}
	return colon, -1
}

func (r *resolver) placeholder(inside string, colon, depth int) (string, error) {
	name := inside
	if colon >= 0 {
		name = inside[:colon]
	}
	name, err := r.expand(name, depth)
	if err != nil {
		return "", err
	}
	if _, set := r.values.byKey[strings.TrimSpace(name)]; set {
		return r.key(strings.TrimSpace(name), depth)
	}
	if colon < 0 {
		return "", r.failf("${%.200s} is not set: set it, or give a default as ${%.200[1]s:VALUE}", name)
	}
	return r.expand(inside[colon+1:], depth)
}
