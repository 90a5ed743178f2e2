package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/roost/roost/internal/textfile"
)

// texts are the contents of Files.
type texts struct{ cert, key, ca string }

// material is what a set of texts means.
type material struct {
	texts   texts
	own     []tls.Certificate // one or none
	trusted *x509.CertPool    // nil for the system's
}

func (f Files) read() (t texts, err error) {
	if f.Key != "" && f.Cert == "" {
		return t, fmt.Errorf("the private key %s needs its certificate too", f.Key)
	}
	read := func(path string) (text string) {
		if path != "" && err == nil {
			text, err = readPEM(path)
		}
		return text
	}
	t = texts{read(f.Cert), read(cmp.Or(f.Key, f.Cert)), read(f.CA)}
	return t, err
}

func readPEM(path string) (string, error) {
	text, err := textfile.Read(path)
	if format := binaryFormat(path, err); format != "" {
		return "", NotPEM(path, format)
	} else if err != nil {
		return "", err
	}
	var trimmed strings.Builder // of the indentation that a YAML block leaves behind
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	return trimmed.String(), nil
}

// binaryFormat names the format of a file that could not be read as text, if it
// is one that Java users have.
func binaryFormat(path string, readErr error) string {
	if readErr == nil {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 8)) // what could not be read matches nothing
	switch start := string(head); {
	case strings.HasPrefix(start, "\xfe\xed\xfe\xed"):
		return "JKS"
	case strings.HasPrefix(start, "\x30") && strings.Contains(start, "\x02\x01\x03"): // a sequence, of version 3
		return "PKCS12"
	case strings.HasPrefix(start, "\x30\x82"):
		return "DER"
	}
	return ""
}

// NotPEM says how to convert a file in another format, such as JKS or PKCS12.
func NotPEM(path, format string) error {
	var how string
	switch format {
	case "DER":
		how = "openssl x509 -inform DER -in " + path + " -out store.pem"
	case "PKCS12":
		how = "openssl pkcs12 -in " + path + " -nodes -out store.pem"
	default:
		how = "keytool -importkeystore -srckeystore " + path + " -srcstoretype " + format +
			" -destkeystore store.p12 -deststoretype PKCS12 && openssl pkcs12 -in store.p12 -nodes -out store.pem"
	}
	return fmt.Errorf("%s is in the %s format, and roost reads only PEM. Convert it with: %s", path, format, how)
}

func (f Files) parse(t texts) (*material, error) {
	m := &material{texts: t}
	if f.Cert != "" {
		own, err := f.parseOwn(t)
		if err != nil {
			return nil, err
		}
		m.own = []tls.Certificate{own}
	}
	if f.CA != "" {
		authorities, err := parseCertificates(f.CA, t.ca)
		if err != nil {
			return nil, err
		}
		m.trusted = x509.NewCertPool()
		for _, cert := range authorities {
			m.trusted.AddCert(cert)
		}
	}
	return m, nil
}

func (f Files) parseOwn(t texts) (own tls.Certificate, err error) {
	chain, err := parseCertificates(f.Cert, t.cert)
	switch keyPath := cmp.Or(f.Key, f.Cert); {
	case err != nil:
	case time.Now().After(chain[0].NotAfter):
		err = fmt.Errorf("the certificate in %s expired at %s", f.Cert, chain[0].NotAfter.Format(time.RFC3339))
	case strings.Contains(t.key, "ENCRYPTED PRIVATE KEY") || strings.Contains(t.key, "4,ENCRYPTED"):
		err = fmt.Errorf("the private key in %s is encrypted. Decrypt it into a file that only roost can read: openssl pkey -in %[1]s -out key.pem", keyPath)
	case !strings.Contains(t.key, "PRIVATE KEY-----"):
		err = fmt.Errorf("%s holds no private key: append the key to it, or name the key's own file", keyPath)
	default:
		if own, err = tls.X509KeyPair([]byte(t.cert), []byte(t.key)); err != nil {
			return own, fmt.Errorf("the first certificate in %s and the key in %s: %w", f.Cert, keyPath, err)
		}
		own.Leaf = chain[0]
	}
	return own, err
}

// parseCertificates refuses what the standard library would skip, as a file that
// is only half written must not replace a whole one.
func parseCertificates(path, text string) (found []*x509.Certificate, err error) {
	blocks := 0
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if blocks++; block.Type == "CERTIFICATE" {
			cert, parseErr := x509.ParseCertificate(block.Bytes)
			found, err = append(found, cert), errors.Join(err, parseErr)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case blocks != strings.Count(text, "-----BEGIN"):
		return nil, fmt.Errorf("%s has a PEM block that is cut short or damaged", path)
	case len(found) == 0:
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return found, nil
}
