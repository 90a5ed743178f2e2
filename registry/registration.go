package registry

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

// State is how a Registration stands.
type State int

// The states.
const (
	// Pending means that the instance is not listed, as after a lost session,
	// and will be as soon as a server allows it.
	Pending State = iota
	// Registered means that the instance's node belongs to the open session.
	Registered
	// Conflict means that another node has the id, often that of an earlier
	// session. The instance is registered as soon as that node goes.
	Conflict
	// Ended is final.
	Ended
)

func (s State) String() string {
	if s < Pending || s > Ended {
		return "state " + strconv.Itoa(int(s))
	}
	return [...]string{"pending", "registered", "conflict", "ended"}[s]
}

// refusalPause is the wait before a write that the server refused is tried again.
const refusalPause = time.Second

// watchDelay is how long a new registration leaves its node unwatched. A brief one
// is spared a request and an event, and an edit that comes this early is heard of
// this late.
const watchDelay = 20 * time.Millisecond

// Registration keeps one instance listed until it is closed. It registers
// again, with the latest data, if its session is lost or its node is deleted.
// It is safe for concurrent use.
type Registration struct {
	registry *Registry
	path     string
	ctx      context.Context
	cancel   context.CancelCauseFunc
	done     chan struct{}

	// These belong to run.
	conn    client.Conn // the last session that may have made the node
	seen    znode.Stat  // of our node, when we last made or read it
	unsure  bool        // a create has gone unanswered, and may land yet
	watcher *client.Watcher
	told    Status // the last that OnState was given

	mu       sync.Mutex
	instance *Instance // never edited, only replaced
	wanted   int       // counts the changes asked for; registering is the first
	stored   int       // the last of them that the server has
	state    State
	trouble  error              // why stored is behind, if the server has said
	progress chan struct{}      // closed, and replaced, after each attempt
	wake     context.CancelFunc // ends run's wait
	removal  error              // the server's refusal to delete the node
}

// Register lists an instance for as long as this process keeps it: until the
// Registration or the client is closed, or for a session timeout after a crash.
//
// It returns once the instance is listed. If another session has the id, as a
// crashed run of the same program may, Register waits for that to end, and
// returns ErrConflict if ctx ends first. ctx has no effect afterwards.
func (r *Registry) Register(ctx context.Context, instance Instance) (*Registration, error) {
	if instance.Permanent {
		return nil, fmt.Errorf("%w: use RegisterPermanent for a permanent instance", ErrInvalid)
	}
	in := r.withDefaults(&instance)
	in.source.heals = true
	record, err := in.Encode()
	if err != nil {
		return nil, err
	}
	g := &Registration{
		registry: r, path: r.instancePath(in.Service, in.ID), done: make(chan struct{}), watcher: client.NewWatcher(),
		instance: in, wanted: 1, progress: make(chan struct{}), wake: func() {},
	}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	go g.run(record)
	if err := g.await(ctx, 1); err != nil {
		g.cancel(err)
		return nil, err
	}
	return g, nil
}

// Instance returns a copy of the instance as it is now.
func (g *Registration) Instance() *Instance {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.instance.Clone()
}

// State returns the state now. Options.OnState reports every change.
func (g *Registration) State() State {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state
}

// Done is closed when the registration has ended and its node is gone.
func (g *Registration) Done() <-chan struct{} { return g.done }

// Err returns nil until the registration ends, and then why: ErrClosed,
// ErrDeregistered or client.ErrClosed.
func (g *Registration) Err() error { return context.Cause(g.ctx) }

// Update changes the instance, but for its service, id, permanence and Drained,
// which is for Registry.Drain. It waits until the server has the change. If ctx
// ends first, the change still goes out as soon as it can. edit must not call g.
func (g *Registration) Update(ctx context.Context, edit func(*Instance)) error {
	g.mu.Lock()
	in := edited(g.instance, edit)
	in.Drained = g.instance.Drained
	if _, err := in.Encode(); err != nil {
		g.mu.Unlock()
		return err
	}
	g.wanted++
	g.instance, g.trouble = in, nil
	change := g.wanted
	g.wake()
	g.mu.Unlock()
	return g.await(ctx, change)
}

