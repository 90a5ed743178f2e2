package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

// A face's lease is a session that no member owns. In place of a member's id it
// stores leaseBit, its interval in intervalUnits shifted by classBits, and its
// class. Nobody is told its password, so it never reconnects and its generation
// stays the first. Only the leader knows of renewals (leases_renew.go), so it
// alone expires leases (leases_expiry.go).
const (
	leaseBit        = 1 << 31
	classBits       = 8
	intervalUnit    = 100 * time.Millisecond
	leaseGeneration = 1
)

func isLease(s *session.Session) bool { return s.Member&leaseBit != 0 }

// leaseTable follows every lease of the service. Its mutex nests inside Server.mu.
type leaseTable struct {
	mu        sync.Mutex
	byID      map[session.ID]*liveLease
	deadlines session.Deadlines // when to look again; renewals do not move them
	stats     map[host.Class]host.LeaseStats
	leadership
	preservation
	swept time.Duration
}

type liveLease struct {
	host.Terms
	renewed  time.Duration
	doomedIn uint64 // the term in which we proposed its expiry
}

func (t *leaseTable) add(s *session.Session, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID, t.stats = map[session.ID]*liveLease{}, map[host.Class]host.LeaseStats{}
	}
	terms := host.Terms{Class: host.Class(s.Member), TTL: s.Timeout, Interval: time.Duration(s.Member&^leaseBit>>classBits) * intervalUnit}
	t.byID[s.ID] = &liveLease{Terms: terms, renewed: now}
	t.deadlines.Set(s.ID, now+s.Timeout)
	t.count(terms.Class, 1, 0)
}

func (t *leaseTable) count(class host.Class, live int, expired int64) {
	t.stats[class] = host.LeaseStats{Live: t.stats[class].Live + live, Expired: t.stats[class].Expired + expired}
}

// remove reports whether id was a lease.
func (t *leaseTable) remove(id session.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byID[id]
	if l == nil {
		return false
	}
	delete(t.byID, id)
	t.deadlines.Remove(id)
	if t.count(l.Class, -1, 0); l.doomedIn != 0 {
		t.count(l.Class, 0, 1)
	}
	return true
}

// reset takes the leases out of a snapshot's sessions, and returns the others.
func (t *leaseTable) reset(all []session.Session, now time.Duration) (sessions []session.Session) {
	t.mu.Lock()
	clear(t.byID)
	t.deadlines = session.Deadlines{}
	for class, stats := range t.stats {
		t.count(class, -stats.Live, 0)
	}
	t.mu.Unlock()
	for i := range all {
		if isLease(&all[i]) {
			t.add(&all[i], now)
		} else {
			sessions = append(sessions, all[i])
		}
	}
	return sessions
}

func (t *leaseTable) has(id session.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id] != nil
}

func (t *leaseTable) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

func (h *faceHost) Lease(id host.LeaseID) (host.Lease, bool) {
	t := &h.leases
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byID[session.ID(id)]
	if l == nil {
		return host.Lease{}, false
	}
	now := h.now()
	if now-t.observed > tick {
		now = h.observe()
	}
	lease := host.Lease{Terms: l.Terms}
	if t.leading {
		lease.Renewed = h.started.Add(min(t.heard(l), now))
	}
	return lease, true
}

func (h *faceHost) LeaseStats(class host.Class) host.LeaseStats {
	h.leases.mu.Lock()
	defer h.leases.mu.Unlock()
	stats := h.leases.stats[class]
	stats.Preserving = class == preservedClass && h.leases.preserving
	return stats
}

func (h *faceHost) Grant(ctx context.Context, caller *host.Caller, terms host.Terms, ops ...client.Op) (host.LeaseID, []client.Result, error) {
	switch {
	case !slices.Contains(host.Classes(), terms.Class):
		return 0, nil, fmt.Errorf("%w: %d is not a class of lease", client.ErrInvalidArgument, terms.Class)
	case terms.TTL < host.MinTTL || terms.TTL > host.MaxTTL:
		return 0, nil, fmt.Errorf("%w: a lease of %v is not between %v and %v", client.ErrInvalidArgument, terms.TTL, host.MinTTL, host.MaxTTL)
	case h.leases.len() >= host.MaxLeases:
		h.meters.hit(limitLeases)
		return 0, nil, fmt.Errorf("%w: there are %d leases", znode.ErrQuotaExceeded, host.MaxLeases)
	case terms.Interval < 0 || terms.Interval > terms.TTL:
		terms.Interval = 0
	}
	interval := max(cmp.Or(terms.Interval, terms.TTL/3)/intervalUnit, 1)
	s := newSession(session.Session{Member: h.cfg.ID, Timeout: terms.TTL})
	s.Member = leaseBit | uint32(interval)<<classBits | uint32(terms.Class)

	tree := faceTree{h, &caller.Caller, host.LeaseID(s.ID)}
	results, err := tree.multi(ctx, (&state.Connect{Session: s}).Record(), ops)
	if err == nil {
		return tree.lease, results, nil
	}
	if !errors.Is(err, client.ErrUnknownOutcome) && h.leases.has(s.ID) {
		_ = h.Revoke(context.WithoutCancel(ctx), tree.lease) // failing that, it lapses
	}
	return 0, nil, err
}

// confirmLease fails with host.ErrNoLease only once this member is up to date.
func (h *faceHost) confirmLease(ctx context.Context, id host.LeaseID) error {
	if h.leases.has(session.ID(id)) {
		return nil
	}
	return h.recheckLease(ctx, id)
}

func (h *faceHost) recheckLease(ctx context.Context, id host.LeaseID) error {
	if err := h.Sync(ctx); err != nil {
		return err
	}
	if !h.leases.has(session.ID(id)) {
		return host.ErrNoLease
	}
	return nil
}

func (h *faceHost) Revoke(ctx context.Context, id host.LeaseID) error {
	if id == 0 {
		return nil
	}
	tree := faceTree{h, &znode.Caller{}, id}
	if _, err := tree.send(ctx, nil, wire.OpCloseSession, nil); err != nil && !errors.Is(err, host.ErrNoLease) {
		return err
	}
	h.Zxid() // waits for the applier, which replies before it drops the lease from our table
	return nil
}
