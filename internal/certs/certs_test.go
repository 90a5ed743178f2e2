package certs

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/certs/certstest"
)

func fileOf(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	certstest.Replace(t, path, text)
	return path
}

func split(t *testing.T, path string) (cert, key string) {
	text := certstest.Read(t, path)
	at := strings.Index(text, "-----BEGIN PRIVATE")
	return text[:at], text[at:]
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	ca := certstest.New(t)
	cert, key := split(t, ca.Issue("one"))
	for name, files := range map[string]Files{
		"apart":     {Cert: fileOf(t, cert), Key: fileOf(t, key)},
		"key first": {Cert: fileOf(t, key+cert)},
		"Notepad":   {Cert: fileOf(t, "\ufeff"+strings.ReplaceAll(cert+key, "\n", "\r\n"))},
		"indented":  {Cert: fileOf(t, "  "+strings.ReplaceAll(cert+key, "\n", " \n  "))},
		"converted": {Cert: fileOf(t, "Bag Attributes\n  friendlyName: one\n"+cert+"Key Attributes: <No Attributes>\n"+key)},
	} {
		store, err := Open(files, nil)
		require.NoError(t, err, name)
		require.Equal(t, "CN=one", Subject(store.Config().Certificates[0].Leaf), name)
	}
}

func TestAnUnusableFileIsNamedWithWhatToDo(t *testing.T) {
	ca := certstest.New(t)
	cert, key := split(t, ca.Issue("one"))
	_, otherKey := split(t, ca.Issue("two"))
	for message, files := range map[string]Files{
		"in the JKS format.*keytool -importkeystore": {Cert: fileOf(t, "\xfe\xed\xfe\xed\x00\x00\x00\x02")},
		"in the PKCS12 format.*openssl pkcs12":       {CA: fileOf(t, "\x30\x82\x0a\x00\x02\x01\x03\x30")},
		"in the DER format.*openssl x509":            {CA: fileOf(t, "\x30\x82\x03\x00\x30\x82\x02\x00")},
		"is encrypted.*openssl pkey":                 {Cert: fileOf(t, cert+strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE"))},
		"holds no private key":                       {Cert: fileOf(t, cert)},
		"holds no PEM certificate":                   {CA: fileOf(t, key)},
		"needs its certificate":                      {Key: fileOf(t, key)},
		"does not match":                             {Cert: fileOf(t, cert+otherKey)},
		"cut short":                                  {CA: fileOf(t, cert+cert[:100])},
		"expired at":                                 {Cert: ca.Issue("old", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })},
	} {
		_, err := Open(files, nil)
		require.Error(t, err, message)
		require.Regexp(t, message, err.Error())
		require.Contains(t, err.Error(), files.Cert+files.Key+files.CA)
		require.NotContains(t, err.Error(), strings.Split(key, "\n")[1])
	}
}

func TestABadNewFileKeepsTheOldOneAndIsLoggedOnce(t *testing.T) {
	ca := certstest.New(t)
	path := ca.Issue("old")
	var log strings.Builder
	store, err := Open(Files{Cert: path}, slog.New(slog.NewTextHandler(&log, nil)))
	require.NoError(t, err)
	inUse := func() string {
		store.checked = time.Time{}
		return Subject(store.Config().Certificates[0].Leaf)
	}
	require.Equal(t, "CN=old", inUse())
	require.Empty(t, log.String())

	renewed := certstest.Read(t, ca.Issue("new"))
	early := certstest.Read(t, ca.Issue("early", func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }))
	for i, text := range []string{"", renewed[:len(renewed)-60], early} {
		certstest.Replace(t, path, text)
		require.Equal(t, []string{"CN=old", "CN=old"}, []string{inUse(), inUse()})
		require.Equal(t, i+1, strings.Count(log.String(), "keeping the old"), log.String())
	}
	require.NoError(t, os.Remove(path))
	require.Equal(t, "CN=old", inUse())

	certstest.Replace(t, path, renewed)
	require.Equal(t, "CN=new", inUse())
	require.Contains(t, log.String(), "reloaded")
}

// interop/ compares more of these with a running ZooKeeper.
func TestSubjectsAreSpelledAsJavaSpellsThem(t *testing.T) {
	cn, o, dc := asn1.ObjectIdentifier{2, 5, 4, 3}, asn1.ObjectIdentifier{2, 5, 4, 10}, asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}
	for want, name := range map[string]pkix.RDNSequence{
		"":                             {},
		"O=b,CN=a":                     {{{Type: cn, Value: "a"}}, {{Type: o, Value: "b"}}},
		"CN=a+O=b,DC=org":              {{{Type: dc, Value: "org"}}, {{Type: cn, Value: "a"}, {Type: o, Value: "b"}}},
		`CN=a\,O\=b`:                   {{{Type: cn, Value: "a,O=b"}}},
		`CN=\ \ \#é \00\"\\\;\ \ ,O=b`: {{{Type: o, Value: "b"}}, {{Type: cn, Value: "  #é \x00\"\\;  "}}},
		"2.5.4.5=#130137":              {{{Type: asn1.ObjectIdentifier{2, 5, 4, 5}, Value: "7"}}},
	} {
		raw, err := asn1.Marshal(name)
		require.NoError(t, err)
		require.Equal(t, want, Subject(&x509.Certificate{RawSubject: raw}))
	}
}

func FuzzParse(f *testing.F) {
	ca := certstest.New(f)
	f.Add(certstest.Read(f, ca.Issue("one")))
	f.Add("\x30\x0c\x31\x0a\x30\x08\x06\x03\x55\x04\x03\x13\x01a")
	f.Fuzz(func(t *testing.T, text string) {
		Subject(&x509.Certificate{RawSubject: []byte(text)})
		if m, err := (Files{Cert: "cert", CA: "ca"}).parse(texts{text, text, text}); err == nil {
			require.NotNil(t, m.own[0].Leaf)
			require.NotNil(t, m.trusted)
		}
	})
}
