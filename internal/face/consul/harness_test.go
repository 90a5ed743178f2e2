package consul

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/consul/kv"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

const patience = time.Minute

// agent makes requests of a site in memory, so that they can come from any address.
type agent struct {
	t           testing.TB
	site        *web.Site
	tree        client.Tree // as the super user
	from, token string
}

func start(t testing.TB) agent { return mount(t, hosttest.Start(t, server.Config{})) }

func mount(t testing.TB, s *hosttest.Server) agent {
	site := web.New(s.Host())
	Mount(site, directory.New(s.Host(), directory.Options{}))
	return agent{t: t, site: site, tree: s.Host().Tree(host.System()), from: "127.0.0.1"}
}

func (a agent) at(address string) agent { a.from = address; return a }

func (a agent) as(token string) agent { a.token = token; return a }

type answer struct {
	status int
	body   string
	header http.Header
	index  int64
}

// do takes a request such as "GET kv/a?raw".
func (a agent) do(request, body string) answer {
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequestWithContext(a.t.Context(), method, "/v1/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.RemoteAddr = a.from + ":40000"
	r.Header.Set("X-Consul-Token", a.token)
	a.site.ServeHTTP(w, r)
	index, _ := strconv.ParseInt(w.Header().Get("X-Consul-Index"), 10, 64)
	return answer{w.Code, w.Body.String(), w.Header(), index}
}

func (a agent) ok(request, body string) string {
	a.t.Helper()
	got := a.do(request, body)
	require.Equal(a.t, http.StatusOK, got.status, "%s: %s", request, got.body)
	return got.body
}

func (a agent) refuses(status int, cause, request, body string) {
	a.t.Helper()
	got := a.do(request, body)
	require.Equal(a.t, status, got.status, "%s %.200s: %s", request, body, got.body)
	require.Contains(a.t, got.body, cause, request)
}

func decode[T any](a agent, request, body string) (value T) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.ok(request, body)), &value))
	return value
}

// blocked returns once a GET of path is waiting for the next change.
func (a agent) blocked(path string) (await func() answer) {
	a.t.Helper()
	before, waiting := a.do("GET "+path, ""), a.site.Blocked()
	require.Positive(a.t, before.index, before.body)
	done := make(chan answer, 1)
	go func() { done <- a.do(fmt.Sprintf("GET %s&index=%d&wait=%v", path, before.index, patience), "") }()
	require.Eventually(a.t, func() bool { return a.site.Blocked() > waiting }, patience, time.Millisecond)
	return func() answer {
		a.t.Helper()
		got := <-done
		if got.status < http.StatusInternalServerError {
			require.Greater(a.t, got.index, before.index, "%s was not woken", path)
		}
		return got
	}
}

func (a agent) pair(key string) kv.Pair {
	a.t.Helper()
	return decode[[]kv.Pair](a, "GET kv/"+key, "")[0]
}

func (a agent) session(body string) string {
	a.t.Helper()
	return decode[struct{ ID string }](a, "PUT session/create", body).ID
}

func (a agent) register(body string) { a.t.Helper(); a.ok("PUT agent/service/register", body) }

// found returns ID@ADDRESS for each instance in health/service/query.
func (a agent) found(query string) (instances []string) {
	a.t.Helper()
	for _, e := range decode[[]healthEntry](a, "GET health/service/"+query, "") {
		instances = append(instances, e.Service.ID+"@"+e.Service.Address)
	}
	return instances
}

func (a agent) create(path, data string, acl ...znode.ACL) {
	a.t.Helper()
	_, err := a.tree.Create(a.t.Context(), path, []byte(data), client.CreateOptions{ACL: acl, Parents: client.PersistentParents})
	require.NoError(a.t, err)
}

func (a agent) children(path string) []string {
	a.t.Helper()
	names, _, err := a.tree.Children(a.t.Context(), path)
	require.NoError(a.t, err)
	return names
}

const alice, bob = "alice:secret", "bob:other"

func grant(perms znode.Perm, token string) znode.ACL {
	return znode.ACL{Perms: perms, Scheme: znode.SchemeDigest, ID: znode.DigestID(token)}
}
