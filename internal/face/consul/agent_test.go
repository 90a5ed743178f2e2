package consul

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/consul/kv"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func TestEachFilterHasItsOwnAnswer(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register(`{"ID":"a","Name":"cart","Address":"h","Port":1,"Tags":["V1","eu"]}`)
	a.register(`{"ID":"b","Name":"Cart","Address":"h","Port":2,"Tags":["v1"],"Check":{"TTL":"1h","Status":"warning"}}`)
	a.register("\ufeff" + `{"id":"c","name":"cart","address":"h","port":3,"tags":null,"check":{"ttl":"1h"},"Novel":1}` + "\r\n")
	for range 2 {
		for query, want := range map[string]string{ //nolint:gosec // "passing" is no password.
			"CART": "a@h b@h c@h", "cart?passing=false&filter=": "a@h b@h c@h", "cart?passing": "a@h", "cart?tag=v1": "a@h b@h",
			"cart?tag=v1&tag=eu": "a@h", "cart?tag=v1eu": "", "cart?node-meta=rack:1": "", "car": "",
		} {
			require.Equal(t, want, strings.Join(a.found(query), " "), query)
		}
		require.Len(t, decode[[]check](a, "GET health/checks/cart", ""), 2)
		require.Len(t, decode[[]catalogEntry](a, "GET catalog/service/cart", ""), 3)
		require.Len(t, decode[[]check](a, "GET health/state/any", ""), 3)
		require.Len(t, decode[[]check](a, "GET health/state/critical", ""), 1)
		require.Len(t, decode[[]node](a, "GET catalog/nodes", ""), 1)
		require.JSONEq(t, `{"Cart":["V1","eu","v1"]}`, a.ok("GET catalog/services", ""))
	}
}

func TestBlockingQueriesFollowAnInstance(t *testing.T) {
	t.Parallel()
	a := start(t)
	const healthy = "health/service/cart?passing"
	listed := a.blocked("catalog/services?stale")
	a.register(`{"Name":"cart","Port":80,"Check":{"TTL":"1h"}}`)
	require.JSONEq(t, `{"cart":[]}`, listed().body)

	passed := a.blocked(healthy)
	a.ok("PUT agent/check/pass/service:cart?note=fine", "")
	require.Contains(t, passed().body, `"Output":"fine"`)
	zxid := a.site.Host.Zxid()
	a.ok("PUT agent/check/update/service:cart", `{"Status":"passing","Output":"still"}`)
	require.Equal(t, zxid, a.site.Host.Zxid(), "a heartbeat was written")

	drained := a.blocked(healthy)
	a.ok("PUT agent/service/maintenance/cart?enable=true&reason=upgrade", "")
	require.Equal(t, "[]", drained().body)
	a.register(`{"Name":"cart","Port":81,"Check":{"TTL":"1h"}}`)
	require.Equal(t, "upgrade", decode[map[string]check](a, "GET agent/checks", "")["_service_maintenance:cart"].Notes)
	a.ok("PUT agent/service/maintenance/cart?enable=false", "")
	require.Equal(t, []string{"cart@127.0.0.1"}, a.found("cart?passing"))

	removed := a.blocked(healthy)
	a.ok("PUT agent/service/deregister/cart", "")
	require.Equal(t, "[]", removed().body)
}

func TestALapsedTTLTurnsCriticalAndStaysListed(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register(`{"Name":"cart","Port":80,"Check":{"TTL":"1s","Status":"passing"}}`)
	require.Eventually(t, func() bool { return a.do("GET health/service/cart?passing", "").body == "[]" }, patience, 20*time.Millisecond)
	require.Len(t, a.found("cart"), 1)
}

func TestACriticalInstanceHasAMinuteToRecover(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]time.Duration{"": 0, "5s": time.Minute, "10m": 10 * time.Minute} {
		var d checkDefinition
		require.NoError(t, decodeJSON([]byte(`{"TTL":"30s","DeregisterCriticalServiceAfter":"`+given+`"}`), &d))
		c, err := d.check("Check")
		require.NoError(t, err)
		require.Equal(t, want, c.DeregisterAfter, given)
	}
}

