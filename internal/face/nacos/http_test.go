package nacos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

const cart = "serviceName=cart&ip=10.0.0.1&port=1"

func TestAnInstanceComesBackAsItWasRegistered(t *testing.T) {
	t.Parallel()
	r := start(t)
	require.Equal(t, "ok", r.ok("POST ns/instance?"+cart, `weight=2.5&clusterName=EAST&metadata={"zone":"a;b","weight":"heavy","secure":"true"}`))
	r.ok("POST ns/instance", "serviceName=cart&ip=10.0.0.1&port=2&healthy=false")
	require.JSONEq(t, `{"instanceId":"10.0.0.1#1#EAST#DEFAULT_GROUP@@cart","ip":"10.0.0.1","port":1,"weight":2.5,"healthy":true,"valid":true,"enabled":true,
		"ephemeral":true,"clusterName":"EAST","serviceName":"DEFAULT_GROUP@@cart","metadata":{"zone":"a;b","weight":"heavy","secure":"true"}}`,
		r.ok("GET ns/instance", cart+"&cluster=EAST"))
	for form, want := range map[string]string{
		"serviceName=DEFAULT_GROUP@@cart&namespaceId=public": "1 2-", "serviceName=cart&healthyOnly=true": "1",
		"serviceName=cart&clusters=DEFAULT,WEST": "2-", "serviceName=Cart": "", "serviceName=cart&groupName=G": "", "serviceName=cart&namespaceId=dev": "",
	} {
		require.Equal(t, want, r.list(form).String(), form)
	}
	require.Contains(t, r.ok("GET ns/instance/list", "serviceName=none&clusters=B,A"), `"name":"DEFAULT_GROUP@@none","groupName":"DEFAULT_GROUP","clusters":"B,A"`)
	require.Contains(t, r.ok("GET ns/instance/list", "serviceName=none"), `"hosts":[]`)

	r.ok("POST ns/instance", "serviceName=pay&ip=10.0.0.1&port=3")
	require.JSONEq(t, `{"count":2,"doms":["pay"]}`, r.ok("GET ns/service/list", "pageNo=2&pageSize=1"))
	require.JSONEq(t, `{"count":2,"doms":[]}`, r.ok("GET ns/service/list", "pageNo=2147483647&pageSize=2147483647"))
	for range 2 {
		r.ok("DELETE ns/instance", cart+"&clusterName=EAST")
	}
	require.Equal(t, "2-", r.list("serviceName=cart").String())
}

func TestASilentInstanceTurnsUnhealthyAndThenGoes(t *testing.T) {
	t.Parallel()
	r := start(t)
	const brisk = `&metadata={"preserved.heart.beat.interval":"300","preserved.heart.beat.timeout":"1000","preserved.ip.delete.timeout":`
	r.ok("POST ns/instance", cart+brisk+`"600000"}`)
	r.ok("POST ns/instance", "serviceName=cart&ip=10.0.0.1&port=2"+brisk+`"1000"}`)
	r.comesToList("1-", "serviceName=cart")
	require.Eventually(t, func() bool {
		require.JSONEq(t, `{"code":10200,"clientBeatInterval":300,"lightBeatEnabled":true}`, r.ok("PUT ns/instance/beat", cart))
		return r.list("serviceName=cart").String() == "1"
	}, patience, time.Millisecond)

	require.Contains(t, r.ok("PUT ns/instance/beat", "serviceName=pay&ip=10.0.0.1&port=2"), `"code":20404`)
	require.Contains(t, r.ok("PUT ns/instance/beat", `serviceName=pay&beat={"ip":"10.0.0.1","port":2,"cluster":"EAST"}`), `"code":10200`)
	require.Equal(t, "2", r.list("serviceName=pay&clusters=EAST").String())
}

func TestAnUpdateDoesNotSlowTheBeatsThatALeaseNeeds(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.ok("POST ns/instance", cart+`&metadata={"preserved.heart.beat.interval":"1000","preserved.ip.delete.timeout":"600000"}`)
	r.refuses(400, "registers again", "PUT ns/instance", cart+`&metadata={"preserved.heart.beat.interval":"60000"}`)
	r.ok("PUT ns/instance", cart+`&metadata={"v":"1","preserved.heart.beat.interval":"1000"}`)
	r.ok("PUT ns/instance", cart+`&metadata={"v":"2"}`)
	require.Contains(t, r.ok("PUT ns/instance/beat", cart), `"clientBeatInterval":1000,`)
	require.Equal(t, "2", r.list("serviceName=cart").Hosts[0].Metadata["v"])
}

