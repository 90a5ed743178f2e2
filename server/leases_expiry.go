package server

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
)

// An acknowledged renewal must hold for a full TTL, whoever leads next.
//
//  1. A leader acknowledges only within shakyLease of being sure of its quorum, and
//     its successor was elected after that moment. So the successor counts every
//     lease as renewed shakyLease after it took over.
//  2. A new leader acknowledges nothing until it has applied all that its
//     predecessor logged, which may include expiries.
//  3. A leader refuses to renew a lease once it has proposed its expiry.

const (
	// sweepInterval is how often leases are looked at, and so how late they can lapse.
	sweepInterval = 4 * tick
	// preservedClass is the one that Config.SelfPreservation is for.
	preservedClass = host.Eureka
	// Self-preservation acts while fewer than preserveBelow percent of the leases
	// have been renewed within one and a half of their intervals.
	preserveBelow = 85
	// The leader takes that census, and repeats the news to the others, at each
	// censusInterval. They believe it for censusLife.
	censusInterval = time.Second
	censusLife     = 3 * censusInterval
)

// leadership is this member's standing, as last observed.
type leadership struct {
	leading   bool
	isLeading atomic.Bool // a copy, for those without the mutex
	term      uint64
	since     time.Duration // when leading or term last changed
	changed   chan struct{} // closed then; made only if someone waits
	observed  time.Duration
	pardoned  time.Duration // every lease counts as renewed then
}

type preservation struct {
	preserving bool
	judged     time.Duration
}

// observe brings the leadership up to date, and returns the time. The caller holds
// the table's mutex, as for all unexported methods in this file but sweepLeases.
func (h *faceHost) observe() time.Duration {
	t, status, now := &h.leases, h.replica.Status(), h.now()
	leading := status.Role == replica.Leader && !h.Stale()
	if leading != t.leading || leading && status.Term != t.term {
		t.leading, t.term, t.since = leading, status.Term, now
		if t.isLeading.Store(leading); t.changed != nil {
			close(t.changed)
			t.changed = nil
		}
	}
	if t.since == now || now-t.observed > pauseLimit {
		t.pardoned = now + shakyLease
	}
	t.observed = now
	return now
}

func (h *faceHost) surelyLeads(now time.Duration) bool {
	age := h.leaseAge(now)
	return h.leases.leading && age <= shakyLease && now-age >= h.leases.since
}

func (t *leaseTable) heard(l *liveLease) time.Duration { return max(l.renewed, t.pardoned) }

func (h *faceHost) Leading() (bool, <-chan struct{}) {
	t := &h.leases
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.observe(); t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.leading, t.changed
}

// sweepLeases is called at each tick.
func (h *faceHost) sweepLeases(now time.Duration) {
	t := &h.leases
	if now-t.swept < sweepInterval && t.isLeading.Load() { // a follower looks each time, to notice its election
		return
	}
	t.swept = now
	if h.cfg.SelfPreservation {
		h.mu.RLock() // for condemn, which then looks at the tree
		defer h.mu.RUnlock()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if now = h.observe(); h.surelyLeads(now) {
		if records := h.condemn(now); records != nil {
			h.replica.ProposeAsLeader(t.term, records) // if it is lost, they come due again
		}
	}
	if now-t.judged > censusLife {
		h.setPreserving(false, now)
	}
}

// condemn returns the records that expire the lapsed leases.
func (h *faceHost) condemn(now time.Duration) (records []byte) {
	t := &h.leases
	var lapsed []session.ID
	for _, id := range t.deadlines.Due(now) {
		l := t.byID[id]
		next := t.heard(l) + l.TTL
		if next <= now || l.doomedIn == t.term {
			lapsed, next = append(lapsed, id), now+pauseLimit
		}
		t.deadlines.Set(id, next)
	}
	if h.cfg.SelfPreservation && (lapsed != nil || now-t.judged >= censusInterval) {
		h.takeCensus(now)
	}
	for _, id := range lapsed {
		l := t.byID[id]
		// One whose nodes were deleted has nothing to preserve, and would skew the census.
		if h.cfg.SelfPreservation && t.preserving && l.Class == preservedClass && l.doomedIn != t.term && len(h.state.Tree().Ephemerals(int64(id))) > 0 {
			continue
		}
		l.doomedIn, records = t.term, state.AppendExpire(records, id, leaseGeneration)
	}
	return records
}

func (h *faceHost) takeCensus(now time.Duration) {
	t, onTime := &h.leases, 0
	for _, l := range t.byID {
		if l.Class == preservedClass && now-t.heard(l) < min(l.Interval*3/2, l.TTL) {
			onTime++
		}
	}
	was, acting := t.preserving, onTime*100 < t.stats[preservedClass].Live*preserveBelow
	if h.setPreserving(acting, now); (was || acting) && !h.replica.Alone() {
		h.running.Go(func() { h.askPeers(h.closing, wire.AppendBool([]byte{askPreserving}, acting)...) })
	}
}

func (h *faceHost) setPreserving(acting bool, now time.Duration) {
	t := &h.leases
	if class := slog.String("class", preservedClass.String()); acting && !t.preserving {
		h.cfg.Logger.Warn("self-preservation is acting: too few leases are being renewed, so none is evicted", class, "leases", t.stats[preservedClass].Live)
	} else if !acting && t.preserving {
		h.cfg.Logger.Info("self-preservation has ended", class)
	}
	t.preserving, t.judged = acting, now
}
