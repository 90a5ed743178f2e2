package faults

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// workload is what the clients do, and the record of it.
type workload struct {
	began time.Time
	// Clients move to a new register with each fault, which keeps each history short enough to check.
	register atomic.Int32
	writes   atomic.Int64 // acknowledged
	turns    atomic.Int64 // with the lock
	unknown  atomic.Int64
	stopping atomic.Bool

	mu        sync.Mutex
	histories map[string][]porcupine.Operation
	holds     []hold
}

func (w *workload) now() int64 { return int64(time.Since(w.began)) }

func registerPath(n int32) string { return fmt.Sprint("/register-", n) }

// useRegister writes, compares-and-sets and reads, until the workload stops.
func (w *workload) useRegister(s *session, client int) {
	var seen int32
	for n := 0; !w.stopping.Load() && s.ctx.Err() == nil; n++ {
		time.Sleep(time.Duration(s.IntN(4)) * time.Millisecond)
		if s.IntN(300) == 0 {
			s.connect() // or all would gather on whichever member has been spared
		}
		path, in := registerPath(w.register.Load()), input{}
		requests := []rawzk.Request{rawzk.Path(wire.OpSync, path), rawzk.Read(wire.OpGetData, path, false)}
		if kind := s.IntN(4); kind < 2 {
			in = input{true, fmt.Sprint(client, "/", n), []int32{znode.AnyVersion, seen}[kind]}
			requests = []rawzk.Request{rawzk.SetData(path, []byte(in.value), in.version)}
		}
		called := w.now()
		reply, err := s.call(requests...)
		out := output{unknown: errors.Is(err, errUnknown), refused: errors.Is(err, znode.ErrBadVersion)}
		switch d := reply.Decoder(); {
		case err == nil && in.write:
			out.version = d.Stat().Version
			w.writes.Add(1)
		case err == nil:
			out.register = register{d.Text(), d.Stat().Version}
		case out.unknown && !in.write:
			continue
		case out.unknown:
			w.unknown.Add(1)
		case !out.refused:
			s.report(err)
		}
		if err == nil {
			seen = out.version
		}
		w.mu.Lock()
		w.histories[path] = append(w.histories[path], porcupine.Operation{ClientId: client, Input: in, Call: called, Output: out, Return: w.now()})
		w.mu.Unlock()
	}
}

const lockPath, guardedPath = "/lock", "/guarded"

// contend takes the lock whenever it can, until the workload stops.
func (w *workload) contend(s *session) {
	for !w.stopping.Load() && s.ctx.Err() == nil {
		time.Sleep(time.Duration(s.IntN(20)) * time.Millisecond)
		// Whether or not this is answered, the node's owner says who holds the lock.
		_, _ = s.call(rawzk.Create(lockPath, nil, znode.Ephemeral))
		reply, err := s.call(rawzk.Read(wire.OpExists, lockPath, false))
		lock := reply.Decoder().Stat()
		if err != nil || lock.EphemeralOwner != s.id() {
			continue
		}
		w.workUnderLock(s, lock)
		if s.IntN(100) == 0 {
			s.abandon()
		} else if lock.EphemeralOwner == s.id() {
			_, _ = s.call(rawzk.Delete(lockPath, znode.AnyVersion)) // if this is lost, the next round finds the lock still held
		}
	}
}

// workUnderLock writes the guarded node with no condition, for as long as the
// session lasts. Its version shows whether anyone else has written in between.
func (w *workload) workUnderLock(s *session, lock znode.Stat) {
	h := hold{token: lock.Czxid, from: w.now()}
	var last int32
	for n := 0; n < 5 && s.id() == lock.EphemeralOwner; n++ {
		sent := w.now()
		reply, err := s.call(rawzk.SetData(guardedPath, nil, znode.AnyVersion))
		version := reply.Decoder().Stat().Version
		if err == nil && last != 0 && version != last+1 {
			s.report(fmt.Errorf("the guarded node went from version %d to %d under the lock of session %#x", last, version, s.id()))
		}
		if last = version; err == nil {
			h.to = sent
		}
		time.Sleep(5 * time.Millisecond)
	}
	if h.to != 0 {
		w.turns.Add(1)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.holds = append(w.holds, h)
	}
}
