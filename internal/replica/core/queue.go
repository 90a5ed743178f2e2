package core

import (
	"fmt"
	"sync"
)

const (
	// MaxRecordBytes bounds one record.
	MaxRecordBytes = 65 << 20
	// maxUnappliedBytes bounds what a member holds for resending. Past it, Push waits.
	maxUnappliedBytes = 16 << 20
	// maxBatchBytes is where a batch, an entry or a message is cut, unless one record is larger.
	maxBatchBytes = 1 << 20
	// maxSpareBuffers bounds the batch buffers that wait to be reused.
	maxSpareBuffers = 4
)

// load measures some records.
type load struct{ records, bytes int }

func (l load) plus(other load) load { return load{l.records + other.records, l.bytes + other.bytes} }

// Queue gathers proposed records into batches. Unlike Node, it is safe for concurrent use.
type Queue struct {
	mu        sync.Mutex
	room      sync.Cond
	boot      Boot
	err       error
	buffers   [][]byte // not yet taken; only the last can still grow
	spares    [][]byte
	records   int // in the last of buffers
	wakeAt    int // records
	unapplied int // bytes, taken or not
}

// Push copies record into the queue. If it returns wake, the Node must be told to Advance.
func (q *Queue) Push(boot Boot, record []byte) (wake bool, err error) {
	if len(record) > MaxRecordBytes {
		return false, fmt.Errorf("a record of %d bytes exceeds the limit of %d", len(record), MaxRecordBytes)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.err == nil && q.boot == boot && q.unapplied >= maxUnappliedBytes {
		q.room.Wait()
	}
	if q.err != nil {
		return false, q.err
	}
	if q.boot != boot {
		return false, ErrStaleBoot
	}
	last := len(q.buffers) - 1
	if wake = last < 0 || len(q.buffers[last])+len(record) > maxBatchBytes; wake {
		var buffer []byte
		if n := len(q.spares); n > 0 {
			buffer, q.spares = q.spares[n-1], q.spares[:n-1]
		}
		q.buffers, last, q.records = append(q.buffers, buffer), last+1, 0
	}
	q.buffers[last] = append(q.buffers[last], record...)
	q.unapplied += len(record)
	q.records++
	return wake || q.records == q.wakeAt, nil
}

// Stop makes every Push, waiting or later, fail with err.
func (q *Queue) Stop(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.err = err
	}
	q.room.Broadcast()
}

// waiting measures what has not been taken, and has Push ask for an Advance
// when that reaches wakeAt records.
func (q *Queue) waiting(wakeAt int) load {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := load{records: q.records}
	for _, buffer := range q.buffers {
		waiting.bytes += len(buffer)
	}
	q.wakeAt = wakeAt
	return waiting
}

// take passes on the buffers, but for the newest leave of them. It returns the
// records in the newest, if that was among them.
func (q *Queue) take(leave int, each func([]byte)) (records int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := max(len(q.buffers)-leave, 0)
	for _, buffer := range q.buffers[:n] {
		each(buffer)
	}
	if q.buffers = dropFirst(q.buffers, n); len(q.buffers) == 0 {
		records, q.records = q.records, 0
	}
	return records
}

// release takes back a buffer whose records are applied.
func (q *Queue) release(buffer []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unapplied -= len(buffer)
	if len(q.spares) < maxSpareBuffers && cap(buffer) <= 2*maxBatchBytes {
		q.spares = append(q.spares, buffer[:0])
	}
	q.room.Broadcast()
}

// restart drops the records of the previous boot.
func (q *Queue) restart(boot Boot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.boot, q.buffers, q.records, q.unapplied = boot, nil, 0, 0
	q.room.Broadcast()
}

// dropFirst removes n elements of a short list, keeping its capacity.
func dropFirst[T any](list []T, n int) []T {
	kept := copy(list, list[n:])
	clear(list[kept:])
	return list[:kept]
}
