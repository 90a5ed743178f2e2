package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

const (
	// freeRetry is the pause after a failure to free the locks of an ended session.
	freeRetry = time.Second
	// holdWeight is about the bytes that it takes to free a hold, for each byte of its path.
	holdWeight = 16
)

func holdPath(session, key string) string { return holdsRoot + "/" + session + "/" + flatName(key) }

func delayPath(key string) string { return delaysRoot + "/" + flatName(key) }

// acquire gives next the lock, and reports whether it could.
func (t *txn) acquire(s *slot, next *note, id string) (bool, error) {
	session, err := findSession(t, t.caller, id)
	switch {
	case err != nil:
		return false, err
	case session == nil:
		return false, fmt.Errorf("%w %q", ErrNoSession, id)
	case s.Session != id && (s.Session != "" || t.isDelayed(s.key)):
		return false, nil
	case session.Behavior == Delete && !t.mayDelete(pathOf(s.key)):
		return false, fmt.Errorf("the session would delete %q at its end: %w", s.key, znode.ErrNoAuth)
	}
	// So no hold is added once the session has ended, when free has listed them.
	t.add(client.CheckOp(sessionsRoot+"/"+id, znode.AnyVersion))
	if s.Session != id {
		next.Session, next.LockIndex = id, next.LockIndex+1
		t.removeState(holdPath(id, s.key))
		t.createState(holdPath(id, s.key), []byte(s.key))
	}
	return true, nil
}

func (t *txn) mayDelete(path string) bool {
	parent, _ := znode.Split(path)
	node, err := t.Get(parent)
	if errors.Is(err, znode.ErrNoNode) {
		return t.mayDelete(parent)
	}
	return err == nil && t.caller.May(znode.PermDelete, node.ACL)
}

// isDelayed trusts a clock only for a delay that is shorter than any lease.
func (t *txn) isDelayed(key string) bool {
	node, err := t.Get(delayPath(key))
	if err != nil {
		return false
	}
	delay, _ := time.ParseDuration(string(node.Data)) // freeHold wrote it
	return delay >= host.MinTTL || time.Since(time.UnixMilli(node.Stat.Ctime)) < delay
}

// freeAbandoned frees the locks of every session that has ended, until term ends.
func (s *Store) freeAbandoned(term context.Context) {
	var mu sync.Mutex
	due := map[string]bool{}
	wake := make(chan struct{}, 1)
	defer s.host.Subscribe(sessionsRoot, host.FromNow, func(b host.Batch) {
		ended := s.ended(b)
		mu.Lock()
		defer mu.Unlock()
		for _, id := range ended {
			due[id] = true
		}
		select {
		case wake <- struct{}{}:
		default:
		}
	}).Close()

	var retry <-chan time.Time
	for {
		select {
		case <-term.Done():
			return
		case <-wake:
		case <-retry:
		}
		var ids []string
		mu.Lock()
		for id := range due {
			ids = append(ids, id)
		}
		mu.Unlock()
		failures := make([]error, len(ids))
		_ = fanout.Each(len(ids), func(i int) error { // one failure must not hold up the others
			if failures[i] = s.free(term, ids[i]); failures[i] == nil {
				mu.Lock()
				defer mu.Unlock()
				delete(due, ids[i])
			}
			return nil
		})
		if err := cmp.Or(failures...); err != nil && term.Err() == nil {
			s.host.Logger().Warn("cannot yet free the locks of a Consul session that has ended", "error", err)
			retry = time.After(freeRetry)
		}
	}
}

// ended returns the sessions that a batch ends. After a reset, those are all that
// have holds and no node.
func (s *Store) ended(b host.Batch) (ids []string) {
	for i := range b.Changes {
		if parent, id := znode.Split(b.Changes[i].Path); b.Changes[i].Kind == host.Deleted && parent == sessionsRoot {
			ids = append(ids, id)
		}
	}
	if b.Reset {
		s.host.Read(host.System(), func(v host.View) {
			holders, _ := v.Children(holdsRoot) // there may never have been a session
			for holder := range holders {
				_, id := znode.Split(holder.Path)
				if _, err := v.Get(sessionsRoot + "/" + id); err != nil {
					ids = append(ids, id)
				}
			}
		})
	}
	return ids
}

// free releases or deletes the keys of a session that has ended, and then forgets it.
// Several members may do so at once.
func (s *Store) free(ctx context.Context, id string) error {
	for left := int32(math.MaxInt32); left > 0; {
		before := left
		err := s.run(ctx, host.System(), func(t *txn) error {
			holder, _ := t.Get(holdsRoot + "/" + id) // if it has gone, it has no children
			if left = holder.Stat.NumChildren; left == 0 {
				t.removeState(holdsRoot + "/" + id)
				return nil
			}
			return t.freeSome(&holder)
		})
		if lostToAnother := errors.Is(err, znode.ErrThrottled) && left < before; err != nil && (!lostToAnother || left == 0) {
			return err
		}
	}
	return nil
}

// freeSome frees as many of a session's holds as suit one transaction.
func (t *txn) freeSome(holder *host.Node) error {
	session, err := decodeSession(holder)
	if err != nil {
		return err
	}
	var some []host.Node
	holds, _ := t.Children(holder.Path) // it was just read
	size := 0
	for hold := range holds {
		key, _ := t.Get(pathOf(string(hold.Data))) // a release writes the value again
		if size += len(key.Data) + holdWeight*len(hold.Path); size > maxDeleteBytes && some != nil {
			break
		}
		some = append(some, hold)
	}
	slices.SortFunc(some, func(a, b host.Node) int { return bytes.Compare(b.Data, a.Data) }) // children before their parents
	for i := range some {
		if err := t.freeHold(session, &some[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *txn) freeHold(session *Session, hold *host.Node) error {
	s, err := load(t, string(hold.Data))
	if err != nil || s.Session != session.ID { // a ZooKeeper client has deleted the key
		t.removeState(hold.Path)
		return err
	}
	if session.LockDelay > 0 {
		t.lease.TTL = max(session.LockDelay, host.MinTTL)
		t.removeState(delayPath(s.key))
		t.add(client.CreateOp(delayPath(s.key), []byte(session.LockDelay.String()), client.CreateOptions{Mode: znode.Ephemeral, ACL: stateACL()}))
	}
	if session.Behavior == Delete {
		t.remove(&s)
		return nil
	}
	t.removeState(hold.Path)
	return t.store(&s, s.node.Data, note{Flags: s.Flags, LockIndex: s.LockIndex})
}
