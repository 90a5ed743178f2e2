package eureka

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/registry"
)

// app is a service as Eureka shows it.
type app struct {
	name      string
	instances []*directory.Entry
	counts    counts
	memo      *directory.Memo
}

// appOf drops an instance whose id repeats, as it can in services that differ only by
// case. A client would keep just one, and never agree with the hash code.
func appOf(service *directory.Service) *app {
	type key struct{}
	return directory.Remember(&service.Memo, key{}, func() *app {
		instances := slices.CompactFunc(slices.Clone(service.Instances), func(a, b *directory.Entry) bool { return a.ID == b.ID })
		return &app{appName(service.Name), instances, count(instances), &service.Memo}
	})
}

// counts are the instances in each status.
type counts map[registry.Status]int

func count(entries []*directory.Entry) counts {
	c := counts{}
	for _, e := range entries {
		c[statusOf(e.Instance)]++
	}
	return c
}

func (c counts) add(more counts) {
	for status, n := range more {
		c[status] += n
	}
}

// hashCode is what a client compares its copy with.
func (c counts) hashCode() (code string) {
	for _, status := range slices.Sorted(maps.Keys(c)) {
		code += fmt.Sprintf("%s_%d_", status, c[status])
	}
	return code
}

func countAll(l *directory.Listing) counts {
	total := counts{}
	for _, service := range l.Merged {
		total.add(appOf(service).counts)
	}
	return total
}

// encodeApp returns nil if there is nothing to show.
func encodeApp(f format, name string, live, removed []*directory.Entry) *fragment {
	if len(live)+len(removed) == 0 {
		return nil
	}
	return newFragment(func() []byte {
		out := application{Name: name}
		for i, e := range slices.Concat(removed, live) {
			if out.Instances = append(out.Instances, describe(e)); i < len(removed) {
				out.Instances[i].Action = deleted
			}
		}
		return encode(f, "application", &out)
	})
}

func (a *app) whole(f format) *fragment {
	return directory.Remember(a.memo, f, func() *fragment { return encodeApp(f, a.name, a.instances, nil) })
}

var comma = literal(",")

// applications joins fragments, of which any may be nil.
func applications(f format, version int64, c counts, apps []*fragment) *document {
	head, tail := `<applications><versions__delta>%d</versions__delta><apps__hashcode>%s</apps__hashcode>`, `</applications>`
	if f == asJSON {
		head, tail = `{"applications":{"versions__delta":"%d","apps__hashcode":"%s","application":[`, `]}}`
	}
	parts := []*fragment{literal(fmt.Sprintf(head, version, c.hashCode()))}
	for _, part := range apps {
		if part == nil {
			continue
		}
		if f == asJSON && len(parts) > 1 {
			parts = append(parts, comma)
		}
		parts = append(parts, part)
	}
	return newDocument(append(parts, literal(tail))...)
}

// single is the reply that holds one value.
func single(f format, name string, value *fragment) *document {
	if f == asXML {
		return newDocument(value)
	}
	return newDocument(literal(`{"`+name+`":`), value, literal("}"))
}

func (c *call) format() format { return formatOf(c.Header.Get("Accept")) }

func (c *call) send(d *document, mayCompress bool) error {
	header := c.w.Header()
	header.Set("Content-Type", string(c.format()))
	header.Set("Vary", "Accept, Accept-Encoding")
	if c.catalog.Stale() {
		header.Set("X-Roost-Stale", "true")
	}
	d.send(c.w, mayCompress && acceptsGzip(c.Header))
	return nil
}

// list answers with what build makes of all services.
func (c *call) list(build func(*directory.Listing, format) *document) error {
	l, err := c.catalog.List(c.Context(), c.caller)
	if err != nil {
		return err
	}
	return c.send(build(l, c.format()), true)
}

func (c *call) getAll() error {
	return c.list(func(l *directory.Listing, f format) *document {
		return directory.Remember(&l.Memo, f, func() *document {
			var apps []*fragment
			for _, service := range l.Merged {
				apps = append(apps, appOf(service).whole(f))
			}
			return applications(f, 1, countAll(l), apps)
		})
	})
}

// deltaLife is how long an encoded delta is used. Any change replaces it at once,
// so its age only keeps changes in it a little longer, and applying those again is harmless.
const deltaLife = 10 * time.Second

