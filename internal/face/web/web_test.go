package web_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/face/web/webtest"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

// newSite has a face that stores each body at the request's path.
func newSite(h host.Host) *web.Site {
	site := web.New(h, "Registry.Example:8761")
	site.Mount(func() http.Handler {
		return web.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
			caller, err := site.Caller(r, r.URL.Query().Get("token"))
			if err != nil || r.Method == http.MethodGet {
				return err
			}
			body, err := web.Body(r, 2<<20)
			if err == nil {
				_, err = h.Tree(caller).Create(r.Context(), r.URL.Path, body, client.CreateOptions{})
			}
			return err
		})
	}, "/")
	return site
}

// ask takes headers as "Name: value".
func ask(t *testing.T, method, url string, body io.Reader, headers ...string) (status int, text string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, body)
	require.NoError(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Set(name, value); name == "Host" {
			r.Host = value
		}
	}
	reply, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(answer)
}

func TestAWebPageCanNeitherReadNorWrite(t *testing.T) {
	t.Parallel()
	url := webtest.Serve(t, newSite(hosttest.Start(t, server.Config{}).Host()))
	const allowed, refused = http.StatusOK, http.StatusForbidden
	for i, c := range []struct {
		headers     string
		read, write int
	}{
		{"Accept: */*", allowed, allowed},
		{"Host: LOCALHOST.:2180", allowed, allowed},
		{"Host: roost.localhost", allowed, allowed},
		{"Host: [::1]:2180", allowed, allowed},
		{"Host: registry.example", allowed, allowed},
		{"Sec-Fetch-Site: same-origin", allowed, allowed},
		{"Origin: " + url, allowed, allowed},
		{"Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document", allowed, refused},
		{"Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: iframe", refused, refused},
		{"Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: script", refused, refused},
		{"Sec-Fetch-Site: same-site", refused, refused},
		{"Origin: http://page.example", refused, refused},
		{"Origin: null", refused, refused},
		{"Host: page.example:2180|Origin: http://page.example:2180", refused, refused},
		{"Host: page.example|Sec-Fetch-Dest: document", refused, refused},
		{"Host: localhost.page.example", refused, refused},
		{"Host: 127.0.0.1.page.example", refused, refused},
	} {
		headers := strings.Split(c.headers, "|")
		read, _ := ask(t, http.MethodGet, url+"/n", nil, headers...)
		write, _ := ask(t, http.MethodPost, fmt.Sprint(url, "/n", i), nil, headers...)
		require.Equal(t, []int{c.read, c.write}, []int{read, write}, c.headers)
	}
}

func TestOnOtherInterfacesOnlyBrowsersAreHeldToKnownNames(t *testing.T) {
	t.Parallel()
	site := newSite(hosttest.Start(t, server.Config{}).Host())
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}) // nothing listens there
	browser := http.Header{"Accept-Language": {"en"}}
	for _, c := range []struct {
		url    string
		header http.Header
		want   int
	}{
		{"http://page.example:2180", browser, 403},
		{"http://page.example:2180", http.Header{"Accept-Language": {""}}, 403},
		{"http://page.example:2180", http.Header{"Origin": {"http://page.example:2180"}}, 403},
		{"http://roost.internal.page.example", browser, 403},
		{"http://any.example:8761", http.Header{"User-Agent": {"Java/21"}}, 200},
		{"http://proxied.example", http.Header{"Accept-Language": {"en"}, "Sec-Fetch-Mode": {"cors"}}, 200},
		{"https://any.example", browser, 200},
		{"http://registry.example", browser, 200},
		{"http://192.0.2.1:2180", browser, 200},
		{"http://roost1:2180", browser, 200},
		{"http://roost.corp.internal", browser, 200},
	} {
		r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, c.url+"/n", nil), httptest.NewRecorder()
		r.Header = c.header
		site.ServeHTTP(w, r)
		require.Equal(t, c.want, w.Code, c)
	}
}

