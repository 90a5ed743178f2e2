package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// Connect opens a client's session on this server, in memory. Of config.Servers
// only a chroot counts, as in "localhost/app".
func (s *Server) Connect(ctx context.Context, config client.Config) (*client.Client, error) {
	config.TLS = nil
	config.Dial = func(ctx context.Context, _ string) (net.Conn, error) { return s.Dial(ctx) }
	return client.Connect(ctx, config)
}

// hostHandle is embedded in Server under this name, so that it adds nothing to the public API.
type hostHandle = host.Handle

// faceHost implements host.Host. Until a face uses it, it holds no memory and
// runs no goroutine.
type faceHost struct {
	*Server
	open      atomic.Bool // the Server is complete, so other members' calls can be answered
	token     atomic.Pointer[knownToken]
	proposals proposals
	feeds     feeds
	leases    leaseTable
	renewals  renewals
}

func (h *faceHost) Logger() *slog.Logger { return h.cfg.Logger }

func (h *faceHost) Context() context.Context { return h.closing }

func (h *faceHost) Stale() bool { return !h.hasQuorum() || h.closing.Err() != nil }

func (h *faceHost) Zxid() int64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.state.Zxid()
}

func (h *faceHost) Size() (nodes int, bytes int64) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.state.Tree().Len(), h.state.Tree().Bytes()
}

func (h *faceHost) Authenticate(given host.Credentials) (*host.Caller, error) {
	cfg, caller := &h.cfg, &host.Caller{Addr: given.Addr.Unmap().WithZone("")}
	st := newStanding(cfg)
	if caller.Addr.IsValid() {
		st.add(cfg, znode.Identity{Scheme: znode.SchemeIP, ID: caller.Addr.String()})
	}
	if given.Certificate != nil {
		if err := st.addCertificate(cfg, given.Certificate); err != nil {
			return nil, fmt.Errorf("%w: %w", znode.ErrAuthFailed, err)
		}
	}
	signIn := func(user, password string) {
		caller.User = user
		if h.isRecentAdminToken(password) {
			st.promote()
			return
		}
		st.add(cfg, znode.Identity{Scheme: znode.SchemeDigest, ID: znode.DigestID(user + ":" + password)})
		if known, ok := cfg.SASLUsers[user]; ok && sameSecret(known, password) {
			st.add(cfg, znode.Identity{Scheme: znode.SchemeSASL, ID: user})
		}
	}
	switch user, password, isPair := strings.Cut(given.Token, ":"); {
	case max(len(given.User)+len(given.Password), len(given.Token)) > maxIdentityBytes:
		return nil, fmt.Errorf("%w: the credentials are longer than %d bytes", znode.ErrAuthFailed, maxIdentityBytes)
	case given.Token == "":
	case h.isRecentAdminToken(given.Token):
		st.promote()
	case isPair:
		signIn(user, password)
	default:
		return nil, fmt.Errorf("%w: the token is neither this server's admin token nor USER:PASSWORD", znode.ErrAuthFailed)
	}
	if given.User != "" || given.Password != "" {
		signIn(given.User, given.Password)
	}
	// Where no ZooKeeper client gets in without a certificate, HTTP is no way round.
	if cfg.Listen == "" && cfg.ClientAuth == NeedCertificate && !st.certified && !st.admin {
		return nil, fmt.Errorf("%w (a client certificate, over HTTPS)", znode.ErrAuthRequired)
	}
	if !st.authenticated {
		return nil, fmt.Errorf("%w (%s)", znode.ErrAuthRequired, strings.Join(cfg.RequireAuth, " or "))
	}
	caller.Caller, caller.Admin = st.caller, st.admin
	return caller, nil
}

type knownToken struct {
	text string
	read time.Duration
}

// isRecentAdminToken reads the file at most once a second, since every HTTP
// request with a password asks.
func (h *faceHost) isRecentAdminToken(offered string) bool {
	token, now := h.token.Load(), h.now()
	if token == nil || now-token.read > time.Second {
		token = &knownToken{h.adminToken(), now}
		h.token.Store(token)
	}
	return offered != "" && sameSecret(token.text, offered)
}
