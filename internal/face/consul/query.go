package consul

import (
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/roost/roost/internal/face/web"
)

// How long a blocking query waits. A longer wait is cut to maxWait.
const defaultWait, maxWait = 5 * time.Minute, 10 * time.Minute

// commonParams are those of every endpoint. An answer that is current satisfies "cached".
var commonParams = []string{"token", "index", "wait", "stale", "consistent", "dc", "pretty", "cached", "ns", "partition", "filter"}

// query is a request's parameters.
type query struct {
	url.Values
	index             int64 // 0 unless it blocks
	wait              time.Duration
	stale, consistent bool
}

// parseQuery refuses any parameter that is not known, since it may be a filter or a condition.
func parseQuery(raw string, known []string) (q query, err error) {
	if q.Values, err = url.ParseQuery(raw); err != nil {
		return q, badRequest("the query is malformed: %w", err)
	}
	for name, values := range q.Values {
		if !slices.Contains(known, name) || name == "filter" && slices.Max(values) != "" {
			return q, badRequest("roost does not support the parameter %.64q here", name)
		}
	}
	if dc := q.Get("dc"); dc != "" && dc != datacenter {
		return q, web.Errorf(http.StatusInternalServerError, "No path to datacenter %.64q: roost has only %s", dc, datacenter)
	}
	for _, name := range [...]string{"ns", "partition"} {
		if err := checkDefault(name, q.Get(name)); err != nil {
			return q, err
		}
	}
	if q.stale, q.consistent = q.Has("stale"), q.Has("consistent"); q.stale && q.consistent {
		return q, badRequest("stale and consistent exclude each other")
	}
	if q.wait = defaultWait; q.Get("wait") != "" {
		wait, err := time.ParseDuration(q.Get("wait"))
		if err != nil {
			return q, badRequest("wait is not a duration, such as 55s")
		} else if wait > 0 {
			q.wait = min(wait, maxWait)
		}
	}
	if q.Get("index") != "" {
		q.index, err = q.zxid("index")
	}
	return q, err
}

func checkDefault(field, value string) error {
	if value != "" && value != "default" {
		return badRequest("%s is %.64q, but roost has no namespaces or partitions", field, value)
	}
	return nil
}

// number returns a parameter that is 0 if it is absent.
func (q *query) number(name string) (uint64, error) {
	n, err := strconv.ParseUint(q.Get(name), 10, 64)
	if err != nil && q.Has(name) {
		return 0, badRequest("%s is not a whole number from 0 to 2^64-1", name)
	}
	return n, nil
}

// zxid is number for an index. One that no zxid can reach stays out of reach.
func (q *query) zxid(name string) (int64, error) {
	n, err := q.number(name)
	return int64(min(n, math.MaxInt64)), err
}

// flag returns a parameter that counts by its presence, unless it says false.
func (q *query) flag(name string) (bool, error) {
	if q.Get(name) == "" {
		return q.Has(name), nil
	}
	on, err := strconv.ParseBool(q.Get(name))
	if err != nil {
		return false, badRequest("%s is neither true nor false", name)
	}
	return on, nil
}

// duration is a JSON field that holds text, such as "10s", or nanoseconds.
type duration struct{ json.RawMessage }

// parse returns 0 for one that is absent.
func (d duration) parse(field string) (time.Duration, error) {
	var value time.Duration
	var text string
	err := json.Unmarshal(d.RawMessage, &text)
	switch {
	case d.RawMessage == nil || err == nil && text == "":
		return 0, nil
	case err == nil:
		value, err = time.ParseDuration(text)
	default:
		err = json.Unmarshal(d.RawMessage, &value)
	}
	if err != nil || value < 0 {
		return 0, badRequest(`%s is not a duration, such as "10s"`, field)
	}
	return value, nil
}
