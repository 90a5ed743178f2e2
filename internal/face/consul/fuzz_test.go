package consul

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/web"
)

func FuzzQuery(f *testing.F) {
	f.Add("index=7&wait=55000ms&stale&token=")
	f.Add("index=18446744073709551615&wait=-1s&ns=default&filter=")
	f.Fuzz(func(t *testing.T, raw string) {
		if q, err := parseQuery(raw, commonParams); err == nil {
			require.True(t, q.index >= 0 && q.wait > 0 && q.wait <= maxWait && q.Get("filter") == "")
		}
	})
}

func FuzzServiceDefinition(f *testing.F) {
	f.Add([]byte(`{"Name":"a","Port":1,"Meta":{"weight":"2"},"Weights":{"Passing":3},"Check":{"TTL":5},"Checks":[null,{"HTTP":"x","Interval":"1s"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var d serviceDefinition
		err := decodeJSON(body, &d)
		if err != nil {
			require.Equal(t, http.StatusBadRequest, web.Status(err))
			return
		}
		r, err := d.registration(netip.IPv6Loopback())
		if err != nil {
			require.Equal(t, http.StatusBadRequest, web.Status(err))
			return
		}
		for _, c := range r.Checks {
			require.True(t, c.ID != "" && c.Kind != "" && c.Interval > 0)
		}
	})
}

func FuzzSessionDefinition(f *testing.F) {
	f.Add([]byte(`{"TTL":"15s","LockDelay":"15000ms","NodeChecks":[]}`))
	f.Add([]byte(`{"LockDelay":999,"Behavior":"delete"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var d sessionDefinition
		if decodeJSON(body, &d) != nil {
			return
		}
		if s, lifetime, err := d.session(); err == nil {
			require.True(t, s.LockDelay >= 0 && s.LockDelay <= maxLockDelay)
			require.True(t, lifetime == 0 || lifetime >= 2*minSessionTTL && lifetime <= 2*maxSessionTTL)
		}
	})
}
