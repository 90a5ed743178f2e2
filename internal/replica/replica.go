// Package replica keeps a Machine's state durable and, in an ensemble,
// replicated. A standalone server is a raft group of one, on the same path.
//
// Records are applied exactly once, in the order proposed, and only once this
// member and a majority have synced them. Package core has the logic; this
// package gives it a clock, goroutines, the disk and the network.
package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/roost/roost/internal/alarm"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica/core"
	"github.com/roost/roost/internal/replica/peer"
	"github.com/roost/roost/internal/wal"
)

// Replica is a running member. Its methods are safe for concurrent use.
type Replica struct {
	cfg     Config
	links   peer.Config
	tick    time.Duration
	timeout time.Duration // of elections
	store   *wal.Store
	mesh    *peer.Mesh
	calls   calls

	wake       chan struct{} // a worker should look for a job
	readdress  chan struct{} // the members' addresses may have changed
	done       chan struct{}
	stop       func() // closes done
	close      func() error
	background sync.WaitGroup

	mu      sync.Mutex // guards the rest, and all of node that is not safe for concurrent use
	node    *core.Node
	alarm   *alarm.Alarm
	armed   time.Time // when alarm rings, which may be before the node needs it
	serial  uint64    // of the roster that the mesh was last told to look at
	closing bool      // Close runs the remaining jobs itself

	confirming chan struct{} // if not nil, it is closed when Confirmed passes confirmed
	confirmed  time.Time
}

// Open locks the directory, restores m and replays the log as far as it is known
// to be committed. It does not wait for a quorum. Calls of m begin before it returns.
func Open(cfg Config, m Machine) (*Replica, error) {
	coreCfg, err := cfg.core()
	if err != nil {
		return nil, err
	}
	r := &Replica{
		cfg: cfg, tick: coreCfg.Tick, timeout: coreCfg.Tick * time.Duration(coreCfg.ElectionTicks),
		wake: make(chan struct{}, 1), readdress: make(chan struct{}, 1), done: make(chan struct{}),
	}
	r.stop, r.close = sync.OnceFunc(func() { close(r.done) }), sync.OnceValue(r.shutDown)
	if r.links, err = cfg.links(r.timeout, coreCfg.Logger); err != nil {
		return nil, err
	}
	r.mesh = peer.New(r.links, (*network)(r))
	if err := r.allow(context.Background(), cfg.Members); err != nil {
		return nil, err
	}
	if r.store, err = wal.Open(cfg.store()); err != nil {
		return nil, err
	}
	if r.node, err = core.Open(coreCfg, r.store, m, (*network)(r), time.Now()); err != nil {
		return nil, errors.Join(err, r.store.Close())
	}

	if r.alarm, err = alarm.New(func() { r.do(r.advanceOnAlarm) }); err != nil {
		return nil, errors.Join(err, r.store.Close())
	}

	// Peers are heard only once the lock is released.
	r.mu.Lock()
	err = r.connect(r.node.Addresses())
	r.closing = err != nil
	r.unlock()
	if err != nil {
		r.alarm.Close()
		r.mesh.Close()
		return nil, errors.Join(err, r.store.Close())
	}
	for range core.MaxJobs {
		r.background.Go(r.work)
	}
	r.background.Go(r.keepConnected)
	signal(r.wake)
	return r, nil
}

// Propose copies record and has it applied exactly once, in call order, whoever
// leads meanwhile. It waits while 16 MiB are unapplied. It fails with
// ErrStaleBoot if boot is not the current one, or if the replica has stopped.
func (r *Replica) Propose(boot Boot, record []byte) error {
	wake, err := r.node.Queue.Push(boot, record)
	if wake {
		signal(r.wake)
	}
	return err
}

// ProposeHere is Propose, but may sync and apply on the caller's goroutine, which
// must hold no lock that the Machine takes.
func (r *Replica) ProposeHere(boot Boot, record []byte) error {
	wake, err := r.node.Queue.Push(boot, record)
	if wake {
		r.lendAHand(r.node.Advance)
	}
	return err
}

// ProposeAsLeader copies record and logs it if this member still leads in term.
// It is never forwarded or resent, so it may be lost. It does not wait.
func (r *Replica) ProposeAsLeader(term uint64, record []byte) {
	r.do(func(time.Time) { r.node.ProposeAsLeader(term, record) })
	signal(r.wake)
}

// ProposeIfSilent is ProposeAsLeader for a record that rests on LastContact(s)
// being since. It is dropped if that has advanced. If it is not, the member in
// s applies it, should it commit, before its Confirmed passes since.
func (r *Replica) ProposeIfSilent(term uint64, s member.Slot, since time.Time, record []byte) {
	r.do(func(now time.Time) {
		if !r.node.LastContact(now, s).After(since) {
			r.node.ProposeAsLeader(term, record)
		}
	})
	signal(r.wake)
}

// Alone reports whether this is the only member, learners included. It turns
// false before any other member can get an entry.
func (r *Replica) Alone() bool { return r.node.Alone() }

// Status describes the ensemble as this member sees it.
func (r *Replica) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.node.Status()
}

// handOver waits, for at most an election timeout, until the others can do without this member.
func (r *Replica) handOver() {
	r.do(r.node.Leave)
	for began := time.Now(); time.Since(began) < r.timeout; time.Sleep(time.Millisecond) {
		var needed bool
		if r.do(func(time.Time) { needed = r.node.NeededForHandover() }); !needed {
			return
		}
	}
}

// Done is closed when the replica has stopped, by itself or by Close.
func (r *Replica) Done() <-chan struct{} { return r.done }

// Err returns why the replica stopped by itself, or nil. It must still be closed.
func (r *Replica) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.node.Err()
}

// Close hands over leadership, takes a snapshot and releases the directory.
// Records that are not applied when it returns may or may not have been logged.
// It does not repeat an error that Err already had.
func (r *Replica) Close() error { return r.close() }

func (r *Replica) shutDown() error {
	r.node.Queue.Stop(ErrClosed)
	r.handOver()

	r.mu.Lock()
	r.closing = true
	r.alarm.Close()
	earlier := r.node.Err()
	r.unlock()
	r.stop()
	signal(r.wake)
	r.background.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	for r.run(r.node.NextJob()) {
	}
	r.node.Checkpoint()
	for r.run(r.node.NextJob()) {
	}
	if earlier != nil {
		return r.store.Close()
	}
	return errors.Join(r.node.Err(), r.store.Close())
}
