package nacos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/nacos/payload"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

const (
	// A connection's instances belong to one lease, which its member renews. If that
	// dies, the client has leaseTTL to register through another, and nobody notices.
	leaseTTL      = 15 * time.Second
	renewInterval = 3 * time.Second
	// maxHeld bounds the instances of one connection.
	maxHeld = 10_000
	// setUpGrace is how long a request waits for a set-up that it has overtaken.
	setUpGrace = 2 * time.Second
	// A client answers the notice of a changed document by listening again. Go's
	// forgets one that crosses the answer to its last listen, and would then be five
	// minutes late. So the notice is repeated.
	reminderInterval = 2 * time.Second
	maxReminders     = 3
	// pollGRPC is how often a client that gets pushes should make sure.
	pollGRPC = 10 * time.Second
)

var errNotSetUp = errors.New("the connection is not set up, or its stream has ended")

// connection is one client's socket. Its state lasts as long as its one stream.
type connection struct {
	*Face
	began    int64 // the zxid when it connected
	ctx      context.Context
	end      context.CancelCauseFunc
	claimed  atomic.Bool
	setUp    chan struct{}
	pushes   chan payload.Message // unbuffered, so a slow client only skips versions
	listener *listener

	subscribing   sync.Mutex
	subscriptions map[query]*subscription

	writing sync.Mutex // guards the rest
	lease   host.LeaseID
	held    map[serviceKey][]*directory.Entry
	count   int // of the entries in held
}

func (f *Face) newConnection() *connection {
	c := &connection{
		Face: f, began: f.host.Zxid(), setUp: make(chan struct{}), pushes: make(chan payload.Message), listener: f.newListener(),
		subscriptions: map[query]*subscription{}, held: map[serviceKey][]*directory.Entry{},
	}
	c.ctx, c.end = context.WithCancelCause(context.Background()) // the host's end closes the socket
	return c
}

func (c *connection) serveStream(s stream) error {
	if !c.claimed.CompareAndSwap(false, true) {
		return errors.New("a connection has only one stream")
	}
	defer c.listener.close()
	defer c.end(nil)
	if first, err := s.first(maxStreamed); err != nil {
		return err
	} else if first.Type != "ConnectionSetupRequest" {
		return errors.New("a stream must begin with a ConnectionSetupRequest")
	}
	close(c.setUp)
	go func() {
		// The rest are acknowledgements. A push is lost only with its connection, so none is needed.
		for err := error(nil); err == nil; {
			_, err = payload.Read(s.r.Body, maxStreamed)
		}
		c.end(nil)
	}()
	pushed := 0
	push := func(m payload.Message) error {
		pushed++
		m.Body = withField(m.Body, "requestId", marshal(strconv.Itoa(pushed)))
		return s.push(m)
	}
	var remind <-chan time.Time
	notify := func(changed []docKey) error {
		for _, k := range changed {
			if remind == nil {
				remind = time.After(reminderInterval)
			}
			if err := push(payload.Message{Type: "ConfigChangeNotifyRequest", Body: marshal(k)}); err != nil {
				return err
			}
		}
		return nil
	}
	err := s.control.Flush()
	for err == nil {
		select {
		case m := <-c.pushes:
			err = push(m)
		case <-c.listener.wake:
			err = notify(c.listener.changes())
		case <-remind:
			remind = nil
			err = notify(c.listener.reminders())
		case <-c.ctx.Done():
			if cause := context.Cause(c.ctx); errors.Is(cause, errMoveOn) {
				return cause
			}
			return nil
		}
	}
	return err
}

func (c *connection) awaitSetUp(ctx context.Context) error {
	select {
	case <-c.setUp:
		if c.ctx.Err() == nil {
			return nil
		}
	case <-ctx.Done():
	case <-time.After(setUpGrace):
	}
	return errNotSetUp
}

// keep renews the lease until the connection ends. If it cannot, or an instance
// has gone, the client must connect and register again.
func (c *connection) keep(lease host.LeaseID) {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for renewed := time.Now(); ; {
		select {
		case <-ticker.C:
			if err := c.host.Renew(c.ctx, lease); err == nil {
				renewed = time.Now()
			} else if errors.Is(err, host.ErrNoLease) || time.Since(renewed) > leaseTTL/2 {
				c.end(errMoveOn)
			}
			if c.hasLostAnInstance() {
				c.end(errMoveOn)
			}
		case <-c.ctx.Done():
			// A client that leaves through no fault of its own is on its way to another member.
			if !errors.Is(context.Cause(c.ctx), errMoveOn) && !c.host.Stale() && c.host.Context().Err() == nil {
				_ = c.host.Revoke(c.host.Context(), lease) // failing that, it lapses
			}
			return
		}
	}
}

// hasLostAnInstance is true after an eviction, or once another connection has
// registered the same address and left. The protocol has no way to say so.
func (c *connection) hasLostAnInstance() bool {
	if !c.writing.TryLock() { // a write can take long, and must not delay a renewal
		return false
	}
	defer c.writing.Unlock()
	for _, entries := range c.held {
		for _, e := range entries {
			var err error
			if c.host.Read(host.System(), func(v host.View) { _, err = v.Get(e.Path) }); errors.Is(err, znode.ErrNoNode) {
				return true
			}
		}
	}
	return false
}