func TestAServerThatRequiresAuthenticationRequiresItOverHTTP(t *testing.T) {
	t.Parallel()
	s := hosttest.Start(t, server.Config{RequireAuth: []string{"sasl"}, SASLUsers: map[string]string{"bob": "pw"}})
	url := webtest.Serve(t, newSite(s.Host()))
	for _, c := range []struct {
		path, header string
		want         int
	}{
		{"/n", "Accept: */*", 401},
		{"/n", "Authorization: Basic Ym9iOm5v", 401},
		{"/n", "Authorization: Basic bob:pw", 401},
		{"/n", "Authorization: Basic Ym9iOnB3", 200},
		{"/n", "Authorization: bearer " + s.AdminToken(), 200},
		{"/n?token=bob:pw", "Accept: */*", 200},
		{"/healthz", "Accept: */*", 200},
		{"/readyz", "Accept: */*", 200},
	} {
		status, _ := ask(t, http.MethodGet, url+c.path, nil, c.header)
		require.Equal(t, c.want, status, c)
	}
}

func TestARefusalHasItsStatusAndNamesItsCause(t *testing.T) {
	t.Parallel()
	s := hosttest.Start(t, server.Config{})
	_, err := s.Client().Create(t.Context(), "/far", nil, client.CreateOptions{ACL: []znode.ACL{{Perms: znode.PermAll, Scheme: "ip", ID: "192.0.2.1"}}})
	require.NoError(t, err)
	site := newSite(s.Host())
	post := func(path string, body io.Reader) string {
		r, w := httptest.NewRequest(http.MethodPost, path, body), httptest.NewRecorder()
		r.RemoteAddr = "127.0.0.1:1234"
		r.Header.Set("X-Forwarded-For", "192.0.2.1")
		site.ServeHTTP(w, r)
		return fmt.Sprint(w.Code, " ", w.Body)
	}
	require.Regexp(t, "^400 .*control character", post("/a%01", nil))
	require.Regexp(t, "^403 .*permission denied", post("/far/n", nil))
	require.Regexp(t, "^404 .*does not exist", post("/a/b", nil))
	require.Regexp(t, "^409 .*already exists", post("/far", nil))
	require.Regexp(t, "^413 .*jute.maxbuffer", post("/n", bytes.NewReader(make([]byte, 1<<20))))
	require.Regexp(t, "^413 .*2097152 bytes", post("/n", io.MultiReader(bytes.NewReader(make([]byte, 3<<20))))) // of unknown length
	require.Regexp(t, "^413 .*4194304 bytes", post("/n", bytes.NewReader(make([]byte, 5<<20))))
	s.Stop()
	require.Regexp(t, "^503 .*no quorum", post("/n", nil))
}

func TestAMemberWithoutAQuorumIsHealthyButNotReady(t *testing.T) {
	t.Parallel()
	e := hosttest.StartEnsemble(t, server.Config{})
	url := webtest.Serve(t, web.New(e[0].Host()))
	answers := func(path string, want int) func() bool {
		return func() bool { status, _ := ask(t, http.MethodGet, url+path, nil); return status == want }
	}
	require.Eventually(t, answers("/readyz", 200), time.Minute, 10*time.Millisecond)
	e[1].Stop()
	e[2].Stop()
	require.Eventually(t, answers("/readyz", 503), time.Minute, 10*time.Millisecond)
	require.True(t, answers("/healthz", 200)())
}

func TestBlockedRequestsAreLimited(t *testing.T) {
	t.Parallel()
	site := web.New(hosttest.Start(t, server.Config{}).Host())
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	var release func()
	var err error
	for range web.MaxBlocked {
		_, release, err = site.Block(w, r, time.Hour)
		require.NoError(t, err)
	}
	_, _, err = site.Block(w, r, time.Hour)
	require.Equal(t, http.StatusTooManyRequests, web.Status(err))
	release()
	release()
	require.Equal(t, web.MaxBlocked-1, site.Blocked())
}

func TestStoppingAnswersTheBlockedRequests(t *testing.T) {
	t.Parallel()
	site, waiting := web.New(hosttest.Start(t, server.Config{}).Host()), make(chan struct{})
	site.Handle("/", web.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		ctx, release, err := site.Block(w, r, time.Hour)
		if close(waiting); err == nil {
			defer release()
			<-ctx.Done()
			_, err = io.WriteString(w, "unchanged")
		}
		return err
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	stop := site.Serve(listener)
	go func() { <-waiting; stop() }()
	_, text := ask(t, http.MethodGet, "http://"+listener.Addr().String(), nil)
	require.Equal(t, "unchanged", text)
}
