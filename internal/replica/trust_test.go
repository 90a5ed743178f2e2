package replica_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/replica"
)

func noSecret(cfg *replica.Config) { cfg.Secret = nil }

func TestLoopbackPeersShareAPrivateGeneratedSecret(t *testing.T) {
	for _, name := range []string{"XDG_CONFIG_HOME", "HOME", "AppData"} {
		t.Setenv(name, t.TempDir())
	}
	dir, err := os.UserConfigDir()
	require.NoError(t, err)
	path := filepath.Join(dir, "roost", "peer.secret")

	start(t, replica.Config{Dir: t.TempDir()}).write("a")
	require.NoFileExists(t, path, "a standalone server needs none")

	launch(t, 2, noSecret).servers[1].write("a")
	info, err := os.Stat(path)
	require.NoError(t, err)
	if runtime.GOOS != "windows" {
		require.EqualValues(t, 0o600, info.Mode().Perm())
		require.NoError(t, os.Chmod(path, 0o644))
		require.ErrorContains(t, refusal(t, plan(t, 2, noSecret).configs[0]), "other users can read")
	}
}

func TestPeersBeyondLoopbackNeedASecret(t *testing.T) {
	t.Parallel()
	// The ensemble's dialler refuses addresses that are not its own, so nothing is ever sent there.
	e := plan(t, 2, noSecret)
	far := slices.Clone(e.members)
	far[1].PeerAddr = "192.0.2.1:2888"

	cfg := e.configs[0]
	cfg.ListenOnAllIPs = true
	require.ErrorContains(t, refusal(t, cfg), "--peer-secret-file")
	cfg.ListenOnAllIPs, cfg.Members = false, far
	require.ErrorContains(t, refusal(t, cfg), "--peer-secret-file")

	var secret []byte
	cfg.Members, cfg.LoadSecret = nil, func() ([]byte, error) { return secret, nil }
	s := start(t, cfg)
	s.ready()
	require.ErrorContains(t, s.Reconfigure(t.Context(), far, 1), "--peer-secret-file")
	secret = []byte("provided since")
	require.NoError(t, s.Reconfigure(t.Context(), far, 1))
}

// shutOut starts server 1 beside a cluster that server 0 has founded, and expects the two not to talk.
func shutOut(t *testing.T, e *ensemble, reason string) {
	log := listenTo(&e.configs[0])
	e.members[1].Observer = true
	e.start(0).write("private")
	outsider := e.start(1)
	log.says(t, reason)
	require.NotContains(t, outsider.lines(), "private")
	require.False(t, e.servers[0].Status().Peers[0].Connected)
}

func TestPeerWithAnotherSecretIsRefused(t *testing.T) {
	t.Parallel()
	e := plan(t, 2)
	e.configs[1].Secret = []byte("another")
	shutOut(t, e, "do not share a peer secret")
}

func TestPeerOfAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	e := plan(t, 2)
	e.configs[1].Members = nil
	s := e.start(1)
	s.ready()
	require.NoError(t, s.Reconfigure(t.Context(), e.members, 1))
	e.stop(1)
	shutOut(t, e, "another cluster")
}

// selfSigned returns a configuration whose one certificate is also its only authority.
func selfSigned(t *testing.T) *tls.Config {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(cert)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, RootCAs: pool}
}

func always(config *tls.Config) func() *tls.Config { return func() *tls.Config { return config } }

func TestMutualTLSReplacesTheSecret(t *testing.T) {
	t.Parallel()
	config := selfSigned(t)
	e := launch(t, 3, noSecret, smallLog, func(cfg *replica.Config) { cfg.PeerTLS = always(config) })
	want := numbered("a-record-of-some-length-", 2000)
	e.servers[1].write(want...)
	e.allHave(want...)

	e.stop(2)
	e.configs[2].PeerTLS = always(&tls.Config{Certificates: config.Certificates})
	require.ErrorContains(t, refusal(t, e.configs[2]), "certificate authority")
}

func TestPeerWithAnUntrustedCertificateIsRefused(t *testing.T) {
	t.Parallel()
	e := plan(t, 2, noSecret)
	trusted, stranger := selfSigned(t), selfSigned(t)
	stranger.RootCAs = trusted.RootCAs
	e.configs[0].PeerTLS, e.configs[1].PeerTLS = always(trusted), always(stranger)
	shutOut(t, e, "refused a peer")
}

func TestMemberCanListenElsewhereThanItIsDialled(t *testing.T) {
	t.Parallel()
	e := plan(t, 2)
	behind := freeAddr(t)
	e.configs[0].PeerListen = behind
	e.configs[0].DialPeer = func(context.Context, string) (net.Conn, error) { return nil, net.ErrClosed }
	e.configs[1].DialPeer = func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", behind)
	}
	e.start(0)
	e.start(1).write("a")
}
