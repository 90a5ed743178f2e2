// Package nacos serves the registry and the configuration documents to Nacos
// clients: the v1 HTTP API, and the gRPC protocol of 2.x.
//
// The default namespace and group are /services and /config, which every other
// protocol sees. The others are under /nacos.
package nacos

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

const (
	defaultNamespace = "public"
	defaultGroup     = "DEFAULT_GROUP"
	defaultCluster   = "DEFAULT"

	// maxName bounds the bytes of a namespace, group, service, cluster or data id.
	maxName = 256
	// maxFollowed bounds the services and documents that all clients follow, counted
	// once for each client. Past it, the answer is 429.
	maxFollowed = 200_000
	// maxFollowedEach is the same for one connection or long poll. Clients open
	// another after 3,000 documents.
	maxFollowedEach = 10_000
	// electionPatience is how long a request waits for a quorum. Clients register
	// again just when a member has died, and some never repeat it.
	electionPatience = 5 * time.Second
)

// Face is one server's Nacos side.
type Face struct {
	site     *web.Site
	host     host.Host
	dir      *directory.Directory
	topics   topics
	followed atomic.Int64
}

// Mount serves /nacos/ on site. Nothing runs until the first request.
func Mount(site *web.Site, dir *directory.Directory) *Face {
	f := &Face{site: site, host: site.Host, dir: dir}
	site.Mount(f.routes, "/nacos/")
	return f
}

// scope is a namespace and a group, with their defaults filled in.
type scope struct{ namespace, group string }

func newScope(namespace, group string) (scope, error) {
	s := scope{cmp.Or(namespace, defaultNamespace), cmp.Or(group, defaultGroup)}
	return s, cmp.Or(checkName("the namespace", s.namespace), checkName("the group", s.group))
}

func (s scope) isDefault() bool { return s == scope{defaultNamespace, defaultGroup} }

func checkName(field, name string) error {
	if name == "" || len(name) > maxName {
		return badRequest("%s must have 1 to %d bytes", field, maxName)
	}
	return nil
}

func badRequest(format string, args ...any) error {
	return web.Errorf(http.StatusBadRequest, format, args...)
}

func unsupported(what string) error {
	return fmt.Errorf("%w: roost does not support %s", znode.ErrUnimplemented, what)
}

// reserve counts one more thing that a client follows, beside the held that it has.
func (f *Face) reserve(held int) error {
	if held >= maxFollowedEach {
		return fmt.Errorf("%w: one client may follow %d services or documents", znode.ErrThrottled, maxFollowedEach)
	}
	if f.followed.Add(1) > maxFollowed {
		f.followed.Add(-1)
		return fmt.Errorf("%w: this server has its limit of %d subscriptions", znode.ErrThrottled, maxFollowed)
	}
	return nil
}

func (f *Face) patiently(ctx context.Context, try func() error) error {
	return host.ThroughElection(ctx, f.host, electionPatience, try)
}
