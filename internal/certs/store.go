// Package certs turns PEM files into TLS settings, and follows the files as they
// are replaced. Connections that are already open are never disturbed.
package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// RecheckInterval is the least time between two looks at the files.
const RecheckInterval = time.Second

// Files names PEM files. Any may be empty.
type Files struct {
	Cert string // a certificate, then any intermediates
	Key  string // its private key; if empty, that is in Cert
	CA   string // the authorities to trust; if empty, the system's
}

// Store holds the last good contents of Files. It is safe for concurrent use.
type Store struct {
	files   Files
	log     *slog.Logger
	current atomic.Pointer[material]

	mu        sync.Mutex // held while the files are read
	checked   time.Time
	complaint string // the last one logged, so that a bad file costs one line
}

// Open reads the files. log is told of each later change, good or bad.
func Open(files Files, log *slog.Logger) (*Store, error) {
	texts, err := files.read()
	if err != nil {
		return nil, err
	}
	m, err := files.parse(texts)
	if err != nil {
		return nil, err
	}
	s := &Store{files: files, log: log, checked: time.Now()}
	s.current.Store(m)
	return s, nil
}

// Config returns new settings for one connection, in either direction.
func (s *Store) Config() *tls.Config {
	s.Refresh()
	m := s.current.Load()
	config := &tls.Config{
		Certificates: m.own, RootCAs: m.trusted, ClientCAs: m.trusted, MinVersion: tls.VersionTLS12,
		SessionTicketsDisabled: true, // a ticket would outlive the authority that vouched for its holder
	}
	if len(m.own) > 0 {
		// Go would hold back a certificate of another authority, and the server would then only say that there was none.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.own[0], nil }
	}
	return config
}

// Expiry returns when the certificate in use expires. The Store must have one.
func (s *Store) Expiry() time.Time { return s.current.Load().own[0].Leaf.NotAfter }

// Refresh takes up changed files, unless it has just looked. Config calls it; a
// server also does between connections, so that a bad file is reported at once.
func (s *Store) Refresh() {
	if !s.mu.TryLock() { // a slow disk must not hold up every handshake
		return
	}
	defer s.mu.Unlock()
	if time.Since(s.checked) < RecheckInterval {
		return
	}
	s.checked = time.Now()
	switch err := s.reload(); {
	case err == nil:
		s.complaint = ""
	case err.Error() != s.complaint:
		s.complaint = err.Error()
		s.log.Error("keeping the old TLS files, because the new ones are unusable", "error", err)
	}
}

func (s *Store) reload() error {
	texts, err := s.files.read()
	if err != nil || texts == s.current.Load().texts {
		return err
	}
	m, err := s.files.parse(texts)
	if err != nil {
		return err
	}
	if len(m.own) > 0 && time.Now().Before(m.own[0].Leaf.NotBefore) {
		return fmt.Errorf("the certificate in %s is not valid until %s", s.files.Cert, m.own[0].Leaf.NotBefore.Format(time.RFC3339))
	}
	s.current.Store(m)
	s.log.Info("reloaded the TLS files", "certificate", s.files.Cert, "authorities", s.files.CA)
	return nil
}

// Dial opens a connection to "HOST:PORT".
type Dial = func(ctx context.Context, address string) (net.Conn, error)

// Dialer puts TLS on top of dial. A server's certificate must have the given
// name, or if that is empty, the host that was dialled.
func (s *Store) Dialer(dial Dial, name string) Dial {
	return func(ctx context.Context, address string) (net.Conn, error) {
		socket, err := dial(ctx, address)
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(address) // it has just been dialled
		return s.secure(ctx, socket, cmp.Or(name, host))
	}
}

func (s *Store) secure(ctx context.Context, socket net.Conn, name string) (net.Conn, error) {
	config := s.Config()
	config.ServerName = name
	conn := Conn{tls.Client(socket, config)}
	if err := conn.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, fmt.Errorf("the TLS handshake failed: %s", explain(err))
	}
	return conn, nil
}

func explain(err error) string {
	if errors.Is(err, io.EOF) {
		return "the server hung up: is this its secure port?"
	}
	return err.Error()
}

// TrustAnyName has config check who signed the other end's certificate, but not
// which host it names.
func TrustAnyName(config *tls.Config) {
	roots := config.RootCAs
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.VerifiedChains) > 0 { // a caller's, which InsecureSkipVerify does not cover
			return nil
		}
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}

// Conn is a TLS connection that closes promptly.
type Conn struct{ *tls.Conn }

// Close says goodbye only if the other end is reading. By itself, TLS would wait
// five seconds for that.
func (c Conn) Close() error {
	defer time.AfterFunc(50*time.Millisecond, func() { c.NetConn().Close() }).Stop()
	return c.Conn.Close()
}
