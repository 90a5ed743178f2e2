package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

var errOutOfTouch = fmt.Errorf("%w, and the session may expire", client.ErrUnreachable)

// Hold is one tenure of a lock. Once it has ended it never resumes: acquire the
// lock again for a new one. It is safe for concurrent use.
type Hold struct {
	ticket   *ticket
	ctx      context.Context
	cancel   context.CancelCauseFunc
	guarding *time.Timer // starts guard

	unlock   sync.Once
	unlocked error // what Unlock returns
}

func newHold(t *ticket) *Hold {
	h := &Hold{ticket: t}
	h.ctx, h.cancel = context.WithCancelCause(t.conn.Context())
	h.guarding = time.AfterFunc(t.watchDelay(), h.guard)
	return h
}

// Token is the fencing token. It is higher than that of every earlier contender
// for the lock, even if the lock's path has been removed and made again.
func (h *Hold) Token() int64 { return h.ticket.token }

// Path is that of the hold's own node.
func (h *Hold) Path() string { return h.ticket.node() }

// Context ends when the hold does. A short reconnect does not end it. Its
// context.Cause is or wraps one of:
//
//   - ErrReleased, after Unlock.
//   - ErrRemoved, as soon as a forced release is heard of.
//   - client.ErrUnreachable, when SafeUntil has passed.
//   - client.ErrSessionLost or client.ErrClosed.
func (h *Hold) Context() context.Context {
	h.guardNow()
	return h.ctx
}

// guardNow is for a holder that listens, and so must hear of a forced release at once.
func (h *Hold) guardNow() {
	if h.guarding.Stop() {
		go h.guard()
	}
}

// SafeUntil is when the hold will end if the servers are not heard from again.
// Its session cannot expire before then. While they answer it keeps moving,
// between 55% and 70% of SessionTimeout ahead.
func (h *Hold) SafeUntil() time.Time { return h.ticket.conn.SafeUntil() }

// SessionTimeout is the timeout that the server granted the hold's session.
func (h *Hold) SessionTimeout() time.Duration { return h.ticket.conn.Timeout() }

// Err returns nil while the lock is held, ErrReleased after Unlock, and
// otherwise ErrLost with the reason. It reads the clock itself, so it is right
// even just after a pause.
func (h *Hold) Err() error {
	h.guardNow()
	return h.status()
}

func (h *Hold) status() error {
	if !time.Now().Before(h.SafeUntil()) {
		h.cancel(errOutOfTouch)
	}
	cause := context.Cause(h.ctx)
	if cause == nil || errors.Is(cause, ErrReleased) {
		return cause
	}
	return h.lost(cause)
}

func (h *Hold) lost(reason error) error {
	return fmt.Errorf("lock %s: %w: %w", h.ticket.path, ErrLost, reason)
}

// Multi is a transaction that commits only if this hold's node is still there,
// so it is safe even from a holder that was paused. Otherwise it changes
// nothing, and the error is ErrLost or ErrReleased.
func (h *Hold) Multi(ctx context.Context, ops ...client.Op) ([]client.Result, error) {
	if err := h.status(); err != nil {
		return nil, err
	}
	results, err := h.ticket.conn.Multi(ctx, append([]client.Op{client.CheckOp(h.Path(), znode.AnyVersion)}, ops...)...)
	if err == nil {
		return results[1:], nil
	}
	if fault, ok := errors.AsType[*client.Error](err); ok && fault.Index >= 0 {
		if fault.Index--; fault.Index < 0 && errors.Is(err, znode.ErrNoNode) {
			h.cancel(ErrRemoved)
			return nil, h.status()
		}
	}
	if errors.Is(err, client.ErrNotSent) && h.status() != nil {
		return nil, h.status()
	}
	return nil, err
}

// Unlock ends the hold and passes the lock on. It returns ErrLost if the hold
// had already ended, so the work under it may have overlapped another's. If ctx
// ends first Unlock says so, and the release goes on in the background. Further
// calls return the same result.
func (h *Hold) Unlock(ctx context.Context) error {
	h.unlock.Do(func() { h.unlocked = h.release(ctx) })
	return h.unlocked
}

func (h *Hold) release(ctx context.Context) error {
	lost := h.status()
	h.cancel(ErrReleased)
	if h.guarding.Stop() {
		defer h.ticket.watcher.Close()
	}
	if lost != nil {
		h.ticket.leave()
		return lost
	}
	err := h.ticket.conn.Delete(ctx, h.Path(), znode.AnyVersion)
	if errors.Is(err, znode.ErrNoNode) {
		return h.lost(ErrRemoved)
	}
	if err != nil {
		select {
		case err = <-h.ticket.leave():
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("unlock %s: %w", h.ticket.path, err)
	}
	return nil
}

// guard ends the hold when its node goes or its session is no longer safe.
func (h *Hold) guard() {
	t := h.ticket
	defer t.watcher.Close()
	for h.status() == nil {
		step := t.watchOwn
		if t.watched {
			step = t.next
		}
		ctx, cancel := context.WithDeadline(h.ctx, h.SafeUntil())
		// After a refusal we could no longer hear of a forced release.
		if err := step(ctx); errors.Is(err, ErrRemoved) || client.Refused(err) {
			h.cancel(err)
		}
		cancel()
	}
	if cause := context.Cause(h.ctx); errors.Is(cause, errOutOfTouch) || client.Refused(cause) {
		// The session may survive, and its node would block the lock for good.
		// The holder first gets the time to stop that an expiry would leave it.
		select {
		case <-time.After(t.conn.Timeout() * 3 / 10):
			t.leave()
		case <-t.conn.Context().Done():
		}
	}
}
