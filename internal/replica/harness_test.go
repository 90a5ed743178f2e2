package replica_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how long a test waits for something that must happen.
const patience = 30 * time.Second

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond, what)
}

var crcTable = crc64.MakeTable(crc64.ECMA)

// journal is a Machine that remembers its records, which are lines.
type journal struct {
	mu          sync.Mutex
	text        []byte
	digest      uint64
	mine        int
	boot        replica.Boot
	level       uint32
	restores    int
	memberships []replica.Membership
	onApply     func(replica.Batch) error
	onSave      func()
}

func (j *journal) Apply(b replica.Batch) error {
	if hook := read(j, func() func(replica.Batch) error { return j.onApply }); hook != nil {
		if err := hook(b); err != nil {
			return err
		}
	}
	j.change(func() {
		j.text, j.digest, j.level = append(j.text, b.Data...), crc64.Update(j.digest, crcTable, b.Data), b.Level
		if b.Mine {
			j.mine += bytes.Count(b.Data, []byte("\n"))
		}
	})
	return nil
}

func (j *journal) Settle() {}

func (j *journal) Reconfigured(m replica.Membership) {
	j.change(func() { j.memberships = append(j.memberships, m) })
}

func (j *journal) Digest() uint64 { return read(j, func() uint64 { return j.digest }) }

func (j *journal) Snapshot() replica.Snapshot {
	return read(j, func() frozen { return frozen{j.text, j.onSave} })
}

func (j *journal) Restore(r io.Reader) error {
	text, err := io.ReadAll(r)
	if err == nil {
		j.change(func() { j.text, j.digest, j.boot, j.restores = text, crc64.Checksum(text, crcTable), 0, j.restores+1 })
	}
	return err
}

func (j *journal) Ready(boot replica.Boot) { j.change(func() { j.boot = boot }) }

func (j *journal) change(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

func read[T any](j *journal, f func() T) (v T) {
	j.change(func() { v = f() })
	return v
}

func (j *journal) lines() []string {
	return strings.Fields(read(j, func() string { return string(j.text) }))
}

type frozen struct {
	text   []byte
	onSave func()
}

func (f frozen) WriteTo(w io.Writer) (int64, error) {
	if f.onSave != nil {
		f.onSave()
	}
	return bytes.NewReader(f.text).WriteTo(w)
}

func (frozen) Release() {}

// server is a running replica with its journal.
type server struct {
	*replica.Replica
	*journal
	t   testing.TB
	cfg replica.Config
}

func quiet(cfg replica.Config) replica.Config {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	return cfg
}

func start(t testing.TB, cfg replica.Config) *server {
	t.Helper()
	s := &server{journal: new(journal), t: t, cfg: quiet(cfg)}
	var err error
	s.Replica, err = replica.Open(s.cfg, s.journal)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func refusal(t *testing.T, cfg replica.Config) error {
	t.Helper()
	r, err := replica.Open(quiet(cfg), new(journal))
	if err == nil {
		r.Close()
	}
	require.Error(t, err)
	return err
}

func (s *server) currentBoot() replica.Boot {
	return read(s.journal, func() replica.Boot { return s.boot })
}

func (s *server) ready() replica.Boot {
	s.t.Helper()
	var boot replica.Boot
	eventually(s.t, "the member is ready", func() bool { boot = s.currentBoot(); return boot != 0 })
	return boot
}

// write proposes lines and waits until they are applied here.
func (s *server) write(lines ...string) {
	s.t.Helper()
	boot := s.ready()
	want := read(s.journal, func() int { return s.mine }) + len(lines)
	for _, line := range lines {
		require.NoError(s.t, s.Propose(boot, []byte(line+"\n")))
	}
	eventually(s.t, "the records are applied", func() bool { return read(s.journal, func() int { return s.mine }) >= want })
}

func (s *server) has(lines ...string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("server.%d has the %d records", s.cfg.Slot, len(lines)), func() bool { return slices.Equal(s.lines(), lines) })
}

func (s *server) stopsWith() error {
	s.t.Helper()
	select {
	case <-s.Done():
	case <-time.After(patience):
		s.t.Fatal("the replica did not stop")
	}
	return s.Err()
}

func numbered(prefix string, n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf("%s%d", prefix, i))
	}
	return lines
}

