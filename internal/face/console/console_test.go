package console

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/registry"
)

func TestOnlyTheViewsAreServedAndUnderThePolicy(t *testing.T) {
	t.Parallel()
	u := start(t)
	for _, path := range []string{"/", "/ui/tree?path=/a", "/ui/assets/app.js"} {
		w := u.send(http.MethodGet, path, nil)
		require.Equal(t, http.StatusOK, w.Code, path)
		require.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
		require.NotContains(t, w.Header().Get("Content-Security-Policy"), "unsafe")
	}
	for _, path := range []string{"/v2/other", "/ui/other", "/ui/assets/other.js", "/ui/assets/%2e%2e%2fconsole.go"} {
		require.Equal(t, http.StatusNotFound, u.send(http.MethodGet, path, nil).Code, path)
	}
}

func TestAnotherSiteCannotWrite(t *testing.T) {
	t.Parallel()
	u, change := start(t), newNode{Parent: "/", Name: "a"}
	require.Equal(t, http.StatusForbidden, u.with("Sec-Fetch-Site", "cross-site").post("node/create", change))
	require.Equal(t, http.StatusUnsupportedMediaType, u.with("Content-Type", "text/plain").post("node/create", change))
	require.Equal(t, http.StatusMethodNotAllowed, u.ask("node/create").Code)
	require.Equal(t, http.StatusOK, u.post("node/create", change))
}

func TestBadInputIsRefusedAsSuch(t *testing.T) {
	t.Parallel()
	u := start(t)
	for _, what := range []string{"node?path=a", "children?path=/a/", "locks?path=/a//b", "instances", "documents?root=x", "document?name="} {
		require.Equal(t, http.StatusBadRequest, u.ask(what).Code, what)
	}
	for _, change := range []newNode{{Parent: "/"}, {Parent: "/", Name: "a/b"}, {Parent: "/", Name: "a", ACL: "anyone"}, {Parent: "/", Name: "a", Mode: 9}} {
		require.Equal(t, http.StatusBadRequest, u.post("node/create", change), change)
	}
	require.Equal(t, http.StatusBadRequest, u.post("instance/evict", instanceChange{}))
	require.Equal(t, http.StatusBadRequest, u.post("session/close", map[string]string{"id": "seven"}))
}

func TestWhatOneUserWasShownIsNotShownToAnother(t *testing.T) {
	t.Parallel()
	u := start(t)
	u.plant("/services/vault", "s3cret", onlyAmy())
	for i := range pageRows + 1 {
		u.plant(fmt.Sprintf("/services/vault/lock-%010d", i), "")
	}
	for _, what := range []string{"node?path=/services/vault", "children?path=/services/vault", "locks?path=/services/vault",
		"documents?root=/services/vault", "document?root=/services&name=vault", "sessions"} {
		shown := u.as(u.AdminToken()).ask(what)
		require.Equal(t, http.StatusOK, shown.Code, what)
		require.Equal(t, http.StatusForbidden, u.with("If-None-Match", shown.Header().Get("Etag")).ask(what).Code, what)
	}
	for _, what := range []string{"locks", "services", "instances?path=/services/vault"} {
		require.Regexp(t, `"(waiting":100|unreadable":101)`, u.as(amy).ask(what).Body.String())
		require.NotRegexp(t, `"waiting"|"unreadable":[1[]`, u.ask(what).Body.String())
	}
	require.Equal(t, []child{{Name: "vault", Protected: true}}, get[children](u, "children?path=/services").Rows)
	require.Equal(t, http.StatusForbidden, u.as(amy).post("session/close", map[string]string{"id": "0x1"}))
}

func TestWhatIsMadeUnderAProtectedNodeIsProtected(t *testing.T) {
	t.Parallel()
	u := start(t)
	u.plant("/config", "", onlyAmy())
	require.Equal(t, http.StatusOK, u.as(amy).post("node/create", newNode{Parent: "/config", Name: "node", ACL: " \r\n"}))
	require.Equal(t, http.StatusOK, u.as(amy).post("document/set", documentChange{Root: "/config", Name: "doc", New: true}))
	require.Equal(t, http.StatusOK, u.as(amy).post("node/create", newNode{Parent: "/config", Name: "open", ACL: "world:anyone:r\r\n"}))
	for name, status := range map[string]int{"node": http.StatusForbidden, "doc": http.StatusForbidden, "open": http.StatusOK} {
		require.Equal(t, status, u.ask("node?path=/config/"+name).Code, name)
	}

	u.plant(directory.GroupDocumentsRoot+"/prod", "", onlyAmy())
	for _, name := range []string{"first", "second"} {
		require.Equal(t, http.StatusOK, u.as(amy).post("document/set", documentChange{Root: directory.GroupDocumentsRoot + "/prod/PAY", Name: name, New: true}))
		require.Equal(t, http.StatusForbidden, u.ask("node?path="+directory.GroupDocumentsRoot+"/prod/PAY/"+name).Code, name)
	}
}

func TestAnEditDoesNotReplaceANodeThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	u := start(t)
	u.plant("/config/a", "old")
	seen := get[node](u, "node?path=/config/a").revision
	require.NoError(t, u.tree().Delete(t.Context(), "/config/a", 0))
	u.plant("/config/a", "new")
	for _, what := range []string{"node/set", "node/delete", "document/set", "document/delete", "document/rollback"} {
		body := map[string]any{"path": "/config/a", "root": "/config", "name": "a", "version": seen.Version, "mzxid": seen.Mzxid}
		require.Equal(t, http.StatusConflict, u.post(what, body), what)
	}
	require.Equal(t, "new", string(get[node](u, "node?path=/config/a").Data))
}

func TestADocumentIsEditedWhereItsHistoryIsKeptWhateverItsName(t *testing.T) {
	t.Parallel()
	u := start(t)
	for path, data := range map[string]string{"a.yml": "", "new": "1", "emptied": "1", "bare": "", "spring/db": "1"} {
		u.plant("/config/"+path, data)
	}
	emptied := documentChange{revision: get[node](u, "node?path=/config/emptied").revision, Root: "/config", Name: "emptied"}
	require.Equal(t, http.StatusOK, u.post("document/set", emptied))
	for path, want := range map[string]bool{"a.yml": true, "new": true, "emptied": true, "bare": false, "spring": false, "spring/db": false} {
		require.Equal(t, want, get[node](u, "node?path=/config/"+path).Document, path)
	}
}

func TestAReleaseSparesWhoeverGotTheLockSinceItWasConfirmed(t *testing.T) {
	t.Parallel()
	u := start(t)
	mutex := lock.NewMutex(u.Client(), "/job", lock.Options{})
	first, err := mutex.Lock(t.Context())
	require.NoError(t, err)
	seen := get[locks](u, "locks?path=/job").Holders
	require.NoError(t, first.Unlock(t.Context()))
	second, err := mutex.Lock(t.Context())
	require.NoError(t, err)

	require.Equal(t, http.StatusConflict, u.post("lock/release", release{"/job", seen}))
	require.Equal(t, []string{second.Path()}, get[locks](u, "locks?path=/job").Holders)
}

func TestAnEvictionEndsTheLeaseInAnyCatalog(t *testing.T) {
	t.Parallel()
	u := start(t)
	e, err := u.dir.Group("dev", "a/b").Register(t.Context(), &host.Caller{}, directory.Registration{
		Origin: host.Nacos, TTL: time.Hour, Instance: registry.Instance{Service: "web/1", ID: "x", Address: "10.0.0.5", Port: 80, Weight: 1},
	})
	require.NoError(t, err)
	_, err = registry.NewRecords(u.tree(), registry.Options{}).RegisterPermanent(t.Context(), registry.Instance{Service: "db", ID: "y", Address: "10.0.0.6", Port: 80})
	require.NoError(t, err)
	require.Equal(t, []service{
		{Path: "/services/db", Name: "db", Up: 1, Protocols: []string{"zookeeper"}},
		{Path: parentOf(e.Path), Name: "web/1", Catalog: "/nacos/services/dev/a%2Fb", Up: 1, Protocols: []string{"nacos"}},
	}, get[page[service]](u, "services").Rows)

	for _, path := range []string{e.Path, "/services/db/y"} {
		require.Equal(t, http.StatusOK, u.post("instance/evict", instanceChange{Path: path}))
	}
	require.Zero(t, get[page[service]](u, "services").Total)
	require.Zero(t, u.Host().LeaseStats(host.Nacos).Live)
}

func TestTrafficLeavesOutAMemberThatRestartedOrWasAway(t *testing.T) {
	at := time.Now()
	member := func(id uint32, requests int64) host.Member {
		return host.Member{Seat: host.Seat{ID: id}, Reachable: true, Requests: requests, LatencyCount: requests, LatencySum: time.Duration(requests) * 3 * time.Millisecond}
	}
	e := new(ensemble).next(at, []host.Member{member(1, 100), member(2, 5000), {Seat: host.Seat{ID: 3}}})
	e = e.next(at.Add(2*time.Second), []host.Member{member(1, 300), member(2, 10), member(3, 9000)})
	require.Len(t, e.traffic, 1)
	require.InDelta(t, 100, e.traffic[0].Rate, 1e-9)
	require.InDelta(t, 3, e.traffic[0].Latency, 1e-9)
	require.Empty(t, e.next(at.Add(time.Hour), e.members).traffic)
}

// fill makes n children of parent.
func (u user) fill(parent string, n int, data func(name string) []byte) {
	u.plant(parent, "")
	var ops []client.Op
	for i := range n {
		name := fmt.Sprintf("n%06d", i)
		if ops = append(ops, client.CreateOp(parent+"/"+name, data(name), client.CreateOptions{})); len(ops) == 500 || i == n-1 {
			_, err := u.tree().Multi(u.t.Context(), ops...)
			require.NoError(u.t, err)
			ops = nil
		}
	}
}

