package clitest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/znode"
)

var transferScenarios = []scenario{
	{"ImportThenExportGivesTheSameFile", roundTrip},
	{"ImportChangesNothingOnAConflict", importConflict},
	{"ExportLeavesOutWhatTheServerOwns", exportExclusions},
	{"ExportNeverWritesAMaskedACL", maskedACL},
	{"WideAndDeepTreesAreHandledWhole", largeTrees},
}

// Export returns an export of these nodes, each given as a JSON object's fields.
func Export(nodes ...string) string {
	return `{"format":"roost-export","version":1}` + "\n{" + strings.Join(nodes, "}\n{") + "}\n" + `{"end":true}` + "\n"
}

const openACL = `"acl":["world:anyone:cdrwa"]`

func roundTrip(t *testing.T, s *Shell) {
	file := Export(
		`"path":"/","data":"<read only>","acl":["world:anyone:r"]`,
		`"path":"/binary","base64":"AP8=",`+openACL,
		`"path":"/empty","data":"",`+openACL,
		`"path":"/large","data":"`+strings.Repeat("x", 1_000_000)+`",`+openACL,
		`"path":"/null","acl":["ip:10.0.0.0/8:cdrwa","world:anyone:r"]`,
		`"path":"/null/é 世","data":"a\nb\u202e",`+openACL,
	)
	require.JSONEq(t, `{"created":6,"updated":0,"unchanged":0}`, s.Piping(file).OK("import", "/new/copy", "--json"))
	require.Equal(t, file, s.OK("export", "/new/copy"))
	require.Equal(t, "\x00\xff", s.OK("get", "/new/copy/binary"))

	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "copy.jsonl"), []byte(file), 0o600))
	again := s.Start("import", "/new/copy", "--file", "copy.jsonl")
	again.Exits(0)
	require.Equal(t, "roost: imported 6 nodes: 0 created, 0 updated, 6 unchanged\n", again.Stderr.String())
}

func importConflict(t *testing.T, s *Shell) {
	s.OK("create", "-p", "/app/z", "theirs")
	s.OK("create", "/app/other")
	file := Export(`"path":"/"`, `"path":"/a"`, `"path":"/z","data":"ours","acl":["world:anyone:ra"]`)

	s.Piping(file).Fails(Conflict, "/app/z already exists, with other data", "import", "/app")
	s.Piping(strings.TrimSuffix(file, `{"end":true}`+"\n")).Fails(Failure, "cut short", "import", "/app", "--overwrite")
	tooLarge := Export(`"path":"/"`, `"path":"/a"`, `"path":"/b","data":"`+strings.Repeat("x", 2000)+`"`)
	s.Piping(tooLarge).Fails(Failure, "/app/b is too large", "import", "/app", "--max-request-size", "2000")
	require.Equal(t, "other\nz\n", s.OK("ls", "/app"))
	require.Equal(t, "theirs", s.OK("get", "/app/z"))

	require.JSONEq(t, `{"created":1,"updated":1,"unchanged":1}`, s.Piping(file).OK("import", "/app", "--overwrite", "--json"))
	require.Equal(t, "a\nother\nz\n", s.OK("ls", "/app"))
	require.Equal(t, "ours", s.OK("get", "/app/z"))
	require.Equal(t, "world:anyone:ra\n", s.OK("acl", "get", "/app/z"))
}

func exportExclusions(t *testing.T, s *Shell) {
	s.OK("create", "/zookeeper", "ours, under a chroot")
	s.Start("create", "--ephemeral", "/brief").Stdout.Next("/brief")
	require.Equal(t, Export(`"path":"/","data":""`, `"path":"/zookeeper","data":"ours, under a chroot"`), s.OK("export", "/", "--no-acl"))
	s.Fails(Failure, "/brief is ephemeral", "export", "/brief")
}

func maskedACL(t *testing.T, s *Shell) {
	amy := s.With("ROOST_AUTH=amy:one")
	amy.OK("create", "/n", "--acl", "auth::cdrwa", "--acl", "world:anyone:r")
	s.Fails(Denied, "use --auth, or --no-acl", "export", "/n")
	require.Contains(t, amy.OK("export", "/n"), znode.DigestID("amy:one"))
}

func largeTrees(t *testing.T, s *Shell) {
	const wide, deep = 3000, 200
	nodes := []string{`"path":"/"`}
	for i := range wide {
		nodes = append(nodes, fmt.Sprintf(`"path":"/%04d","data":"%d"`, i, i))
	}
	for i := range deep {
		nodes = append(nodes, `"path":"/0000`+strings.Repeat("/d", i+1)+`"`)
	}
	s.Piping(Export(nodes...)).OK("import", "/big", "--max-request-size", "20000")
	require.Equal(t, Export(nodes...), s.OK("export", "/big", "--no-acl"))
	require.Equal(t, len(nodes), strings.Count(s.OK("tree", "/big"), "\n"))
	s.OK("rm", "-r", "/big")
	require.Empty(t, s.OK("ls", "/"))
}
