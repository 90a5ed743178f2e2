package clitest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/znode"
)

var treeScenarios = []scenario{
	{"NodesAreMadeReadChangedAndRemoved", nodeLife},
	{"DataIsByteExactFromEverySource", exactData},
	{"VersionsMakeWritesConditional", versions},
	{"CreateMakesEveryKindOfNode", createModes},
	{"ACLsAreShownSetAndObeyed", acls},
}

func nodeLife(t *testing.T, s *Shell) {
	s.Fails(NotFound, "parent /a: node does not exist (-p makes it)\nPaths are relative to the chroot "+s.Chroot, "create", "/a/z")
	require.Equal(t, "/a/z\n", s.OK("create", "/a/z", "one", "-p"))
	require.JSONEq(t, `{"path":"/a/b/c"}`, s.OK("--json", "create", "--parents", "/a/b/c/"))
	s.Fails(Conflict, "already exists", "create", "/a/z")

	require.Equal(t, "b\nz\n", s.OK("ls", "/a/"))
	require.Equal(t, `["b","z"]`+"\n", s.OK("ls", "/a", "--json"))
	require.Equal(t, "[]\n", s.OK("ls", "/a/z", "--json"))
	require.Equal(t, "/\n└── a\n    ├── b\n    │   └── c\n    └── z\n", s.OK("tree", "/"))
	require.JSONEq(t, `["/a","/a/b","/a/b/c","/a/z"]`, s.OK("tree", "/a", "--json"))

	require.Empty(t, s.OK("set", "/a/z", "-25"))
	require.Equal(t, "-25", s.OK("get", "/a/z"))
	require.Regexp(t, `^version +1\ncversion +0\naversion +0\ndataLength +3\nnumChildren +0\nephemeralOwner +0x0\nctime +20.*Z\n`, s.OK("stat", "/a/z"))
	require.Contains(t, s.OK("stat", "/a", "--json"), `"numChildren":2,`)
	require.Contains(t, s.OK("get", "/a/z", "--json"), `{"path":"/a/z","data":"-25","stat":{"version":1,`)
	require.Contains(t, s.OK("set", "-p", "/new/node", "x", "--json"), `{"version":0,"cversion":0,"aversion":0,"dataLength":1,`)

	s.Fails(Conflict, "node has children (-r removes them too)", "rm", "/a")
	s.OK("rm", "/a/z")
	s.OK("rm", "-r", "/a")
	require.Equal(t, "new\n", s.OK("ls", "/"))
	for _, args := range [][]string{{"ls"}, {"get"}, {"stat"}, {"tree"}, {"export"}, {"rm"}, {"rm", "-r"}, {"acl", "get"}} {
		s.Fails(NotFound, "/a: node does not exist", append(args, "/a")...)
	}
	s.Fails(NotFound, "(-p makes it)", "set", "/a", "x")
}

func exactData(t *testing.T, s *Shell) {
	const binary = "\x00\xff\x1b[2J\r\n"
	s.Piping(binary).OK("create", "/n", "-")
	require.Equal(t, binary, s.OK("get", "/n"))
	require.Contains(t, s.OK("get", "/n", "--json"), `"base64":"AP8bWzJKDQo="`)

	large := strings.Repeat("0123456789", 100_000)
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "large"), []byte(large), 0o600))
	s.OK("set", "/n", "--file", "large")
	require.Equal(t, large, s.OK("get", "/n"))
	s.Piping(large+large).Fails(Failure, "too large", "set", "/n", "-")
	s.Fails(Failure, "the limit for a request is 2000 bytes", "set", "/n", "-f", "large", "--max-request-size", "2000")

	s.OK("set", "/n", "--", "--json")
	require.Equal(t, "--json", s.OK("get", "/n"))
	s.OK("set", "/n", "help")
	require.Equal(t, "help", s.OK("get", "/n"))
	s.Piping("").Fails(Failure, "the input is empty", "set", "/n", "-")
	s.Piping("").Fails(Failure, "the input is empty", "create", "/m", "--file", "-")
	require.Equal(t, "help", s.OK("get", "/n"))
	s.OK("set", "/n", "")
	require.Empty(t, s.OK("get", "/n"))
}

func versions(t *testing.T, s *Shell) {
	s.OK("create", "-p", "/n/child")
	s.OK("set", "/n", "one", "--version", "0")
	s.Fails(Conflict, "version does not match", "set", "/n", "two", "--version=0")
	s.Fails(Conflict, "version does not match", "rm", "-r", "/n", "--version", "0")
	s.Fails(Conflict, "version does not match", "acl", "set", "/n", "world:anyone:r", "--version", "1")
	require.Equal(t, "one", s.OK("get", "/n"))
	require.Equal(t, "child\n", s.OK("ls", "/n"))
	s.OK("rm", "-r", "/n", "--version", "1")
	require.Empty(t, s.OK("ls", "/"))
}

func createModes(t *testing.T, s *Shell) {
	require.Equal(t, "/q/job-0000000000\n", s.OK("create", "-p", "--sequential", "/q/job-"))
	require.Equal(t, "/q/0000000001\n", s.OK("create", "--sequential", "/q/"))
	require.Equal(t, "/q/t0000000002\n", s.OK("create", "--sequential", "--ttl", "1h", "/q/t"))

	s.OK("create", "--ttl", "1ms", "/brief")
	s.OK("create", "--container", "/box")
	s.OK("create", "/box/thing")
	s.OK("rm", "/box/thing")
	s.Await("q\n", "ls", "/")
}

func acls(t *testing.T, s *Shell) {
	amy, bob := s.With("ROOST_AUTH=amy:one"), s.With("ROOST_AUTH=bob:t:wo")
	amy.OK("create", "-p", "/top/secret", "42", "--acl", "auth::cdrwa")
	s.Fails(Denied, "permission denied", "get", "/top/secret")
	bob.Fails(Denied, "permission denied", "set", "/top/secret", "0")
	require.Equal(t, "42", s.OK("get", "/top/secret", "--auth", "amy:one"))

	s.Fails(Usage, "invalid ACL", "acl", "set", "/top", "unknown:x:r")
	s.Fails(Denied, "belongs to the server", "rm", "-r", "/zookeeper", "--server", s.Server)

	tree := s.Start("tree", "/top")
	tree.Exits(Denied)
	require.Equal(t, "/top\n└── secret\n", tree.Stdout.String())

	bobID := strings.TrimSpace(s.OK("acl", "digest", "bob:t:wo"))
	amy.OK("acl", "set", "/top/secret", "auth::ra,"+bobID+":w", "ip:10.0.0.0/8:r", "--version", "0")
	bob.OK("set", "/top/secret", "43")
	want := []string{"digest:" + znode.DigestID("amy:one") + ":ra", bobID + ":w", "ip:10.0.0.0/8:r"}
	require.Equal(t, strings.Join(want, "\n")+"\n", amy.OK("acl", "get", "/top/secret"))
	require.Equal(t, want, Decode[[]string](t, amy.OK("acl", "get", "/top/secret", "--json")))
}
