package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/certs"
	"github.com/roost/roost/internal/certs/certstest"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// journal is a server's log.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) await(t *testing.T, pattern string) {
	t.Helper()
	want := regexp.MustCompile(pattern)
	require.Eventually(t, func() bool { return want.MatchString(j.String()) }, time.Minute, 5*time.Millisecond, "no %q in:\n%s", pattern, j)
}

func serveTLS(t *testing.T, ca *certstest.Authority, cfg Config) (*Server, *journal) {
	log := &journal{}
	cfg.SecureListen, cfg.Logger = "127.0.0.1:0", log.logger()
	if cfg.TLS == nil {
		cfg.TLS = &TLS{CertFile: ca.Issue("server", certstest.ForLoopback), CAFile: ca.File}
	}
	return serve(t, cfg), log
}

func dialTLS(t *testing.T, s *Server, caFile, certFile string) (*rawzk.Conn, error) {
	store, err := certs.Open(certs.Files{CA: caFile, Cert: certFile}, nil)
	require.NoError(t, err)
	socket, err := store.Dialer(admin.DialTCP, "")(t.Context(), s.SecureAddr())
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = socket.Close() })
	return rawzk.Handshake(socket, patient, time.Minute)
}

func connectTLS(t *testing.T, s *Server, caFile, certFile string) peer {
	t.Helper()
	c, err := dialTLS(t, s, caFile, certFile)
	return adopt(t, c, err)
}

func TestACertificatesSubjectIsItsX509Identity(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t)
	s, log := serveTLS(t, ca, Config{ClientAuth: WantCertificate, SuperSubject: "CN=root"})
	as := func(certFile string) *client.Client {
		c, err := client.Connect(t.Context(), client.Config{
			Servers: s.SecureAddr(), SessionTimeout: patientSession, TLS: &client.TLS{CAFile: ca.File, CertFile: certFile},
			ACL: []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeAuth}},
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = c.Close(t.Context()) })
		return c
	}
	ann, large := as(ca.Issue("ann")), []byte(strings.Repeat("many records ", 70_000))
	_, err := ann.Create(t.Context(), "/private", large, client.CreateOptions{})
	require.NoError(t, err)
	acl, _, err := ann.ACL(t.Context(), "/private")
	require.NoError(t, err)
	require.Equal(t, []znode.ACL{{Perms: znode.PermAll, Scheme: "x509", ID: "CN=ann"}}, acl)
	data, _, err := as(ca.Issue("root")).Get(t.Context(), "/private")
	require.NoError(t, err)
	require.Equal(t, large, data)

	for _, certFile := range []string{ca.Issue("bob"), ca.Issue("", certstest.ForLoopback), ""} {
		connectTLS(t, s, ca.File, certFile).refused(znode.ErrNoAuth, get("/private"))
	}
	connect(t, s.Addr()).refused(znode.ErrNoAuth, get("/private"))
	require.NotContains(t, log.String(), "WARN")

	addAuth := rawzk.Request{Op: wire.OpAuth, Body: wire.AppendString(wire.AppendString(wire.AppendInt(nil, 0), "x509"), "CN=ann")}
	bob := connectTLS(t, s, ca.File, ca.Issue("bob"))
	bob.must(addAuth)
	bob.refused(znode.ErrNoAuth, get("/private"))
	connectTLS(t, s, ca.File, "").refused(znode.ErrAuthFailed, addAuth)
}

func TestTheSecurePortSaysWhyItRefusedAClient(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t)
	s, log := serveTLS(t, ca, Config{RequireAuth: []string{"x509"}})
	probe, err := net.Dial("tcp", s.SecureAddr())
	require.NoError(t, err)
	require.NoError(t, probe.Close())
	connectTLS(t, s, ca.File, ca.Issue("ann")).must(get("/"))
	require.NotContains(t, log.String(), "WARN")

	for reason, certFile := range map[string]string{
		"didn't provide a certificate": "",
		"unknown authority":            certstest.New(t).Issue("ann"),
		"incompatible key usage":       ca.Issue("ann", func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }),
		"subject is longer than 1024":  ca.Issue(strings.Repeat("n", 1025)),
	} {
		_, err := dialTLS(t, s, ca.File, certFile)
		require.Error(t, err, reason)
		log.await(t, `closed a connection.*`+reason)
	}
	require.Empty(t, sayWord(t, s.SecureAddr(), "ruok"))
	log.await(t, "it does not speak TLS")
	_, err = tls.Dial("tcp", s.Addr(), nil)
	require.Error(t, err)
	log.await(t, "this is not the secure port")
	connect(t, s.Addr()).refused(znode.ErrAuthRequired, get("/"))
}

