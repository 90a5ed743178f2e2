package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/znode"
)

// Config says how to run a server. Only DataDir is required.
type Config struct {
	// DataDir holds the snapshots and the log. It is created if it is missing.
	DataDir string
	// LogDir holds the log instead, if set.
	LogDir string
	// Listen is the address for clients. Port 0 picks a free port, which Addr
	// reports. Unset, it is 127.0.0.1:2181, or nowhere if SecureListen is set.
	Listen string
	// SecureListen is an address for clients that speak TLS. It needs TLS.
	SecureListen string
	// TLS is for SecureListen and TLSConfig.
	TLS *TLS
	// ClientAuth says whether those clients present a certificate. Unset, they must.
	ClientAuth ClientAuth
	// Logger receives the server's messages. Unset, they are dropped.
	Logger *slog.Logger

	// MinSessionTimeout and MaxSessionTimeout bound what clients may ask for.
	// Unset, they are 4 s and 40 s.
	MinSessionTimeout, MaxSessionTimeout time.Duration

	// MaxRequestBytes is ZooKeeper's jute.maxbuffer: a larger request closes
	// its connection. Unset, it is 1,048,575; it can be at most 32 MiB.
	MaxRequestBytes int
	// MaxConnections bounds all client connections together. Unset, it is 60,000.
	MaxConnections int
	// MaxConnectionsPerAddress bounds those from one IP address. Unset, only
	// MaxConnections applies.
	MaxConnectionsPerAddress int
	// MaxWatchBytes bounds the memory of one connection's watches, at about 200
	// bytes and its path for each; all connections together may use 32 times as
	// much. Unset, it is 64 MiB.
	MaxWatchBytes int

	// ReapInterval is how often empty containers and lapsed TTL nodes are
	// removed. Unset, it is a minute.
	ReapInterval time.Duration
	// MaxReapsPerMinute bounds those removals. Unset, there is no bound.
	MaxReapsPerMinute int
	// ReapUnusedAfter also removes a container that has never had a child, at
	// that age. Unset, such a container stays.
	ReapUnusedAfter time.Duration
	// DisableTTL refuses TTL nodes, as ZooKeeper does by default.
	DisableTTL bool
	// EnforceQuota refuses writes that would pass a hard quota.
	EnforceQuota bool

	// SelfPreservation stops the eviction of Eureka instances while under 85% of
	// them renew on time. The leader's setting is the one that counts.
	SelfPreservation bool

	// SuperDigest is the digest id (see znode.DigestID) that passes every check.
	SuperDigest string
	// SuperUsers are the SASL users that pass every check.
	SuperUsers []string
	// SuperSubject is the x509 id, such as "CN=admin,O=Example", that passes every check.
	SuperSubject string
	// X509ACLs lets ACLs name x509 ids, as they may anyway if TLS is set.
	X509ACLs bool
	// SASLUsers maps names to passwords for SASL DIGEST-MD5. Unset, SASL is off.
	SASLUsers map[string]string
	// RequireAuth lists schemes (digest, sasl, x509, ip). A client that makes a request
	// before it has authenticated with one of them is refused and disconnected.
	RequireAuth []string
	// SkipACL lets every client pass every ACL check. It grants no admin rights.
	SkipACL bool
	// FourLetterWords lists the words to answer beside srvr; "*" means all.
	// Unset, it is those that name no client or node: ruok, isro, envi, mntr.
	FourLetterWords []string

	// Members lists the ensemble, this server included, in ZooKeeper's form:
	// "server.1=host:2888:3888;2181". It matters only to an empty DataDir; after
	// that the ensemble keeps its own list. Unset, the server runs alone.
	Members []string
	// ID is this server's number in Members (myid). Unset and alone, it is 1.
	ID uint32
	// Bootstrap founds the ensemble without waiting for every member to report
	// that it is empty.
	Bootstrap bool
	// PeerSecret authenticates members to each other. Unset, it is the text of
	// the file peer-secret in DataDir. Without that, all must be on loopback and
	// run as one user.
	PeerSecret []byte
	// PeerTLS encrypts the links between members, and authenticates them by their
	// certificates, so that they need no PeerSecret. If they have one, both count.
	PeerTLS *TLS
	// AnyPeerName accepts a member's certificate whichever host it names.
	AnyPeerName bool
	// PeerListen is where to listen for peers, if the address that they dial is
	// that of a proxy or a port mapping. Unset, it is the one in Members.
	PeerListen string
	// ListenOnAllIPs accepts peers on every interface, not only on this member's
	// own address.
	ListenOnAllIPs bool
	// ElectionTimeout is how long a leader may be silent before it is replaced.
	// Raise it on slow links. Unset, a frozen leader is replaced within a second.
	ElectionTimeout time.Duration
	// ReadOnly serves reads without a quorum to clients that ask for that.
	ReadOnly bool
	// Reconfig lets the super identity change the membership with ZooKeeper's
	// reconfig request. The roost members command works either way.
	Reconfig bool
	// ReconfigToOne lets that request leave a single participant, as ZooKeeper
	// does with standaloneEnabled=false.
	ReconfigToOne bool
}

