// Package consul serves Consul's HTTP API: the agent, the catalog and health over
// package directory, and keys and sessions over package kv.
//
// Consul has an agent on each machine. Here a request's source address stands for
// its agent, and each instance's address for its node.
package consul

import (
	"errors"
	"net/http"
	"slices"

	"github.com/roost/roost/internal/face/consul/kv"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
)

// datacenter is the name of the only one.
const datacenter = "dc1"

type face struct {
	site    *web.Site
	host    host.Host
	catalog directory.Catalog
	store   *kv.Store
}

// Mount serves /v1/ on site.
func Mount(site *web.Site, dir *directory.Directory) {
	// The leader must free abandoned locks even if no request ever reaches it.
	f := &face{site: site, host: site.Host, catalog: dir.Default(), store: kv.New(site.Host)}
	site.Mount(f.routes, "/v1/")
}

// freshness says when a request first waits for this member to catch up.
type freshness int

const (
	onRequest   freshness = iota // with ?consistent, so discovery works without a quorum
	unlessStale                  // unless it has ?stale
	always
	quietly // always, and with no round trip of its own, for a heartbeat
)

// route is one endpoint. params are those that it takes beside commonParams.
type route struct {
	pattern string
	handle  func(*call) error
	fresh   freshness
	params  []string
}

func (f *face) routes() http.Handler {
	nodes := []string{"near", "node-meta"} // all nodes are equally near
	tagged := append([]string{"tag"}, nodes...)
	mux := http.NewServeMux()
	for _, r := range []route{
		{"GET /v1/status/leader", (*call).leader, onRequest, nil},
		{"GET /v1/status/peers", (*call).peers, onRequest, nil},

		{"GET /v1/agent/self", (*call).self, onRequest, nil},
		{"GET /v1/agent/services", (*call).agentServices, onRequest, nil},
		{"GET /v1/agent/checks", (*call).agentChecks, onRequest, nil},
		{"GET /v1/agent/service/{id...}", (*call).agentService, onRequest, nil},
		{"PUT /v1/agent/service/register", (*call).register, always, []string{"replace-existing-checks"}},
		{"PUT /v1/agent/service/deregister/{id...}", (*call).deregister, always, nil},
		{"PUT /v1/agent/service/maintenance/{id...}", (*call).maintenance, always, []string{"enable", "reason"}},
		{"PUT /v1/agent/check/pass/{id...}", reportAs(directory.Passing), onRequest, []string{"note"}},
		{"PUT /v1/agent/check/warn/{id...}", reportAs(directory.Warning), onRequest, []string{"note"}},
		{"PUT /v1/agent/check/fail/{id...}", reportAs(directory.Critical), onRequest, []string{"note"}},
		{"PUT /v1/agent/check/update/{id...}", (*call).updateCheck, onRequest, nil},

		{"GET /v1/catalog/datacenters", (*call).datacenters, onRequest, nil},
		{"GET /v1/catalog/nodes", (*call).catalogNodes, onRequest, nodes},
		{"GET /v1/catalog/services", (*call).catalogServices, onRequest, nodes},
		{"GET /v1/catalog/service/{name...}", (*call).catalogService, onRequest, tagged},
		{"GET /v1/health/service/{name...}", (*call).healthService, onRequest, append([]string{"passing"}, tagged...)},
		{"GET /v1/health/checks/{name...}", (*call).healthChecks, onRequest, nodes},
		{"GET /v1/health/state/{state}", (*call).healthState, onRequest, nodes},

		{"GET /v1/kv/{key...}", (*call).getKeys, unlessStale, []string{"recurse", "keys", "separator", "raw"}},
		{"PUT /v1/kv/{key...}", (*call).putKey, always, []string{"flags", "cas", "acquire", "release"}},
		{"DELETE /v1/kv/{key...}", (*call).deleteKeys, always, []string{"recurse", "cas"}},

		{"PUT /v1/session/create", (*call).createSession, always, nil},
		{"PUT /v1/session/renew/{id}", (*call).renewSession, quietly, nil},
		{"PUT /v1/session/destroy/{id}", (*call).destroySession, always, nil},
		{"GET /v1/session/info/{id}", (*call).sessionInfo, unlessStale, nil},
		{"GET /v1/session/list", (*call).listSessions, unlessStale, nil},
	} {
		r.params = slices.Concat(r.params, commonParams)
		mux.Handle(r.pattern, web.HandlerFunc(func(w http.ResponseWriter, request *http.Request) error {
			return asConsul(f.serve(&r, w, request))
		}))
	}
	// Not 404, which clients take for an empty answer.
	mux.Handle("/", web.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
		return web.Errorf(http.StatusNotImplemented, "roost does not support %.20s %.200s of Consul's API", r.Method, r.URL.EscapedPath())
	}))
	return mux
}

// asConsul gives an error the status that Consul's clients act on. They retry a 500.
func asConsul(err error) error {
	if errors.Is(err, host.ErrNoQuorum) {
		return web.Errorf(http.StatusInternalServerError, "No cluster leader: %w", err)
	}
	return err
}
