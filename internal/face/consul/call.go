package consul

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

const (
	// maxJSONBytes bounds a body in JSON. Past it, the answer is 413.
	maxJSONBytes = 256 << 10
	// electionPatience is how long a request waits for a quorum, as in Consul. A
	// client gives up its lock at the first error, which an election must not cause.
	electionPatience = 7 * time.Second
	// quorumInterval is how often a blocked ?consistent query checks for a quorum.
	quorumInterval = 2 * time.Second
)

// call is one authenticated request.
type call struct {
	*face
	query
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	caller *host.Caller
}

func (f *face) serve(route *route, w http.ResponseWriter, r *http.Request) (err error) {
	c := &call{face: f, ctx: r.Context(), w: w, r: r}
	if c.query, err = parseQuery(r.URL.RawQuery, route.params); err != nil {
		return err
	}
	if c.caller, err = f.site.Caller(r, cmp.Or(c.Get("token"), r.Header.Get("X-Consul-Token"))); err != nil {
		return err
	}
	for _, name := range [...]string{"X-Consul-Namespace", "X-Consul-Partition"} {
		if err := checkDefault(name, r.Header.Get(name)); err != nil {
			return err
		}
	}
	if route.fresh == quietly {
		err = f.throughElection(c.ctx, f.host.SyncQuietly)
	} else if route.fresh == always || c.consistent || route.fresh == unlessStale && !c.stale {
		err = f.sync(c.ctx)
	}
	if err != nil {
		return err
	}
	if err := f.passFirstZxid(c.ctx); err != nil {
		return err
	}
	return route.handle(c)
}

// passFirstZxid has a new service spend zxid 1 on nothing. An answer that no change
// has touched has index 1, so a client would take a change with that zxid for old.
// It also keeps a member with no data and no quorum from answering.
func (f *face) passFirstZxid(ctx context.Context) error {
	if f.host.Zxid() > 0 {
		return nil
	}
	if err := f.sync(ctx); err != nil {
		return err
	}
	_, err := f.host.Tree(host.System()).Multi(ctx, client.CheckOp("/", znode.AnyVersion))
	return err
}

func (f *face) sync(ctx context.Context) error { return f.throughElection(ctx, f.host.Sync) }

// throughElection repeats sync until there is a quorum, or patience ends.
func (f *face) throughElection(ctx context.Context, sync func(context.Context) error) error {
	return host.ThroughElection(ctx, f.host, electionPatience, func() error { return sync(ctx) })
}

// block runs wait, if the request gives an index, for as long as the request allows.
func (c *call) block(wait func(ctx context.Context, index int64) error) error {
	if c.index == 0 {
		return nil
	}
	allowed, release, err := c.site.Block(c.w, c.r, c.wait)
	if err != nil {
		return err
	}
	defer release()
	ctx := allowed
	if c.consistent {
		var fail context.CancelCauseFunc
		ctx, fail = context.WithCancelCause(allowed)
		defer fail(nil)
		go c.requireQuorum(ctx, fail)
	}
	if err := wait(ctx, c.index); err != nil && allowed.Err() == nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// requireQuorum fails a wait on a member that is cut off. A lock's holder watches
// its key that way, and must hear of it before the majority ends its session.
func (f *face) requireQuorum(ctx context.Context, fail context.CancelCauseFunc) {
	ticker := time.NewTicker(quorumInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if f.host.Stale() {
			if err := f.sync(ctx); err != nil {
				fail(err)
			}
		}
	}
}

// decode reads the request's body into one of this package's structs.
func (c *call) decode(into any) error {
	body, err := web.Body(c.r, maxJSONBytes)
	if err != nil {
		return err
	}
	return decodeJSON(body, into)
}

// decodeJSON takes an empty body for an empty object.
func decodeJSON(body []byte, into any) error {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return nil
	}
	err := json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badRequest("%s cannot be a JSON %.40s", cmp.Or(wrong.Field, "the body"), wrong.Value)
	} else if err != nil {
		return badRequest("the body is not JSON: %w", err)
	}
	return nil
}

func badRequest(format string, args ...any) error {
	return web.Errorf(http.StatusBadRequest, format, args...)
}

// Header values that every answer shares.
var (
	jsonType                = []string{"application/json"}
	leaderKnown, leaderLost = []string{"true"}, []string{"false"}
	// A member knows only that it is stale, which takes a second.
	contactNow, contactLost = []string{"0"}, []string{"1000"}
)

// setIndex adds the headers that clients need for their next blocking query.
func (c *call) setIndex(index int64) {
	header, leader, contact := c.w.Header(), leaderKnown, contactNow
	if c.host.Stale() {
		leader, contact = leaderLost, contactLost
	}
	header["X-Consul-Index"] = []string{strconv.FormatInt(index, 10)}
	header["X-Consul-Knownleader"], header["X-Consul-Lastcontact"] = leader, contact
}

// encode takes only this package's shapes, which always marshal.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

func (c *call) reply(value any) error { return c.replyJSON(encode(value)) }

func (c *call) replyJSON(data []byte) error {
	if c.Has("pretty") {
		var indented bytes.Buffer
		_ = json.Indent(&indented, data, "", "    ") // it is valid
		data = append(indented.Bytes(), '\n')
	}
	return c.send(jsonType, data)
}

func (c *call) send(contentType []string, data []byte) error {
	header := c.w.Header()
	header["Content-Type"], header["Content-Length"] = contentType, []string{strconv.Itoa(len(data))}
	_, _ = c.w.Write(data) // the client has left
	return nil
}

// list returns items so that none is [] in JSON, and not null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
