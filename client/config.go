package client

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"time"

	"github.com/roost/roost/znode"
)

// The values of the Config fields that are left unset.
const (
	DefaultServers        = "127.0.0.1:2181"
	DefaultSessionTimeout = 10 * time.Second
	DefaultMaxRequestSize = 1<<20 - 1 // the servers' own default, jute.maxbuffer
	DefaultMaxReplySize   = 256 << 20 // a list of some five million children
)

// Config says where and how to connect. The zero value reaches a local server.
type Config struct {
	// Servers is "HOST:PORT[,HOST:PORT...][/chroot]". A missing port is 2181.
	// With a chroot, every path that the client takes or returns is relative
	// to that node. Unset, it is DefaultServers.
	Servers string

	// SessionTimeout is how long the servers keep the session, and so its locks
	// and registrations, without hearing from this client. They may grant
	// another value: see Conn.Timeout. Unset, it is DefaultSessionTimeout.
	SessionTimeout time.Duration

	// Credentials are presented on every connection, before any call.
	Credentials []Credential

	// ACL is the access list of nodes that are created without one, parents
	// included. Unset, it is znode.OpenACL.
	ACL []znode.ACL

	// TLS encrypts the connections. Unset, they are plain.
	TLS *TLS

	// Dial opens a connection to one of Servers, given as "HOST:PORT" with the
	// name unresolved. Set it for a proxy or an in-process server. It must
	// return when ctx ends. Unset, the client uses TCP, and resolves the name
	// anew each time.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	// FailFast makes Connect give up once it has tried each server, as a
	// one-shot command should. It has no effect on reconnects.
	FailFast bool

	// OnState is told of every change of state, in order. It runs on the
	// goroutine that keeps the session alive, so it must not block or call the
	// client.
	OnState func(State)

	// Logger receives connection events. Unset, the client is silent.
	Logger *slog.Logger

	// MaxRequestSize is the largest request to send, in bytes. Servers hang up
	// on one above their own limit, so raise it only along with theirs. Unset,
	// it is DefaultMaxRequestSize.
	MaxRequestSize int

	// MaxReplySize is the largest reply to accept, in bytes. Unset, it is
	// DefaultMaxReplySize.
	MaxReplySize int
}

// Credential proves an identity to the servers.
type Credential struct {
	Scheme string
	Secret []byte
}

// Digest returns the credential for a user name and password. ACLs name it by
// znode.DigestID(user + ":" + password).
func Digest(user, password string) Credential {
	return Credential{znode.SchemeDigest, []byte(user + ":" + password)}
}

// withDefaults fills the unset fields and checks the limits.
func (c Config) withDefaults() (Config, error) {
	c.Servers = cmp.Or(c.Servers, DefaultServers)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, DefaultSessionTimeout)
	c.MaxRequestSize = cmp.Or(c.MaxRequestSize, DefaultMaxRequestSize)
	c.MaxReplySize = cmp.Or(c.MaxReplySize, DefaultMaxReplySize)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Credentials = slices.Clone(c.Credentials)
	if c.ACL = slices.Clone(c.ACL); c.ACL == nil {
		c.ACL = znode.OpenACL()
	}
	if c.Dial == nil {
		c.Dial = dialTCP
	}
	if c.OnState == nil {
		c.OnState = func(State) {}
	}
	if ms := c.SessionTimeout.Milliseconds(); ms < 1 || ms > math.MaxInt32 {
		return c, fmt.Errorf("%w: the session timeout is %v, and must be between 1ms and 24 days", ErrInvalidConfig, c.SessionTimeout)
	}
	if min(c.MaxRequestSize, c.MaxReplySize) < 1<<10 || max(c.MaxRequestSize, c.MaxReplySize) > 1<<30 {
		return c, fmt.Errorf("%w: MaxRequestSize and MaxReplySize must be between 1 KiB and 1 GiB", ErrInvalidConfig)
	}
	var err error
	if c.TLS != nil {
		c.Dial, err = c.secureDial()
	}
	return c, err
}
