package zoocfg

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHTTPStaysOnLoopbackUnlessAnAddressIsGiven(t *testing.T) {
	load := func(flags []string, set ...string) (HTTP, error) {
		settings, err := Load(Sources{HTTP: flags, Set: set}, slog.New(slog.DiscardHandler))
		return settings.HTTP, err
	}
	for _, c := range []struct {
		flags, set, want []string
		anyPort          bool
	}{
		{want: []string{"127.0.0.1:2180"}, anyPort: true},
		{set: []string{"admin.serverPort=8080"}, want: []string{"127.0.0.1:8080"}},
		{set: []string{"admin.serverAddress=[::]", "admin.serverPort=0"}, want: []string{"127.0.0.1:0"}},
		{set: []string{"admin.serverAddress=0.0.0.0"}, want: []string{"127.0.0.1:2180"}, anyPort: true},
		{set: []string{"admin.serverAddress=zk1.example", "admin.serverPort=8080"}, want: []string{"127.0.0.1:8080"}},
		{set: []string{"admin.serverAddress=[::1]", "admin.serverPort=0"}, want: []string{"[::1]:0"}},
		{set: []string{"httpAddresses=:8761, :8500", "admin.serverPort=8080"}, want: []string{":8761", ":8500"}},
		{set: []string{"httpAddresses=:8761", "admin.enableServer=false"}},
		{flags: []string{":8848"}, set: []string{"httpAddresses=:8761"}, want: []string{":8848"}},
		{set: []string{"admin.enableServer=false", "admin.forceHttps=true"}},
		{flags: []string{":8761", ":8500"}, set: []string{"admin.enableServer=false"}, want: []string{":8761", ":8500"}},
	} {
		got, err := load(c.flags, c.set...)
		require.NoError(t, err)
		require.Equal(t, c.want, got.Listen)
		require.Equal(t, c.anyPort, got.AnyPort)
	}
	_, err := load([]string{"8761"}, "admin.portUnification=true", "httpHostNames=http://a")
	require.ErrorContains(t, err, `--http "8761" is not HOST:PORT`)
	require.ErrorContains(t, err, "would weaken security")
	require.ErrorContains(t, err, "is not a plain name")
	_, err = load(nil, "httpAddresses=8761")
	require.ErrorContains(t, err, `httpAddresses "8761" is not HOST:PORT`)
}