func TestAHeartbeatWithNoNewsNeitherSyncsNorWrites(t *testing.T) {
	t.Parallel()
	h := &hosttest.SyncCounter{Host: hosttest.Start(t, server.Config{}).Host()}
	a := agent{t: t, site: web.New(h), from: "192.0.2.1"}
	Mount(a.site, directory.New(h, directory.Options{}))
	a.register(`{"ID":"up","Name":"cart","Port":80,"Check":{"TTL":"1h","Status":"passing"}}`)
	a.register(`{"ID":"down","Name":"cart","Port":81,"Check":{"TTL":"1h"}}`)
	session := a.session(`{"TTL":"1h"}`)
	syncs, zxid := h.Syncs.Load(), h.Zxid()
	for _, request := range []string{"agent/check/pass/service:up", "agent/check/fail/service:down", "session/renew/" + session} {
		a.ok("PUT "+request, "")
		require.Equal(t, []any{syncs, zxid}, []any{h.Syncs.Load(), h.Zxid()}, request)
	}
	a.at("192.0.2.2").ok("PUT agent/check/pass/service:up~192.0.2.1", "")
	require.Equal(t, syncs, h.Syncs.Load())
}

func TestEachAddressIsAnAgentOfItsOwn(t *testing.T) {
	t.Parallel()
	a := start(t)
	one, two := a.at("192.0.2.1"), a.at("192.0.2.2")
	for _, agent := range []agent{one, two} {
		agent.register(`{"ID":"cart-80","Name":"cart","Port":80,"Check":{"TTL":"1h"}}`)
	}
	two.ok("PUT agent/check/pass/service:cart-80", "")
	require.Equal(t, []string{"cart-80@192.0.2.2"}, a.found("cart?passing"))
	require.Equal(t, "192.0.2.2", decode[service](two, "GET agent/service/cart-80", "").Address)
	require.Equal(t, "{}", a.ok("GET agent/services", ""))
	a.refuses(http.StatusNotFound, "cart-80~192.0.2.", "PUT agent/service/deregister/cart-80", "")

	two.register(`{"ID":"cart-80","Name":"basket","Port":80}`)
	require.Equal(t, []string{"cart-80@192.0.2.1"}, a.found("cart"))
	two.ok("PUT agent/service/deregister/cart-80", "")
	require.JSONEq(t, `{"cart":[]}`, a.ok("GET catalog/services", ""))
}

func TestRecordsTranslateBothWays(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register(`{"ID":"../x/%2F","Name":"../a.b/c","Port":443,"Meta":{"zone":"z1","secure":"true","a.b":"c"},"Weights":{"Passing":5,"Warning":2}}`)
	data, _, err := a.tree.Get(t.Context(), "/services/..%2Fa.b%2Fc/..%2Fx%2F%252F")
	require.NoError(t, err)
	in, err := registry.Decode(data)
	require.NoError(t, err)
	require.Equal(t, []any{"z1", true, 5.0}, []any{in.Zone, in.TLS, in.Weight})
	s := decode[[]healthEntry](a, "GET health/service/"+escape("../a.b/c"), "")[0].Service
	require.Equal(t, map[string]string{"zone": "z1", "secure": "true", "a.b": "c"}, s.Meta)
	require.Equal(t, weights{5, 2}, s.Weights)

	a.create("/services/pay/p1", `{"name":"pay","id":"p1","address":"h","sslPort":443,"payload":{"metadata":{"instance_status":"STARTING","weight":"2.6"}}}`)
	e := decode[[]healthEntry](a, "GET health/service/pay", "")[0]
	require.Equal(t, map[string]string{"secure": "true", "weight": "2.6"}, e.Service.Meta)
	require.Equal(t, 3, e.Service.Weights.Passing)
	require.Equal(t, "The instance is STARTING.", e.Checks[1].Output)
	require.Empty(t, a.found("pay?passing"))
	a.refuses(http.StatusConflict, "not registered through consul", "PUT agent/service/deregister/p1", "")
}

func TestACachedAnswerIsShownOnlyToThoseWhoMayReadIt(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.create("/services/pay", "", grant(znode.PermAll, alice))
	a.as(alice).register(`{"Name":"pay","Port":80,"Check":{"TTL":"1h"}}`)
	for _, path := range []string{"health/service/pay", "health/checks/pay", "health/state/any", "catalog/service/pay", "catalog/services", "agent/services"} {
		require.Contains(t, a.as(alice).ok("GET "+path, ""), "pay")
		require.NotContains(t, a.ok("GET "+path, "")+a.as(bob).ok("GET "+path, ""), "pay")
	}
	a.refuses(http.StatusForbidden, "permission denied", "PUT agent/service/register", `{"ID":"p2","Name":"pay","Port":80}`)
	a.refuses(http.StatusNotFound, "service:pay", "PUT agent/check/pass/service:pay", "")
	a.as("not-a-token").refuses(http.StatusUnauthorized, "token", "GET catalog/services", "")
}

