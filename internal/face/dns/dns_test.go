package dns

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func start(t testing.TB, cfg server.Config) (dir *directory.Directory, addr string) {
	dir = directory.New(hosttest.Start(t, cfg).Host(), directory.Options{})
	addr, err := Serve(dir, "127.0.0.1:0")
	require.NoError(t, err)
	return dir, addr
}

func add(t testing.TB, dir *directory.Directory, service, address string, port int, health registry.Status, tags ...string) string {
	e, err := dir.Default().Register(t.Context(), host.System(), directory.Registration{Origin: host.Consul, Tags: tags, Instance: registry.Instance{
		Service: service, ID: fmt.Sprint(address, port), Address: address, Port: port, Weight: 1, Health: health,
	}})
	require.NoError(t, err)
	return e.Path
}

func exchange(t *testing.T, network, addr string, query *dns.Msg) *dns.Msg {
	t.Helper()
	reply, _, err := (&dns.Client{Net: network, Timeout: time.Minute}).Exchange(query, addr)
	require.NoError(t, err)
	require.False(t, reply.RecursionAvailable)
	return reply
}

func TestNamesAnswerAsConsulsDo(t *testing.T) {
	t.Parallel()
	dir, addr := start(t, server.Config{})
	add(t, dir, "Cart", "10.0.0.5", 80, registry.Up, "V1.2")
	add(t, dir, "cart", "10.0.0.5", 81, registry.Up)
	add(t, dir, "cart", "10.0.0.6", 80, registry.Down, "old")
	add(t, dir, "com.shop", "shop.example", 80, registry.Up)
	add(t, dir, "com.shop", strings.Repeat("x", 64)+".example", 80, registry.Up)
	add(t, dir, "my app", "fd00::1", 80, registry.Up)
	loopback := []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeIP, ID: "127.0.0.1"}}
	_, err := dir.Host().Tree(host.System()).SetACL(t.Context(), add(t, dir, "secret", "10.0.0.7", 80, registry.Up), loopback, znode.AnyVersion)
	require.NoError(t, err)

	const target = " 0a000005.addr.dc1.consul."
	for question, want := range map[string]string{
		"A cArt.service.consul":           "NOERROR 10.0.0.5",
		"A v1.2.cart.service.dc1.consul":  "NOERROR 10.0.0.5",
		"SRV cart.service.consul":         "NOERROR 1 1 80" + target + " 1 1 81" + target + " 10.0.0.5",
		"SRV _cart._v1.service.consul":    "NXDOMAIN SOA",
		`SRV _cart._v1\.2.service.consul`: "NOERROR 1 1 80" + target + " 10.0.0.5",
		"AAAA cart.service.consul":        "NOERROR SOA",
		"A old.cart.service.consul":       "NXDOMAIN SOA",
		"A cart.service.dc2.consul":       "NXDOMAIN SOA",
		"A com.shop.service.consul":       "NOERROR shop.example.",
		"SRV com.shop.service.consul":     "NOERROR 1 1 80 shop.example.",
		`AAAA my\032app.service.consul`:   "NOERROR fd00::1",
		"A secret.service.consul":         "NXDOMAIN SOA",
		"A 10.0.0.7.node.consul":          "NXDOMAIN SOA",
		"A 10.0.0.6.node.consul":          "NOERROR 10.0.0.6",
		"A 0a000005.addr.dc1.consul":      "NOERROR 10.0.0.5",
		"A 0a00.addr.consul":              "NXDOMAIN SOA",
		"A service.consul":                "NOERROR SOA",
		"A roost.example":                 "SERVFAIL",
		"AXFR consul":                     "NOTIMP",
	} {
		kind, name, _ := strings.Cut(question, " ")
		reply := exchange(t, "udp", addr, new(dns.Msg).SetQuestion(name+".", dns.StringToType[kind]))
		var got []string
		for _, record := range slices.Concat(reply.Answer, reply.Extra) {
			got = append(got, strings.TrimPrefix(record.String(), record.Header().String()))
		}
		slices.Sort(got)
		for _, record := range reply.Ns {
			got = append(got, dns.TypeToString[record.Header().Rrtype])
		}
		code := dns.RcodeToString[reply.Rcode]
		require.Equal(t, want, strings.Join(append([]string{code}, got...), " "), question)
	}
}

func TestAnAnswerIsMarkedTruncatedOnlyIfRecordsAreMissing(t *testing.T) {
	t.Parallel()
	dir, addr := start(t, server.Config{})
	for n := 1; n <= 90; n++ {
		add(t, dir, "many", fmt.Sprint("10.0.0.", n), 80, registry.Up)
		for offered, limit := range map[uint16]int{0: 512, 800: 800, 4096: maxUDPBytes} {
			for _, kind := range []uint16{dns.TypeA, dns.TypeSRV} {
				query := new(dns.Msg).SetQuestion("many.service.consul.", kind)
				if offered > 0 {
					query.SetEdns0(offered, false)
				}
				reply := exchange(t, "udp", addr, query)
				reply.Compress = true
				require.LessOrEqual(t, reply.Len(), limit)
				require.NotEmpty(t, reply.Answer)
				require.Equal(t, len(reply.Answer) < n, reply.Truncated)
			}
		}
	}
	require.Len(t, exchange(t, "tcp", addr, new(dns.Msg).SetQuestion("many.service.consul.", dns.TypeSRV)).Answer, 90)
}

func TestAServerThatRequiresAuthenticationRefuses(t *testing.T) {
	t.Parallel()
	dir, addr := start(t, server.Config{RequireAuth: []string{znode.SchemeDigest}})
	add(t, dir, "cart", "10.0.0.5", 80, registry.Up)
	reply := exchange(t, "udp", addr, new(dns.Msg).SetQuestion("cart.service.consul.", dns.TypeA))
	require.Equal(t, dns.RcodeRefused, reply.Rcode)
	require.Empty(t, reply.Answer)
}

func FuzzEveryNameGetsAReply(f *testing.F) {
	dir, _ := start(f, server.Config{})
	add(f, dir, "cart", "10.0.0.5", 80, registry.Up)
	long := strings.Repeat(strings.Repeat("x", 63)+".", 3) + strings.Repeat("x", 49)
	for _, name := range []string{".", "consul.", "_._.service.consul.", "addr.dc1.consul.", long + ".node.consul."} {
		f.Add(name, dns.TypeSRV)
	}
	f.Fuzz(func(t *testing.T, name string, kind uint16) {
		var query dns.Msg
		if wire, err := new(dns.Msg).SetQuestion(name, kind).Pack(); err == nil && query.Unpack(wire) == nil {
			_, err = (&face{dir}).reply(&query, true).Pack()
			require.NoError(t, err)
		}
	})
}
