// Package eureka serves the registry to Eureka's clients, in JSON and XML.
package eureka

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

// maxBodyBytes bounds a registration. Past it, the answer is 413.
const maxBodyBytes = 256 << 10

// Mount serves dir's default catalog on site, under /eureka and /eureka/v2.
func Mount(site *web.Site, dir *directory.Directory) {
	site.Mount(func() http.Handler { return newHandler(site, dir.Default()) }, "/eureka/")
}

// call is one authenticated request.
type call struct {
	*http.Request
	w       http.ResponseWriter
	catalog directory.Catalog
	caller  *host.Caller
}

func newHandler(site *web.Site, catalog directory.Catalog) http.Handler {
	mux := http.NewServeMux()
	for route, serve := range map[string]func(*call) error{
		"GET /apps":                      (*call).getAll,
		"GET /apps/delta":                (*call).getDelta,
		"GET /apps/{app}":                (*call).getApp,
		"GET /apps/{app}/{id}":           (*call).getInstance,
		"GET /instances/{id}":            (*call).getInstance,
		"GET /vips/{vip}":                func(c *call) error { return c.getVIP(vip{name: c.PathValue("vip")}) },
		"GET /svips/{vip}":               func(c *call) error { return c.getVIP(vip{name: c.PathValue("vip"), secure: true}) },
		"POST /apps/{app}":               (*call).register,
		"PUT /apps/{app}/{id}":           (*call).renew,
		"DELETE /apps/{app}/{id}":        (*call).cancel,
		"PUT /apps/{app}/{id}/status":    (*call).setOverride,
		"DELETE /apps/{app}/{id}/status": (*call).clearOverride,
		"PUT /apps/{app}/{id}/metadata":  (*call).mergeMetadata,
	} {
		handler := web.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
			caller, err := site.Caller(r, "")
			if err != nil {
				return err
			}
			return serve(&call{r, w, catalog, caller})
		})
		method, path, _ := strings.Cut(route, " ")
		for _, prefix := range []string{" /eureka", " /eureka/v2"} {
			mux.Handle(method+prefix+path, handler)
			mux.Handle(method+prefix+path+"/{$}", handler)
		}
	}
	return mux
}

func badRequest(err error) error { return &web.Error{Status: http.StatusBadRequest, Err: err} }

// locate finds the instance with this id in the path's application, for a write.
func (c *call) locate(id string, accept func(*directory.Entry) bool) (*directory.Entry, error) {
	found, err := c.catalog.Locate(c.Context(), c.caller, directory.Key{ID: id}, func(e *directory.Entry) bool { return c.means(e, id) && accept(e) })
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

func (c *call) means(e *directory.Entry, id string) bool {
	app := c.PathValue("app")
	return e.ID == id && (app == "" || sameApp(e.Name, app))
}

func anyEntry(*directory.Entry) bool { return true }

func (c *call) register() error {
	body, err := web.Body(c.Request, maxBodyBytes)
	if err != nil {
		return err
	}
	sent, err := decodeInstance(formatOf(c.Header.Get("Content-Type")), body)
	if err != nil {
		return badRequest(err)
	}
	r, x, err := sent.registration(c.PathValue("app"))
	if err != nil {
		return badRequest(err)
	}
	held, err := c.locate(r.Instance.ID, anyEntry)
	if err == nil {
		r.Instance.Service = held.Name // or a change of case would list it twice
		if r.Revision != 0 && r.Revision < held.Revision {
			if err := c.catalog.Renew(c.Context(), c.caller, host.Eureka, held); !errors.Is(err, registry.ErrNotFound) {
				return c.noContent(err)
			}
		}
	} else if !errors.Is(err, registry.ErrNotFound) {
		return err
	}
	complete := func(old, in *registry.Instance) {
		x.register(in, sent, old)
		directory.SetExtension(in, extension, &x)
	}
	complete(nil, &r.Instance)
	r.Merge = func(old *directory.Entry, in *registry.Instance) { complete(old.Instance, in) }
	_, err = c.catalog.Register(c.Context(), c.caller, r)
	return c.noContent(err)
}

func (c *call) noContent(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// renew answers 404 whenever the client should register again.
func (c *call) renew() error {
	var f fields
	dirty := f.whole("lastDirtyTimestamp", number(c.URL.Query().Get("lastDirtyTimestamp")), math.MaxInt64)
	if f.faults != nil {
		return badRequest(f.faults[0])
	}
	e, err := c.locate(c.PathValue("id"), func(e *directory.Entry) bool {
		return e.Origin == host.Eureka && (e.Revision == 0 || dirty <= e.Revision) && statusOf(e.Instance) != unknown
	})
	if err != nil {
		return err
	}
	return c.catalog.Renew(c.Context(), c.caller, host.Eureka, e)
}

func (c *call) cancel() error {
	e, err := c.locate(c.PathValue("id"), anyEntry)
	if err != nil {
		return err
	}
	return c.catalog.Deregister(c.Context(), c.caller, host.Eureka, e)
}

// changeStatus calls own for an instance of Eureka's. Any other keeps its own
// health, and is only drained or put back.
func (c *call) changeStatus(unset registry.Status, own func(*standing, *registry.Instance, registry.Status)) error {
	word := cmp.Or(c.URL.Query().Get("value"), string(unset))
	status, ok := parseStatus(word)
	if !ok {
		return web.Errorf(http.StatusBadRequest, "value is %.40q, and must be UP, DOWN, STARTING, OUT_OF_SERVICE or UNKNOWN", word)
	}
	e, err := c.locate(c.PathValue("id"), anyEntry)
	if err != nil {
		return err
	}
	if e.Origin != host.Eureka {
		return c.catalog.Drain(c.Context(), c.caller, e, status != registry.Up && status != unset)
	}
	return c.catalog.Update(c.Context(), c.caller, e, func(in *registry.Instance) {
		x := extraOf(in)
		own(&x.standing, in, status)
		directory.SetExtension(in, extension, &x)
	})
}

func (c *call) setOverride() error {
	return c.changeStatus("", func(s *standing, in *registry.Instance, status registry.Status) {
		health := in.Health
		if s.settle(in, status, status); in.Drained {
			in.Health = health // for when another protocol ends the drain
		}
	})
}

func (c *call) clearOverride() error {
	return c.changeStatus(unknown, func(s *standing, in *registry.Instance, status registry.Status) {
		if in.Drained || s.override(in) != "" {
			s.settle(in, status, "")
		}
	})
}

func (c *call) mergeMetadata() error {
	query, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return web.Errorf(http.StatusBadRequest, "the query is not KEY=VALUE pairs: %w", err)
	}
	pairs := map[string]string{}
	for key := range query {
		pairs[key] = query.Get(key)
	}
	e, err := c.locate(c.PathValue("id"), anyEntry)
	if err != nil {
		return err
	}
	return c.catalog.Update(c.Context(), c.caller, e, func(in *registry.Instance) {
		merged := directory.Metadata(in)
		maps.Copy(merged, pairs)
		directory.SetMetadata(in, merged)
	})
}
