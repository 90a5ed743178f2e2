package main

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/clitest"
)

// nextHTTPURL returns the next listener that a server logs.
func nextHTTPURL(p *clitest.Process) string {
	p.Stderr.Await(`msg="listening for HTTP" url=`)
	return strings.TrimSpace(p.Stderr.Await("\n"))
}

func requireReady(t *testing.T, url string) {
	t.Helper()
	reply, err := http.Get(url + "/readyz")
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	require.Equal(t, http.StatusOK, reply.StatusCode)
}

func TestServersOnOneMachineDoNotFailOverTheDefaultHTTPPort(t *testing.T) {
	sh := serveShell(t)
	writeIn(sh, "zoo.cfg", "dataDir=second\n")
	first, _ := serveIn(sh)
	url := nextHTTPURL(first)
	second, _ := serveIn(sh, "--config", "zoo.cfg")
	for _, url := range []string{url, nextHTTPURL(second)} {
		require.Contains(t, url, "http://127.0.0.1:")
		requireReady(t, url)
	}
}

func TestServeListensAtEachHTTPAddressOrFails(t *testing.T) {
	sh := serveShell(t)
	p, _ := serveIn(sh, "--http", "127.0.0.1:0", "--http", "127.0.0.1:0")
	one, other := nextHTTPURL(p), nextHTTPURL(p)
	require.NotEqual(t, one, other)
	requireReady(t, one)
	requireReady(t, other)

	taken := strings.TrimPrefix(one, "http://")
	_, port, err := net.SplitHostPort(taken)
	require.NoError(t, err)
	sh.Fails(exitFailure, "another address with --http", "serve", "--data-dir", "b", "--http", taken)
	sh.Fails(exitFailure, "another address with --http", "serve", "--data-dir", "b", "--set", "admin.serverPort="+port)
}
