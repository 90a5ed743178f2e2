package registry

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxTries is the most instances that one request is sent to.
	maxTries = 10
	// maxServices bounds the caches of one Transport, which URLs bring into being.
	maxServices = 1024
	// shunTime is how long an instance that failed is passed over, if there are
	// others. A dead one stays listed until its session expires.
	shunTime = 5 * time.Second
	// dialTimeout is the default wait for an instance whose host is down.
	dialTimeout = 3 * time.Second
)

// TransportOptions adjust a Transport. The zero value is fine.
type TransportOptions struct {
	Balance Balance

	// Base sends the requests. Unset, it is like http.DefaultTransport, but
	// gives up a connection attempt after three seconds.
	Base http.RoundTripper

	// IsService says whether a URL's host, with its port if it has one, names a
	// service. Other requests go to Base as they are. Unset, any host is a
	// service that has no dot and no port and is not "localhost".
	IsService func(host string) bool
}

// Transport is an http.RoundTripper that sends a request for
// http://product-center/getInfo to an instance of the service product-center,
// over TLS if the URL or the instance asks for it.
//
// When a connection fails it tries another instance, if that is safe: when no
// connection was made, or the request is a GET, HEAD, OPTIONS or TRACE or has an
// Idempotency-Key header. A body needs Request.GetBody, which http.NewRequest
// sets for the usual readers. A response is never retried, whatever its status.
type Transport struct {
	registry *Registry
	options  TransportOptions

	mu      sync.RWMutex
	caches  map[string]*Cache    // nil once closed
	shunned map[string]time.Time // until when, by HostPort; never edited, only replaced
}

// Transport returns a Transport that follows each service from its first
// request on. Close it when it is no longer needed.
func (r *Registry) Transport(options TransportOptions) *Transport {
	if options.Base == nil {
		options.Base = http.DefaultTransport
		if standard, ok := options.Base.(*http.Transport); ok {
			standard = standard.Clone()
			standard.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
			options.Base = standard
		}
	}
	if options.IsService == nil {
		options.IsService = func(host string) bool { return !strings.ContainsAny(host, ".:") && host != "localhost" }
	}
	return &Transport{registry: r, options: options, caches: map[string]*Cache{}}
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	service := request.URL.Host
	if !t.options.IsService(service) {
		return t.options.Base.RoundTrip(request)
	}
	cache, in, err := t.first(request)
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	body := request.Body
	for tried := []string(nil); ; {
		out := request.Clone(request.Context())
		out.Body, out.URL.Host = body, in.HostPort()
		if out.Host == service {
			out.Host = ""
		}
		if in.TLS {
			out.URL.Scheme = "https"
		}
		response, err := t.options.Base.RoundTrip(out)
		if err == nil {
			return response, nil
		}
		err = fmt.Errorf("service %s at %s: %w", service, out.URL.Host, err)
		if request.Context().Err() != nil || !safeToRetry(request, err) {
			return nil, err
		}
		t.shun(out.URL.Host)
		tried = append(tried, out.URL.Host)
		if in = t.another(cache, tried); in == nil || len(tried) == maxTries {
			return nil, err
		}
		if body != nil && body != http.NoBody {
			if request.GetBody == nil {
				return nil, err
			}
			var bodyErr error
			if body, bodyErr = request.GetBody(); bodyErr != nil {
				return nil, errors.Join(err, bodyErr)
			}
		}
	}
}

// Close stops following services, and closes Base's idle connections.
func (t *Transport) Close() {
	t.mu.Lock()
	caches := t.caches
	t.caches = nil
	t.mu.Unlock()
	for _, cache := range caches {
		cache.Close()
	}
	t.CloseIdleConnections()
}

// CloseIdleConnections passes the call of the same name on http.Client to Base.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.options.Base}).CloseIdleConnections()
}

func safeToRetry(request *http.Request, err error) bool {
	if opErr, ok := errors.AsType[*net.OpError](err); ok && opErr.Op == "dial" {
		return true
	}
	switch request.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return request.Header["Idempotency-Key"] != nil || request.Header["X-Idempotency-Key"] != nil
}

// first returns the instance to try first.
func (t *Transport) first(request *http.Request) (*Cache, *Instance, error) {
	cache, err := t.cache(request.URL.Host)
	if err != nil {
		return nil, nil, err
	}
	in, err := cache.Pick(request.Context())
	if err == nil && t.shunning()(in) {
		if other := t.another(cache, nil); other != nil {
			in = other
		}
	}
	return cache, in, err
}

// another picks among the instances not yet tried, in any zone if need be, and
// a shunned one only as a last resort.
func (t *Transport) another(cache *Cache, tried []string) *Instance {
	left := slices.DeleteFunc(slices.Clone(cache.Snapshot().Up), func(in *Instance) bool {
		return slices.Contains(tried, in.HostPort())
	})
	if trusted := slices.DeleteFunc(slices.Clone(left), t.shunning()); len(trusted) > 0 {
		left = trusted
	}
	return Snapshot{Up: left}.Pick(t.options.Balance)
}

func (t *Transport) shun(address string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	shunned := map[string]time.Time{}
	maps.Copy(shunned, t.shunned)
	maps.DeleteFunc(shunned, func(_ string, until time.Time) bool { return until.Before(now) })
	shunned[address] = now.Add(shunTime)
	t.shunned = shunned
}

// shunning returns a test for the instances that have failed lately.
func (t *Transport) shunning() func(*Instance) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	shunned, now := t.shunned, time.Now()
	return func(in *Instance) bool { return len(shunned) > 0 && shunned[in.HostPort()].After(now) }
}

func (t *Transport) cache(service string) (*Cache, error) {
	t.mu.RLock()
	cache := t.caches[service]
	t.mu.RUnlock()
	if cache != nil {
		return cache, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.caches == nil:
		return nil, fmt.Errorf("the transport is %w", ErrClosed)
	case t.caches[service] != nil:
		return t.caches[service], nil
	case len(t.caches) == maxServices && !t.forgetEmpty():
		return nil, fmt.Errorf("service %s: a transport follows at most %d services", service, maxServices)
	}
	t.caches[service] = t.registry.Cache(service, t.options.Balance)
	return t.caches[service], nil
}

// forgetEmpty makes room by dropping a service that has no instances, such as a
// mistyped one. It needs t.mu.
func (t *Transport) forgetEmpty() bool {
	for service, cache := range t.caches {
		if v := cache.view.Load(); len(v.All) == 0 && (v.Loaded || v.err != nil) {
			cache.Close()
			delete(t.caches, service)
			return true
		}
	}
	return false
}