// hold makes instances the connection's only ones in a service.
func (c *connection) hold(ctx context.Context, caller *host.Caller, k serviceKey, instances []instance) (err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	old := c.held[k]
	if c.count-len(old)+len(instances) > maxHeld {
		return fmt.Errorf("%w: one connection may have %d instances", znode.ErrQuotaExceeded, maxHeld)
	}
	var now []*directory.Entry
	defer func() {
		now = slices.DeleteFunc(append(now, old...), func(e *directory.Entry) bool { return e == nil })
		if c.count += len(now) - len(c.held[k]); len(now) == 0 {
			delete(c.held, k)
		} else {
			c.held[k] = now
		}
		// Clients register all that they should have when they connect, and not all try again otherwise.
		if errors.Is(err, host.ErrNoLease) || err != nil && web.Status(err) == http.StatusServiceUnavailable {
			c.end(errMoveOn)
		}
	}()
	if c.lease == 0 && len(instances) > 0 {
		if err := c.patiently(ctx, func() (err error) {
			c.lease, _, err = c.host.Grant(ctx, caller, host.Terms{Class: host.Nacos, TTL: leaseTTL, Interval: renewInterval})
			return err
		}); err != nil {
			return err
		}
		go c.keep(c.lease)
	}
	// The writes are made together, so that they share the log's syncs.
	now = make([]*directory.Entry, len(instances))
	last := map[string]int{} // of an instance that is listed twice, the last counts
	for i := range instances {
		last[instances[i].id(k)] = i
	}
	err = fanout.Each(len(instances), func(i int) (err error) {
		if last[instances[i].id(k)] == i {
			now[i], err = c.register(ctx, caller, k, &instances[i], c.lease)
		}
		return err
	})
	old = slices.DeleteFunc(old, func(e *directory.Entry) bool { i, wanted := last[e.ID]; return wanted && now[i] != nil })
	if err == nil {
		err = fanout.Each(len(old), func(i int) error {
			err := c.patiently(ctx, func() error { return unlessMissing(c.catalog(k.scope).Deregister(ctx, caller, host.Nacos, old[i])) })
			if err == nil {
				old[i] = nil
			}
			return err
		})
	}
	return err
}

// release removes the connection's instances of a service. If it has none, in may
// be left from the client's last connection, unless it is newer than this one.
func (c *connection) release(ctx context.Context, caller *host.Caller, k serviceKey, in *instance) error {
	c.writing.Lock()
	holds := len(c.held[k]) > 0
	c.writing.Unlock()
	if holds {
		return c.hold(ctx, caller, k, nil)
	}
	e, err := c.locate(ctx, caller, k, in)
	if err == nil && e.Shared && e.From == caller.Addr && e.Stat.Czxid <= c.began {
		err = c.catalog(k.scope).Deregister(ctx, caller, host.Nacos, e)
	}
	return unlessMissing(err)
}

// subscription is a query whose answers are pushed.
type subscription struct {
	stop  context.CancelFunc
	stamp atomic.Int64
}

// next returns the time for an answer that is about to be read.
func (s *subscription) next() int64 {
	for {
		last := s.stamp.Load()
		if stamp := max(time.Now().UnixMilli(), last+1); s.stamp.CompareAndSwap(last, stamp) {
			return stamp
		}
	}
}

// subscribe returns the answer to q, and pushes each later one.
func (c *connection) subscribe(ctx context.Context, caller *host.Caller, q query) ([]byte, error) {
	c.subscribing.Lock()
	defer c.subscribing.Unlock()
	s, others := c.subscriptions[q], len(c.subscriptions)-1
	if s == nil {
		s, others = &subscription{stop: func() {}}, others+1
	}
	stamp := s.next()
	hosts, index, err := c.hosts(ctx, caller, q)
	if err == nil {
		err = c.reserve(others)
	}
	if err != nil {
		return nil, err
	}
	s.stop()
	following, stop := context.WithCancel(c.ctx)
	c.subscriptions[q], s.stop = s, stop
	go c.follow(following, caller, q, s, hosts, index)
	return q.answer(q.name, pollGRPC, stamp, hosts), nil
}

func (c *connection) unsubscribe(q query) {
	c.subscribing.Lock()
	defer c.subscribing.Unlock()
	if s := c.subscriptions[q]; s != nil {
		s.stop()
		delete(c.subscriptions, q)
	}
}

// follow fails only when ctx or the host ends.
func (c *connection) follow(ctx context.Context, caller *host.Caller, q query, s *subscription, sent []byte, index int64) {
	defer c.followed.Add(-1)
	for c.catalog(q.scope).Wait(ctx, q.name, index) == nil {
		stamp := s.next()
		hosts, at, err := c.hosts(ctx, caller, q)
		if err != nil {
			return
		}
		if index = at; bytes.Equal(hosts, sent) {
			continue
		}
		sent = hosts
		body := withField(marshal(serviceRequest{q.namespace, q.group, q.name}), "serviceInfo", q.answer(q.name, pollGRPC, stamp, hosts))
		select {
		case c.pushes <- payload.Message{Type: "NotifySubscriberRequest", Body: body}:
		case <-ctx.Done():
			return
		}
	}
}
