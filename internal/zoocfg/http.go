package zoocfg

import (
	"cmp"
	"math"
	"net"
	"strconv"
	"strings"
)

// defaultHTTPPort is not ZooKeeper's 8080, which most machines have a use for.
const defaultHTTPPort = 2180

// HTTP says where to serve HTTP.
type HTTP struct {
	Listen []string // empty if it is off
	// AnyPort says that nobody chose the port, so a free one will do if it is taken,
	// as it is for all but one of the servers on a machine.
	AnyPort   bool
	HostNames []string // the further names that the loopback guard accepts
}

func (l *loader) http() HTTP {
	l.cfg.SelfPreservation = l.boolean("selfPreservation", false) || l.from.SelfPreservation
	enabled := l.boolean("admin.enableServer", true)
	host := cmp.Or(strings.Trim(l.text("admin.serverAddress"), "[]"), "127.0.0.1")
	port, hasPort := l.number("admin.serverPort", 0, math.MaxUint16)
	h := HTTP{Listen: l.from.HTTP, HostNames: append(l.list("httpHostNames"), l.from.HTTPHostNames...)}
	for _, addr := range h.Listen {
		if !isAddress(addr) {
			l.failf("--http %q is not HOST:PORT, such as 127.0.0.1:2180 or :8761", addr)
		}
	}
	for _, name := range h.HostNames {
		if strings.ContainsAny(name, "/*") {
			l.failf("the HTTP host name %q is not a plain name, such as roost.example.com", name)
		}
	}
	if len(h.Listen) == 0 && enabled {
		if h.AnyPort = !hasPort; h.AnyPort {
			port = defaultHTTPPort
		}
		h.Listen = []string{net.JoinHostPort(host, strconv.Itoa(port))}
	}
	for _, key := range []string{"admin.forceHttps", "admin.needClientAuth", "admin.portUnification"} {
		if l.boolean(key, false) && len(h.Listen) > 0 {
			l.fail(l.entries[key], "roost's HTTP listener has no TLS, and ignoring this key would weaken security")
		}
	}
	return h
}
