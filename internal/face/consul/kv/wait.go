package kv

import (
	"context"
	"strings"
	"sync"

	"github.com/roost/roost/internal/host"
)

// maxSights bounds the answers that one round keeps for callers with different rights.
// Past it, each reads its own.
const maxSights = 8

// waiters are the blocked queries. They share one subscription to each root, so a
// change costs the length of its key, however many wait for others.
type waiters struct {
	start  sync.Once
	mu     sync.Mutex
	rounds map[topic]*round
}

// topic is a query, or else the list of sessions.
type topic struct {
	Query
	sessions bool
}

// round is those who wait for the next change to a topic. They all came before it
// ended, so whatever one of them reads afterwards is new enough for all.
type round struct {
	ended   chan struct{}
	waiting int // guarded by the waiters' mutex

	mu    sync.Mutex
	known []*reading
}

type reading struct {
	sight
	*Answer
}

// join returns the round that the next change to t ends. Call leave once.
func (s *Store) join(t topic) (_ *round, leave func()) {
	w := &s.waiters
	w.start.Do(func() {
		w.rounds = map[topic]*round{}
		for _, root := range [...]string{ownRoot, sharedRoot, sessionsRoot} {
			s.host.Subscribe(root, host.FromNow, w.apply)
		}
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.rounds[t]
	if r == nil {
		r = &round{ended: make(chan struct{})}
		w.rounds[t] = r
	}
	r.waiting++
	return r, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if r.waiting--; r.waiting == 0 && w.rounds[t] == r {
			delete(w.rounds, t)
		}
	}
}

func (w *waiters) end(t topic) {
	if r := w.rounds[t]; r != nil {
		close(r.ended)
		delete(w.rounds, t)
	}
}

func (w *waiters) apply(batch host.Batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if batch.Reset {
		for t := range w.rounds {
			w.end(t)
		}
	}
	for i := 0; i < len(batch.Changes) && len(w.rounds) > 0; i++ {
		path := batch.Changes[i].Path
		if strings.HasPrefix(path, sessionsRoot) {
			w.end(topic{sessions: true})
			continue
		}
		key := keyOf(path)
		for n := range min(len(key), MaxKey) + 1 {
			w.end(topic{Query: Query{Key: key[:n], Prefix: true}})
			w.end(topic{Query: Query{Key: key[:n], Prefix: true, Folders: true}})
			if n == len(key) || key[n] == '/' { // a key's children can decide whether it is one
				w.end(topic{Query: Query{Key: key[:n]}})
			}
		}
	}
}

// await returns once done holds. It asks at the start, with no round, and after each
// change to t, with the round that this ended.
func (s *Store) await(ctx context.Context, t topic, done func(*round) (bool, error)) error {
	for {
		r, leave := s.join(t)
		finished, err := done(nil)
		if err == nil && !finished {
			select {
			case <-r.ended:
				finished, err = done(r)
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if leave(); err != nil || finished {
			return err
		}
	}
}

// Wait is Read, once the answer's Index is above after.
func (s *Store) Wait(ctx context.Context, caller *host.Caller, q Query, after int64) (answer *Answer, err error) {
	err = s.await(ctx, topic{Query: q}, func(ended *round) (_ bool, err error) {
		if ended != nil {
			answer, err = ended.read(s, caller, q)
			return answer.Index > after, err
		}
		r := reader{Query: q, indexOnly: true}
		if err := s.walk(caller, &r); err != nil || r.index <= after {
			return false, err
		}
		answer, err = s.Read(caller, q)
		return true, err
	})
	if err != nil {
		return nil, err
	}
	return answer, nil
}

func (r *round) read(s *Store, caller *host.Caller, q Query) (*Answer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, known := range r.known {
		if known.isSameFor(caller) {
			return known.Answer, nil
		}
	}
	walker := reader{Query: q}
	err := s.walk(caller, &walker)
	answer := walker.answer()
	if err == nil && len(r.known) < maxSights {
		r.known = append(r.known, &reading{walker.sight, answer})
	}
	return answer, err
}

// WaitSessions returns once the index of all sessions is above after.
func (s *Store) WaitSessions(ctx context.Context, after int64) error {
	return s.await(ctx, topic{sessions: true}, func(*round) (done bool, _ error) {
		s.host.Read(host.System(), func(v host.View) { done = sessionsIndex(v) > after })
		return done, nil
	})
}