func TestAPersistentInstanceIsProbedOnlyWhereTheGuardAllows(t *testing.T) {
	t.Parallel()
	r := mount(t, hosttest.Start(t, server.Config{}), directory.Options{Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
		if to.String() != "127.0.0.1:2" {
			t.Error("it dialed", to)
		}
		return nil, errors.New("refused")
	}})
	r.ok("POST ns/instance", cart+"&ephemeral=false")
	r.ok("POST ns/instance", "serviceName=cart&ip=127.0.0.1&port=2&ephemeral=false")
	r.comesToList("1 2-", "serviceName=cart")
	hosts := r.list("serviceName=cart").Hosts
	require.Equal(t, []any{false, "true", ""}, []any{hosts[0].Ephemeral, hosts[0].Metadata[keyUnprobed], hosts[1].Metadata[keyUnprobed]})
}

func TestAClientUndoesItsOwnDrainButNotAnOperators(t *testing.T) {
	t.Parallel()
	r := start(t)
	for i, step := range []struct{ method, form, want string }{
		{"POST", "&enabled=false", ""},
		{"POST", "", "1"},
		{"PUT", "&enabled=false", ""},
		{"POST", "&enabled=false", ""},
		{"POST", "", ""},
		{"PUT", "&weight=3", ""},
		{"PUT", "&enabled=true", "1"},
	} {
		r.ok(step.method+" ns/instance", cart+step.form)
		require.Equal(t, step.want, r.list("serviceName=cart").String(), "step %d", i)
	}
	require.Equal(t, 3.0, r.list("serviceName=cart").Hosts[0].Weight)
}

func TestAnotherProtocolsInstanceCanBeChangedButNotRemoved(t *testing.T) {
	t.Parallel()
	r := start(t)
	_, err := registry.NewRecords(r.tree, registry.Options{}).RegisterPermanent(t.Context(), registry.Instance{Service: "cart", Address: "10.0.0.1", Port: 1, Zone: "a"})
	require.NoError(t, err)
	r.ok("PUT ns/instance", cart+"&weight=4")
	require.Equal(t, map[string]string{"zone": "a", "weight": "4"}, r.list("serviceName=cart").Hosts[0].Metadata)
	r.refuses(409, "another client", "DELETE ns/instance", cart)
}

func TestDocumentsAreThoseOfTheTreeAndKeepTheirHistory(t *testing.T) {
	t.Parallel()
	r, ctx := start(t), t.Context()
	const doc = "dataId=cart.yml&group=DEFAULT_GROUP&tenant=public"
	r.refuses(404, "cart.yml", "GET cs/configs", doc)
	require.Equal(t, "true", r.ok("POST cs/configs", doc+"&content=a"))
	w := r.do("GET cs/configs", "dataId=cart.yml")
	require.Equal(t, []string{"a", "0cc175b9c0f1b6a831c399e269772661", "yaml"}, []string{w.Body.String(), w.Header().Get("Content-MD5"), w.Header().Get("Config-Type")})
	r.ok("POST cs/configs", doc+"&content=[b", "casMd5", digest([]byte("a")))
	r.refuses(409, "casMd5", "POST cs/configs", doc+"&content=c&casMd5="+digest([]byte("a")))
	history, err := config.NewStore(r.tree, config.Options{}).History(ctx, "cart.yml")
	require.NoError(t, err)
	require.Len(t, history, 2)

	_, err = r.tree.Set(ctx, "/config/cart.yml", []byte("caf\xe9"), znode.AnyVersion)
	require.NoError(t, err)
	w = r.do("GET cs/configs", doc)
	require.Equal(t, []string{"caf\uFFFD", digest([]byte("caf\uFFFD"))}, []string{w.Body.String(), w.Header().Get("Content-MD5")})
	for range 2 {
		r.ok("DELETE cs/configs", doc)
	}
	r.refuses(404, "cart.yml", "GET cs/configs", doc)

	r.ok("POST cs/configs", "dataId=x&group=a/b&tenant=..&content=x")
	_, _, err = r.tree.Get(ctx, "/nacos/config/%2E%2E/a%2Fb/x")
	require.NoError(t, err)
}

