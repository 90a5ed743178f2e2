package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// queue is the line of contenders at one path. Every kind of lock is one.
type queue struct {
	client  *client.Client
	path    string
	options Options
}

type patience int

const (
	untilFree patience = iota
	ifFree
)

func (q *queue) acquire(ctx context.Context, mode Mode, p patience) (*Hold, error) {
	if err := znode.CheckPath(q.path); err != nil {
		return nil, fmt.Errorf("lock: %w", err)
	}
	for s := firstStance; ; {
		conn, err := q.client.Conn(ctx)
		if err != nil {
			return nil, fmt.Errorf("lock %s: %w", q.path, err)
		}
		t := newTicket(q, conn, mode, s)
		if err = t.enter(ctx); err == nil {
			err = t.await(ctx, p)
		}
		if err == nil {
			return newHold(t), nil
		}
		t.watcher.Close()
		if errors.Is(err, ErrRemoved) {
			// An expiry removes the node too, and may be the later news.
			err = errors.Join(err, conn.Sync(ctx))
		}
		select {
		case <-t.leave():
		case <-ctx.Done():
		}
		if errors.Is(err, errMisranked) {
			var places []place
			places, err = listPlaces(ctx, conn, q.path)
			s, err = stanceBehind(places), ignore(err, znode.ErrNoNode)
		}
		if err != nil && !errors.Is(err, client.ErrSessionLost) {
			return nil, fmt.Errorf("lock %s: %w", q.path, err)
		}
	}
}

// A ticket is one contender's node, in one session.
type ticket struct {
	*queue
	conn    client.Conn
	watcher *client.Watcher
	stance  stance
	prefix  string // unique, so that the node can be found if its reply is lost
	unsure  bool   // a create has gone unanswered
	name    string // empty until the node is known to exist
	token   int64
	watched bool // the removal of the node will reach watcher
}

// waiterWatchDelay is watchDelay for a waiter. It can be longer, since only a list
// that has the waiter's node grants the lock.
const waiterWatchDelay = 250 * time.Millisecond

// watchDelay is how long a holder leaves its own node unwatched, unless it asks how
// its hold stands. A brief turn that never asks is spared a request and an event.
func (t *ticket) watchDelay() time.Duration { return min(20*time.Millisecond, t.conn.Timeout()/20) }

func newTicket(q *queue, conn client.Conn, mode Mode, s stance) *ticket {
	id := rand.Text()[:16] // 80 bits; every waiter lists it, so it is kept short
	return &ticket{queue: q, conn: conn, watcher: client.NewWatcher(), stance: s, prefix: s.prefix(id, mode)}
}

func (t *ticket) node() string { return znode.Join(t.path, t.name) }

// enter makes exactly one node, whatever becomes of the replies.
func (t *ticket) enter(ctx context.Context) error {
	options := client.CreateOptions{Mode: znode.EphemeralSequential, Parents: client.ContainerParents}
	for t.name == "" {
		made, err := t.conn.CreateStat(ctx, znode.Join(t.path, t.prefix), ownerData(t.options.Label), options)
		if t.unsure = errors.Is(err, client.ErrUnknownOutcome); t.unsure {
			err = t.settle(ctx)
		} else if err == nil {
			_, t.name = znode.Split(made.Path)
			t.token = made.Stat.Czxid
		}
		if err != nil {
			return err
		}
	}
	if t.token == 0 {
		return t.watchOwn(ctx)
	}
	return nil
}

// settle finds out whether an unanswered create made the node.
func (t *ticket) settle(ctx context.Context) error {
	if err := t.conn.Sync(ctx); err != nil {
		return err
	}
	names, _, err := t.conn.Children(ctx, t.path)
	if err != nil && !errors.Is(err, znode.ErrNoNode) {
		return err
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, t.prefix) }); i >= 0 {
		t.name = names[i]
	}
	t.unsure = false
	return nil
}

// await returns nil once the ticket has the lock. The node ahead may give up
// rather than have its turn, so only a new list can grant it.
func (t *ticket) await(ctx context.Context, p patience) error {
	for onWait := t.options.OnWait; ; {
		places, err := listPlaces(ctx, t.conn, t.path)
		if err != nil {
			return removedIfMissing(err)
		}
		own := slices.IndexFunc(places, func(p place) bool { return p.name == t.name })
		if own < 0 {
			return ErrRemoved
		}
		switch before, ahead := blocker(places, places[own]); {
		case before != nil && p == ifFree:
			return ErrBusy
		case !t.stance.fits(places[own], places):
			return errMisranked
		case before == nil && time.Until(t.conn.SafeUntil()) > t.watchDelay():
			return nil
		case before == nil: // we were paused, and the hold would be lost at birth
			err = t.conn.Sync(ctx)
		default:
			if onWait != nil {
				onWait(ahead)
				onWait = nil
			}
			err = t.waitFor(ctx, znode.Join(t.path, before.name))
		}
		if err != nil {
			return err
		}
	}
}

// watchOwn has the removal of our node reported.
func (t *ticket) watchOwn(ctx context.Context) error {
	_, stat, err := t.conn.GetW(ctx, t.node(), t.watcher)
	if t.watched = err == nil; t.watched && t.token == 0 {
		t.token = stat.Czxid
	}
	return removedIfMissing(err)
}

// next waits for an event, and returns ErrRemoved if that is the end of our node.
func (t *ticket) next(ctx context.Context) error {
	event, err := t.watcher.Next(ctx)
	if err == nil && event.Path == t.node() {
		if t.watched = false; event.Type == watch.Deleted {
			return ErrRemoved
		}
	}
	return err
}

// waitFor returns when the node at path, or ours, may have gone.
func (t *ticket) waitFor(ctx context.Context, path string) error {
	// Not ExistsW: on a node that has already gone it would wait for ever.
	if _, _, err := t.conn.GetW(ctx, path, t.watcher); err != nil {
		return ignore(err, znode.ErrNoNode)
	}
	if !t.watched {
		brief, cancel := context.WithTimeout(ctx, waiterWatchDelay)
		defer cancel()
		if err := t.next(brief); err == nil || !errors.Is(err, brief.Err()) {
			return err
		}
		if err := t.watchOwn(ctx); err != nil {
			return err
		}
	}
	return t.next(ctx)
}

// leave removes the node, if there is one, outside any caller's context. It
// keeps trying until that is settled or the session ends, and then sends the
// server's refusal or nil.
func (t *ticket) leave() <-chan error {
	done := make(chan error, 1)
	go func() {
		ctx := context.Background() // the calls return when the session ends
		for t.conn.Context().Err() == nil && (t.unsure || t.name != "") {
			var err error
			if t.unsure {
				err = t.settle(ctx)
			} else if err = t.conn.Delete(ctx, t.node(), znode.AnyVersion); err == nil || errors.Is(err, znode.ErrNoNode) {
				break
			}
			if client.Refused(err) && !errors.Is(err, znode.ErrThrottled) || errors.Is(err, client.ErrTooLarge) {
				done <- err
				return
			}
		}
		done <- nil
	}()
	return done
}

func removedIfMissing(err error) error {
	if errors.Is(err, znode.ErrNoNode) {
		return ErrRemoved
	}
	return err
}
