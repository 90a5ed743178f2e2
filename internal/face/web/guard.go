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
//     Only the Host header gives that away, so over loopback it must be an address
//     or a name that no stranger controls.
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
	if name := bareName(r.Host); overLoopback(r) && !g.isOurs(name) {
		return Errorf(http.StatusForbidden, "over loopback, this server answers only to localhost, its machine's name and IP addresses: "+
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