func listening(lines ...string) string {
	return "Listening-Configs=" + url.QueryEscape(strings.ReplaceAll(strings.Join(lines, lineEnd), "|", fieldEnd)+lineEnd)
}

func TestALongPollIsAnsweredByAChange(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.ok("POST cs/configs", "dataId=a&content=1")
	current := listening("a|DEFAULT_GROUP|"+digest([]byte("1")), "b|G||dev")
	require.Equal(t, "a%02DEFAULT_GROUP%02public%01", r.ok("POST cs/configs/listener", listening("a|DEFAULT_GROUP||public")))
	require.Empty(t, r.ok("POST cs/configs/listener", current, "Long-Pulling-Timeout-No-Hangup", "true"))
	require.Empty(t, r.ok("POST cs/configs/listener", current, "Long-Pulling-Timeout", "1"))
	for change, want := range map[string]string{"POST": "b%02G%02dev%01", "DELETE": "a%02DEFAULT_GROUP%01"} {
		answer := make(chan string)
		go func() {
			answer <- r.do("POST cs/configs/listener", current, "Long-Pulling-Timeout", "120000").Body.String()
		}()
		require.Eventually(t, func() bool { return r.site.Blocked() == 1 }, patience, time.Millisecond)
		r.ok("POST cs/configs", "dataId=a&content=1")
		r.ok(change+" cs/configs", map[string]string{"POST": "dataId=b&group=G&tenant=dev&content=2", "DELETE": "dataId=a"}[change])
		require.Equal(t, want, <-answer)
		r.ok("POST cs/configs", "dataId=a&content=1")
		r.ok("DELETE cs/configs", "dataId=b&group=G&tenant=dev")
	}
	require.Zero(t, r.followed.Load())
	require.Nil(t, r.topics.find("/config/a"))
}

func TestALoginIsAnIdentityThatTheTreesACLsJudge(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, path := range []string{"/config", "/services"} {
		_, err := r.tree.Create(t.Context(), path, nil, client.CreateOptions{ACL: only("ann")})
		require.NoError(t, err)
	}
	ann, bob := r.as("ann"), r.as("bob")
	ann.ok("POST cs/configs", "dataId=a&content=1")
	ann.ok("POST ns/instance", cart)
	require.Equal(t, "1", ann.list("serviceName=cart").String())
	require.Equal(t, "1", ann.dial().ask("ConfigQueryRequest", `{"dataId":"a"}`).Content)
	for _, other := range []rig{r, bob} {
		require.Empty(t, other.list("serviceName=cart").Hosts)
		require.Contains(t, other.ok("GET ns/service/list", "pageSize=9"), `"count":0`)
		other.refuses(403, "", "POST ns/instance", cart)
		for _, method := range []string{"GET", "POST", "DELETE"} {
			other.refuses(403, "", method+" cs/configs", "dataId=a&content=2")
		}
		require.Empty(t, other.ok("POST cs/configs/listener", listening("a|DEFAULT_GROUP|a guess"), "Long-Pulling-Timeout-No-Hangup", "true"))
		require.Equal(t, 403, other.dial().try("ConfigQueryRequest", `{"dataId":"a"}`).ErrorCode)
	}

	expired, err := r.issue(t.Context(), "ann:secret", time.Now())
	require.NoError(t, err)
	for _, ann.token = range []string{expired, ann.token[:len(ann.token)-4], tokenPrefix, "eyJhbGciOiJIUzI1NiJ9.e30.x"} {
		ann.refuses(403, "oken", "GET cs/configs", "dataId=a")
	}
}

func TestANamespacesACLProtectsEveryDocumentOfANewGroup(t *testing.T) {
	t.Parallel()
	r := start(t)
	_, err := r.tree.Create(t.Context(), directory.GroupDocumentsRoot+"/prod", nil, client.CreateOptions{ACL: only("ann"), Parents: client.PersistentParents})
	require.NoError(t, err)
	for _, id := range []string{"first", "second"} {
		doc := "tenant=prod&group=PAY&content=1&dataId=" + id
		r.refuses(403, "", "POST cs/configs", doc)
		r.as("ann").ok("POST cs/configs", doc)
		r.refuses(403, "", "GET cs/configs", doc)
	}
}

