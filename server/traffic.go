package server

import (
	"cmp"
	"slices"
	"time"

	"github.com/roost/roost/session"
)

// traffic counts the packets of one connection, or of many. Latency is taken
// once a burst, not once a request: from the arrival of the oldest burst not yet
// answered to the next write.
type traffic struct {
	received, sent int64

	samples                  int64
	total, least, most, last time.Duration
	since                    time.Duration // 0 if no burst is waiting
	lastAnswer               time.Duration
}

func (t *traffic) arrived(requests int64, at time.Duration) {
	if t.received += requests; requests > 0 && t.since == 0 {
		t.since = at
	}
}

func (t *traffic) answered(now time.Duration) {
	if t.since != 0 {
		t.last, t.since, t.lastAnswer = now-t.since, 0, now
		t.add(traffic{samples: 1, total: t.last, least: t.last, most: t.last})
	}
}

func (t *traffic) add(o traffic) {
	if o.samples > 0 && (t.samples == 0 || o.least < t.least) {
		t.least = o.least
	}
	t.received, t.sent = t.received+o.received, t.sent+o.sent
	t.samples, t.total, t.most = t.samples+o.samples, t.total+o.total, max(t.most, o.most)
}

// averageMillis is the mean latency.
func (t *traffic) averageMillis() float64 {
	return t.total.Seconds() * 1000 / float64(max(t.samples, 1))
}

// connReport is a copy of what monitoring shows of one connection.
type connReport struct {
	*conn
	traffic traffic
	last    lastRequest
	queued  int64
	session session.Session // zero before the handshake
}

// report returns the open connections, oldest first, and the traffic of all
// since the start or the last reset.
func (cs *connections) report() (open []connReport, total traffic) {
	cs.mu.Lock()
	total = cs.past
	cs.mu.Unlock()
	for _, c := range cs.all() {
		c.mu.Lock()
		r := connReport{conn: c, traffic: c.traffic, last: c.last, queued: max(0, c.last.admitted-c.finished.Load())}
		if c.session != nil {
			r.session = c.session.Session
		}
		c.mu.Unlock()
		open = append(open, r)
		total.add(r.traffic)
	}
	slices.SortFunc(open, func(a, b connReport) int { return cmp.Compare(a.ticket, b.ticket) })
	return open, total
}

// resetConnections zeroes each connection's counts, and keeps the server's.
func (cs *connections) resetConnections() {
	for _, c := range cs.all() {
		c.mu.Lock()
		was := c.traffic
		c.traffic = traffic{}
		c.mu.Unlock()
		cs.mu.Lock()
		cs.past.add(was)
		cs.mu.Unlock()
	}
}

func (cs *connections) resetServer() {
	cs.resetConnections()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.past = traffic{}
}
