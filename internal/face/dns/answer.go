package dns

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

const (
	domain     = "consul"
	datacenter = "dc1"
	// smallestRecord is the bytes of an A record whose name is compressed.
	smallestRecord = 16
)

// target is where a name leads: an IP address, or else a host name.
type target struct {
	addr         netip.Addr
	name         string
	port, weight uint16
}

// place is what a name that exists has. It may have nothing.
type place struct {
	services []target // for SRV
	v4, v6   []target // without repeats
	aliases  []target
}

func newPlace(targets []target) *place {
	p, seen := &place{}, map[target]bool{}
	for _, t := range targets {
		if t.port != 0 && !seen[t] {
			p.services, seen[t] = append(p.services, t), true
		}
		switch t.port, t.weight = 0, 0; {
		case seen[t]:
		case t.addr.Is4():
			p.v4 = append(p.v4, t)
		case t.addr.Is6():
			p.v6 = append(p.v6, t)
		default:
			p.aliases = append(p.aliases, t)
		}
		seen[t] = true
	}
	return p
}

// answer fills in a reply with up to most records of each type.
func (f *face) answer(reply *dns.Msg, most int) {
	q := reply.Question[0]
	labels := split(q.Name)
	if len(labels) == 0 || labels[len(labels)-1] != domain {
		reply.Rcode = dns.RcodeServerFailure // as Consul does, so that a resolver tries its next server
		return
	}
	anyone, err := f.dir.Host().Authenticate(host.Credentials{})
	if err != nil {
		reply.Rcode = dns.RcodeRefused
		return
	}
	p, err := f.find(anyone, labels[:len(labels)-1])
	if err != nil {
		reply.Rcode = dns.RcodeServerFailure
		return
	}
	switch reply.Authoritative = true; {
	case p == nil:
		reply.Rcode = dns.RcodeNameError
	case len(labels) == 1 && q.Qtype == dns.TypeSOA:
		reply.Answer = []dns.RR{f.soa()}
	default:
		reply.Answer, reply.Extra = p.records(q, most)
	}
	if len(reply.Answer) == 0 {
		reply.Ns = []dns.RR{f.soa()}
	}
}

// split returns a name's labels in lower case, with their escapes undone.
func split(name string) (labels []string) {
	wire := make([]byte, 256)
	if _, err := dns.PackDomainName(name, wire, 0, nil, false); err != nil {
		return nil
	}
	for ; wire[0] != 0; wire = wire[1+wire[0]:] {
		labels = append(labels, strings.ToLower(string(wire[1:1+wire[0]])))
	}
	return labels
}

// find takes the labels before the domain, and returns nil if there is no such name.
func (f *face) find(anyone *host.Caller, labels []string) (*place, error) {
	if n := len(labels); n > 0 && labels[n-1] == datacenter {
		labels = labels[:n-1]
	}
	if len(labels) == 0 {
		return &place{}, nil
	}
	kind, labels := labels[len(labels)-1], labels[:len(labels)-1]
	switch {
	case kind != "service" && kind != "addr" && kind != "node":
		return nil, nil
	case len(labels) == 0, kind == "service" && len(labels) == 1 && labels[0] == "_tcp":
		return &place{}, nil // a resolver may take NXDOMAIN here to deny all names below
	case kind == "service":
		return f.findService(anyone, labels)
	case kind == "node":
		return f.findNode(anyone, strings.Join(labels, "."))
	}
	raw, err := hex.DecodeString(labels[0])
	if addr, ok := netip.AddrFromSlice(raw); ok && err == nil && len(labels) == 1 {
		return newPlace([]target{{addr: addr}}), nil
	}
	return nil, nil
}

func (f *face) findService(anyone *host.Caller, labels []string) (*place, error) {
	last := len(labels) - 1
	tag, name := strings.Join(labels[:last], "."), labels[last]
	if last == 1 && strings.HasPrefix(tag, "_") && strings.HasPrefix(name, "_") {
		if tag, name = name[1:], tag[1:]; tag == "tcp" {
			tag = ""
		}
	}
	p, err := f.healthy(anyone, name, tag)
	if p == nil && err == nil && last > 0 {
		return f.healthy(anyone, strings.Join(labels, "."), "") // other protocols allow dots in names
	}
	return p, err
}

