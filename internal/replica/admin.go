package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica/core"
)

// reachPatience is how many election timeouts an operator's request waits for
// members that seem absent. They may have started only a moment ago.
const reachPatience = 2

// Reconfigure replaces the list of members if it has the version ifVersion, or
// if that is AnyVersion, and returns once the change is applied here. Joiners
// are admitted, and leavers removed, afterwards. If ctx ends first, the change
// may still happen.
func (r *Replica) Reconfigure(ctx context.Context, members []member.Member, ifVersion uint64) error {
	members, err := core.SortMembers(members)
	if err != nil {
		return err
	}
	if err := r.prepareFor(ctx, members); err != nil {
		return fmt.Errorf("%w: %w", ErrBadMembers, err)
	}
	for began := time.Now(); ; {
		err := r.reconfigure(ctx, members, ifVersion)
		if !errors.Is(err, ErrNoQuorum) || time.Since(began) > reachPatience*r.timeout || r.pause(ctx, r.tick) != nil {
			return err
		}
	}
}

func (r *Replica) reconfigure(ctx context.Context, members []member.Member, ifVersion uint64) error {
	outcome := make(chan error, 1)
	r.do(func(now time.Time) {
		r.node.Reconfigure(now, members, ifVersion, func(err error) { outcome <- err })
	})
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-r.done:
		if len(outcome) > 0 {
			return <-outcome // It may be the very change that removed this member.
		}
		return r.stopped()
	}
}

// Transfer returns once the member in slot to is the leader.
func (r *Replica) Transfer(ctx context.Context, to member.Slot) error {
	for began := time.Now(); ; {
		if s := r.Status(); s.HasLeader && s.Leader == to {
			return nil
		}
		var err error
		r.do(func(now time.Time) { err = r.node.Transfer(now, to) })
		if err != nil && (!errors.Is(err, core.ErrUnreachable) || time.Since(began) > reachPatience*r.timeout) {
			return err
		}
		if err := r.pause(ctx, r.tick/5); err != nil {
			return err
		}
	}
}

func (r *Replica) pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.done:
		return r.stopped()
	}
}

func (r *Replica) stopped() error {
	if err := r.Err(); err != nil {
		return err
	}
	return ErrClosed
}