func TestAServerThatRequiresAuthenticationRequiresItHere(t *testing.T) {
	t.Parallel()
	a := mount(t, hosttest.Start(t, server.Config{RequireAuth: []string{znode.SchemeDigest}}))
	for _, request := range []string{"GET status/leader", "GET agent/self", "GET catalog/services", "PUT kv/x", "PUT session/create"} {
		a.refuses(http.StatusUnauthorized, "requires authentication", request, "")
		a.as(alice).ok(request, "")
	}
}

func TestABadRequestIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	a := start(t)
	for request, cause := range map[string]string{
		"GET health/service/x?filter=Service.Port==1": "filter", "GET health/service/x?filter=&filter=a": "filter",
		"GET health/service/x?peer=p": "peer", "GET health/service/x?connect": "connect", "GET catalog/service/x?passing": "passing",
		"GET catalog/services?ns=team": "ns", "GET agent/service/x?hash=1": "hash", "GET health/service/x?passing=x": "passing",
		"GET health/service/": "name", "GET health/state/bad": "state", "GET kv/x?index=-1": "index", "GET kv/x?wait=5": "wait",
		"GET kv/x?stale&consistent": "consistent", "GET kv/x?a=%zz": "query", "GET kv/": "key", "PUT kv/%ff": "UTF-8",
		"PUT kv/" + strings.Repeat("k", kv.MaxKey+1): "1024", "PUT kv/x?cas=": "cas", "PUT kv/x?flags=x": "flags", "PUT kv/x?acquire=": "session",
		"PUT kv/x?acquire=../keys": "UUID", "PUT kv/x?cas=0&release=a": "cas and release", "DELETE kv/?recurse=false": "key",
		"PUT agent/service/maintenance/x": "enable", "PUT agent/check/update/x": "Status",
	} {
		a.refuses(http.StatusBadRequest, cause, request, "")
	}
	for fields, cause := range map[string]string{
		`"Name":""`: "Name", `"Port":"80"`: "Port", `"Port":0`: "Port", `"Address":"a b"`: "address", `"Meta":{"a":1}`: "Meta", `"Tags":`: "JSON",
		`"Weights":{}`: "Weights", `"Kind":"connect-proxy"`: "Kind", `"Connect":{"SidecarService":{}}`: "Connect", `"Namespace":"n"`: "Namespace",
		`"Check":{"TTL":"soon"}`: "Check.TTL", `"Checks":[{},{"TCP":"127.0.0.1:1"}]`: "Checks[1].Interval", `"Check":{"Interval":"1s"}`: "exactly one",
		`"Check":{"TTL":"1s","TCP":"127.0.0.1:1"}`: "exactly one", `"Check":{"TTL":"1s","Status":"ok"}`: "Check.Status",
		`"Check":{"Args":["true"],"Interval":"1s"}`: "script", `"Check":{"GRPC":"127.0.0.1:1","Interval":"1s"}`: "Check.GRPC",
	} {
		a.refuses(http.StatusBadRequest, cause, "PUT agent/service/register", `{"Name":"x","Port":1,`+fields+`}`)
	}
	for body, cause := range map[string]string{
		`{"TTL":"1s"}`: "TTL", `{"Behavior":"x"}`: "Behavior", `{"LockDelay":true}`: "LockDelay", `{"Checks":["service:x"]}`: "Checks", `[]`: "body",
	} {
		a.refuses(http.StatusBadRequest, cause, "PUT session/create", body)
	}
	a.at("192.0.2.1").refuses(http.StatusBadRequest, "healthCheckNetworks", "PUT agent/service/register", `{"Name":"x","Port":1,"Check":{"TCP":"127.0.0.1:1","Interval":"1s"}}`)
	a.refuses(http.StatusRequestEntityTooLarge, "limit", "PUT kv/x", strings.Repeat("v", kv.MaxValue+1))
	a.refuses(http.StatusRequestEntityTooLarge, "limit", "PUT agent/service/register", strings.Repeat(" ", maxJSONBytes+1))
	a.refuses(http.StatusInternalServerError, "dc2", "GET catalog/services?dc=dc2", "")
	for _, request := range []string{"PUT txn", "GET health/connect/x", "PUT catalog/register", "GET session/create"} {
		a.refuses(http.StatusNotImplemented, "does not support", request, "")
	}
	require.Equal(t, []string{"{}", "[]"}, []string{a.ok("GET catalog/services", ""), a.ok("GET kv/?keys", "")})
}