// SetHealth is Update for the result of a health check. It never undoes a drain.
func (g *Registration) SetHealth(ctx context.Context, health Status) error {
	return g.Update(ctx, func(in *Instance) { in.Health = health })
}

// Close deregisters the instance. It never removes another session's node. If
// ctx ends first Close says so, and the removal goes on in the background.
func (g *Registration) Close(ctx context.Context) error {
	g.cancel(ErrClosed)
	select {
	case <-g.done:
		return g.removal
	case <-ctx.Done():
		return fmt.Errorf("deregister %s: %w", g.path, ctx.Err())
	}
}

// await waits until the server has the given change.
func (g *Registration) await(ctx context.Context, change int) error {
	for {
		g.mu.Lock()
		stored, state, trouble, progress := g.stored, g.state, g.trouble, g.progress
		g.mu.Unlock()
		switch {
		case stored >= change:
			return nil
		case trouble != nil && state != Conflict:
			return trouble
		}
		var err error
		select {
		case <-progress:
			continue
		case <-g.ctx.Done():
			err = g.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
		if trouble != nil {
			return fmt.Errorf("%w: %w", trouble, err)
		}
		return fmt.Errorf("register %s: %w", g.path, err)
	}
}

func (g *Registration) run(record []byte) {
	for g.ctx.Err() == nil {
		woken, wake := context.WithCancel(g.ctx)
		g.mu.Lock()
		g.wake = wake
		g.mu.Unlock()
		g.step(woken, record)
		record = nil
		wake()
	}
	g.watcher.Close()
	g.removal = g.remove()
	g.report(Ended, nil)
	close(g.done)
}

// step brings the node in line, and waits until it may need that again. The
// first step is given the record to register.
func (g *Registration) step(woken context.Context, record []byte) {
	conn, err := g.registry.client.Conn(g.ctx)
	if err != nil {
		g.cancel(err)
		return
	}
	if record != nil {
		// The id is nearly always free. If not, or on any failure, reconcile looks into it.
		if g.create(conn, record, 1) == nil {
			g.report(Registered, nil)
			select {
			case <-time.After(watchDelay):
			case <-woken.Done():
				return
			}
		}
	}
	state, err := g.reconcile(conn)
	if err == nil || state == Conflict {
		g.report(state, err)
		_, err = g.watcher.Next(woken)
	}
	switch {
	case errors.Is(err, client.ErrSessionLost):
		g.report(Pending, nil)
	case err == nil, woken.Err() != nil, raced(err), errors.Is(err, client.ErrClosed):
	default:
		g.report(state, err)
		select {
		case <-time.After(refusalPause):
		case <-woken.Done():
		}
	}
}

// reconcile makes the node hold the instance, and leaves a watch on it.
func (g *Registration) reconcile(conn client.Conn) (State, error) {
	data, stat, err := conn.GetW(g.ctx, g.path, g.watcher)
	if errors.Is(err, znode.ErrNoNode) {
		if err = g.createAgain(conn); err == nil {
			data, stat, err = conn.GetW(g.ctx, g.path, g.watcher)
		}
	}
	if err != nil {
		return Pending, err
	}
	ours := g.conn != nil && stat.EphemeralOwner == g.conn.ID()
	if ours {
		g.seen = stat
	}
	current := ours && g.adopt(data)
	in, change := g.current()
	switch {
	case stat.EphemeralOwner == 0 && g.conn == nil: // it would not go by itself
		return Pending, conflict(in, stat)
	case !ours || g.conn != conn:
		return Conflict, conflict(in, stat)
	case current:
		return Registered, nil
	}
	if err = store(g.ctx, conn, g.path, in, stat.Version); err == nil {
		g.markStored(change)
	}
	return Registered, err
}

// createAgain first takes over an order that the last node took with it.
func (g *Registration) createAgain(conn client.Conn) error {
	missed, err := missedOrder(g.ctx, conn, g.path, g.seen)
	switch {
	case err != nil:
		return err
	case missed != nil && missed.Dismissed:
		g.cancel(ErrDeregistered)
		return ErrDeregistered
	case missed != nil:
		g.mu.Lock()
		g.instance = g.instance.Clone()
		g.instance.Drained = missed.Drained
		g.mu.Unlock()
	}
	in, change := g.current()
	record, err := in.Encode()
	if err != nil {
		return err
	}
	return g.create(conn, record, change)
}

func (g *Registration) create(conn client.Conn, record []byte, change int) error {
	stat, err := create(g.ctx, conn, g.path, record, znode.Ephemeral)
	if err == nil {
		g.conn, g.unsure, g.seen = conn, false, stat
		g.markStored(change)
	} else if errors.Is(err, client.ErrUnknownOutcome) {
		g.conn, g.unsure = conn, true
	}
	return err
}

// adopt takes over what others have written to our node, and reports whether
// the node then needs no write. A change of our own wins, but for the drain.
func (g *Registration) adopt(data []byte) bool {
	theirs, err := DecodeNode(g.path, data)
	if err != nil {
		return false
	}
	if theirs.source.dismissed {
		g.cancel(ErrDeregistered)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stored < g.wanted {
		g.instance = g.instance.Clone()
		g.instance.Drained, g.instance.source.data = theirs.Drained, theirs.source.data
		return false
	}
	marked := theirs.source.heals
	theirs.ID, theirs.Permanent, theirs.source.heals = g.instance.ID, false, true
	g.instance = theirs
	return marked
}

func (g *Registration) current() (*Instance, int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.instance, g.wanted
}

// markStored leaves it to report to wake those who wait, so that they find the
// state up to date.
func (g *Registration) markStored(change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stored = change
}

func (g *Registration) report(state State, trouble error) {
	g.mu.Lock()
	in, changed := g.instance, state != g.state || state == Registered && g.instance.Status() != g.told
	g.state, g.trouble, g.told = state, trouble, in.Status()
	progress := g.progress
	g.progress = make(chan struct{})
	g.mu.Unlock()
	if changed && g.registry.onState != nil {
		g.registry.onState(in.Clone(), state)
	}
	close(progress)
}

// remove deletes the node if it is ours, trying until that is settled or the
// session ends. roost checks the owner as it deletes; on ZooKeeper we have to look first.
func (g *Registration) remove() error {
	ctx := context.Background() // the calls return when the session ends
	refused := false
	if g.State() == Registered && !g.unsure && !g.registry.lacksOwnVersion.Load() {
		err := g.conn.Delete(ctx, g.path, znode.OwnVersion)
		if err == nil || errors.Is(err, znode.ErrNoNode) {
			return nil
		}
		refused = errors.Is(err, znode.ErrBadVersion)
	}
	for g.conn != nil && g.conn.Context().Err() == nil {
		if g.unsure {
			// The server that we have moved to may not have applied the create yet.
			g.unsure = errors.Is(g.conn.Sync(ctx), client.ErrUnknownOutcome)
			continue
		}
		exists, stat, err := g.conn.Exists(ctx, g.path)
		if err == nil && exists && stat.EphemeralOwner == g.conn.ID() {
			version := znode.OwnVersion
			if refused || g.registry.lacksOwnVersion.Load() {
				g.registry.lacksOwnVersion.Store(true)
				version = stat.Version
			}
			err = g.conn.Delete(ctx, g.path, version)
			refused = errors.Is(err, znode.ErrBadVersion)
		}
		if !raced(err) && g.conn.Context().Err() == nil {
			return err
		}
	}
	return nil
}
