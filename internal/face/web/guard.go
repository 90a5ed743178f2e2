package web

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// guard keeps web pages in the operator's browser from using the server. A page has
// two ways in.
//
//  1. It sends a request across origins. Browsers mark those, and all are refused
//     but following a link, which shows the page nothing. So no GET may write.
//  2. It points its own DNS name at this machine, and is then of the same origin.
//     Only the Host header gives that away, so it must be an address or a name
//     that no stranger controls. Applications on other machines use names that we
//     cannot know, so there only browsers are held to this.
type guard struct {
	origins *http.CrossOriginProtection
	names   []string
}

func newGuard(hostNames []string) guard {
	machine, _ := os.Hostname() // without one, there is one name fewer
	g := guard{origins: http.NewCrossOriginProtection()}
	for _, name := range append([]string{"localhost", machine}, hostNames...) {
		g.names = append(g.names, bareName(name))
	}
	return g
}

func bareName(hostPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), "."))
}

func (g *guard) check(r *http.Request) error {
	switch name := bareName(r.Host); {
	case overLoopback(r):
		if !g.isOurs(name) {
			return Errorf(http.StatusForbidden, "over loopback, this server answers only to localhost, its machine's name and IP addresses: "+
				"to use the name %.260q, start it with --http-host", name)
		}
	case fromPlainPage(r) && !g.isOurs(name) && !isPrivate(name):
		return Errorf(http.StatusForbidden, "without TLS, this server answers browsers only at its machine's name, private names and IP addresses: "+
			"to use the name %.260q, start it with --http-host", name)
	}
	// The standard check lets reads through, so it is asked about a write.
	if !followsLink(r) && g.origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		return Errorf(http.StatusForbidden, "this server takes no request from another site's web page")
	}
	return nil
}

func overLoopback(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP.IsLoopback()
}

// fromPlainPage reports whether a browser may have sent r without TLS, which alone
// would have checked the name. A script cannot remove Origin from a write or
// Accept-Language from a read. Nor can it add Sec-Fetch-Mode, which a browser sends
// to such a name only over TLS, as through a proxy, and Node's fetch always.
func fromPlainPage(r *http.Request) bool {
	has := func(name string) bool { return r.Header[name] != nil }
	return r.TLS == nil && !has("Sec-Fetch-Mode") && (has("Origin") || has("Accept-Language"))
}

// isPrivate reports whether name cannot be registered in the public DNS.
func isPrivate(name string) bool {
	return !strings.Contains(name, ".") || strings.HasSuffix(name, ".internal") || strings.HasSuffix(name, ".local") || strings.HasSuffix(name, ".home.arpa")
}

func (g *guard) isOurs(name string) bool {
	if name == "" || strings.HasSuffix(name, ".localhost") || slices.Contains(g.names, name) {
		return true
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}

func followsLink(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
}
