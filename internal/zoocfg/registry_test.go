package zoocfg

import (
	"log/slog"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRegistryKeys(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	settings, err := Load(Sources{DNS: ":8600", Set: []string{"nacosGrpcAddress=:9848", "dnsAddress=:53", "nullPayload=true", "healthCheckNetworks=10.0.0.0/8, fd00::1"}}, log)
	require.NoError(t, err)
	require.Equal(t, Registry{":8600", ":9848", true, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::1/128")}}, settings.Registry)

	_, err = Load(Sources{NacosGRPC: "9848", Set: []string{"dnsAddress=53", "healthCheckNetworks=lan"}}, log)
	require.ErrorContains(t, err, `the DNS address "53"`)
	require.ErrorContains(t, err, `the Nacos address "9848"`)
	require.ErrorContains(t, err, `healthCheckNetworks: "lan"`)
}
