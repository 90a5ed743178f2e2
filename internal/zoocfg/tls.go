package zoocfg

import (
	"cmp"
	"crypto/tls"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/roost/roost/internal/certs"
	"github.com/roost/roost/server"
)

const (
	clientPrefix = "ssl."
	peerPrefix   = "ssl.quorum."
)

// clientTLS reads the ssl.* keys if a secure port or HTTPS has a use for them.
// Otherwise they have no effect, as in ZooKeeper.
func (l *loader) clientTLS(https bool) {
	host := strings.Trim(l.text("secureClientPortAddress"), "[]")
	if port, ok := l.number("secureClientPort", 0, math.MaxUint16); ok {
		l.cfg.SecureListen = net.JoinHostPort(cmp.Or(host, "0.0.0.0"), strconv.Itoa(port))
	} else if host != "" {
		l.fail(l.entries["secureClientPortAddress"], "it needs a secureClientPort too")
	}
	l.cfg.SuperSubject = l.text("X509AuthenticationProvider.superUser")
	if l.cfg.SecureListen == "" && !https {
		return
	}
	l.cfg.TLS = l.tlsFiles(clientPrefix)
	switch value := l.text("ssl.clientAuth"); strings.ToLower(value) {
	case "", "need":
	case "want":
		l.cfg.ClientAuth = server.WantCertificate
	case "none":
		l.cfg.ClientAuth = server.NoCertificate
	default:
		l.fail(l.entries["ssl.clientAuth"], "%q is none of need, want and none", value)
	}
	if provider := l.text("ssl.authProvider"); provider != "" && provider != "x509" {
		l.fail(l.entries["ssl.authProvider"], "roost has only x509")
	}
	l.boolean("ssl.hostnameVerification", true) // it concerns only the dialling end
	if l.boolean("ssl.clientHostnameVerification", false) {
		l.fail(l.entries["ssl.clientHostnameVerification"], "roost does not compare a client's certificate with its address, and ignoring this key would weaken security")
	}
	l.refuseUnknown(clientPrefix)
}

func (l *loader) peerTLS() {
	if !l.boolean("sslQuorum", false) {
		return
	}
	l.cfg.PeerTLS = l.tlsFiles(peerPrefix)
	l.cfg.AnyPeerName = !l.boolean(peerPrefix+"hostnameVerification", true)
	if !l.cfg.AnyPeerName && l.has(peerPrefix+"clientHostnameVerification") && !l.boolean(peerPrefix+"clientHostnameVerification", true) {
		l.log.Warn("members' names are checked at both ends of a link, unless ssl.quorum.hostnameVerification=false")
	}
	if value := l.text(peerPrefix + "clientAuth"); value != "" && !strings.EqualFold(value, "need") {
		l.fail(l.entries[peerPrefix+"clientAuth"], "members always present certificates: remove this key")
	}
	l.refuseUnknown(peerPrefix)
}

func (l *loader) tlsFiles(prefix string) *server.TLS {
	files := &server.TLS{CertFile: l.store(prefix + "keyStore"), CAFile: l.store(prefix + "trustStore")}
	files.KeyFile = l.path(prefix+"keyStore.keyLocation", "")
	if !l.has(prefix + "keyStore.location") {
		l.failf("TLS needs %skeyStore.location: a PEM file with this server's certificate and private key", prefix)
	}
	l.versions(prefix, files)
	l.cipherSuites(prefix, files)
	for _, key := range []string{"crl", "ocsp"} {
		if l.boolean(prefix+key, false) {
			l.fail(l.entries[prefix+key], "roost does not check for revocation, and ignoring this key would weaken security")
		}
	}
	return files
}

func (l *loader) store(name string) (path string) {
	path = l.path(name+".location", "")
	if format := strings.ToUpper(l.text(name + ".type")); format != "" && format != "PEM" && path != "" {
		l.fail(l.entries[name+".type"], "%w", certs.NotPEM(path, format))
	}
	return path
}

// versions finds the oldest that is allowed. As in ZooKeeper, protocol stands in
// for a missing list.
func (l *loader) versions(prefix string, files *server.TLS) {
	key := prefix + "enabledProtocols"
	allowed, protocol := l.list(key), l.list(prefix+"protocol")
	if len(allowed) == 0 {
		key, allowed = prefix+"protocol", protocol
	}
	switch {
	case len(allowed) == 0, slices.Contains(allowed, "TLSv1.2"), slices.Contains(allowed, "TLS"):
	case slices.Contains(allowed, "TLSv1.3"):
		files.MinVersion = tls.VersionTLS13
	default:
		l.fail(l.entries[key], "roost speaks only TLSv1.2 and TLSv1.3")
	}
}

func (l *loader) cipherSuites(prefix string, files *server.TLS) {
	key := prefix + "ciphersuites"
	allowed, known := l.list(key), false
	for _, suite := range tls.CipherSuites() {
		if slices.Contains(allowed, suite.Name) {
			if known = true; slices.Contains(suite.SupportedVersions, tls.VersionTLS12) {
				files.CipherSuites = append(files.CipherSuites, suite.ID)
			}
		}
	}
	switch {
	case len(allowed) > 0 && !known:
		l.fail(l.entries[key], "roost has none of these: add one such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, or remove the key")
	case known && files.CipherSuites == nil:
		files.MinVersion = tls.VersionTLS13
	}
}

// harmlessTLSKeys may be ignored. A password is, since the file says whether it is encrypted.
var harmlessTLSKeys = []string{
	"keyStore.password", "keyStore.passwordPath", "trustStore.password", "trustStore.passwordPath",
	"handshakeDetectionTimeoutMillis", "sslProvider", "clientHostnameVerification", "allowReverseDnsLookup",
}

// refuseUnknown catches the keys that may be a protection, or a slip in typing one.
func (l *loader) refuseUnknown(prefix string) {
	for _, e := range l.withPrefix(prefix) {
		name := strings.TrimPrefix(e.key, prefix)
		if !e.used && e.value != "" && !strings.HasPrefix(name, "quorum.") && !slices.Contains(harmlessTLSKeys, name) {
			e.used = true
			l.fail(e, "roost does not know this key, and ignoring it might weaken security")
		}
	}
}
