package consul

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHostWhoseInstanceHasGoneLeavesAnothersAlone(t *testing.T) {
	t.Parallel()
	a := start(t)
	gone, other := a.at("192.0.2.1"), a.at("192.0.2.2")
	for _, id := range []string{"cart-8080", "cart", "cart-127.0.0.1", "cart-192.0.2.25", "cart-20270102"} {
		other.register(`{"ID":"` + id + `","Name":"cart","Address":"127.0.0.1","Port":8080,"Check":{"TTL":"1h"}}`)
		zxid := a.site.Host.Zxid()
		for _, request := range []string{"check/pass/service:" + id, "service/maintenance/" + id + "?enable=true", "service/deregister/" + id} {
			gone.refuses(http.StatusNotFound, id+"~192.0.2.2", "PUT agent/"+request, "")
		}
		require.Equal(t, zxid, a.site.Host.Zxid(), id)
	}
}

func TestAnInstanceCanBeReachedFromElsewhereIfNoOtherCanBeMeant(t *testing.T) {
	t.Parallel()
	a := start(t)
	const uuid = "cart-6f1c1c0e-5b0a-4c57-9d5e-0a3c1f7e2b94"
	for _, c := range []struct{ id, from, asker, suffix string }{
		{"cart-80", "192.0.2.1", "192.0.2.9", "~192.0.2.1"},
		{"cart-80", "192.0.2.1", "192.0.2.9", "~198.51.100.7"},
		{"cart-80", "192.0.2.1", "198.51.100.7", ""},
		{"cart-80", "[::1]", "127.0.0.1", ""},
		{"cart-198-51-100-7-80", "192.0.2.1", "192.0.2.9", ""},
		{"192.0.2.1:80", "192.0.2.1", "192.0.2.9", ""},
		{uuid, "192.0.2.1", "192.0.2.9", ""},
	} {
		a.at(c.from).register(`{"ID":"` + c.id + `","Name":"cart","Address":"198.51.100.7","Port":80,"Check":{"TTL":"1h"}}`)
		asker := a.at(c.asker)
		asker.ok("PUT agent/check/pass/service:"+c.id+c.suffix, "")
		require.Len(t, a.found("cart?passing"), 1, c)
		asker.ok("PUT agent/service/maintenance/"+c.id+c.suffix+"?enable=true", "")
		require.Empty(t, a.found("cart?passing"), c)
		asker.ok("PUT agent/service/deregister/"+c.id+c.suffix, "")
		require.Empty(t, a.found("cart"), c)
	}

	for _, from := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
		a.at(from).register(`{"ID":"` + uuid + `","Name":"cart","Port":80}`)
	}
	a.refuses(http.StatusNotFound, "~192.0.2.", "PUT agent/service/deregister/"+uuid, "")
	a.ok("PUT agent/service/deregister/"+uuid+"~192.0.2.1", "")
	a.ok("PUT agent/service/deregister/"+uuid+"~192.0.2.2", "")
	a.at("192.0.2.1").refuses(http.StatusNotFound, "~192.0.2.3", "PUT agent/service/deregister/"+uuid, "")
	require.Equal(t, []string{uuid + "@192.0.2.3"}, a.found("cart"))
}
