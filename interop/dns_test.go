package interop

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/registry"
)

// digAt returns a function that runs dig against s, and returns its lines sorted.
func digAt(t *testing.T, s *launch.Server) func(query string) ([]string, error) {
	dig, err := exec.LookPath("dig")
	harness.Need(t, err)
	host, port, err := net.SplitHostPort(listening(t, s, "DNS"))
	require.NoError(t, err)
	return func(query string) (lines []string, _ error) {
		output, err := harness.Output(exec.CommandContext(t.Context(), dig, append([]string{"-r", "@" + host, "-p", port}, strings.Fields(query)...)...))
		for line := range strings.Lines(output) {
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
		slices.Sort(lines)
		return lines, err
	}
}

func openDNS(t *testing.T, s *launch.Server) protocol {
	dig := digAt(t, s)
	return protocol{hidesDown: true, noMetadata: true, list: func(_ *testing.T, service string) (seen []sighting, _ error) {
		records, err := dig("+short SRV " + service + ".service.consul")
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			fields := strings.Fields(record)
			addrs, err := dig("+short A " + fields[3])
			if err != nil {
				return nil, err
			}
			seen = append(seen, sighting{addr: strings.Join(addrs, ",") + ":" + fields[2], up: true})
		}
		return seen, nil
	}}
}

func TestDigFindsHealthyInstancesThroughTheLossOfTheLeader(t *testing.T) {
	onOneAndThree(t, func(t *testing.T, before *launch.Server, failOver func() *launch.Server) {
		ctx, r := harness.Context(t), registryAt(t, before.Addr)
		instances := []registry.Instance{
			{Service: "Cart", ID: "a", Address: "10.0.0.5", Port: 80, Weight: 3},
			{Service: "Cart", ID: "b", Address: "fd00::6", Port: 81},
			{Service: "Cart", ID: "c", Address: "10.0.0.7", Port: 82, Health: registry.Down},
		}
		var many []string
		for i := range 100 {
			many = append(many, fmt.Sprint("10.0.1.", i))
			instances = append(instances, registry.Instance{Service: "many", Address: many[i], Port: 80})
		}
		slices.Sort(many)
		for _, in := range instances {
			_, err := r.RegisterPermanent(ctx, in)
			require.NoError(t, err)
		}
		dig := digAt(t, before)
		answers := func(query string, want ...string) {
			t.Helper()
			eventually(t, want, func() ([]string, error) { return dig(query) }, query)
		}
		says := func(query, want string) {
			t.Helper()
			lines, err := dig("+noall +comments " + query)
			require.NoError(t, err)
			require.Contains(t, strings.Join(lines, "\n"), want)
		}
		answers("+short A cart.service.consul", "10.0.0.5")

		after := failOver()
		dig = digAt(t, after)
		answers("+short A many.service.consul", many...) // by asking again over TCP
		says("+ignore A many.service.consul", "flags: qr aa tc rd;")
		answers("+short +tcp AAAA CART.service.dc1.consul", "fd00::6")
		answers("+noall +answer +additional SRV _cart._tcp.service.consul",
			"0a000005.addr.dc1.consul. 0 IN A 10.0.0.5",
			"_cart._tcp.service.consul. 0 IN SRV 1 1 81 fd000000000000000000000000000006.addr.dc1.consul.",
			"_cart._tcp.service.consul. 0 IN SRV 1 3 80 0a000005.addr.dc1.consul.",
			"fd000000000000000000000000000006.addr.dc1.consul. 0 IN AAAA fd00::6")
		says("A nothing.service.consul", "status: NXDOMAIN")
		says("A roost.example", "status: SERVFAIL")

		require.NoError(t, registryAt(t, after.Addr).Drain(ctx, "Cart", "a"))
		answers("+short A cart.service.consul")
	})
}
