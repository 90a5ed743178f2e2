package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roost/roost/znode"
)

// Outage is what a fault did to the clients of the servers that survived it.
type Outage struct {
	Pause        time.Duration // the longest that a client went between acknowledged writes
	Disconnected bool          // a client lost its connection
}

const (
	// steady is how long writes are watched before the fault, and at least after it.
	steady = 500 * time.Millisecond
	// redial is how often a disconnected writer knocks. Stock clients wait longer.
	redial = 5 * time.Millisecond
)

// steadyWriter writes one node, one request at a time, through one server. If
// it loses the connection it resumes its session there.
type steadyWriter struct {
	*conn
	turn    int
	path    string
	version int32         // the latest acknowledged
	doubts  int32         // writes since then that were cut off, and may have applied
	acked   time.Duration // when
	outage  *Outage       // nil before the fault
}

// MeasureOutage keeps one blocking writer on each of the survivors, calls fault,
// and watches until fault has returned and writes flow again. It fails if a
// session is lost, or a write is lost or applied twice.
func MeasureOutage(ctx context.Context, survivors Target, fault func() error) (Outage, error) {
	var outage Outage
	err := survivors.withSessions(ctx, len(survivors.addrs), func(l *loop, conns []*conn) error {
		writers := make([]*steadyWriter, len(conns))
		for i, c := range conns {
			writers[i] = &steadyWriter{conn: c, turn: i, path: NewRoot()}
			c.create(writers[i].path, nil, znode.Ephemeral)
			writers[i].send()
		}
		if err := l.runFor(ctx, steady); err != nil {
			return err
		}
		for _, w := range writers {
			w.outage, w.onLost = &outage, w.cutOff
		}
		l.silenceIsNormal = true
		defer func() { l.silenceIsNormal = false }()
		done := make(chan error, 1)
		go func() { done <- fault() }()
		var err error
		for len(done) == 0 && err == nil {
			err = stepWriters(ctx, l, writers)
		}
		if err := errors.Join(err, <-done); err != nil {
			return err
		}
		// The first writes acknowledged after the fault may have been committed before it.
		settled := l.now + steady
		for _, w := range writers {
			for w.acked < settled {
				if err := stepWriters(ctx, l, writers); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return outage, err
}

func stepWriters(ctx context.Context, l *loop, writers []*steadyWriter) error {
	for _, w := range writers {
		if l.now-w.acked > l.patience {
			return fmt.Errorf("%v: no write has been acknowledged for %v", w.addr, l.patience)
		}
		if w.state == dropped && l.now-w.lastSent >= redial {
			w.conn = l.dial(w.turn, w.session, func(*conn) error {
				w.send()
				return nil
			}, w.cutOff)
		}
	}
	return l.step(ctx, redial)
}

func (w *steadyWriter) cutOff() {
	w.outage.Disconnected = true
	w.doubts += int32(w.inFlight())
}

func (w *steadyWriter) send() {
	if !w.loop.stopping {
		w.set(w.path, []byte("x"), request{handle: w.wasSet})
	}
}

func (w *steadyWriter) wasSet(_ *conn, r *reply) error {
	version := r.Stat().Version
	if version <= w.version || version > w.version+w.doubts+1 {
		return fmt.Errorf("a write was lost or repeated: %s went from version %d to %d", w.path, w.version, version)
	}
	if w.outage != nil {
		w.outage.Pause = max(w.outage.Pause, w.loop.now-w.acked)
	}
	w.version, w.doubts, w.acked = version, 0, w.loop.now
	w.send()
	return nil
}
