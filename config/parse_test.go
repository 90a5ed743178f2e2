package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// layers merges documents given as name, text, name, text, weakest first.
func layers(profiles []string, documents ...string) (*Values, error) {
	var nodes []node
	for i := 0; i+1 < len(documents); i += 2 {
		nodes = append(nodes, node{path: documents[i], layer: i, exists: true, data: []byte(documents[i+1])})
	}
	return merge(nodes, profiles)
}

func flat(t *testing.T, profiles []string, documents ...string) map[string]string {
	t.Helper()
	values, err := layers(profiles, documents...)
	require.NoError(t, err)
	return maps.Collect(values.All())
}

var samples = map[string]string{
	"a.yml": `# Note
base: &base {user: zoë, version: 1.10}
db:
  <<: *base
  user: renée
  hosts:
    - a 😀
    - name: no
  motd: |-
    one
    two
  empty:
`,
	"a.properties": `# Note
base.user=zoë
base.version 1.10
  db.user : ren\u00e9e
db.version=1.\
    10
db.hosts[0]=a \uD83D\uDE00
! Note \
db.hosts[1].name=no
db.motd=one\ntwo
db.empty
`,
	"a.json": `{
	"base": {"user": "zoë", "version": 1.10},
	"db.user": "ren\u00e9e",
	"db": {"version": 1.10, "hosts": ["a \ud83d\ude00", {"name": "no"}], "motd": "one\ntwo", "empty": null}
}
`,
}

func TestEveryFormatGivesTheSameValuesHoweverItWasSaved(t *testing.T) {
	want := map[string]string{
		"base.user": "zoë", "base.version": "1.10", "db.user": "renée", "db.version": "1.10",
		"db.hosts[0]": "a 😀", "db.hosts[1].name": "no", "db.motd": "one\ntwo", "db.empty": "",
	}
	wide := func(order unicode.Endianness, text string) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return text
	}
	for name, text := range samples {
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		for how, saved := range map[string]string{
			"clean": text, "CRLF": windows, "BOM": "\ufeff" + windows, "CR": strings.ReplaceAll(text, "\n", "\r"),
			"UTF-16LE": wide(unicode.LittleEndian, windows), "UTF-16BE": wide(unicode.BigEndian, text),
			"no last line end": strings.TrimSpace(text), "blank lines": "\n\n" + text + "\n  \n",
			"stray spaces": regexp.MustCompile(`(zoë|renée|no|1\.10|,)\n`).ReplaceAllString(text, "$1  \n"),
		} {
			require.Equal(t, want, flat(t, nil, name, saved), "%s, %s", name, how)
		}
	}
}

func TestASyntaxErrorGivesItsLineAndColumn(t *testing.T) {
	for _, c := range [][3]string{
		{"a.yml", "a: 1\né: b: c", "line 2, column 5: mapping values"},
		{"a.yml", "a:\n\tb: 1", "line 2, column 1: found character that cannot start any token (indent with spaces, not tabs)"},
		{"a.yml", "a:\u00a01\nb: 2", "invisible character U+00A0"},
		{"a.yml", "a: 1\r\nb: 2\r\na: 3", `line 3, column 1: the key "a" is on line 1 too`},
		{"a.yml", "a: 'open\nb: 2\n", "from line 1"},
		{"a.yml", "a: 1\nb: *nowhere", "line 2, column 4: "},
		{"a.yml", "a: 1\nbé: \x01", "line 2, column 5: control characters"},
		{"a.yml", "port=80", "line 1, column 1: a setting is written as key: value"},
		{"a.yml", "a: {{name}}", "line 1, column 5: a key must be text"},
		{"a.yml", "a:\n\u00a0\u00a0b: 1", "line 2, column 1: the key holds the invisible character U+00A0"},
		{"a.yml", "a: {<<: 1}", "line 1, column 9: << can merge only a mapping"},
		{"a.YAML", "a: &a [*a]", "nested more than 100 deep"},
		{"a.yml", "a: &a {<<: *a}", "nested more than 100 deep"},
		{"a.json", "{\n \"é\": 1,\n}", "line 3, column 1: invalid character '}'"},
		{"a.json", `{"é": 1, "é": 2}`, `line 1, column 10: the key "é" is in this object twice`},
		{"a.json", "", "line 1, column 1: unexpected end"},
		{"a.json", " 12", "line 1, column 2: the document must be an object"},
		{"a.json", strings.Repeat("[", 200) + strings.Repeat("]", 200), "line 1, column 102: values are nested"},
		{"a.properties", "a=1\ndir=C:\\users", `line 2, column 7: \u needs four`},
		{"a.properties", `a=\ud83d!`, "line 1, column 3: this \\u escape is half"},
		{"a.properties", "a=1\n = 2", "line 2, column 2: the line has no key"},
		{"a.properties", "a=1\nb=caf\xe9", "line 2, column 6: the byte 0xe9 is not UTF-8"},
		{"a.properties", "\ufeffb=caf\xe9", "line 1, column 6: the byte 0xe9 is not UTF-8"},
		{"a.properties", "a\x00=\x001\x00", "line 1, column 2: this is binary, or UTF-16"},
	} {
		err := Check(c[0], []byte(c[1]))
		require.ErrorAs(t, err, new(*SyntaxError), c)
		require.ErrorContains(t, err, c[2], c)
	}
	require.NoError(t, Check("notes.txt", []byte("\x00{")))
	require.NoError(t, Check("rules.json", []byte(`[{"a": 1}]`)))
	require.Empty(t, flat(t, nil, "a.yml", "# Nothing yet\n", "b.yml", "---\n...\n", "a.properties", "", "a.json", "{}"))
}

