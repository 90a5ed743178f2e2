// Package hosttest starts servers in the test's own process, for the faces' tests.
package hosttest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/server"
)

// Server is a server that is closed when the test ends. Addr is its ZooKeeper
// address. Restart replaces Server, so a face must then be built again.
type Server struct {
	*server.Server
	Config server.Config
	t      testing.TB
}

// Start runs a lone server. It fills in cfg's DataDir and Listen.
func Start(t testing.TB, cfg server.Config) *Server {
	t.Helper()
	cfg.DataDir, cfg.Listen = t.TempDir(), "127.0.0.1:0"
	s := &Server{Config: cfg, t: t}
	s.start()
	return s
}

func (s *Server) start() {
	s.t.Helper()
	running, err := server.Start(s.Config)
	require.NoError(s.t, err)
	s.Server = running
	s.t.Cleanup(func() { _ = running.Close() })
}

// Host returns what the running server offers to the faces.
func (s *Server) Host() host.Host { return host.Of(s.Server) }

// Stop closes the server.
func (s *Server) Stop() { require.NoError(s.t, s.Close()) }

// Restart stops the server if it runs, and starts it on the same data.
func (s *Server) Restart() {
	s.Stop()
	s.start()
}

// Client opens a ZooKeeper session that is closed when the test ends.
func (s *Server) Client(credentials ...client.Credential) *client.Client {
	s.t.Helper()
	c, err := s.Connect(s.t.Context(), client.Config{Credentials: credentials, SessionTimeout: 30 * time.Second})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = c.Close(s.t.Context()) })
	return c
}

// Caller authenticates, and fails the test if it cannot.
func (s *Server) Caller(credentials host.Credentials) *host.Caller {
	s.t.Helper()
	caller, err := s.Host().Authenticate(credentials)
	require.NoError(s.t, err)
	return caller
}

// AdminToken returns this server's admin token.
func (s *Server) AdminToken() string {
	s.t.Helper()
	token, err := os.ReadFile(filepath.Join(s.Config.DataDir, admin.TokenFile))
	require.NoError(s.t, err)
	return strings.TrimSpace(string(token))
}

// SyncCounter counts the calls of Sync, each of which is a round trip in an ensemble.
type SyncCounter struct {
	host.Host
	Syncs atomic.Int32
}

// Sync implements host.Host.
func (h *SyncCounter) Sync(ctx context.Context) error {
	h.Syncs.Add(1)
	return h.Host.Sync(ctx)
}

// Ensemble is three servers.
type Ensemble []*Server

// StartEnsemble runs three servers, and returns once all of them serve.
func StartEnsemble(t testing.TB, cfg server.Config) Ensemble {
	t.Helper()
	e := make(Ensemble, 3)
	ports, err := launch.ReservePorts(len(e))
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	cfg.PeerSecret = []byte("a secret that only these three share")
	for i := range e {
		cfg.Members = append(cfg.Members, fmt.Sprintf("server.%d=127.0.0.1:%d", i+1, ports.First+i))
	}
	for i := range e {
		cfg.ID = uint32(i + 1)
		e[i] = Start(t, cfg)
	}
	e.Roles()
	return e
}

// Roles waits until one server leads and every other that runs follows.
func (e Ensemble) Roles() (leader *Server, followers []*Server) {
	e[0].t.Helper()
	require.Eventually(e[0].t, func() bool {
		leader, followers = nil, nil
		for _, s := range e {
			switch self := s.Host().Self(); {
			case s.Host().Context().Err() != nil:
			case !self.Stale && self.Role == "leader" && leader == nil:
				leader = s
			case !self.Stale && self.Role == "follower":
				followers = append(followers, s)
			default:
				return false
			}
		}
		return leader != nil
	}, time.Minute, 5*time.Millisecond, "the ensemble did not settle")
	return leader, followers
}
