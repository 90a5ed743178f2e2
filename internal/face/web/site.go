// Package web is the server's HTTP side: one Site, shared by every listener, on
// which the faces are mounted, and the rules that hold for all of them.
package web

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/host"
)

const (
	// MaxBodyBytes bounds every request's body. It allows for the largest node by
	// default, in a form's percent-encoding. Past it, the answer is 413.
	MaxBodyBytes = 4 << 20
	// MaxBlocked bounds the requests that wait for a change. Past it, the answer is 429.
	MaxBlocked = 20_000
)

// Site routes requests to the faces, once they have passed the guard.
type Site struct {
	Host host.Host

	mux     http.ServeMux
	guard   guard
	blocked atomic.Int64

	stopping context.Context // ends the blocked requests
	stop     context.CancelFunc
}

// New returns a site with only /healthz and /readyz. hostNames are the names, beside
// localhost and the machine's own, that the guard accepts.
func New(h host.Host, hostNames ...string) *Site {
	s := &Site{Host: h, guard: newGuard(hostNames)}
	s.stopping, s.stop = context.WithCancel(h.Context())
	s.Handle("GET /healthz", probe(func() bool { return h.Context().Err() == nil }, Errorf(http.StatusServiceUnavailable, "this server has stopped")))
	s.Handle("GET /readyz", probe(func() bool {
		// A rollout takes the next member down once this one is ready, so it must vote by then.
		return !h.Stale() && h.Roster().Self().Role != "joining"
	}, Errorf(http.StatusServiceUnavailable, "%v, or is still joining", host.ErrNoQuorum)))
	return s
}

// probe needs no credentials, since supervisors have none and it tells nothing of the data.
func probe(ok func() bool, otherwise error) HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) error {
		if !ok() {
			return otherwise
		}
		_, _ = io.WriteString(w, "ok\n") // the prober has left
		return nil
	}
}

// Handle adds one route, with a pattern of http.ServeMux.
func (s *Site) Handle(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

// Mount gives a face every request that matches one of patterns, such as
// "/eureka/", with its path unchanged. build runs at the first such request, so a
// face that nobody uses costs nothing.
func (s *Site) Mount(build func() http.Handler, patterns ...string) {
	face := sync.OnceValue(build)
	for _, pattern := range patterns {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { face().ServeHTTP(w, r) })
	}
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := s.guard.check(r); err != nil {
		Fail(w, err)
		return
	}
	if r.ContentLength > MaxBodyBytes {
		Fail(w, &http.MaxBytesError{Limit: MaxBodyBytes})
		return
	}
	if r.ContentLength != 0 {
		r.Body = http.MaxBytesReader(w, r.Body, MaxBodyBytes)
	}
	// Users' data must never run as a page. The console replaces the policy with its own.
	header := w.Header()
	header["X-Content-Type-Options"], header["Content-Security-Policy"] = noSniffing, noContent
	s.mux.ServeHTTP(w, r)
}

var (
	noSniffing = []string{"nosniff"}
	noContent  = []string{"sandbox"}
)

// Caller authenticates a request by its peer's address and certificate, and its
// Authorization header, Basic or Bearer. token is the one that the face's own protocol carries,
// or empty. No header that a proxy adds is believed.
func (s *Site) Caller(r *http.Request, token string) (*host.Caller, error) {
	given := host.Credentials{Token: token}
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		given.Addr = peer.Addr()
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		given.Certificate = r.TLS.VerifiedChains[0][0]
	}
	if header := r.Header.Get("Authorization"); header != "" {
		var basic bool
		given.User, given.Password, basic = r.BasicAuth()
		if scheme, bearer, _ := strings.Cut(header, " "); !strings.EqualFold(scheme, "Bearer") && !basic {
			return nil, Errorf(http.StatusUnauthorized, "the Authorization header is neither Basic USER:PASSWORD, in base64, nor a Bearer token")
		} else if !basic && token == "" {
			given.Token = strings.TrimSpace(bearer)
		}
	}
	return s.Host.Authenticate(given)
}

// Body reads a request's whole body, of at most limit bytes and MaxBodyBytes.
func Body(r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, limit))
	if err != nil && Status(err) != http.StatusRequestEntityTooLarge {
		return nil, Errorf(http.StatusBadRequest, "cannot read the request's body: %w", err)
	}
	return body, err
}

// Block lets a request wait for up to wait, beyond the server's usual timeouts. The
// context ends then, or when the client leaves or the server stops: answer with
// what there is. Read the body first, and call release when the wait is over.
func (s *Site) Block(w http.ResponseWriter, r *http.Request, wait time.Duration) (_ context.Context, release func(), _ error) {
	if s.blocked.Add(1) > MaxBlocked {
		s.blocked.Add(-1)
		return nil, nil, &Error{http.StatusTooManyRequests, fmt.Errorf("this server has its limit of %d waiting requests", MaxBlocked)}
	}
	// It fails only for a test's recorder, which has no deadline to move.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(wait + writeTimeout))
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	detach := context.AfterFunc(s.stopping, cancel)
	return ctx, sync.OnceFunc(func() {
		detach()
		cancel()
		s.blocked.Add(-1)
	}), nil
}

// Blocked returns how many requests are waiting.
func (s *Site) Blocked() int { return int(s.blocked.Load()) }
