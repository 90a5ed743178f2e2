// Package certstest issues certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Authority signs certificates.
type Authority struct {
	File string // its own certificate

	t    testing.TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// New makes an authority that nobody trusts yet.
func New(t testing.TB) *Authority {
	a := &Authority{t: t, key: newKey(t), cert: template(rand.Text())}
	a.cert.IsCA, a.cert.BasicConstraintsValid, a.cert.KeyUsage = true, true, x509.KeyUsageCertSign
	a.File = a.write(a.sign(a.cert, a.key))
	return a
}

// Issue returns a file with a certificate for CN=name, followed by its key.
func (a *Authority) Issue(name string, changes ...func(*x509.Certificate)) string {
	cert, key := template(name), newKey(a.t)
	for _, change := range changes {
		change(cert)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(a.t, err)
	return a.write(append(a.sign(cert, key), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...))
}

// ForLoopback makes a certificate a server's, at 127.0.0.1.
func ForLoopback(cert *x509.Certificate) { cert.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)} }

// Read returns the text of the files, one after another.
func Read(t testing.TB, paths ...string) (text string) {
	for _, path := range paths {
		b, err := os.ReadFile(path)
		require.NoError(t, err)
		text += string(b)
	}
	return text
}

// Replace gives a file a new text in one step.
func Replace(t testing.TB, path, text string) {
	require.NoError(t, os.WriteFile(path+".new", []byte(text), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func (a *Authority) sign(cert *x509.Certificate, key *ecdsa.PrivateKey) []byte {
	der, err := x509.CreateCertificate(rand.Reader, cert, a.cert, key.Public(), a.key)
	require.NoError(a.t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func (a *Authority) write(text []byte) string {
	path := filepath.Join(a.t.TempDir(), "tls.pem")
	Replace(a.t, path, string(text))
	return path
}
