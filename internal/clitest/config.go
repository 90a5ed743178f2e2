package clitest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/znode"
)

var configScenarios = []scenario{
	{"ConfigKeepsVersionsOfCheckedDocuments", configVersions},
	{"ConfigMergesLayers", configLayers},
	{"ConfigHidesTheHistoryWithItsDocument", configSecrets},
}

func configVersions(t *testing.T, s *Shell) {
	const first = "\ufeffname: café\r\nport: 80\r\n"
	require.Equal(t, "0\n", s.Piping(first).OK("config", "set", "cart.yml", "-", "--new"))
	require.Equal(t, first, s.OK("config", "get", "cart.yml"))
	revision := func() string {
		return fmt.Sprint(Decode[struct{ Revision int64 }](t, s.OK("config", "get", "cart.yml", "--json")).Revision)
	}
	read := revision()
	require.Equal(t, "1\n", s.OK("config", "set", "cart.yml", "name: café\nport: 81\n", "--revision", read))

	s.Fails(Conflict, "has changed, and is now at version 1", "config", "set", "cart.yml", "port: 82", "--revision", read)
	s.Fails(Conflict, "exists already", "config", "set", "cart.yml", "port: 82", "--new")
	s.Fails(Failure, "cart.yml: line 2, column 8", "config", "set", "cart.yml", "a: 1\nport: a: b")
	s.Fails(Usage, "positive", "config", "rm", "cart.yml", "--revision=-1")
	s.Fails(Usage, "must end in", "config", "set", "cart", "port: 82")
	s.Fails(Usage, "lower case", "config", "set", "cart.YML", "port: 82")
	s.Fails(Usage, "slash", "config", "set", "../cart.yml", "port: 82")
	s.Fails(Usage, "is not a version", "config", "rollback", "cart.yml", "last")
	s.Fails(NotFound, "not in the history", "config", "rollback", "cart.yml", "7")

	require.Contains(t, s.OK("config", "history", "cart.yml", "--diff"), " name: café\n-port: 80\n+port: 81\n")
	require.Equal(t, "2\n", s.OK("config", "rollback", "cart.yml", "0", "--revision", revision()))
	require.Equal(t, first, s.OK("config", "get", "cart.yml"))
	require.Contains(t, s.OK("config", "get", "cart.yml", "--at", "1"), "81")
	type version struct {
		Version int
		Data    string
	}
	require.Equal(t, []version{{2, first}, {1, "name: café\nport: 81\n"}, {0, first}}, Decode[[]version](t, s.OK("config", "history", "cart.yml", "--json")))

	require.Equal(t, "cart.yml\n", s.OK("config", "list"))
	s.OK("config", "rm", "cart.yml")
	s.Fails(NotFound, "does not exist", "config", "get", "cart.yml")
}

func configLayers(t *testing.T, s *Shell) {
	s.Fails(NotFound, "no settings for cart", "config", "get", "cart")
	s.OK("config", "set", "application.json", `{"region": "eu", "pool": 4}`)
	s.OK("config", "set", "cart.yml", "url: ${region}.${db.host:local}\npool: 8\nnote: \"two\\nlines\"")
	s.OK("config", "set", "cart-prod.properties", "pool=32")
	s.OK("create", "-p", "/config/cart,prod/db/host", "db1")
	require.Equal(t, "note=two\\nlines\npool=8\nregion=eu\nurl=eu.local\n", s.OK("config", "get", "cart"))
	require.Equal(t, "eu.db1\n", s.OK("config", "get", "cart", "url", "--profile", "prod"))
	require.Equal(t, map[string]string{"key": "pool", "value": "32", "origin": "/config/cart-prod.properties"},
		Decode[map[string]string](t, s.OK("config", "get", "cart", "pool", "--profile", "dev,prod", "--json")))
	s.Fails(NotFound, "no setting nope", "config", "get", "cart", "nope")
	s.Fails(Usage, "is a document", "config", "watch", "cart.yml")
}

func configSecrets(t *testing.T, s *Shell) {
	amy, bob := s.With("ROOST_AUTH=amy:pw"), s.With("ROOST_AUTH=bob:pw")
	amy.OK("config", "set", "pay.yml", "key: one")
	amy.OK("config", "set", "pay.yml", "key: two")
	amy.OK("acl", "set", "/config/pay.yml", "auth::cdrwa", "digest:"+znode.DigestID("bob:pw")+":cdrw")
	for _, args := range [][]string{{"config", "history", "pay.yml"}, {"config", "get", "pay"}, {"config", "watch", "pay"}, {"ls", "/config/pay.yml"}} {
		s.Fails(Denied, "permission denied", args...)
	}
	bob.OK("config", "set", "pay.yml", "key: three")
	require.Equal(t, "key: two", bob.OK("config", "get", "pay.yml", "--at", "1"))
	s.Fails(Usage, "--acl goes with --new", "config", "set", "pay.yml", "", "--acl", "world:anyone:r")
	amy.OK("config", "set", "new.yml", "", "--new", "--acl", "auth::cdrwa")
	bob.Fails(Denied, "permission denied", "config", "get", "new.yml")
}