func TestASmallDocumentCannotStandForAHugeOne(t *testing.T) {
	aliases, merges, placeholders := "k0: &k0 [x]\n", "k0: &k0 {x: y}\n", "k0=12345678\n"
	for i := 1; i < 60; i++ {
		aliases += fmt.Sprintf("k%d: &k%[1]d [*k%d, *k%[2]d]\n", i, i-1)
		merges += fmt.Sprintf("k%d: &k%[1]d {<<: [*k%d, *k%[2]d]}\n", i, i-1)
		placeholders += fmt.Sprintf("k%d=${k%d}${k%[2]d}\n", i, i-1)
	}
	long := "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]"
	for _, c := range [][2]string{{"a.yml", aliases}, {"a.yml", merges}, {"a.yml", long}, {"a.properties", placeholders}} {
		_, err := layers(nil, c[0], c[1])
		require.ErrorContains(t, err, "16 MiB")
	}
	_, err := layers(nil, "a.properties", "a="+strings.Repeat("${x:", 1000)+strings.Repeat("}", 1000))
	require.ErrorContains(t, err, "nested more than 100 deep")
}

func TestPlaceholdersResolveOrNameWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"${host}:${port:80}": "h:80", "${no:}": "", "${no:${host}}": "h", "${${which}}": "h", "${url}": "//h/",
		"${no:http://a:1}": "http://a:1", `${no:{"a":1}}`: `{"a":1}`, "${host:${no}}": "h", "${ host }": "h",
		`\${host} ${literal}`: "${host} ${x}", "$host ${host": "$host ${host", "${empty:d}": "",
	} {
		encoded, err := json.Marshal(map[string]string{"it": text, "host": "h", "which": "host", "url": "//${host}/", "literal": `\${x}`, "empty": ""})
		require.NoError(t, err)
		require.Equal(t, want, flat(t, nil, "a.json", string(encoded))["it"], text)
	}
	_, err := layers(nil, "a.yml", "a: ${b}", "b.yml", "b: x${db.host}")
	require.EqualError(t, err, "b.yml: b: ${db.host} is not set: set it, or give a default as ${db.host:VALUE}")
	_, err = layers(nil, "a.yml", "a: ${b}\nb: ${c}\nc: ${b:d}")
	require.EqualError(t, err, "a.yml: c: placeholders form a cycle: b -> c -> b")
}

func TestAStrongerListReplacesAWeakerOneWhole(t *testing.T) {
	require.Equal(t, map[string]string{"a[0].x": "3", "b": "p,q", "c": "", "m[k.1]": "1", "m[k.2]": "2"}, flat(t, nil,
		"a.yml", "a: [{x: 1, y: 1}, {x: 2}]\nb: [1]\nc: [1]\nm: {'[k.1]': 1}", "b.yml", "a: [{x: 3}]\nb: p,q\nc: []\nm: {'[k.2]': 2}"))
}

func TestASectionCountsOnlyForItsProfiles(t *testing.T) {
	documents := []string{
		"a.yml", "a: base\n---\nspring.config.activate.on-profile: [prod, stage]\na: live\n---\nspring: {profiles: '!prod'}\nb: safe",
		"a.properties", "#---\nspring.config.activate.on-profile=default\nc=none",
	}
	require.Equal(t, map[string]string{"a": "base", "b": "safe", "c": "none"}, flat(t, nil, documents...))
	require.Equal(t, map[string]string{"a": "live"}, flat(t, []string{"prod"}, documents...))
	_, err := layers(nil, "a.yml", "spring.profiles: a & b")
	require.ErrorContains(t, err, "is an expression")
}

// fuzzFormat requires a fault to have a place, and the encoding to make no difference.
func fuzzFormat(f *testing.F, name string, more func(t *testing.T, text string, sections []section)) {
	f.Add(samples[name])
	f.Fuzz(func(t *testing.T, text string) {
		sections, err := parse(name, []byte(text))
		if fault := (*SyntaxError)(nil); err != nil {
			require.ErrorAs(t, err, &fault)
			require.Positive(t, min(fault.Line, fault.Column))
			return
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\ufeff") {
			again, err := parse(name, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
			require.NoError(t, err)
			require.Equal(t, sections, again)
			more(t, text, sections)
		}
		if values, err := layers(nil, name, text); err == nil {
			_, _ = Bind[everything](values) // it must only not panic
		}
	})
}

func FuzzYAML(f *testing.F) { fuzzFormat(f, "a.yml", func(*testing.T, string, []section) {}) }

func FuzzJSON(f *testing.F) {
	fuzzFormat(f, "a.json", func(t *testing.T, text string, _ []section) { require.True(t, json.Valid([]byte(text))) })
}

func FuzzPropertiesAgreeWithAnotherReader(f *testing.F) {
	// Where that reader departs from Java, or we do.
	differences := regexp.MustCompile(`\\\n|\\$|\\u[dD]|[ \t\f](\n|$)|---`)
	f.Add("a\\ b\\:c = d\\te\n#x\n\\#y:=z")
	fuzzFormat(f, "a.properties", func(t *testing.T, text string, sections []section) {
		if !differences.MatchString(text) {
			theirs, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(text + "\n"))
			require.NoError(t, err)
			require.Equal(t, theirs.Map(), map[string]string(sections[0]))
		}
	})
}

func FuzzPlaceholders(f *testing.F) {
	f.Add("${b:${c}}x\\${", "${a}")
	f.Fuzz(func(t *testing.T, a, b string) {
		v := &Values{map[string]setting{"a": {text: a}, "b": {text: b}}}
		err := v.resolve()
		if !strings.Contains(a, "${") {
			require.Equal(t, a, v.byKey["a"].text)
		} else if err != nil {
			require.Regexp(t, "is not set|cycle|more than", err.Error())
		}
	})
}
