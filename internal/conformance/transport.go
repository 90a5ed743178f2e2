package conformance

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/registry"
)

// echo answers with its name and the request's body.
func echo(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body shows in the answer
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Connection", "close") // so that each call dials
		fmt.Fprint(w, name+string(body))
	}
}

// provide registers a test server.
func (e *env) provide(c *client.Client, id, zone string, server *httptest.Server) *httptest.Server {
	e.Cleanup(server.Close)
	in := instance(id)
	in.Port, in.TLS, in.Zone = server.Listener.Addr().(*net.TCPAddr).Port, server.TLS != nil, zone
	e.register(services(c), in)
	return server
}

// caller returns a function that makes a request through a new Transport.
func (e *env) caller(c *client.Client, options registry.TransportOptions) func(method, url, body string) (string, error) {
	transport := services(c).Transport(options)
	e.Cleanup(transport.Close)
	return func(method, url, body string) (string, error) {
		request, err := http.NewRequestWithContext(e.ctx, method, url, strings.NewReader(body))
		require.NoError(e, err)
		response, err := (&http.Client{Transport: transport}).Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		return string(answer), err
	}
}

func transportCallsInstancesInTurnAndSkipsADeadOne(e *env) {
	c, doomed := e.connect(), e.flaky(shortSession)
	e.provide(c, "a", "", httptest.NewServer(echo("a")))
	var killed atomic.Bool // its port stays taken, or another test's server could get it
	e.provide(doomed.Client, "b", "", httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if killed.Load() {
			panic(http.ErrAbortHandler)
		}
		echo("b")(w, r)
	})))
	call := e.caller(c, registry.TransportOptions{})
	four := func() (answers string) {
		for range 4 {
			answer, err := call(http.MethodGet, "http://web/getInfo", "")
			require.NoError(e, err)
			answers += answer
		}
		return answers
	}
	require.Contains(e, []string{"abab", "baba"}, four())

	doomed.proxy.Refuse()
	killed.Store(true)
	require.Equal(e, "aaaa", four())
	e.shows(e.cache(c, registry.Balance{}), "a:UP")
	require.Equal(e, "aaaa", four())
}

// refuser is a Base for which one address refuses connections.
type refuser struct{ address string }

func (r refuser) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host == r.address {
		request.Body.Close()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: net.ErrClosed}
	}
	return http.DefaultTransport.RoundTrip(request)
}

func transportRetriesOnlyWhenSafe(e *env) {
	c := e.connect()
	var arrived atomic.Int32
	e.provide(c, "good", "far", httptest.NewServer(echo("good")))
	bad := e.provide(c, "bad", "near", httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Add(1)
		panic(http.ErrAbortHandler)
	})))
	near := registry.TransportOptions{Balance: registry.Balance{Zone: "near"}}

	_, err := e.caller(c, near)(http.MethodPost, "http://web/", "+order")
	require.ErrorContains(e, err, bad.Listener.Addr().String(), "a POST that arrived is not sent again")

	call := e.caller(c, near)
	for range 3 {
		answer, err := call(http.MethodGet, "http://web/", "")
		require.NoError(e, err)
		require.Equal(e, "good", answer)
	}
	require.Less(e, arrived.Load(), int32(4), "an instance that has just failed is passed over")

	near.Base = refuser{bad.Listener.Addr().String()}
	answer, err := e.caller(c, near)(http.MethodPost, "http://web/", "+order")
	require.NoError(e, err)
	require.Equal(e, "good+order", answer)
}

func transportLeavesOtherHostsAlone(e *env) {
	server := httptest.NewServer(echo("direct"))
	defer server.Close()
	call := e.caller(e.connect(), registry.TransportOptions{})
	answer, err := call(http.MethodGet, server.URL, "")
	require.NoError(e, err)
	require.Equal(e, "direct", answer)
	_, err = call(http.MethodGet, "http://web/", "")
	require.ErrorIs(e, err, registry.ErrNoInstance)
}

func transportUsesTLSWhenTheInstanceDoes(e *env) {
	c := e.connect()
	server := e.provide(c, "a", "", httptest.NewTLSServer(echo("secure")))
	answer, err := e.caller(c, registry.TransportOptions{Base: server.Client().Transport})(http.MethodGet, "http://web/", "")
	require.NoError(e, err)
	require.Equal(e, "secure", answer)
}

func transportForgetsUnknownServices(e *env) {
	c := e.connect()
	e.provide(c, "a", "", httptest.NewServer(echo("a")))
	call := e.caller(c, registry.TransportOptions{})
	for i := range 1030 { // more than it follows at once
		_, err := call(http.MethodGet, fmt.Sprint("http://typo", i), "")
		require.ErrorIs(e, err, registry.ErrNoInstance)
	}
	answer, err := call(http.MethodGet, "http://web/", "")
	require.NoError(e, err)
	require.Equal(e, "a", answer)
}