// aging is directory.Remember for part of a delta.
func aging[T any](m *directory.Memo, f format, build func() T) T {
	type key format
	type slot struct {
		sync.Mutex
		value T
		built time.Time
	}
	s := directory.Remember(m, key(f), func() *slot { return new(slot) })
	s.Lock()
	defer s.Unlock()
	if time.Since(s.built) > deltaLife {
		s.value, s.built = build(), time.Now()
	}
	return s.value
}

// getDelta never needs to refuse. What it may lack after a restart is removals, and
// a client that misses one finds that its counts differ from the hash code.
func (c *call) getDelta() error {
	return c.list(func(l *directory.Listing, f format) *document {
		return aging(&l.Memo, f, func() *document { return delta(l, f, time.Now().Add(-directory.RecentWindow)) })
	})
}

func delta(l *directory.Listing, f format, since time.Time) *document {
	removed := map[string]map[string]*directory.Entry{} // by application and id
	for _, e := range l.Removed {
		if name := appName(e.Name); e.Changed.After(since) {
			if removed[name] == nil {
				removed[name] = map[string]*directory.Entry{}
			}
			removed[name][e.ID] = e
		}
	}
	changes := func(a *app) *fragment {
		gone := removed[a.name]
		delete(removed, a.name)
		var live []*directory.Entry
		for _, e := range a.instances {
			if e.Changed.After(since) || gone[e.ID] != nil {
				live = append(live, e)
				delete(gone, e.ID)
			}
		}
		if len(gone) == 0 && len(live) == len(a.instances) && len(live) > 0 {
			return a.whole(f)
		}
		return encodeApp(f, a.name, live, slices.Collect(maps.Values(gone)))
	}
	var apps []*fragment
	for _, service := range l.Merged {
		if a := appOf(service); removed[a.name] == nil {
			apps = append(apps, aging(a.memo, f, func() *fragment { return changes(a) }))
		} else {
			apps = append(apps, changes(a))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		apps = append(apps, changes(&app{name: name}))
	}
	return applications(f, l.Index, countAll(l), apps)
}

type vip struct {
	name   string
	secure bool
}

func (a *app) byVIP() map[vip][]*directory.Entry {
	type key struct{}
	return directory.Remember(a.memo, key{}, func() map[vip][]*directory.Entry {
		found := map[vip][]*directory.Entry{}
		for _, e := range a.instances {
			x := extraOf(e.Instance)
			plain, secure := x.vips(e)
			for i, list := range [...]text{plain, secure} {
				for name := range strings.SplitSeq(string(list), ",") {
					if v := (vip{strings.TrimSpace(name), i == 1}); len(found[v]) == 0 || found[v][len(found[v])-1] != e {
						found[v] = append(found[v], e)
					}
				}
			}
		}
		return found
	})
}

// appsByVIP returns the applications in which an instance has each VIP.
func appsByVIP(l *directory.Listing) map[vip][]*app {
	type key struct{}
	return directory.Remember(&l.Memo, key{}, func() map[vip][]*app {
		found := map[vip][]*app{}
		for _, service := range l.Merged {
			a := appOf(service)
			for v := range a.byVIP() {
				found[v] = append(found[v], a)
			}
		}
		return found
	})
}

// at returns the instances that have a VIP.
func (a *app) at(v vip) *app {
	entries := a.byVIP()[v]
	if len(entries) == len(a.instances) {
		return a
	}
	return directory.Remember(a.memo, v, func() *app { return &app{a.name, entries, count(entries), new(directory.Memo)} })
}

func (c *call) getVIP(v vip) error {
	return c.list(func(l *directory.Listing, f format) *document {
		var apps []*fragment
		total := counts{}
		for _, a := range appsByVIP(l)[v] {
			a = a.at(v)
			apps = append(apps, a.whole(f))
			total.add(a.counts)
		}
		return applications(f, 1, total, apps)
	})
}

func (c *call) getApp() error {
	service, err := c.catalog.Merged(c.Context(), c.caller, c.PathValue("app"))
	if err != nil {
		return err
	}
	if len(service.Instances) == 0 {
		return web.Errorf(http.StatusNotFound, "no such application: %.100q", service.Name)
	}
	return c.send(single(c.format(), "application", appOf(service).whole(c.format())), false)
}

func (c *call) getInstance() error {
	id := c.PathValue("id")
	found, err := c.catalog.Find(c.Context(), c.caller, directory.Key{ID: id})
	if err != nil {
		return err
	}
	for _, e := range found {
		if c.means(e, id) {
			return c.send(single(c.format(), "instance", literal(string(encode(c.format(), "instance", describe(e))))), false)
		}
	}
	return fmt.Errorf("%w: %.100q", registry.ErrNotFound, id)
}
