package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/roost/roost/internal/certs"
	"github.com/roost/roost/znode"
)

// TLS names PEM files. A changed file takes effect within about two seconds, for
// new connections. One that is unusable is logged, and the old one stays in use.
type TLS struct {
	// CertFile holds this server's certificate, then any intermediates.
	CertFile string
	// KeyFile holds its private key, not encrypted. Unset, that is in CertFile.
	KeyFile string
	// CAFile holds the authorities that sign the other ends' certificates. It is
	// required unless no certificate is asked for.
	CAFile string
	// MinVersion is tls.VersionTLS12, as when unset, or tls.VersionTLS13.
	MinVersion uint16
	// CipherSuites limits those of TLS 1.2. Unset, they are Go's defaults.
	CipherSuites []uint16
}

// ClientAuth says whether TLS clients present a certificate. One that does has
// the certificate's subject as its x509 identity.
type ClientAuth int

// The choices of ClientAuth.
const (
	NeedCertificate ClientAuth = iota // refuse a client without one
	WantCertificate                   // check one if it is given
	NoCertificate                     // do not ask
)

// tlsFiles is a TLS in use.
type tlsFiles struct {
	*certs.Store
	settings *TLS
	use      string // "client" or "peer"
}

func (c *Config) checkTLS() error {
	switch {
	case c.TLS == nil && c.SecureListen != "":
		return errors.New("TLS for clients needs a certificate (ssl.keyStore.location)")
	case c.TLS != nil && c.TLS.CertFile == "", c.PeerTLS != nil && c.PeerTLS.CertFile == "":
		return errors.New("TLS is set without a certificate file")
	case c.ClientAuth < NeedCertificate || c.ClientAuth > NoCertificate:
		return fmt.Errorf("%d is no choice of ClientAuth", c.ClientAuth)
	// The system's authorities would let in anybody who has a certificate.
	case c.TLS != nil && c.TLS.CAFile == "" && c.ClientAuth != NoCertificate:
		return errors.New("clients' certificates need the authority that signs them: set ssl.trustStore.location, or ssl.clientAuth=none")
	case c.PeerTLS != nil && c.PeerTLS.CAFile == "":
		return errors.New("TLS between members needs the authority that signs their certificates (ssl.quorum.trustStore.location)")
	case slices.Contains(c.RequireAuth, znode.SchemeX509) && (c.TLS == nil || c.ClientAuth == NoCertificate):
		return errors.New("x509 is required, but no client is asked for a certificate: see secureClientPort and ssl.clientAuth")
	}
	return nil
}

// openTLS reads the files, so that a bad one stops the server before it listens.
func (s *Server) openTLS() error {
	var errs []error
	open := func(settings *TLS, use string) *tlsFiles {
		if settings == nil {
			return nil
		}
		store, err := certs.Open(certs.Files{Cert: settings.CertFile, Key: settings.KeyFile, CA: settings.CAFile}, s.cfg.Logger)
		if err != nil {
			errs = append(errs, fmt.Errorf("TLS for %ss: %s", use, err.Error())) // not wrapped: it is no fault of the data directory
		}
		return &tlsFiles{store, settings, use}
	}
	s.clientTLS, s.peerTLS = open(s.cfg.TLS, "client"), open(s.cfg.PeerTLS, "peer")
	return errors.Join(errs...)
}

func (s *Server) allTLS() []*tlsFiles {
	return slices.DeleteFunc([]*tlsFiles{s.clientTLS, s.peerTLS}, func(f *tlsFiles) bool { return f == nil })
}

func (s *Server) followTLSFiles() {
	for _, files := range s.allTLS() {
		s.running.Go(func() { s.every(certs.RecheckInterval, files.Refresh) })
	}
}

func (f *tlsFiles) config() *tls.Config {
	config := f.Config()
	config.MinVersion, config.CipherSuites = max(config.MinVersion, f.settings.MinVersion), f.settings.CipherSuites
	return config
}

