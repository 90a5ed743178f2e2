package zoocfg

import (
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/roost/roost/server"
)

// defaultHTTPPort is not ZooKeeper's 8080, which most machines have a use for.
const defaultHTTPPort = 2180

// HTTP says where to serve HTTP.
type HTTP struct {
	Listen []string // empty if it is off
	Secure []string // for HTTPS
	// AnyPort says that nobody chose the port, so a free one will do if it is taken,
	// as it is for all but one of the servers on a machine.
	AnyPort   bool
	HostNames []string // the further names that the guard against DNS rebinding accepts
}

func (l *loader) http() HTTP {
	l.cfg.SelfPreservation = l.boolean("selfPreservation", false) || l.from.SelfPreservation
	enabled := l.boolean("admin.enableServer", true)
	host, chosen := strings.Trim(l.text("admin.serverAddress"), "[]"), l.list("httpAddresses")
	if len(l.from.HTTP) > 0 || !enabled {
		chosen = l.from.HTTP
	}
	port, hasPort := l.number("admin.serverPort", 0, math.MaxUint16)
	h := HTTP{Listen: chosen, Secure: l.from.HTTPS, HostNames: append(l.list("httpHostNames"), l.from.HTTPHostNames...)}
	source := "--http"
	if len(l.from.HTTP) == 0 {
		source = "httpAddresses"
	}
	for flag, addrs := range map[string][]string{source: h.Listen, "--https": h.Secure} {
		for _, addr := range addrs {
			if !isAddress(addr) {
				l.failf("%s %q is not HOST:PORT, such as 127.0.0.1:2180 or :8761", flag, addr)
			}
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
		h.Listen = []string{net.JoinHostPort(l.adminHost(host), strconv.Itoa(port))}
	}
	l.https(&h)
	return h
}

// adminHost keeps admin.serverAddress to loopback. A file that was written for
// ZooKeeper opens only monitoring commands with it, and here would open the tree.
func (l *loader) adminHost(given string) string {
	if addr, _ := netip.ParseAddr(given); addr.IsLoopback() || given == "localhost" {
		return given
	}
	if given != "" {
		l.log.Warn("serving HTTP on loopback only: unlike ZooKeeper's admin server, it reads and writes nodes; "+
			"to open it to other machines, set httpAddresses or --http", "ignored", "admin.serverAddress="+given)
	}
	return "127.0.0.1"
}

// https also reads the ssl.* keys, which HTTPS shares with the secure client port.
func (l *loader) https(h *HTTP) {
	if l.boolean("admin.forceHttps", false) {
		h.Listen, h.Secure, h.AnyPort = nil, append(h.Listen, h.Secure...), false
	}
	l.clientTLS(len(h.Secure) > 0)
	if key := "admin.portUnification"; l.boolean(key, false) && len(h.Listen) > 0 {
		l.fail(l.entries[key], "roost keeps HTTP and HTTPS on separate ports, and ignoring this key would weaken security: see --https")
	}
	lax := len(h.Listen) > 0 || len(h.Secure) > 0 && l.cfg.ClientAuth != server.NeedCertificate
	if key := "admin.needClientAuth"; l.boolean(key, false) && lax {
		l.fail(l.entries[key], "it needs admin.forceHttps=true and ssl.clientAuth=need")
	}
}
