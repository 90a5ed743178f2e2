package peer

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica/core"
)

// ErrUnprotected reports a peer address beyond this machine, with nothing to authenticate peers by.
var ErrUnprotected = errors.New("peers beyond this machine need a shared secret or mutual TLS. " +
	"Make a secret with `openssl rand -hex 32 > peer.secret`, copy it to every member, and pass --peer-secret-file peer.secret")

// Allows reports whether this member may dial addr.
func (m *Mesh) Allows(ctx context.Context, addr string) error {
	if core.IsWildcard(addr) {
		return nil // Dialling it reaches only this machine.
	}
	return m.AllowsListening(ctx, addr)
}

// AllowsListening reports whether this member may listen at addr.
func (m *Mesh) AllowsListening(ctx context.Context, addr string) error {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return err
	}
	if secret, err := m.secret(); err != nil || len(secret) > 0 || m.cfg.TLS != nil {
		return err
	}
	if host == "" {
		return fmt.Errorf("%s is every address of this machine: %w", addr, ErrUnprotected)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil || slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ip.IsLoopback() }) {
		return fmt.Errorf("%s is not a loopback address: %w", addr, ErrUnprotected)
	}
	return nil
}

// credentials are settled by the first Listen, before any connection exists.
type credentials struct {
	configured []byte
	key        []byte // what the handshake proves; empty with TLS alone
}

func (m *Mesh) secret() ([]byte, error) {
	if c := m.credentials.Load(); c != nil {
		return c.configured, nil
	}
	return m.cfg.Secret()
}

// Mutual returns a source of settings that demand a certificate of every peer, or nil for nil.
func Mutual(source func() *tls.Config) (func() (*tls.Config, error), error) {
	if source == nil {
		return nil, nil
	}
	mutual := func() (*tls.Config, error) { return demandCertificate(source().Clone()) }
	_, err := mutual()
	return mutual, err
}

func demandCertificate(config *tls.Config) (*tls.Config, error) {
	if config.ClientCAs == nil {
		config.ClientCAs = config.RootCAs
	}
	switch {
	case config.ClientCAs != nil:
		config.ClientAuth = tls.RequireAndVerifyClientCert
	case config.VerifyConnection != nil:
		config.ClientAuth = tls.RequireAnyClientCert
	default:
		// The system's authorities would let in anybody who has a certificate.
		return nil, errors.New("TLS between peers needs the certificate authority that signs the members' certificates")
	}
	return config, nil
}

// checkCallersName keeps out the holders of other certificates from the same
// authority. A member that is new or has moved is not listed where it now is, so
// the address that it calls from counts too, as in ZooKeeper.
func (m *Mesh) checkCallersName(conn *tls.Conn, slot member.Slot) error {
	cert := conn.ConnectionState().PeerCertificates[0]
	names := func(host string) bool { return cert.VerifyHostname(host) == nil }
	m.mu.Lock()
	listed, _, _ := net.SplitHostPort(m.dialers[slot].addr)
	m.mu.Unlock()
	ip, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	if names(listed) || names(ip) {
		return nil
	}
	if len(cert.DNSNames) > 0 {
		ctx, cancel := context.WithTimeout(m.ctx, m.cfg.Timeout)
		defer cancel()
		if hosts, _ := net.DefaultResolver.LookupAddr(ctx, ip); slices.ContainsFunc(hosts, names) {
			return nil
		}
	}
	return fmt.Errorf("its certificate names neither the host of server.%d nor the one that it calls from", slot)
}

func (m *Mesh) settleCredentials() error {
	if m.credentials.Load() != nil {
		return nil
	}
	secret, err := m.cfg.Secret()
	if err != nil {
		return err
	}
	c := &credentials{secret, secret}
	if len(secret) == 0 && m.cfg.TLS == nil {
		if c.key, err = localSecret(); err != nil {
			return fmt.Errorf("cannot use this user's generated peer secret: %w. Pass --peer-secret-file instead", err)
		}
	}
	m.credentials.Store(c)
	return nil
}

// localSecret is shared by one user's servers on one machine, and keeps other users out.
func localSecret() ([]byte, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "roost", "peer.secret")
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = generateSecret(path); err == nil {
			info, err = os.Stat(path)
		}
	}
	if err != nil {
		return nil, err
	}
	if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		return nil, fmt.Errorf("other users can read %s; remove it", path)
	}
	secret, err := os.ReadFile(path)
	if err == nil && len(secret) == 0 {
		err = fmt.Errorf("%s is empty; remove it", path)
	}
	return secret, err
}

// generateSecret links a complete file into place, so servers that start together agree on one.
func generateSecret(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "peer.secret.*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(rand.Text() + rand.Text())
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
