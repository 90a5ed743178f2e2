package subtree_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/roost/roost/internal/subtree"
	"github.com/roost/roost/znode"
)

const (
	header = `{"format":"roost-export","version":1}` + "\n"
	root   = `{"path":"/","data":"é","acl":["world:anyone:cdrwa"]}` + "\n"
	child  = `{"path":"/a","base64":"/w=="}` + "\n"
	end    = `{"end":true}` + "\n"
	clean  = header + root + child + end
)

func TestReadsAFileHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	want := []subtree.Entry{{Path: "/", Data: []byte("é"), ACL: znode.OpenACL()}, {Path: "/a", Data: []byte{0xff}}}
	for name, file := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"PowerShell":       utf16,
		"blanks":           "\n" + strings.ReplaceAll(clean, "\n", " \t\n\n  "),
		"no final newline": strings.TrimSpace(clean),
		"pretty-printed":   strings.ReplaceAll(clean, ",", ",\n  "),
		"reordered":        header + child + end + root,
	} {
		got, err := subtree.Read(strings.NewReader(file))
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestRefusesAFaultyFileAndSaysWhere(t *testing.T) {
	third := func(line string) string { return header + root + line + "\n" + end }
	for file, want := range map[string]string{
		"":                   "it is empty",
		"path,data\n":        "line 1: this is not an export",
		root + end:           "line 1: this is not an export",
		header + end:         "no nodes",
		header + root:        "cut short",
		header + root[:20]:   "line 2: the file is cut short",
		clean + clean:        "line 5: a second export",
		header + child + end: "holds /a but not its parent, /",

		`{"format":"roost-export","version":2,"more":1}`: "use a newer roost",
		`{"format":"roost-export"}`:                      "line 1: the header must be",

		third(root):                                       "line 3: / appears twice",
		third(`{"data":"x"}`):                             `line 3: "path" is missing`,
		third(`{"path":"a"}`):                             "line 3: invalid path",
		third(`{"path":"/a","dat":"x"}`):                  `line 3: json: unknown field "dat"`,
		third(`{"path":"/a","data":7}`):                   `line 3: "data" cannot be a JSON number`,
		third(`{"path":"/a","ttlMs":-1}`):                 `line 3: "ttlMs" must be from 1`,
		third(`{"path":"/a","ttlMs":1,"container":true}`): "line 3: there is both",
		third(`[]`):                                       "line 3: a JSON array stands where an object should",
		third(`{"path":"/a","data":"","base64":"AA=="}`):  "line 3: there is both",
		third(`{"path":"/a","base64":"!"}`):               "line 3: illegal base64",
		third("{\"path\":\"/a\",\"data\":\"\xe9\"}"):      "line 3: the text is not UTF-8",
		third(`{"path":"/a","acl":[]}`):                   `line 3: "acl" is empty`,
		third(`{"path":"/a","acl":["auth::r"]}`):          "names nobody",
		third(`{"path":"/a","acl":["world"]}`):            "scheme:id:perms",
	} {
		_, err := subtree.Read(strings.NewReader(file))
		require.ErrorContains(t, err, want, file)
	}
}

func FuzzReadPutsParentsFirst(f *testing.F) {
	f.Add(clean)
	f.Add(header + `{"path":"/a/b"}{"path":"/a-"}` + child + root + end)
	f.Fuzz(func(t *testing.T, file string) {
		entries, _ := subtree.Read(strings.NewReader(file))
		seen := map[string]bool{}
		for _, entry := range entries {
			seen[entry.Path] = true
			parent, _ := znode.Split(entry.Path)
			require.NoError(t, znode.CheckPath(entry.Path))
			require.True(t, seen[parent])
		}
	})
}
