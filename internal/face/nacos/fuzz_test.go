package nacos

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/nacos/payload"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
)

// startOffline has a server whose probes reach no network.
func startOffline(f *testing.F) rig {
	return mount(f, hosttest.Start(f, server.Config{}), directory.Options{
		Dial:    func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, errors.ErrUnsupported },
		Resolve: func(context.Context, string) ([]netip.Addr, error) { return nil, errors.ErrUnsupported },
	})
}

func FuzzNoFormIsAServerError(f *testing.F) {
	routes := []string{
		"POST ns/instance", "PUT ns/instance", "DELETE ns/instance", "PUT ns/instance/beat", "GET ns/instance/list",
		"GET ns/service/list", "POST cs/configs", "GET cs/configs", "POST cs/configs/listener", "POST auth/login",
	}
	for i := range routes {
		f.Add(uint8(i), cart+`&weight=2&metadata={"a":"b"}&beat={"port":1}&pageSize=1&dataId=a&tenant=t&content=c&username=u&`+listening("a|g|m|t"))
	}
	r := startOffline(f)
	f.Fuzz(func(t *testing.T, route uint8, form string) {
		r.t = t
		w := r.do(routes[int(route)%len(routes)], form, "Long-Pulling-Timeout-No-Hangup", "true")
		require.NotEqual(t, http.StatusInternalServerError, w.Code, w.Body.String())
	})
}

func FuzzNoMessageIsAServerError(f *testing.F) {
	for _, kind := range []string{
		"ServerCheck", "Instance", "BatchInstance", "ServiceQuery", "SubscribeService", "ServiceList", "ConfigQuery", "ConfigPublish", "ConfigBatchListen",
	} {
		f.Add(kind+"Request", "", `{"type":"registerInstance","serviceName":"g@@a","instance":{"ip":"h","port":1},"instances":[null],"subscribe":true,
			"pageSize":1,"dataId":"a","content":"c","configListenContexts":[{"dataId":"a","md5":"m"}]}`)
	}
	f.Add("ConfigQueryRequest", tokenPrefix+"AAAA", "null")
	r := startOffline(f)
	f.Fuzz(func(t *testing.T, kind, token, body string) {
		c := r.newConnection()
		defer c.listener.close()
		defer c.end(nil)
		close(c.setUp)
		answer := c.answer(httptest.NewRequest(http.MethodPost, payload.UnaryPath, nil), payload.Message{Type: kind, Token: token, Body: []byte(body)})
		var got reply
		require.NoError(t, json.Unmarshal(answer.Body, &got))
		require.NotEqual(t, http.StatusInternalServerError, got.ErrorCode, got.Message)
	})
}