var (
	portsMu sync.Mutex
	ports   = map[string]bool{}
)

// freeAddr returns a loopback address that no other test of this run has had.
func freeAddr(t testing.TB) string {
	portsMu.Lock()
	defer portsMu.Unlock()
	// These lie below every system's ephemeral range, so no outgoing connection takes one meanwhile.
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(8000))
		if ports[addr] {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil {
			ports[addr] = true
			require.NoError(t, l.Close())
			return addr
		}
	}
	t.Fatal("no free port")
	return ""
}

// ensemble runs members over TCP, with links that a test can cut.
type ensemble struct {
	t       testing.TB
	members []member.Member
	configs []replica.Config
	servers []*server

	mu       sync.Mutex
	isolated map[int]bool
	conns    map[net.Conn][2]int
}

// plan prepares n members, whose slots count from 0, without starting any.
func plan(t testing.TB, n int, adjust ...func(*replica.Config)) *ensemble {
	e := &ensemble{t: t, servers: make([]*server, n), isolated: map[int]bool{}, conns: map[net.Conn][2]int{}}
	for i := range n {
		e.members = append(e.members, member.Member{Slot: member.Slot(i), PeerAddr: freeAddr(t), ElectionPort: 1})
	}
	for i := range n {
		cfg := replica.Config{
			Dir: t.TempDir(), Slot: member.Slot(i), Members: e.members, Secret: []byte("test secret"),
			DialPeer: func(ctx context.Context, addr string) (net.Conn, error) { return e.dial(ctx, i, addr) },
		}
		for _, f := range adjust {
			f(&cfg)
		}
		e.configs = append(e.configs, cfg)
	}
	return e
}

func launch(t testing.TB, n int, adjust ...func(*replica.Config)) *ensemble {
	e := plan(t, n, adjust...)
	for i := range n {
		e.start(i)
	}
	for _, s := range e.servers {
		s.ready()
	}
	return e
}

func (e *ensemble) start(i int) *server {
	e.t.Helper()
	e.servers[i] = start(e.t, e.configs[i])
	return e.servers[i]
}

func (e *ensemble) stop(i int) {
	require.NoError(e.t, e.servers[i].Close())
	e.servers[i] = nil
}

func (e *ensemble) dial(ctx context.Context, from int, addr string) (net.Conn, error) {
	to := slices.IndexFunc(e.members, func(m member.Member) bool { return m.PeerAddr == addr })
	e.mu.Lock()
	defer e.mu.Unlock()
	if to < 0 || e.isolated[from] || e.isolated[to] {
		return nil, errors.New("the link is cut")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		e.conns[conn] = [2]int{from, to}
	}
	return conn, err
}

func (e *ensemble) isolate(i int, cut bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.isolated[i] = cut
	for conn, ends := range e.conns {
		if cut && slices.Contains(ends[:], i) {
			conn.Close()
		}
	}
}

// leader waits for a member that leads, other than those in except.
func (e *ensemble) leader(except ...int) (leader int) {
	e.t.Helper()
	eventually(e.t, "there is a leader", func() bool {
		leader = slices.IndexFunc(e.servers, func(s *server) bool {
			return s != nil && !slices.Contains(except, int(s.cfg.Slot)) && s.Status().Role == replica.Leader
		})
		return leader >= 0
	})
	return leader
}

func (e *ensemble) allHave(lines ...string) {
	e.t.Helper()
	for _, s := range e.servers {
		if s != nil {
			s.has(lines...)
		}
	}
}

func (s *server) votes() {
	s.t.Helper()
	eventually(s.t, "the member votes", func() bool {
		role := s.Status().Role
		return role == replica.Follower || role == replica.Leader
	})
}

// transcript collects a logger's output.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func listenTo(cfg *replica.Config) *transcript {
	l := new(transcript)
	cfg.Logger = slog.New(slog.NewTextHandler(l, nil))
	return l
}

func (l *transcript) says(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the log says: "+text, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), text)
	})
}
