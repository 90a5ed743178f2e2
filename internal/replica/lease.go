package replica

import (
	"context"
	"time"

	"github.com/roost/roost/internal/member"
)

// Confirmed returns a time at which this member was certainly in touch with the
// leader and up to date, or zero before the first. Whoever leads, now or later,
// has a LastContact for this member that is no earlier.
func (r *Replica) Confirmed() time.Time { return r.node.Confirmed() }

// Sync waits until this member has applied all that was committed before the call. It logs nothing.
func (r *Replica) Sync(ctx context.Context) error {
	for asked := time.Now(); ; {
		r.mu.Lock()
		if r.Confirmed().After(asked) {
			r.mu.Unlock()
			return nil
		}
		if r.confirming == nil {
			r.confirming, r.confirmed = make(chan struct{}), r.Confirmed()
		}
		confirming := r.confirming
		r.node.Hurry(time.Now())
		r.unlock()
		select {
		case <-confirming:
		case <-r.done:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Renewed is signalled, with a capacity of one, when Confirmed advances.
func (r *Replica) Renewed() <-chan struct{} { return r.node.Renewed() }

// LastContact returns when the leader last heard from a working member in s, or
// when its leadership began if that is later. Any other member answers the present.
func (r *Replica) LastContact(s member.Slot) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.node.LastContact(time.Now(), s)
}
