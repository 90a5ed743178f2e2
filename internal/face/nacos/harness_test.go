package nacos

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/nacos/payload"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

const patience = time.Minute

// rig makes HTTP requests of a face in memory, and gRPC ones over loopback.
type rig struct {
	*Face
	t           testing.TB
	tree        client.Tree // as the super user
	grpc, token string
}

func start(t testing.TB) rig {
	return mount(t, hosttest.Start(t, server.Config{}), directory.Options{})
}

func mount(t testing.TB, s *hosttest.Server, options directory.Options) rig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	f := Mount(web.New(s.Host()), directory.New(s.Host(), options))
	f.ServeGRPC(listener)
	return rig{Face: f, t: t, tree: s.Host().Tree(host.System()), grpc: listener.Addr().String()}
}

// do takes a request such as "GET cs/configs?dataId=a", a form, and headers' names and values.
func (r rig) do(line, form string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	request, w := httptest.NewRequestWithContext(r.t.Context(), method, "/nacos/v1/"+path, strings.NewReader(form+"&accessToken="+r.token)), httptest.NewRecorder()
	for request.RemoteAddr = "127.0.0.1:40000"; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	r.site.ServeHTTP(w, request)
	return w
}

func (r rig) ok(line, form string, headers ...string) string {
	r.t.Helper()
	w := r.do(line, form, headers...)
	require.Equal(r.t, http.StatusOK, w.Code, "%s: %s", line, w.Body)
	return w.Body.String()
}

func (r rig) refuses(status int, cause, line, form string) {
	r.t.Helper()
	w := r.do(line, form)
	require.Equal(r.t, status, w.Code, "%s %.200s: %s", line, form, w.Body)
	require.Contains(r.t, w.Body.String(), cause, line)
}

func parse[T any](t testing.TB, data string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(data), &value), data)
	return value
}

func (r rig) as(user string) rig {
	r.token = parse[struct{ AccessToken string }](r.t, r.ok("POST auth/login", "password=secret&username="+user)).AccessToken
	return r
}

func only(user string) []znode.ACL {
	return []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID(user + ":secret")}}
}

type shown struct {
	serviceInfo
	Hosts []instance
}

// String has each instance's port, followed by a minus if it is unhealthy.
func (s shown) String() string {
	var ports []string
	for _, in := range s.Hosts {
		ports = append(ports, fmt.Sprint(in.Port, map[bool]string{false: "-"}[in.Healthy]))
	}
	return strings.Join(ports, " ")
}

func (r rig) list(form string) shown { return parse[shown](r.t, r.ok("GET ns/instance/list", form)) }

func (r rig) comesToList(want, form string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.list(form).String() == want }, patience, 10*time.Millisecond, "%s should list %q", form, want)
}

// peer is a gRPC client.
type peer struct {
	*payload.Conn
	rig
}

func (r rig) dial() peer {
	conn, err := payload.Dial(r.t.Context(), r.grpc)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return peer{conn, r}
}

// reply is any response or push.
type reply struct {
	kind                                        string
	Success                                     bool
	ErrorCode                                   int
	Message, RequestID, Content, Tenant, DataID string
	ServiceInfo                                 shown
	ChangedConfigs                              []docKey
}

func (p peer) read(m payload.Message, err error) reply {
	p.t.Helper()
	require.NoError(p.t, err)
	got := parse[reply](p.t, string(m.Body))
	got.kind = m.Type
	return got
}

func (p peer) try(kind, body string) reply {
	p.t.Helper()
	return p.read(p.Call(p.t.Context(), payload.Message{Type: kind, Token: p.token, Body: []byte(body)}))
}

func (p peer) ask(kind, body string) reply {
	p.t.Helper()
	got := p.try(kind, body)
	require.True(p.t, got.Success, "%s %s: %s", kind, body, got.Message)
	return got
}

func (p peer) next() reply {
	p.t.Helper()
	defer time.AfterFunc(patience, func() { _ = p.Close() }).Stop()
	return p.read(p.Next())
}

func (p peer) enrol(port int) {
	p.t.Helper()
	p.ask("InstanceRequest", fmt.Sprintf(`{"type":"registerInstance","serviceName":"cart","instance":{"ip":"10.0.0.1","port":%d}}`, port))
}
