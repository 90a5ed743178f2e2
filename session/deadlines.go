package session

import (
	"container/heap"
	"time"
)

// Deadlines holds at most one deadline for each session. Times are durations
// since any fixed moment. The zero value is ready.
type Deadlines struct {
	byID  map[ID]*deadline
	queue queue
}

type deadline struct {
	id    ID
	at    time.Duration
	index int // in the queue
}

// Set gives a session its deadline, replacing any that it had.
func (d *Deadlines) Set(id ID, at time.Duration) {
	if e := d.byID[id]; e != nil {
		e.at = at
		heap.Fix(&d.queue, e.index)
		return
	}
	if d.byID == nil {
		d.byID = map[ID]*deadline{}
	}
	d.byID[id] = &deadline{id: id, at: at}
	heap.Push(&d.queue, d.byID[id])
}

// Remove forgets a session's deadline, if it has one.
func (d *Deadlines) Remove(id ID) {
	if e := d.byID[id]; e != nil {
		heap.Remove(&d.queue, e.index)
		delete(d.byID, id)
	}
}

// Due removes and returns the sessions whose deadline is at or before now,
// oldest first.
func (d *Deadlines) Due(now time.Duration) []ID {
	var due []ID
	for len(d.queue) > 0 && d.queue[0].at <= now {
		due = append(due, d.queue[0].id)
		d.Remove(d.queue[0].id)
	}
	return due
}

type queue []*deadline

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].at < q[j].at }

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue) Push(x any) {
	e := x.(*deadline)
	e.index = len(*q)
	*q = append(*q, e)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return e
}