const (
	defaultMaxRequestBytes = 1<<20 - 1
	maxMaxRequestBytes     = 32 << 20
)

// withDefaults fills in what is unset, and says what is wrong with the rest.
func (c Config) withDefaults() (Config, error) {
	if c.SecureListen == "" {
		c.Listen = cmp.Or(c.Listen, "127.0.0.1:2181")
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.MaxSessionTimeout = cmp.Or(c.MaxSessionTimeout, max(40*time.Second, c.MinSessionTimeout))
	c.MinSessionTimeout = cmp.Or(c.MinSessionTimeout, min(4*time.Second, c.MaxSessionTimeout))
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, defaultMaxRequestBytes)
	c.MaxConnections = cmp.Or(c.MaxConnections, 60_000)
	c.MaxWatchBytes = cmp.Or(c.MaxWatchBytes, 64<<20)
	c.ReapInterval = cmp.Or(c.ReapInterval, time.Minute)
	if c.FourLetterWords == nil {
		c.FourLetterWords = []string{"ruok", "isro", "envi", "mntr"}
	}
	if len(c.Members) == 0 {
		c.ID = cmp.Or(c.ID, 1)
	}
	return c, c.check()
}

func (c *Config) check() error {
	const longestTimeout = 24 * 24 * time.Hour // the protocol's int of milliseconds
	switch {
	case c.DataDir == "":
		return errors.New("no data directory is set")
	case c.MinSessionTimeout < time.Millisecond || c.MinSessionTimeout > c.MaxSessionTimeout || c.MaxSessionTimeout > longestTimeout:
		return fmt.Errorf("session timeouts from %v to %v make no range between 1ms and 24 days", c.MinSessionTimeout, c.MaxSessionTimeout)
	case c.MaxRequestBytes < 1024 || c.MaxRequestBytes > maxMaxRequestBytes:
		return fmt.Errorf("the request limit (jute.maxbuffer) is %d bytes, but must be from 1024 to %d", c.MaxRequestBytes, maxMaxRequestBytes)
	case min(c.MaxConnections, c.MaxConnectionsPerAddress, c.MaxWatchBytes, c.MaxReapsPerMinute) < 0:
		return errors.New("a limit on connections, watches or reaping is negative")
	case min(c.ReapInterval, c.ReapUnusedAfter, c.ElectionTimeout) < 0:
		return errors.New("a reaping interval or the election timeout is negative")
	case c.SuperDigest != "" && !(znode.ACL{Scheme: znode.SchemeDigest, ID: c.SuperDigest}).Valid():
		return errors.New("the super digest is not of the form user:hash")
	case slices.Contains(c.RequireAuth, znode.SchemeSASL) && len(c.SASLUsers) == 0:
		return errors.New("SASL is required, but there are no SASL users: give a JAAS file")
	}
	for _, scheme := range c.RequireAuth {
		if !slices.Contains([]string{znode.SchemeDigest, znode.SchemeSASL, znode.SchemeX509, znode.SchemeIP}, scheme) {
			return fmt.Errorf("clients cannot be required to authenticate with %q: use digest, sasl, x509 or ip", scheme)
		}
	}
	return c.checkTLS()
}

func (c *Config) members() ([]member.Member, error) {
	var members []member.Member
	for _, line := range c.Members {
		m, err := member.Parse(line)
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, nil
}
