package directory

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/internal/host"
)

const (
	// maxProbing bounds the connections that checks hold at a time. Others wait.
	maxProbing = 512
	// recheck is the least time between two looks at a check.
	recheck = 100 * time.Millisecond
	// maxFirstDelay spreads the first probes, of which a new leader has many.
	maxFirstDelay = time.Second
)

// monitor runs the checks of one area for one term. It has a subscription of its
// own and decodes only records with checks, so a leader that serves no face keeps
// no cache. A check that is waiting costs a timer and no goroutine.
type monitor struct {
	d *Directory
	area
	term    context.Context
	began   time.Time
	probing chan struct{}

	mu    sync.Mutex
	tasks map[string]map[string]*task // by path and check id
}

// task is the schedule of one check.
type task struct {
	*monitor
	id    string
	entry atomic.Pointer[Entry]
	ctx   context.Context
	stop  context.CancelFunc
	timer *time.Timer // guarded by the monitor's mutex
	next  time.Time   // of the next probe; only run uses it
}

func (d *Directory) runChecks(term context.Context) {
	probing := make(chan struct{}, maxProbing)
	for _, a := range [...]area{d.services.area, d.groups.area} {
		m := &monitor{d: d, area: a, term: term, began: time.Now(), probing: probing, tasks: map[string]map[string]*task{}}
		defer m.apply(host.Batch{Reset: true})
		defer d.host.Subscribe(a.top, host.WithContents, m.apply).Close()
	}
	<-term.Done()
}

func (m *monitor) apply(batch host.Batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if batch.Reset {
		for path := range m.tasks {
			m.follow(path, nil)
		}
	}
	for i := range batch.Changes {
		if change := &batch.Changes[i]; m.level(change.Path) == instanceLevel {
			var e *Entry
			if bytes.Contains(change.Data, []byte(`"checks"`)) {
				e, _ = decodeEntry(&change.Node) // the cache counts those that fail
			}
			m.follow(change.Path, e)
		}
	}
}

// follow gives path a task for each check of e, which may be nil. A probe whose
// definition is unchanged keeps its schedule.
func (m *monitor) follow(path string, e *Entry) {
	had := m.tasks[path]
	if delete(m.tasks, path); e != nil && len(e.Checks) > 0 {
		tasks := map[string]*task{}
		for i := range e.Checks {
			c := &e.Checks[i]
			if t := had[c.ID]; t != nil && c.Kind != TTL && sameCheck(c, findCheck(t.entry.Load().Checks, c.ID)) {
				t.entry.Store(e)
				tasks[c.ID] = t
				delete(had, c.ID)
			} else if tasks[c.ID] == nil {
				tasks[c.ID] = m.begin(e, c)
			}
		}
		m.tasks[path] = tasks
	}
	for _, t := range had {
		t.stop()
		t.timer.Stop()
	}
}

func sameCheck(a, b *Check) bool {
	return b != nil && a.Kind == b.Kind && a.Interval == b.Interval && a.Lease == b.Lease &&
		a.DeregisterAfter == b.DeregisterAfter && bytes.Equal(a.Sealed, b.Sealed)
}

func (m *monitor) begin(e *Entry, c *Check) *task {
	t := &task{monitor: m, id: c.ID}
	t.ctx, t.stop = context.WithCancel(m.term)
	t.entry.Store(e)
	t.timer = time.AfterFunc(recheck+rand.N(maxFirstDelay-recheck), t.run) //nolint:gosec // It is only jitter.
	return t
}

func (t *task) run() {
	e := t.entry.Load()
	c := findCheck(e.Checks, t.id)
	interval, vouched := max(c.Interval, minInterval), t.d.vouched(e.Path, *c)
	if c.Kind == TTL {
		t.next = time.Now().Add(t.watchTTL(e, c, vouched.Lease))
	} else if now := time.Now(); !now.Before(t.next) {
		t.next = now.Add(interval)
		t.runProbe(e, c)
	}
	wait := time.Until(t.next)
	if vouched.DeregisterAfter > 0 {
		wait = min(wait, t.reap(e, c))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.timer.Reset(max(wait, recheck))
	}
}

// watchTTL makes a lapsed check critical, and says when to look again.
func (t *task) watchTTL(e *Entry, c *Check, id host.LeaseID) time.Duration {
	if c.Status == Critical {
		return host.MaxTTL // any change replaces the task
	}
	if e.Lease() != 0 {
		id = e.Lease()
	}
	// Only the end of a check's own lease is final: until then it can be renewed.
	if lease, ok := t.d.host.Lease(id); ok {
		if left := time.Until(lease.Renewed.Add(c.Interval)); left > 0 || e.Lease() == 0 || lease.Renewed.IsZero() {
			return left
		}
	}
	t.record(e, c, Critical, "TTL expired")
	return recheck
}

func (t *task) runProbe(e *Entry, c *Check) {
	job, err := t.d.errandOf(e.Path, c)
	if err != nil {
		t.record(e, c, Critical, err.Error())
		return
	}
	select {
	case t.probing <- struct{}{}:
	case <-t.ctx.Done():
		return
	}
	status, output := t.d.probe(t.ctx, &job)
	<-t.probing
	t.record(e, c, status, output)
}

// record stores a result if it is news. A check that starts as critical gets its
// first reason too. If the write fails, the next result makes up for it.
func (t *task) record(e *Entry, c *Check, status CheckStatus, output string) {
	if t.ctx.Err() != nil || c.Status == status && c.Output != "" {
		return
	}
	_ = t.d.modify(t.ctx, host.System(), e, func(now *Entry) error {
		if check := findCheck(now.Checks, c.ID); sameCheck(c, check) {
			if check.set(status, output); check.Output == "" {
				check.Output = output
			}
		}
		return nil
	})
}

// reap removes an instance that has been critical for too long, or says when to
// look again.
func (t *task) reap(e *Entry, c *Check) time.Duration {
	left := func(c *Check) time.Duration {
		if c == nil || c.Status != Critical || t.d.vouched(e.Path, *c).DeregisterAfter <= 0 {
			return host.MaxTTL
		}
		return c.DeregisterAfter - min(time.Since(time.UnixMilli(c.Since)), time.Since(t.began))
	}
	if left(c) <= 0 {
		_ = t.d.remove(t.ctx, host.System(), e, func(now *Entry) bool { return left(findCheck(now.Checks, c.ID)) <= 0 }) // else tried again
	}
	return min(left(c), c.DeregisterAfter)
}
