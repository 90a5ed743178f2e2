package nacos

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
)

const (
	// A long poll is held for what its client asks, less pollMargin so that the
	// answer is in time, and within these bounds.
	minPoll    = time.Second
	maxPoll    = 10 * time.Minute
	pollMargin = 500 * time.Millisecond

	// The separators of a list of documents.
	fieldEnd = "\x02"
	lineEnd  = "\x01"
)

// call is one authenticated request.
type call struct {
	*Face
	w      http.ResponseWriter
	r      *http.Request
	form   url.Values
	caller *host.Caller
	fault  error // the first parameter that did not parse
}

func (f *Face) routes() http.Handler {
	mux := http.NewServeMux()
	for route, handle := range map[string]func(*call) error{
		"POST ns/instance":         (*call).registerInstance,
		"PUT ns/instance":          (*call).updateInstance,
		"PATCH ns/instance":        (*call).updateInstance,
		"DELETE ns/instance":       (*call).deregisterInstance,
		"GET ns/instance":          (*call).getInstance,
		"PUT ns/instance/beat":     (*call).beat,
		"GET ns/instance/list":     (*call).listInstances,
		"GET ns/service/list":      (*call).listServices,
		"GET cs/configs":           (*call).getConfig,
		"POST cs/configs":          (*call).publishConfig,
		"DELETE cs/configs":        (*call).removeConfig,
		"POST cs/configs/listener": (*call).listenToConfigs,
	} {
		mux.Handle(strings.Replace(route, " ", " /nacos/v1/", 1), web.HandlerFunc(func(w http.ResponseWriter, r *http.Request) (err error) {
			c := &call{Face: f, w: w, r: r}
			if c.form, err = readForm(r); err != nil {
				return err
			}
			if c.caller, err = f.caller(r, c.option("accessToken")); err != nil {
				return err
			}
			return handle(c)
		}))
	}
	mux.Handle("POST /nacos/v1/auth/login", web.HandlerFunc(f.login))
	mux.Handle("POST /nacos/v1/auth/users/login", web.HandlerFunc(f.login))
	// Like /readyz, it needs no credentials.
	mux.Handle("GET /nacos/v1/ns/operator/metrics", web.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		if f.host.Stale() {
			return writeJSON(w, map[string]string{"status": "DOWN"})
		}
		return writeJSON(w, map[string]string{"status": "UP"})
	}))
	mux.Handle("/", web.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) error {
		return unsupported(r.Method + " " + r.URL.EscapedPath())
	}))
	return mux
}

// readForm joins the query and the body, since clients use either with any method.
func readForm(r *http.Request) (url.Values, error) {
	body, err := web.Body(r, web.MaxBodyBytes)
	if err != nil {
		return nil, err
	}
	// Go's client leaves the JSON of a beat unescaped.
	form, err := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery+"&"+string(body), ";", "%3B"))
	if err != nil {
		return nil, badRequest("the parameters are not form-encoded: %w", err)
	}
	return form, nil
}

// option is a parameter that some clients send as a header.
func (c *call) option(name string) string { return cmp.Or(c.form.Get(name), c.r.Header.Get(name)) }

// parameter parses the parameter name into to, if it is given.
func parameter[T any](c *call, name, kind string, to *T, parse func(string) (T, error)) {
	if text := strings.TrimSpace(c.form.Get(name)); text != "" && c.fault == nil {
		var err error
		if *to, err = parse(text); err != nil {
			c.fault = badRequest("%s must be %s, not %.100q", name, kind, text)
		}
	}
}

func (c *call) flag(name string, to *bool) {
	parameter(c, name, "true or false", to, strconv.ParseBool)
}

func (c *call) count(name string, to *int32) {
	parameter(c, name, "a whole number", to, func(text string) (int32, error) {
		n, err := strconv.ParseInt(text, 10, 32)
		return int32(n), err
	})
}

func writeText(w http.ResponseWriter, text string) error {
	w.Header().Set("Content-Type", "text/plain;charset=UTF-8")
	_, _ = io.WriteString(w, text) // the client has left
	return nil
}

