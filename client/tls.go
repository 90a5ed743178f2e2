package client

import (
	"fmt"

	"github.com/roost/roost/internal/certs"
)

// TLS says how to reach a server's secure port. The zero value trusts the
// system's authorities and presents no certificate.
//
// The files are PEM. They are read again for each new connection, so they can be
// renewed under a running client; if they are unusable then, the old ones stay.
type TLS struct {
	// CAFile holds the authorities that sign the servers' certificates.
	CAFile string
	// CertFile holds this client's certificate, whose subject becomes its x509 identity.
	CertFile string
	// KeyFile holds its private key, not encrypted. Unset, that is in CertFile.
	KeyFile string
	// ServerName is the name that every server's certificate must have. Unset, it
	// is the server's host in Config.Servers.
	ServerName string
}

// secureDial returns c.Dial with c.TLS on top.
func (c Config) secureDial() (certs.Dial, error) {
	store, err := certs.Open(certs.Files{Cert: c.TLS.CertFile, Key: c.TLS.KeyFile, CA: c.TLS.CAFile}, c.Logger)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	return store.Dialer(c.Dial, c.TLS.ServerName), nil
}
