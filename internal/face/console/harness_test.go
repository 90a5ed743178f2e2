package console

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

// user makes calls as the page's script does.
type user struct {
	*hosttest.Server
	t      testing.TB
	site   *web.Site
	dir    *directory.Directory
	header http.Header
}

func start(t testing.TB) user {
	s := hosttest.Start(t, server.Config{})
	return serve(t, s, s.Host())
}

func serve(t testing.TB, s *hosttest.Server, h host.Host) user {
	u := user{s, t, web.New(h), directory.New(h, directory.Options{}), http.Header{"Content-Type": {"application/json"}}}
	Mount(u.site, u.dir)
	return u
}

func (u user) with(name, value string) user {
	u.header = u.header.Clone()
	u.header.Set(name, value)
	return u
}

func (u user) as(token string) user { return u.with("Authorization", "Bearer "+token) }

func (u user) send(method, target string, body []byte) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(u.t.Context(), method, target, bytes.NewReader(body))
	r.Header = u.header
	u.site.ServeHTTP(w, r)
	return w
}

func (u user) ask(what string) *httptest.ResponseRecorder {
	return u.send(http.MethodGet, "/ui/api/"+what, nil)
}

func (u user) post(what string, body any) int {
	encoded, err := json.Marshal(body)
	require.NoError(u.t, err)
	return u.send(http.MethodPost, "/ui/api/"+what, encoded).Code
}

func get[T any](u user, what string) (answer T) {
	u.t.Helper()
	w := u.ask(what)
	require.Equal(u.t, http.StatusOK, w.Code, w.Body)
	require.NoError(u.t, json.Unmarshal(w.Body.Bytes(), &answer))
	return answer
}

func (u user) tree() client.Tree { return u.Host().Tree(host.System()) }

func (u user) plant(path, data string, acl ...znode.ACL) {
	u.t.Helper()
	_, err := u.tree().Create(u.t.Context(), path, []byte(data), client.CreateOptions{Parents: client.PersistentParents, ACL: acl})
	require.NoError(u.t, err)
}

const amy = "amy:hunter2"

func onlyAmy() znode.ACL {
	return znode.ACL{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID(amy)}
}
