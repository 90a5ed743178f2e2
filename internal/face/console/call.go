package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// pageRows is the most rows of any list in one answer.
const pageRows = 100

// call is one request of the page's script.
type call struct {
	ctx    context.Context
	caller *host.Caller
	tree   client.Tree
	query  url.Values

	request *http.Request
	header  http.Header // of the answer
}

var errUnchanged = errors.New("the page has this already")

// failure is the answer to a call that failed. Line and Column place a syntax error.
type failure struct {
	Error  string `json:"error"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// read answers with what get returns, as JSON.
func read[T any](s *console, get func(*call) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		var answer T
		caller, err := s.site.Caller(r, "")
		if err == nil {
			answer, err = get(&call{r.Context(), caller, s.host.Tree(caller), r.URL.Query(), r, w.Header()})
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Type", "application/json")
		// The page asks less often for what costs more.
		w.Header().Set("Server-Timing", fmt.Sprintf("work;dur=%d", time.Since(began).Milliseconds()))
		switch {
		case errors.Is(err, errUnchanged):
			w.WriteHeader(http.StatusNotModified)
		case err != nil:
			fail(w, err)
		default:
			_ = json.NewEncoder(w).Encode(answer) // the browser has left
		}
	})
}

func fail(w http.ResponseWriter, err error) {
	f, status := failure{Error: err.Error()}, web.Status(err)
	if syntax, ok := errors.AsType[*config.SyntaxError](err); ok {
		f.Line, f.Column = syntax.Line, syntax.Column
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="roost"`) // Basic would open the browser's own dialog
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(f) // the browser has left
}

// write gives do the request's body. No form can send JSON's media type, which
// keeps other sites out even in a browser that does not mark their requests.
func write[In, Out any](s *console, do func(*call, In) (Out, error)) http.Handler {
	return read(s, func(c *call) (out Out, _ error) {
		if c.request.Header.Get("Content-Type") != "application/json" {
			return out, web.Errorf(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
		}
		body, err := web.Body(c.request, web.MaxBodyBytes)
		if err != nil {
			return out, err
		}
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return out, web.Errorf(http.StatusBadRequest, "cannot read the request's body: %w", err)
		}
		return do(c, in)
	})
}

// done is the answer to a write that has nothing to tell.
type done struct{}

// tag returns errUnchanged if the page has its answer about this state of a node.
// Check the caller's rights first.
func (c *call) tag(stat *znode.Stat) error {
	tag := fmt.Sprintf(`"%x-%x-%x"`, stat.Mzxid, stat.Pzxid, stat.Aversion)
	if c.header.Set("Etag", tag); c.request.Header.Get("If-None-Match") == tag {
		return errUnchanged
	}
	return nil
}

// matcher returns a test of whether any of some texts holds the request's filter,
// in any case.
func (c *call) matcher() func(texts ...string) bool {
	filter := strings.ToLower(strings.TrimSpace(c.query.Get("filter")))
	return func(texts ...string) bool {
		return filter == "" || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), filter) })
	}
}

// page is a run of a list's rows.
type page[T any] struct {
	Rows   []T `json:"rows"`
	Offset int `json:"offset"`
	Total  int `json:"total"`
	Size   int `json:"size"`
}

// paginate makes rows of the items at the request's offset, or of the last ones if
// the list has shrunk below it.
func paginate[Item, Row any](c *call, items []Item, row func(Item) Row) page[Row] {
	offset, _ := strconv.Atoi(c.query.Get("offset")) // anything else is the start
	p := page[Row]{Rows: []Row{}, Offset: max(0, min(offset, (len(items)-1)/pageRows*pageRows)), Total: len(items), Size: pageRows}
	for _, item := range items[p.Offset:min(len(items), p.Offset+pageRows)] {
		p.Rows = append(p.Rows, row(item))
	}
	return p
}

func itself[T any](item T) T { return item }

// id is a zxid or a session's id. JSON has it in hex, as a script's numbers are too narrow.
type id int64

func (i id) String() string { return fmt.Sprintf("%#x", uint64(i)) }

func (i id) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

func (i *id) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 0, 64)
	*i = id(n)
	return err
}

// millis returns Unix milliseconds, and 0 for no time.
func millis(t time.Time) int64 { return max(t.UnixMilli(), 0) }

// A shared value is kept for restFactor times as long as it took to make, within
// these bounds. The shortest is just under the pace at which a page asks.
const (
	restFactor   = 50
	shortestRest = 900 * time.Millisecond
	longestRest  = 5 * time.Second
)

// shared is a value that is dear to make, and the same for all who may see it.
type shared[T any] struct {
	mu      sync.Mutex
	value   T
	expires time.Time
}

// get calls renew with the old value if that has expired.
func (s *shared[T]) get(renew func(old T) (T, error)) (T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if began := time.Now(); began.After(s.expires) {
		value, err := renew(s.value)
		if err != nil {
			return value, err
		}
		s.value, s.expires = value, time.Now().Add(min(max(restFactor*time.Since(began), shortestRest), longestRest))
	}
	return s.value, nil
}

func (s *shared[T]) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expires = time.Time{}
}
