package directory

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/host"
)

const (
	// vetTimeout bounds the look-up of a check's host while it is being registered.
	vetTimeout = 2 * time.Second
	// maxProbeHeader bounds the bytes that are read of an answer to a probe.
	maxProbeHeader = 64 << 10
)

// onOneMachine reports whether loopback means the same to every member.
func onOneMachine(self host.Seat) bool {
	name, _, _ := net.SplitHostPort(self.PeerAddr)
	addr, _ := netip.ParseAddr(name)
	return self.Role == "standalone" || name == "localhost" || addr.IsLoopback()
}

// mayDial is the guard: whether a check that was registered from an address may dial to.
func (d *Directory) mayDial(to, from netip.Addr) bool {
	switch {
	case !to.IsGlobalUnicast() && !to.IsLoopback(), to.Zone() != "":
		return false
	case slices.ContainsFunc(d.options.CheckNetworks, func(network netip.Prefix) bool { return network.Contains(to) }):
		return true
	}
	return to == from && (!to.IsLoopback() || d.oneMachine())
}

// permitted resolves HOST:PORT to the addresses that pass the guard. Only these are
// dialed, never the name, which could resolve otherwise a second time.
func (d *Directory) permitted(ctx context.Context, target string, from netip.Addr) (to []netip.AddrPort, _ error) {
	name, portText, err := net.SplitHostPort(target)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || name == "" || port == 0 {
		return nil, fmt.Errorf("%q is not HOST:PORT", target)
	}
	addrs := make([]netip.Addr, 1)
	if addrs[0], err = netip.ParseAddr(name); err != nil {
		if addrs, err = d.options.Resolve(ctx, name); err != nil {
			return nil, errUnresolved
		}
	}
	for _, addr := range addrs {
		if addr = addr.Unmap(); d.mayDial(addr, from) {
			to = append(to, netip.AddrPortFrom(addr, uint16(port)))
		}
	}
	if to == nil {
		return nil, fmt.Errorf("%w: it may dial only the address that it was registered from (%v) and the networks in the "+
			"setting healthCheckNetworks, and never a link-local address; %s is none of these", ErrRefusedCheck, from, name)
	}
	return to, nil
}

var errUnresolved = errors.New("its host name does not resolve")

func (p *Probe) request(ctx context.Context) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, p.Method, p.Target, strings.NewReader(p.Body))
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, errors.New("it needs an http or https URL and a valid method")
	}
	request.Header.Set("User-Agent", "roost health check")
	for name, values := range p.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return request, nil
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

// vet refuses a probe that could never run. A name may come to resolve later.
func (d *Directory) vet(ctx context.Context, kind Kind, p *Probe, from netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, vetTimeout)
	defer cancel()
	target := p.Target
	if kind == HTTP {
		request, err := p.request(ctx)
		if err != nil {
			return err
		}
		target = hostPort(request.URL)
	}
	if _, err := d.permitted(ctx, target, from); !errors.Is(err, errUnresolved) {
		return err
	}
	return nil
}

func (d *Directory) dial(ctx context.Context, target string, from netip.Addr) (conn net.Conn, err error) {
	addrs, err := d.permitted(ctx, target, from)
	for _, to := range addrs {
		if conn, err = d.options.Dial(ctx, to); err == nil {
			break
		}
	}
	return conn, err
}

// probe runs a check once. Its output holds no byte that the target sent.
func (d *Directory) probe(ctx context.Context, job *errand) (CheckStatus, string) {
	ctx, cancel := context.WithTimeout(ctx, min(cmp.Or(max(job.Timeout, 0), defaultTimeout), maxTimeout))
	defer cancel()
	if job.Kind == TCP {
		conn, err := d.dial(ctx, job.Target, job.From)
		if err != nil {
			return Critical, explain(err)
		}
		conn.Close()
		return Passing, "TCP connect: Success"
	}
	request, err := job.request(ctx)
	if err != nil {
		return Critical, err.Error()
	}
	// A bare transport follows no redirect and uses no proxy.
	transport := &http.Transport{
		DialContext:       func(_ context.Context, _, target string) (net.Conn, error) { return d.dial(ctx, target, job.From) },
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: job.SkipVerify}, //nolint:gosec // The check asks for it.
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxProbeHeader,
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Critical, explain(err)
	}
	response.Body.Close()
	code := response.StatusCode
	output := fmt.Sprintf("HTTP %s: %d %s", request.Method, code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return Passing, output
	case code == http.StatusTooManyRequests:
		return Warning, output
	}
	return Critical, output
}

// explain passes on only errors of our own, as net/http's quote what they read.
func explain(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted"
	}
	switch op, _ := errors.AsType[*net.OpError](err); {
	case errors.Is(err, context.DeadlineExceeded):
		return "it did not answer in time"
	case errors.Is(err, ErrRefusedCheck), errors.Is(err, errUnresolved), op != nil && op.Op == "dial":
		return err.Error()
	}
	return "it gave no valid answer"
}
