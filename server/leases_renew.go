package server

import (
	"context"
	"sync"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
)

const (
	// renewalSpacing is the least time between two calls to the leader. Renewals
	// that arrive meanwhile share the next, which is what makes them cheap.
	renewalSpacing = 20 * time.Millisecond
	// renewalPatience is how long a renewal is tried, so it outlasts an election.
	renewalPatience = 2 * time.Second
)

// leaseVerdict is the leader's answer to one renewal.
type leaseVerdict byte

const (
	askAgain     leaseVerdict = iota // it is not sure that it leads
	leaseRenewed                     // no leader will expire it for a full TTL
	leaseUnknown                     // it is ending, has ended, or the leader has yet to apply its grant
)

func (h *faceHost) Renew(ctx context.Context, id host.LeaseID) error {
	for deadline := h.now() + renewalPatience; !h.Stale() && h.now() < deadline; {
		switch h.askLeader(ctx, id) {
		case leaseRenewed:
			return nil
		case leaseUnknown:
			if err := h.recheckLease(ctx, id); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(renewalSpacing):
		}
	}
	return host.ErrNoQuorum
}

// renewHere takes the leases' ids, and returns their verdicts.
func (h *faceHost) renewHere(ids []byte) []byte {
	t := &h.leases
	t.mu.Lock()
	defer t.mu.Unlock()
	now, d := h.observe(), wire.NewDecoder(ids)
	verdicts := make([]byte, len(ids)/8)
	if !h.surelyLeads(now) {
		return verdicts
	}
	for i := range verdicts {
		if l := t.byID[session.ID(d.Long())]; l != nil && l.doomedIn != t.term {
			l.renewed, verdicts[i] = now, byte(leaseRenewed)
		} else {
			verdicts[i] = byte(leaseUnknown)
		}
	}
	return verdicts
}

// renewals gathers a follower's renewals for the leader.
type renewals struct {
	mu       sync.Mutex
	next     *renewalCall
	lastSent time.Duration
}

type renewalCall struct {
	request  []byte
	size     int
	verdicts []byte // set before done is closed; short if the call failed
	done     chan struct{}
}

func (h *faceHost) askLeader(ctx context.Context, id host.LeaseID) leaseVerdict {
	if h.leases.isLeading.Load() || h.replica.Alone() {
		return leaseVerdict(h.renewHere(wire.AppendLong(nil, id))[0])
	}
	r := &h.renewals
	r.mu.Lock()
	if r.next == nil {
		r.next = &renewalCall{request: []byte{askRenew}, done: make(chan struct{})}
		time.AfterFunc(r.lastSent+renewalSpacing-h.now(), h.sendRenewals)
	}
	call, position := r.next, r.next.size
	call.request, call.size = wire.AppendLong(call.request, id), call.size+1
	r.mu.Unlock()

	select {
	case <-call.done:
		if len(call.verdicts) == call.size {
			return leaseVerdict(call.verdicts[position])
		}
	case <-ctx.Done():
	}
	return askAgain
}

func (h *faceHost) sendRenewals() {
	r := &h.renewals
	r.mu.Lock()
	call := r.next
	r.next, r.lastSent = nil, h.now()
	r.mu.Unlock()
	defer close(call.done)
	if status := h.replica.Status(); status.HasLeader && status.Role != replica.Leader {
		ctx, cancel := context.WithTimeout(h.closing, shakyLease)
		defer cancel()
		call.verdicts, _ = h.replica.Call(ctx, status.Leader, call.request) // the renewers ask again
	}
}
