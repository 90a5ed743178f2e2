package znode_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/znode"
)

func TestPathsAreJudgedAsZooKeeperJudgesThem(t *testing.T) {
	for _, path := range []string{"/", "/a", "/a/b.c", "/...", "/a b", "/é/日本", "/\u00a0", "/\uf900"} {
		require.NoError(t, znode.CheckPath(path), path)
	}
	for path, cause := range map[string]string{
		"": "start with /", "a": "start with /", "/a/": "end with /", "//a": "empty part", "/a//b": "empty part",
		"/a/.": "relative", "/../a": "relative", "/a\x00": "control", "/a\x7f": "control", "/\u009f": "control",
		"/😀": "emoji", "/\ue000": "private-use", "/\xff": "malformed",
	} {
		require.ErrorIs(t, znode.CheckPath(path), znode.ErrInvalidPath, path)
		require.ErrorContains(t, znode.CheckPath(path), cause)
	}
}

func FuzzValidPathsSplitAndJoin(f *testing.F) {
	f.Add("/a/b")
	f.Fuzz(func(t *testing.T, path string) {
		if parent, name := znode.Split(path); znode.ValidPath(path) {
			require.True(t, znode.ValidPath(parent))
			require.Equal(t, path, znode.Join(parent, name))
		}
	})
}

func TestOneMatchingEntryGrantsAccess(t *testing.T) {
	caller := znode.Caller{Identities: []znode.Identity{{Scheme: "ip", ID: "10.1.2.3"}, {Scheme: "digest", ID: "u:h"}}}
	for entry, granted := range map[znode.ACL]bool{
		{Perms: znode.PermRead, Scheme: "world", ID: "anyone"}:  true,
		{Perms: znode.PermWrite, Scheme: "world", ID: "anyone"}: false,
		{Perms: znode.PermAll, Scheme: "ip", ID: "10.1.2.3"}:    true,
		{Perms: znode.PermAll, Scheme: "ip", ID: "10.1.9.9/16"}: true,
		{Perms: znode.PermAll, Scheme: "ip", ID: "10.2.0.0/16"}: false,
		{Perms: znode.PermAll, Scheme: "ip", ID: "::/0"}:        false,
		{Perms: znode.PermAll, Scheme: "digest", ID: "u:h"}:     true,
		{Perms: znode.PermAll, Scheme: "digest", ID: "u:other"}: false,
		{Perms: znode.PermAll, Scheme: "sasl", ID: "u:h"}:       false,
	} {
		require.True(t, entry.Valid(), entry)
		require.Equal(t, granted, caller.May(znode.PermRead, []znode.ACL{entry}), entry)
	}
}

func ExampleDigestID() {
	fmt.Println(znode.DigestID("super:test"))
	// Output: super:D/InIHSb7yEEbrWz8b9l71RjZJU=
}
