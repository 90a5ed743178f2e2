package replica

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica/core"
	"github.com/roost/roost/internal/replica/peer"
	"github.com/roost/roost/internal/wal"
)

// The types that a replica shares with its Machine are those of package core.
type (
	// Boot numbers the spans over which a member has applied every entry itself.
	Boot = core.Boot
	// Batch is a run of records from one proposer.
	Batch = core.Batch
	// Membership is the replicated list of members.
	Membership = core.Membership
	// Snapshot is a frozen state.
	Snapshot = core.Snapshot
	// Machine is the replicated state.
	Machine = core.Machine
	// Role is what a member is doing in the ensemble.
	Role = core.Role
	// Status is a member's view of the ensemble.
	Status = core.Status
	// PeerStatus describes another member.
	PeerStatus = core.PeerStatus
)

// The roles.
const (
	Joining   = core.Joining
	Candidate = core.Candidate
	Follower  = core.Follower
	Observer  = core.Observer
	Leader    = core.Leader
)

const (
	// AnyVersion makes Reconfigure unconditional. Versions start at 1.
	AnyVersion = core.AnyVersion
	// MaxRecordBytes bounds one record.
	MaxRecordBytes = core.MaxRecordBytes

	defaultTick          = 50 * time.Millisecond
	defaultElectionTicks = 10
	// linkPatience is how many election timeouts a link may be silent, but never less than minLinkTimeout.
	linkPatience   = 4
	minLinkTimeout = 2 * time.Second
)

// The errors that callers can act on. Package core describes them.
var (
	ErrClosed     = errors.New("the server is shutting down")
	ErrStaleBoot  = core.ErrStaleBoot
	ErrRemoved    = core.ErrRemoved
	ErrDiverged   = core.ErrDiverged
	ErrLevel      = core.ErrLevel
	ErrBadVersion = core.ErrBadVersion
	ErrNoQuorum   = core.ErrNoQuorum
	ErrBadMembers = core.ErrBadMembers
)

// Config describes one member. Only Dir is required.
type Config struct {
	Dir    string // may hold other files too
	LogDir string // if empty, the log is under Dir
	Slot   member.Slot

	// Members seeds an empty directory. Once it has data, the replicated list wins.
	// If empty, the server is standalone and does not listen for peers.
	Members []member.Member
	// Bootstrap founds a cluster without the listed members that are still
	// absent after an election timeout, unless a reachable one has data.
	Bootstrap bool

	// Secret authenticates peers. With neither it nor PeerTLS, peers must be on
	// loopback, and share a secret generated in the user's configuration directory.
	Secret []byte
	// LoadSecret supplies the secret if Secret is empty, and may return none. It is
	// asked until the server first listens for peers, so that a standalone one
	// can be given a secret, and grow, without a restart.
	LoadSecret func() ([]byte, error)
	// PeerTLS encrypts the links, and is asked anew for each. Peers must present a
	// certificate that ClientCAs, else RootCAs, else VerifyConnection accepts, and
	// that names their host unless InsecureSkipVerify is set.
	PeerTLS        func() *tls.Config
	PeerListen     string // where to listen for peers, as behind NAT; if empty, where they dial
	ListenOnAllIPs bool
	DialPeer       func(ctx context.Context, addr string) (net.Conn, error) // if nil, TCP

	// Answer serves other members' Calls, on many goroutines. It must not wait for
	// the log. If nil, every answer is empty.
	Answer func(request []byte) []byte

	Tick          time.Duration // between heartbeats; if 0, 50 ms
	ElectionTicks int           // of silence before an election; if 0, 10
	Level         uint32        // the highest that the Machine supports; if 0, 1
	SnapshotBytes int64         // of log between snapshots; if 0, 64 MiB or the last snapshot's size if larger
	FS            wal.FS        // if nil, the real disk
	Logger        *slog.Logger  // if nil, slog.Default
}

func (c Config) core() (core.Config, error) {
	cfg := core.Config{
		Slot: c.Slot, Bootstrap: c.Bootstrap, SnapshotBytes: c.SnapshotBytes,
		Tick: cmp.Or(c.Tick, defaultTick), ElectionTicks: cmp.Or(c.ElectionTicks, defaultElectionTicks),
		Level: max(c.Level, 1), Logger: cmp.Or(c.Logger, slog.Default()),
		Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), //nolint:gosec // Delays and ids need not be secret.
	}
	switch {
	case c.Dir == "":
		return cfg, errors.New("no data directory is set")
	case cfg.Tick < time.Millisecond || cfg.ElectionTicks < 2:
		return cfg, fmt.Errorf("a tick of %v and an election after %d ticks cannot work: the least are 1ms and 2", cfg.Tick, cfg.ElectionTicks)
	case c.SnapshotBytes < 0:
		return cfg, fmt.Errorf("the bytes between snapshots, %d, cannot be negative", c.SnapshotBytes)
	case len(c.Members) == 0:
		return cfg, nil
	case !slices.ContainsFunc(c.Members, func(m member.Member) bool { return m.Slot == c.Slot }):
		return cfg, fmt.Errorf("%w: this is server.%d, which is not listed", ErrBadMembers, c.Slot)
	}
	var err error
	cfg.Seeds, err = core.SortMembers(c.Members)
	return cfg, err
}

func (c Config) store() wal.Options {
	o := wal.Options{Dir: c.Dir, LogDir: c.LogDir, FS: c.FS}
	if c.SnapshotBytes > 0 && c.SnapshotBytes < core.DefaultSnapshotBytes {
		o.SegmentBytes = max(c.SnapshotBytes/4, 16<<10) // Only whole segments are removed.
	}
	return o
}

func (c Config) links(timeout time.Duration, log *slog.Logger) (peer.Config, error) {
	mutual, err := peer.Mutual(c.PeerTLS)
	return peer.Config{
		Slot: c.Slot, Secret: c.secret, TLS: mutual, Dial: c.DialPeer,
		Timeout: max(linkPatience*timeout, minLinkTimeout), Logger: log,
	}, err
}

func (c Config) secret() ([]byte, error) {
	if len(c.Secret) > 0 || c.LoadSecret == nil {
		return c.Secret, nil
	}
	return c.LoadSecret()
}