func TestAClientChecksTheServersNameAndAuthority(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t)
	named := ca.Issue("server", func(c *x509.Certificate) { c.DNSNames = []string{"zk.test"} })
	s, _ := serveTLS(t, ca, Config{TLS: &TLS{CertFile: named}, ClientAuth: NoCertificate})
	try := func(settings client.TLS) error {
		c, err := client.Connect(t.Context(), client.Config{Servers: s.SecureAddr(), SessionTimeout: patientSession, FailFast: true, TLS: &settings})
		if err != nil {
			return err
		}
		return c.Close(t.Context())
	}
	require.NoError(t, try(client.TLS{CAFile: ca.File, ServerName: "zk.test"}))
	require.ErrorContains(t, try(client.TLS{CAFile: ca.File}), "127.0.0.1 because it doesn't contain any IP SANs")
	require.ErrorContains(t, try(client.TLS{CAFile: certstest.New(t).File, ServerName: "zk.test"}), "unknown authority")
	require.ErrorIs(t, try(client.TLS{CAFile: ca.File + ".missing"}), client.ErrInvalidConfig)
}

func TestCertificatesAndAuthoritiesAreReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	old, renewed := certstest.New(t), certstest.New(t)
	files := &TLS{CertFile: old.Issue("server", certstest.ForLoopback), CAFile: certstest.New(t).File}
	certstest.Replace(t, files.CAFile, certstest.Read(t, old.File))
	s, log := serveTLS(t, old, Config{TLS: files})
	early := connectTLS(t, s, old.File, old.Issue("ann"))

	certstest.Replace(t, files.CertFile, "half a file")
	log.await(t, "ERROR.*keeping the old TLS files.*holds no PEM certificate") // with no connection to prompt it
	connectTLS(t, s, old.File, old.Issue("ann"))

	certstest.Replace(t, files.CAFile, certstest.Read(t, renewed.File))
	certstest.Replace(t, files.CertFile, certstest.Read(t, renewed.Issue("server", certstest.ForLoopback)))
	log.await(t, "reloaded the TLS files")
	connectTLS(t, s, renewed.File, renewed.Issue("ann"))
	_, err := dialTLS(t, s, renewed.File, old.Issue("ann"))
	require.Error(t, err)
	early.must(get("/"))
}

func TestOnlyTheSecurePortIsOpenIfOnlyItIsNamed(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t)
	cfg := Config{DataDir: t.TempDir(), SecureListen: "127.0.0.1:0", TLS: &TLS{CertFile: ca.Issue("server", certstest.ForLoopback)}}
	_, err := Start(cfg)
	require.ErrorContains(t, err, "ssl.trustStore.location")
	cfg.TLS.CAFile = ca.File
	s, err := Start(cfg)
	require.NoError(t, err)
	defer s.Close()
	require.Nil(t, s.listener.plain)
	require.Equal(t, s.SecureAddr(), s.Addr())
}

// pairTLS starts two members with no secret, whose certificates and authorities are in the files.
func pairTLS(t *testing.T, cfg Config, files ...TLS) (servers [2]*Server, logs [2]*journal) {
	ports, err := launch.ReservePorts(2)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	cfg.Members = []string{fmt.Sprintf("server.1=127.0.0.1:%d", ports.First), fmt.Sprintf("server.2=127.0.0.1:%d", ports.First+1)}
	for i := range servers {
		logs[i] = &journal{}
		cfg.ID, cfg.PeerTLS, cfg.Logger = uint32(i+1), &files[i], logs[i].logger()
		servers[i] = serve(t, cfg)
	}
	return servers, logs
}

func TestMembersNeedCertificatesForTheirOwnHosts(t *testing.T) {
	t.Parallel()
	ca := certstest.New(t)
	good := TLS{CertFile: ca.Issue("one", certstest.ForLoopback), CAFile: ca.File}
	misnamed := TLS{CertFile: ca.Issue("some client"), CAFile: ca.File}
	servers, logs := pairTLS(t, Config{}, good, misnamed)
	logs[0].await(t, "refused a peer.*its certificate names neither")
	logs[0].await(t, "cannot reach server.2.*IP SANs")
	require.False(t, servers[0].hasQuorum())

	certstest.Replace(t, misnamed.CertFile, certstest.Read(t, ca.Issue("two", certstest.ForLoopback)))
	logs[0].await(t, "leading|following")
}

func TestMembersTakeUpANewAuthorityAndAnyNameIfAsked(t *testing.T) {
	t.Parallel()
	first, second := certstest.New(t), certstest.New(t)
	both := certstest.New(t).File
	certstest.Replace(t, both, certstest.Read(t, first.File, second.File))
	servers, logs := pairTLS(t, Config{AnyPeerName: true},
		TLS{CertFile: first.Issue("one"), CAFile: first.File}, TLS{CertFile: second.Issue("two"), CAFile: both})
	logs[0].await(t, "cannot reach server.2.*unknown authority")
	logs[0].await(t, "refused a peer")
	require.False(t, servers[0].hasQuorum())

	certstest.Replace(t, first.File, certstest.Read(t, both))
	logs[0].await(t, "leading|following")
}