func writeJSON[T any](w http.ResponseWriter, value T) error { return writeEncoded(w, marshal(value)) }

func writeEncoded(w http.ResponseWriter, data []byte) error {
	w.Header().Set("Content-Type", "application/json;charset=UTF-8")
	_, _ = w.Write(data) // the client has left
	return nil
}

// confirm answers with word if a write has succeeded.
func (c *call) confirm(word string, err error) error {
	if err != nil {
		return err
	}
	return writeText(c.w, word)
}

func (c *call) docKey() docKey {
	return docKey{c.form.Get("dataId"), c.form.Get("group"), cmp.Or(c.form.Get("tenant"), c.form.Get("namespaceId"))}
}

func (c *call) getConfig() error {
	for _, name := range [...]string{"search", "show", "export", "exportV2", "beta"} {
		if c.form.Has(name) {
			return unsupported("cs/configs with " + name)
		}
	}
	doc, err := c.get(c.r.Context(), c.caller, c.docKey(), c.form.Get("tag"))
	if err != nil {
		return err
	}
	header := c.w.Header()
	header.Set("Content-MD5", doc.MD5)
	header.Set("Config-Type", doc.ContentType)
	header.Set("Cache-Control", "no-store")
	return writeText(c.w, doc.Content)
}

func (c *call) publishConfig() error {
	return c.confirm("true", c.publish(c.r.Context(), c.caller, c.docKey(), c.form.Get("content"), c.option("casMd5"), c.option))
}

func (c *call) removeConfig() error {
	if c.form.Has("beta") {
		return unsupported("cs/configs with beta")
	}
	return c.confirm("true", c.remove(c.r.Context(), c.caller, c.docKey(), c.form.Get("tag")))
}

// held is a document that a client has, and its digest.
type held struct {
	docKey
	MD5 string `json:"md5"`
}

func parseListening(list string) (docs []held, _ error) {
	for line := range strings.SplitSeq(strings.TrimSuffix(list, lineEnd), lineEnd) {
		fields := append(strings.SplitN(line, fieldEnd, 5), "")
		if len(fields) != 4 && len(fields) != 5 {
			return nil, badRequest("each line of Listening-Configs must be dataId, group, md5 and perhaps tenant, not %.100q", line)
		}
		if len(docs) == maxFollowedEach {
			return nil, badRequest("Listening-Configs has more than %d documents", maxFollowedEach)
		}
		docs = append(docs, held{docKey{fields[0], fields[1], fields[3]}, fields[2]})
	}
	return docs, nil
}

func (c *call) listenToConfigs() error {
	docs, err := parseListening(c.form.Get("Listening-Configs"))
	if err != nil {
		return err
	}
	millis, err := strconv.ParseInt(cmp.Or(c.r.Header.Get("Long-Pulling-Timeout"), "30000"), 10, 32)
	if err != nil {
		return badRequest("the header Long-Pulling-Timeout must be a number of milliseconds")
	}
	l := c.newListener()
	defer l.close()
	changed, err := l.listenToAll(c.r.Context(), c.caller, docs)
	if err != nil {
		return err
	}
	if len(changed) == 0 && !strings.EqualFold(c.r.Header.Get("Long-Pulling-Timeout-No-Hangup"), "true") {
		ctx, release, err := c.site.Block(c.w, c.r, min(max(time.Duration(millis)*time.Millisecond-pollMargin, minPoll), maxPoll))
		if err != nil {
			return err
		}
		defer release()
		for len(changed) == 0 && ctx.Err() == nil {
			select {
			case <-l.wake:
				changed = l.changes()
			case <-ctx.Done():
			}
		}
	}
	var list strings.Builder
	for _, k := range changed {
		list.WriteString(strings.TrimSuffix(k.DataID+fieldEnd+k.Group+fieldEnd+k.Tenant, fieldEnd) + lineEnd)
	}
	return writeText(c.w, url.QueryEscape(list.String()))
}