func TestAServerThatRequiresAuthenticationRequiresItHere(t *testing.T) {
	t.Parallel()
	r := mount(t, hosttest.Start(t, server.Config{RequireAuth: []string{znode.SchemeSASL}, SASLUsers: map[string]string{"ann": "secret"}}), directory.Options{})
	r.refuses(403, "sasl", "GET ns/instance/list", "serviceName=cart")
	r.refuses(403, "sasl", "POST auth/users/login", "username=ann&password=wrong")
	require.Equal(t, 403, r.dial().try("ServiceQueryRequest", `{"serviceName":"cart"}`).ErrorCode)
	r.as("ann").dial().enrol(1)
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, c := range []struct {
		status            int
		cause, line, form string
	}{
		{400, "serviceName", "POST ns/instance", "ip=10.0.0.1&port=1"},
		{400, "ip", "POST ns/instance", "serviceName=a&port=1"},
		{400, "address", "POST ns/instance", "serviceName=a&port=1&ip=a/b"},
		{400, "port", "POST ns/instance", "serviceName=a&ip=h&port=x"},
		{400, "port", "POST ns/instance", "serviceName=a&ip=h&port=65536"},
		{400, "weight", "POST ns/instance", cart + "&weight=NaN"},
		{400, "metadata", "POST ns/instance", cart + "&metadata=[1]"},
		{400, "clusterName", "POST ns/instance", cart + "&clusterName=a,b"},
		{400, "preserved.ip.delete.timeout", "POST ns/instance", cart + `&metadata={"preserved.ip.delete.timeout":"soon"}`},
		{400, "lapse between beats", "POST ns/instance", cart + `&metadata={"preserved.heart.beat.interval":"60000"}`},
		{400, "form-encoded", "POST ns/instance", "a=%zz"},
		{400, "beat", "PUT ns/instance/beat", "serviceName=a&beat={"},
		{404, "10.0.0.1", "PUT ns/instance", cart},
		{400, "pageSize", "GET ns/service/list", ""},
		{501, "selector", "GET ns/service/list", `pageSize=1&selector={"type":"label"}`},
		{400, "dataId", "GET cs/configs", "dataId=../services"},
		{400, "dataId", "POST cs/configs", "dataId=..&content=a"},
		{400, "content", "POST cs/configs", "dataId=a"},
		{413, "limit", "POST cs/configs", "dataId=a&content=" + strings.Repeat("x", config.MaxDocumentBytes+1)},
		{501, "betaIps", "POST cs/configs", "dataId=a&content=a&betaIps=10.0.0.1"},
		{501, "search", "GET cs/configs", "search=blur"},
		{400, "Listening-Configs", "POST cs/configs/listener", listening("a|b")},
		{400, "10000", "POST cs/configs/listener", listening(strings.Repeat("a|b|"+lineEnd, maxFollowedEach) + "a|b|")},
		{501, "console/namespaces", "GET console/namespaces", ""},
	} {
		r.refuses(c.status, c.cause, c.line, c.form)
	}
}

func TestAnEphemeralInstanceDoesNotReplaceAPersistentOne(t *testing.T) {
	t.Parallel()
	const at = "serviceName=db&ip=127.0.0.1&port=5432"
	r := start(t)
	r.ok("POST ns/instance", at+"&ephemeral=false")
	r.refuses(409, "persistent", "POST ns/instance", at)
	r.ok("DELETE ns/instance", at+"&ephemeral=false")
	r.ok("POST ns/instance", at)
}

func TestListeningSyncsOnlyBeforeItReportsADifference(t *testing.T) {
	t.Parallel()
	h := &hosttest.SyncCounter{Host: hosttest.Start(t, server.Config{}).Host()}
	r := rig{Face: Mount(web.New(h), directory.New(h, directory.Options{})), t: t}
	r.ok("POST cs/configs", "dataId=a&content=1")
	listen := func(md5 string) (changed bool, syncs int32) {
		before := h.Syncs.Load()
		got := r.ok("POST cs/configs/listener", "Listening-Configs=a%02%02"+md5+"%01", "Long-Pulling-Timeout-No-Hangup", "true")
		return got != "", h.Syncs.Load() - before
	}
	require.Equal(t, "false 0", fmt.Sprint(listen(digest([]byte("1")))))
	require.Equal(t, "true 1", fmt.Sprint(listen(digest([]byte("2")))))
}