// TLSConfig returns the settings of the secure client port, for another listener
// such as one for HTTPS. They follow the files. It is nil without Config.TLS.
func (s *Server) TLSConfig() *tls.Config {
	if s.clientTLS == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := s.clientTLS.config()
		config.ClientAuth = [...]tls.ClientAuthType{
			NeedCertificate: tls.RequireAndVerifyClientCert, WantCertificate: tls.VerifyClientCertIfGiven, NoCertificate: tls.NoClientCert,
		}[s.cfg.ClientAuth]
		return config, nil
	}}
}

// peerTLSConfig returns what the replica asks for each link's settings, or nil.
func (s *Server) peerTLSConfig() func() *tls.Config {
	if s.peerTLS == nil {
		return nil
	}
	return func() *tls.Config {
		config := s.peerTLS.config()
		if s.cfg.AnyPeerName {
			certs.TrustAnyName(config)
		}
		return config
	}
}

// tlsHello is the first byte of every TLS connection.
const tlsHello = 0x16

var errNotTLS = errors.New("it does not speak TLS, which this port requires")

// tlsOnly refuses other protocols at their first byte. TLS itself would wait for a
// fifth, which never follows a four-letter word.
type tlsOnly struct {
	net.Conn
	begun bool
}

func (t *tlsOnly) Read(b []byte) (int, error) {
	n, err := t.Conn.Read(b)
	if n > 0 && !t.begun {
		if t.begun = true; b[0] != tlsHello {
			return 0, errNotTLS
		}
	}
	return n, err
}

// secureHandshake comes before the first byte of ZooKeeper's protocol. A client
// that only connects and leaves, as a health check does, is no fault.
func (c *conn) secureHandshake(socket certs.Conn) error {
	_ = socket.SetWriteDeadline(time.Now().Add(handshakeTimeout)) // fails only if closed, which the handshake finds
	err := socket.Handshake()
	switch presented := socket.ConnectionState().PeerCertificates; {
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
	case errors.Is(err, errNotTLS):
		c.abort(err)
	case err != nil:
		c.srv.meters.failedHandshakes.Add(1)
		c.abort(fmt.Errorf("its TLS handshake failed: %w", err))
	case len(presented) > 0:
		c.srv.mu.RLock()
		err = c.addCertificate(&c.srv.cfg, presented[0])
		c.updateSender()
		c.srv.mu.RUnlock()
		if err != nil {
			c.abort(err)
		}
	}
	return err
}

// addCertificate takes one that has been verified. Without a subject it meets
// Config.RequireAuth, but gives no identity.
func (st *standing) addCertificate(cfg *Config, cert *x509.Certificate) error {
	subject := certs.Subject(cert)
	if len(subject) > maxIdentityBytes {
		return fmt.Errorf("its certificate's subject is longer than %d bytes", maxIdentityBytes)
	}
	st.certified, st.authenticated = true, st.authenticated || slices.Contains(cfg.RequireAuth, znode.SchemeX509)
	if subject != "" {
		st.add(cfg, znode.Identity{Scheme: znode.SchemeX509, ID: subject})
	}
	return nil
}

// listeners are the client ports. One of them may be nil.
type listeners struct{ plain, secure net.Listener }

func (s *Server) listenForClients(around surroundings) (l listeners, err error) {
	if s.cfg.Listen != "" {
		l.plain, err = around.listen(s.closing, s.cfg.Listen)
	}
	if s.cfg.SecureListen != "" && err == nil {
		if l.secure, err = around.listen(s.closing, s.cfg.SecureListen); err != nil {
			err = errors.Join(fmt.Errorf("secureClientPort: %w", err), l.Close())
		}
	}
	return l, err
}

func (l listeners) Addr() net.Addr { return cmp.Or(l.plain, l.secure).Addr() }

func (l listeners) Close() (err error) {
	for _, listener := range []net.Listener{l.plain, l.secure} {
		if listener != nil {
			err = errors.Join(err, listener.Close())
		}
	}
	return err
}

// portOf is -1 for no listener, as ZooKeeper reports it.
func portOf(l net.Listener) int {
	if l == nil {
		return -1
	}
	return l.Addr().(*net.TCPAddr).Port
}

// SecureAddr returns the address that TLS clients connect to, or "" if there is none.
func (s *Server) SecureAddr() string {
	if s.listener.secure == nil {
		return ""
	}
	return s.listener.secure.Addr().String()
}
