// Package webtest serves a site for the length of a test.
package webtest

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/web"
)

// Serve returns the URL, with no path, of site on a free loopback port.
func Serve(t testing.TB, site *web.Site) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(site.Serve(listener))
	return "http://" + listener.Addr().String()
}