func TestAnEvictionSparesAnotherRecordWithTheSameID(t *testing.T) {
	t.Parallel()
	u := start(t)
	u.plant("/services/web/a", string(record("a")))
	u.plant("/services/web/copy", string(record("a")))
	require.Equal(t, http.StatusOK, u.post("instance/evict", instanceChange{Path: "/services/web/copy"}))
	left, _, err := u.tree().Children(t.Context(), "/services/web")
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, left)
}

func noData(string) []byte { return nil }

func record(name string) []byte {
	data, _ := (&registry.Instance{Service: "web", ID: name, Address: "10.0.0.5", Port: 80, Weight: 1}).Encode()
	return data
}

func TestALargeParentIsPagedFilteredAndFollowed(t *testing.T) {
	t.Parallel()
	u := start(t)
	u.fill("/big", 3*searchChildren, noData)
	first := get[children](u, "children?path=/big")
	require.Len(t, first.Rows, pageRows)
	require.Equal(t, 3*searchChildren, first.Matches)
	require.Equal(t, "n000100", get[children](u, "children?path=/big&after=n000099").Rows[0].Name)
	require.Equal(t, 10, get[children](u, "children?path=/big&filter=n00299").Matches)

	tag := u.ask("node?path=/big").Header().Get("Etag")
	require.Equal(t, http.StatusNotModified, u.with("If-None-Match", tag).ask("node?path=/big").Code)
	u.plant("/big/a/lock-0000000001", "")
	require.Equal(t, http.StatusOK, u.with("If-None-Match", tag).ask("node?path=/big").Code)
	require.Equal(t, "a", get[children](u, "children?path=/big").Rows[0].Name)

	require.True(t, get[locks](u, "locks").Partial)
	require.Equal(t, 1, get[locks](u, "locks?path=/big/a").Queue.Total)
}

func TestALargeServiceIsPagedAndFiltered(t *testing.T) {
	t.Parallel()
	u := start(t)
	u.fill("/services/web", 250, record)
	for query, want := range map[string][2]int{"": {0, 100}, "offset=200": {200, 50}, "offset=900": {200, 50}, "offset=-1": {0, 100}, "filter=N00024": {0, 10}} {
		got := get[instances](u, "instances?path=/services/web&"+query)
		require.Equal(t, want, [2]int{got.Offset, len(got.Rows)}, query)
		require.Equal(t, 250, got.Service.Up)
	}
}

// crowded is a server with many sessions, of which the first was imported.
type crowded struct {
	host.Host
	asked int
}

func (c *crowded) Sessions(context.Context, *host.Caller) ([]host.Session, error) {
	c.asked++
	all := make([]host.Session, 10_000)
	for i := range all {
		all[i].ID = math.MinInt64 + int64(i)
	}
	all[0].Member = math.MaxInt32
	return all, nil
}

func TestManySessionsArePagedFromOneSharedList(t *testing.T) {
	t.Parallel()
	s := start(t)
	h := &crowded{Host: s.Host()}
	u := serve(t, s.Server, h).as(s.AdminToken())
	began := time.Now()
	first := get[page[session]](u, "sessions")
	require.Len(t, first.Rows, pageRows)
	require.True(t, first.Rows[0].Imported)
	for range 20 {
		require.Equal(t, []session{{ID: math.MinInt64 + 0x1234}}, get[page[session]](u, "sessions?filter=0x8000000000001234").Rows)
	}
	require.LessOrEqual(t, h.asked, 1+int(time.Since(began)/shortestRest))
}

func TestAVeryLargeParentIsListedOldestFirst(t *testing.T) {
	t.Parallel()
	u := start(t)
	u.plant("/queue/z", "")
	ops := make([]client.Op, maxSorted)
	for i := range ops {
		ops[i] = client.CreateOp(fmt.Sprint("/queue/", i), nil, client.CreateOptions{})
	}
	_, err := u.tree().Multi(t.Context(), ops...)
	require.NoError(t, err)
	for query, first := range map[string]string{"": "z", "&after=98": "99", "&after=gone": "z", "&filter=99": "1099"} {
		got := get[children](u, "children?path=/queue"+query)
		require.Equal(t, []any{first, pageRows, true}, []any{got.Rows[0].Name, len(got.Rows), got.More}, query)
	}
	last := get[children](u, fmt.Sprint("children?path=/queue&after=", maxSorted-1-pageRows))
	require.Equal(t, []any{pageRows, false, maxSorted + 1, true}, []any{len(last.Rows), last.More, last.Matches, last.ByAge})
}

func BenchmarkAnswer(b *testing.B) {
	u := start(b)
	u.fill("/small", pageRows, noData)
	u.fill("/large", 100_000, noData)
	u.fill("/services/web", 5000, record)
	for _, c := range [][2]string{
		{"100 children", "children?path=/small"}, {"100,000 children", "children?path=/large"},
		{"5,000 instances", "instances?path=/services/web"}, {"lock search", "locks"},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				require.Equal(b, http.StatusOK, u.ask(c[1]).Code)
			}
		})
	}
	b.Run("100,000 children, first time", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			require.Equal(b, http.StatusOK, u.ask(fmt.Sprint("children?path=/large&after=", i)).Code)
		}
	})
}