func (f *face) healthy(anyone *host.Caller, name, tag string) (*place, error) {
	service, err := f.dir.Default().Merged(f.dir.Host().Context(), anyone, name)
	if err != nil {
		return nil, err
	}
	type tagged string
	return directory.Remember(&service.Memo, tagged(tag), func() *place {
		var targets []target
		for _, e := range service.Instances {
			hasTag := tag == "" || slices.ContainsFunc(e.Tags, func(has string) bool { return strings.EqualFold(has, tag) })
			if t, ok := targetAt(e.Address); ok && hasTag && e.Status() == registry.Up {
				t.port, t.weight = uint16(e.Port), uint16(min(max(math.Round(e.Weight), 1), math.MaxUint16))
				targets = append(targets, t)
			}
		}
		if targets == nil {
			return nil
		}
		return newPlace(targets)
	}), nil
}

// findNode knows a node by its address, as the Consul face does.
func (f *face) findNode(anyone *host.Caller, name string) (*place, error) {
	l, err := f.dir.Default().List(f.dir.Host().Context(), anyone)
	if err != nil {
		return nil, err
	}
	type nodes struct{}
	runsThere := func(service *directory.Service) bool {
		return directory.Remember(&service.Memo, nodes{}, func() map[string]bool {
			known := map[string]bool{}
			for _, e := range service.Instances {
				known[strings.ToLower(e.Address)] = true
			}
			return known
		})[name]
	}
	if t, ok := targetAt(name); ok && slices.ContainsFunc(l.Merged, runsThere) {
		return newPlace([]target{t}), nil
	}
	return nil, nil
}

// targetAt is false for a host name that DNS cannot carry, which would spoil the whole answer.
func targetAt(address string) (target, bool) {
	if addr, err := netip.ParseAddr(address); err == nil {
		return target{addr: addr.Unmap().WithZone("")}, true
	}
	name := dns.Fqdn(address)
	_, ok := dns.IsDomainName(name)
	return target{name: name}, ok && name != "." && len(name) < 255
}

func (p *place) records(q dns.Question, most int) (answer, extra []dns.RR) {
	if q.Qtype == dns.TypeSRV {
		named := map[string]bool{}
		for _, t := range sample(p.services, most) {
			if t.addr.IsValid() {
				if t.name = hex.EncodeToString(t.addr.AsSlice()) + ".addr." + datacenter + "." + domain + "."; !named[t.name] {
					extra, named[t.name] = append(extra, t.record(t.name)), true
				}
			}
			answer = append(answer, &dns.SRV{Hdr: header(q.Name, dns.TypeSRV), Priority: 1, Weight: t.weight, Port: t.port, Target: t.name})
		}
		return answer, extra
	}
	var targets []target
	if q.Qtype == dns.TypeA || q.Qtype == dns.TypeANY {
		targets = sample(p.v4, most)
	}
	if q.Qtype == dns.TypeAAAA || q.Qtype == dns.TypeANY {
		targets = append(targets, sample(p.v6, most)...)
	}
	if len(p.v4)+len(p.v6) == 0 { // a CNAME stands alone
		targets = sample(p.aliases, 1)
	}
	for _, t := range targets {
		answer = append(answer, t.record(q.Name))
	}
	return answer, nil
}

// sample returns up to most targets in random order, as most clients use the first.
func sample(all []target, most int) []target {
	if len(all) == 0 {
		return nil
	}
	some, first := make([]target, min(len(all), most)), rand.N(len(all)) //nolint:gosec // It only spreads the load.
	for i := range some {
		some[i] = all[(first+i)%len(all)]
	}
	rand.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
	return some
}

func (t target) record(owner string) dns.RR {
	switch {
	case t.addr.Is4():
		return &dns.A{Hdr: header(owner, dns.TypeA), A: t.addr.AsSlice()}
	case t.addr.Is6():
		return &dns.AAAA{Hdr: header(owner, dns.TypeAAAA), AAAA: t.addr.AsSlice()}
	}
	return &dns.CNAME{Hdr: header(owner, dns.TypeCNAME), Target: t.name}
}

// header has a TTL of 0, so that no resolver keeps an instance that has gone.
func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET}
}

func (f *face) soa() dns.RR {
	const zone = domain + "."
	return &dns.SOA{
		Hdr: header(zone, dns.TypeSOA), Ns: "ns." + zone, Mbox: "hostmaster." + zone,
		Serial: uint32(f.dir.Host().Zxid()), Refresh: 3600, Retry: 600, Expire: 86400,
	}
}
