package main

import (
	"crypto/tls"
	"io"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/certs"
	"github.com/roost/roost/internal/certs/certstest"
	"github.com/roost/roost/internal/clitest"
	"github.com/roost/roost/znode"
)

// loggedURL returns the address of a server's next HTTP listener.
func loggedURL(p *clitest.Process) string {
	p.Stderr.Await(`msg="listening for HTTP" url=`)
	return p.Stderr.Await("\n")
}

func fetchURL(t *testing.T, config *tls.Config, url, token string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestAServerForCertificateHoldersOnly(t *testing.T) {
	sh, ca := serveShell(t).With("ROOST_LISTEN="), certstest.New(t)
	own, ann, root := ca.Issue("server", certstest.ForLoopback), ca.Issue("ann"), ca.Issue("root")
	p, addr := serveIn(sh, "--http", "127.0.0.1:0", "--https", "127.0.0.1:0",
		"--set", "secureClientPort=0", "--set", "secureClientPortAddress=127.0.0.1", "--set", "X509AuthenticationProvider.superUser=CN=root",
		"--set", "ssl.keyStore.location="+own, "--set", "ssl.trustStore.location="+ca.File)
	plainURL, secureURL := loggedURL(p), loggedURL(p)
	sh = sh.With("ROOST_SERVER=" + addr)

	sh.Fails(exitUnreachable, "certificate", "members", "list", "--secure")
	sh.Fails(exitUnreachable, "unknown authority", "backup", "copy", "--tls-ca", certstest.New(t).File)
	sh.Fails(exitUsage, "holds no private key", "ls", "/", "--tls-cert", ca.File)
	sh = sh.With("ROOST_TLS_CA="+ca.File, "ROOST_TLS_CERT="+ann)
	sh.OK("create", "/private", "x")
	sh.OK("acl", "set", "/private", "auth::cdrwa")
	require.Equal(t, "x509:CN=ann:cdrwa\n", sh.OK("acl", "get", "/private"))
	sh.Fails(exitDenied, "/private", "get", "/private", "--tls-cert", ca.Issue("bob"))
	sh.OK("register", "web", "h:443", "--tls", "--permanent")
	require.Contains(t, sh.OK("status"), "standalone")
	require.Contains(t, sh.OK("members", "list", "--tls-cert", root), "standalone")
	sh.Fails(exitDenied, "admin", "backup", "copy")
	require.Contains(t, sh.OK("backup", "copy", "--tls-cert", root), "saved copy")

	expect := func(want int, caFile, certFile, url string) {
		t.Helper()
		store, err := certs.Open(certs.Files{CA: caFile, Cert: certFile}, nil)
		require.NoError(t, err)
		status, body := fetchURL(t, store.Config(), url, "")
		require.Equal(t, want, status, body)
	}
	expect(http.StatusOK, ca.File, "", plainURL+"/readyz")
	expect(http.StatusUnauthorized, ca.File, "", plainURL+"/metrics")
	expect(0, ca.File, "", secureURL+"/metrics")
	p.Stderr.Await(`msg="closed an HTTPS connection"`)
	expect(http.StatusOK, ca.File, ann, secureURL+"/metrics")
	expect(http.StatusUnauthorized, ca.File, ann, secureURL+"/debug/pprof/heap")
	expect(http.StatusOK, ca.File, root, secureURL+"/debug/pprof/heap")

	renewed := certstest.New(t)
	certstest.Replace(t, own, certstest.Read(t, renewed.Issue("server", certstest.ForLoopback)))
	p.Stderr.Await("reloaded the TLS files")
	expect(http.StatusOK, renewed.File, ann, secureURL+"/metrics")
	require.Equal(t, "x", sh.OK("get", "/private", "--tls-ca", renewed.File))
}

func TestSecretsStayOutOfLogsWordsAndMetrics(t *testing.T) {
	sh, ca := serveShell(t), certstest.New(t)
	own, digest := ca.Issue("server", certstest.ForLoopback), znode.DigestID("super:hush-super")
	writeIn(sh, "digest", digest+"\n")
	writeIn(sh, "auth", "super:hush-super\r\n")
	writeIn(sh, "peers", "hush-peers-0123456789\n")
	writeIn(sh, "jaas", `Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="hush-ann" user_super="hush-old"; };`)
	p, addr := serveIn(sh, "--log-level", "debug", "--http", "127.0.0.1:0", "--jaas", "jaas", "--peer-secret-file", "peers",
		"--set", "4lw.commands.whitelist=*", "--set", "sessionRequireClientSASLAuth=true",
		"--set", "DigestAuthenticationProvider.superDigestFile=digest", "--set", "SASLAuthenticationProvider.superPassword=hush-new",
		"--set", "secureClientPort=0", "--set", "secureClientPortAddress=127.0.0.1", "--set", "ssl.clientAuth=none",
		"--set", "ssl.keyStore.location="+own, "--set", "ssl.keyStore.password=hush-store")
	url, token := loggedURL(p), strings.TrimSpace(certstest.Read(t, filepath.Join(sh.Dir, "roost-data", "admin-token")))
	sh = sh.With("ROOST_SERVER=" + addr)

	sh.OK("create", "/hush-node", "hush-data", "--auth-file", "auth")
	sh.Fails(exitUsage, "not both", "ls", "/", "--auth-file", "auth", "--auth", "a:b")
	sh.Fails(exitDenied, "", "ls", "/", "--auth", "super:hush-wrong")
	sh.Fails(exitDenied, "", "backup", "copy", "--admin-token-file", "peers")
	var shown []string
	for _, try := range []struct {
		want        int
		path, token string
	}{
		{401, "/metrics", ""}, {401, "/metrics", "hush-guess"}, {401, "/metrics", "ann:hush-guess"}, {200, "/metrics", "ann:hush-ann"}, {200, "/metrics", token},
		{401, "/debug/pprof/", "ann:hush-ann"}, {401, "/debug/pprof/profile", "ann:hush-ann"}, {401, "/debug/pprof/trace", ""},
		{200, "/debug/pprof/", "super:hush-super"}, {200, "/debug/pprof/goroutine?debug=1", token}, {404, "/debug/pprof/cmdline", token},
	} {
		status, body := fetchURL(t, nil, url+try.path, try.token)
		require.Equal(t, try.want, status, "%v: %s", try, body)
		shown = append(shown, body)
	}
	for _, word := range []string{"conf", "envi", "mntr", "stat", "cons", "dump", "dirs"} {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		_, err = io.WriteString(conn, word)
		require.NoError(t, err)
		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
		shown = append(shown, string(answer))
	}
	p.Stderr.Await("did not authenticate")

	all := strings.Join(shown, "") + p.Stderr.String()
	require.Regexp(t, `(?s)roost_nodes.*secureClientPort=\d.*go\.version`, all)
	_, key, _ := strings.Cut(certstest.Read(t, own), "PRIVATE KEY-----\n")
	for _, secret := range []string{"hush", token, strings.TrimPrefix(digest, "super:"), key[:64]} {
		require.NotContains(t, all, secret)
	}
}

func TestAHealthyServerIsQuietAndProfilesOnlyForAdmins(t *testing.T) {
	sh := serveShell(t)
	p, addr := serveIn(sh, "--http", "127.0.0.1:0")
	url := loggedURL(p)
	p.Stderr.Await("msg=serving\n")
	sh = sh.With("ROOST_SERVER=" + addr)
	sh.OK("create", "/n", "x")
	sh.Fails(exitNotFound, "/missing", "get", "/missing")
	sh.OK("status")
	status, body := fetchURL(t, nil, url+"/metrics", "")
	require.Equal(t, http.StatusOK, status)
	require.Contains(t, body, `roost_requests_total{op="create"} 1`)
	status, _ = fetchURL(t, nil, url+"/debug/pprof/heap", "")
	require.Equal(t, http.StatusUnauthorized, status)

	fetchURL(t, nil, "http://"+addr, "")
	require.Regexp(t, `level=WARN msg="closed a connection" client=127.0.0.1:\d+ reason="it began with \\"GET \\"`, p.Stderr.Line())
}

func TestADiskFaultComesWithWhatToDo(t *testing.T) {
	for cause, advice := range map[error]string{syscall.ENOSPC: "Make room", syscall.EIO: "disk is failing", syscall.EACCES: "must be able to write"} {
		require.ErrorContains(t, withNextStep(&fs.PathError{Op: "write", Path: "wal/1.seg", Err: cause}), advice)
	}
}
