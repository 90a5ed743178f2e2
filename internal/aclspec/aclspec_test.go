package aclspec_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/aclspec"
	"github.com/roost/roost/znode"
)

func TestReadsZkCliForms(t *testing.T) {
	for text, want := range map[string]znode.ACL{
		"world:anyone:rwcda":   {Perms: znode.PermAll, Scheme: "world", ID: "anyone"},
		"world:anyone:":        {Scheme: "world", ID: "anyone"},
		"digest:amy:aGFzaA=:c": {Perms: znode.PermCreate, Scheme: "digest", ID: "amy:aGFzaA="},
		"ip:::1:d":             {Perms: znode.PermDelete, Scheme: "ip", ID: "::1"},
		"auth::ra":             {Perms: znode.PermRead | znode.PermAdmin, Scheme: "auth"},
		"x509:CN=a,O=b:w":      {Perms: znode.PermWrite, Scheme: "x509", ID: "CN=a,O=b"},
	} {
		got, err := aclspec.Parse(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                "scheme:id:perms",
		"world:anyone":    "scheme:id:perms",
		"world:anyone:rx": "permission 'x'",
		"world:all:r":     "it is anyone",
		"digest:amy:r":    "USER:HASH",
		"ip:localhost:r":  "an address",
	} {
		_, err := aclspec.Parse(text)
		require.ErrorContains(t, err, want)
	}
}

func FuzzFormatIsTheInverseOfParse(f *testing.F) {
	f.Add("digest:amy:aGFzaA=:arc")
	f.Fuzz(func(t *testing.T, text string) {
		if entry, err := aclspec.Parse(text); err == nil {
			again, err := aclspec.Parse(aclspec.Format(entry))
			require.NoError(t, err)
			require.Equal(t, entry, again)
		}
	})
}
