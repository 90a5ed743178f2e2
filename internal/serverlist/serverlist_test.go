package serverlist

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseTakesWhatPeopleWrite(t *testing.T) {
	untidy := " a:1 , b:2,\r\n"
	for servers, want := range map[string]string{
		"a:1":                 "a:1 ",
		"a":                   "a:2181 ",
		untidy:                "a:1,b:2 ",
		"a:1,b:2/app/prod":    "a:1,b:2 /app/prod",
		"a:1/":                "a:1 ",
		"[::1]:5,[::1],::1/x": "[::1]:5,[::1]:2181,[::1]:2181 /x",
	} {
		addresses, chroot, err := Parse(servers)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(addresses, ",")+" "+chroot)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a:1, [::1]:2,b/app")
	f.Fuzz(func(t *testing.T, servers string) {
		addresses, chroot, err := Parse(servers)
		if err != nil {
			return
		}
		again, againChroot, err := Parse(strings.Join(addresses, ",") + chroot)
		require.NoError(t, err)
		require.Equal(t, addresses, again)
		require.Equal(t, chroot, againChroot)
	})
}
