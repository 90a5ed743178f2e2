package load

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
)

// Watch has every connection watch one node. One more session changes it; each
// watcher gets the event, reads the node and so watches it again; and when all
// have, the node changes again. Latency is from the write to the event.
func Watch(s Shape) Workload {
	return Workload{s, func(root string, s Shape) job {
		return &fanOut{Shape: s, bareRoot: bareRoot{root}, value: bytes.Repeat([]byte{'w'}, s.Size)}
	}}
}

type fanOut struct {
	Shape
	bareRoot
	value   []byte
	version int32 // of the latest write sent
}

func (j *fanOut) start(ctx context.Context, l *loop) error {
	conns, err := l.open(ctx, j.Connections+1)
	if err != nil {
		return err
	}
	writer, watchers := conns[0], conns[1:]
	var (
		changed time.Duration
		waiting = len(watchers) // reads, and the write, not yet answered
		onEvent = make([]func(), len(watchers))
		arrived func()
	)
	check := func(version int32) error {
		if version != j.version {
			return fmt.Errorf("%s is at version %d after the event or write of version %d", j.root, version, j.version)
		}
		arrived()
		return nil
	}
	onSet := func(_ *conn, r *reply) error { return check(r.Stat().Version) }
	onGet := func(_ *conn, r *reply) error {
		if data := r.Bytes(); j.version > 0 && !bytes.Equal(data, j.value) {
			return fmt.Errorf("a watcher of %s did not read the data that was written", j.root)
		}
		return check(r.Stat().Version)
	}
	arrived = func() {
		if waiting--; waiting > 0 || l.stopping {
			return
		}
		for i, c := range watchers {
			c.await(watch.Event{Type: watch.DataChanged, Path: j.root}, onEvent[i])
		}
		j.version++
		changed, waiting = l.now, len(watchers)+1
		writer.set(j.root, j.value, request{handle: onSet})
	}
	for i, c := range watchers {
		onEvent[i] = func() {
			l.completed(changed)
			c.read(wire.OpGetData, j.root, true, request{handle: onGet})
		}
		c.read(wire.OpGetData, j.root, true, request{handle: onGet})
	}
	return nil
}
