package zoocfg

import (
	"cmp"
	"net/netip"
)

// Registry adjusts the registry that the server offers to other protocols.
type Registry struct {
	DNS           string // where to answer DNS queries; empty if that is off
	NacosGRPC     string // likewise, for Nacos's gRPC protocol
	NullPayload   bool
	CheckNetworks []netip.Prefix
}

func (l *loader) registry() Registry {
	const networks = "healthCheckNetworks"
	r := Registry{DNS: cmp.Or(l.from.DNS, l.text("dnsAddress")), NullPayload: l.boolean("nullPayload", false)}
	if r.DNS != "" && !isAddress(r.DNS) {
		l.failf("the DNS address %q is not HOST:PORT, such as 127.0.0.1:8600 or :53", r.DNS)
	}
	if r.NacosGRPC = cmp.Or(l.from.NacosGRPC, l.text("nacosGrpcAddress")); r.NacosGRPC != "" && !isAddress(r.NacosGRPC) {
		l.failf("the Nacos address %q is not HOST:PORT, such as 127.0.0.1:9848 or :9848", r.NacosGRPC)
	}
	for _, text := range l.list(networks) {
		network, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			network = netip.PrefixFrom(addr, addr.BitLen())
		} else if err != nil {
			l.fail(l.entries[networks], "%q is not an address or a network, such as 10.0.0.0/8", text)
		}
		r.CheckNetworks = append(r.CheckNetworks, network)
	}
	return r
}
