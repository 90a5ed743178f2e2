package zoocfg

import (
	"crypto/tls"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/server"
)

const securePort = "dataDir=d\nsecureClientPort=2281\nssl.keyStore.location=k.pem\nssl.trustStore.location=t.pem\n"

func TestZooKeepersTLSKeysTakeEffect(t *testing.T) {
	cfg, log := mustLoad(t, Sources{}, files{"zoo.cfg": securePort + `
ssl.keyStore.type=pem
ssl.keyStore.keyLocation=k.key
ssl.keyStore.password=hunter2
ssl.clientAuth=WANT
ssl.ciphersuites=TLS_DHE_RSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
X509AuthenticationProvider.superUser=CN=root,O=Example Ltd
authProvider.x509=org.apache.zookeeper.server.auth.X509AuthenticationProvider
sslQuorum=true
ssl.quorum.keyStore.location=qk.pem
ssl.quorum.trustStore.location=qt.pem
ssl.quorum.protocol=TLSv1.3
ssl.quorum.hostnameVerification=false
`})
	require.Equal(t, []string{"", "0.0.0.0:2281", "CN=root,O=Example Ltd"}, []string{cfg.Listen, cfg.SecureListen, cfg.SuperSubject})
	require.Equal(t, &server.TLS{CertFile: "k.pem", KeyFile: "k.key", CAFile: "t.pem", CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}}, cfg.TLS)
	require.Equal(t, &server.TLS{CertFile: "qk.pem", CAFile: "qt.pem", MinVersion: tls.VersionTLS13}, cfg.PeerTLS)
	require.Equal(t, server.WantCertificate, cfg.ClientAuth)
	require.True(t, cfg.AnyPeerName && cfg.X509ACLs)
	require.Equal(t, []string{"ssl.keyStore.password"}, ignoredKeys(log))
	require.NotContains(t, log, "hunter2")

	cfg, log = mustLoad(t, Sources{Set: []string{"ssl.keyStore.location=k.pem"}}, nil)
	require.Nil(t, cfg.TLS)
	require.Contains(t, log, "clients are not served over TLS")
}

func TestATLSKeyThatCannotBeHonouredIsRefusedByName(t *testing.T) {
	for line, message := range map[string]string{
		"ssl.keyStore.type=JKS":               "keytool -importkeystore -srckeystore k.pem -srcstoretype JKS",
		"ssl.trustStore.type=PKCS12":          "openssl pkcs12 -in t.pem",
		"ssl.clientAuth=yes":                  "none of need, want and none",
		"ssl.crl=true":                        "revocation",
		"ssl.ocsp=true":                       "revocation",
		"ssl.authProvider=ldap":               "only x509",
		"ssl.clientHostnameVerification=true": "weaken security",
		"ssl.enabledProtocols=TLSv1.1":        "only TLSv1.2 and TLSv1.3",
		"ssl.ciphersuites=TLS_NULL":           "none of these",
		"ssl.keystore.password=hunter2":       "does not know this key",
		"ssl.context.supplier.class=a.B":      "does not know this key",
		"sslquorum=true":                      "write sslQuorum",
		"sslQuorum=yes":                       "neither true nor false",
		"admin.needClientAuth=true":           "admin.forceHttps=true",
	} {
		key, _, _ := strings.Cut(line, "=")
		_, _, err := load(t, Sources{}, files{"zoo.cfg": securePort + line})
		require.ErrorContains(t, err, "zoo.cfg: "+key+": ")
		require.ErrorContains(t, err, message)
		require.NotContains(t, err.Error(), "hunter2")
	}
	for line, message := range map[string]string{
		"secureClientPort=2281": "needs ssl.keyStore.location", "secureclientport=2281": "write secureClientPort",
		"secureClientPortAddress=zk1": "needs a secureClientPort", "admin.forceHttps=true": "needs ssl.keyStore.location",
		"sslQuorum=true": "needs ssl.quorum.keyStore.location",
	} {
		_, _, err := load(t, Sources{Set: []string{line}}, nil)
		require.ErrorContains(t, err, message)
	}
}

func TestForceHTTPSLeavesNoPlainListener(t *testing.T) {
	settings, err := Load(Sources{HTTP: []string{":1"}, HTTPS: []string{":2"}, Set: []string{
		"admin.forceHttps=true", "admin.needClientAuth=true", "ssl.keyStore.location=k.pem",
	}}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	require.Equal(t, []string{":1", ":2"}, settings.HTTP.Secure)
	require.Empty(t, settings.HTTP.Listen)
}

func TestTheSuperDigestCanBeInAFile(t *testing.T) {
	from := Sources{Set: []string{"DigestAuthenticationProvider.superDigestFile=digest"}}
	cfg, _ := mustLoad(t, from, files{"digest": "\ufeff " + superDigest + " \r\n\r\n"})
	require.Equal(t, superDigest, cfg.SuperDigest)
	for _, text := range []string{"", "super:hunter2", superDigest + "\nhunter2"} {
		_, _, err := load(t, from, files{"digest": text})
		require.ErrorContains(t, err, "superDigestFile: ")
		require.NotContains(t, err.Error(), "hunter2")
	}
}
