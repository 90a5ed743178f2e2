package replica

import (
	"time"

	"github.com/roost/roost/internal/replica/core"
)

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// do runs one event of the node.
func (r *Replica) do(event func(now time.Time)) {
	r.mu.Lock()
	defer r.unlock()
	if !r.closing {
		event(time.Now())
	}
}

func (r *Replica) advanceOnAlarm(now time.Time) {
	r.armed = time.Time{}
	r.node.Advance(now)
}

// unlock releases mu and acts on whatever the node now needs.
func (r *Replica) unlock() {
	if r.node.Err() != nil {
		r.stop()
	} else if at := r.node.Deadline(); (r.armed.IsZero() || at.Before(r.armed)) && !r.closing {
		r.armed = at
		r.alarm.Set(time.Until(at))
	}
	if serial := r.node.RosterSerial(); serial != r.serial {
		r.serial = serial
		signal(r.readdress)
	}
	if r.confirming != nil && r.Confirmed().After(r.confirmed) {
		close(r.confirming)
		r.confirming = nil
	}
	more := r.node.HasJob()
	r.mu.Unlock()
	if more {
		signal(r.wake)
	}
	r.mesh.Flush()
}

// work runs the jobs that nobody lent a hand with. Under load, one worker applies
// while another syncs the next entry.
func (r *Replica) work() {
	for range r.wake {
		r.mu.Lock()
		if r.closing {
			r.mu.Unlock()
			signal(r.wake) // for the next worker
			return
		}
		r.node.Advance(time.Now())
		for ran := true; ran && !r.closing; {
			ran = r.run(r.node.NextJob())
		}
		r.unlock()
	}
}

// run is called, and returns, with mu held. It reports whether there was a job.
func (r *Replica) run(job core.Job) bool {
	if job == nil {
		return false
	}
	r.unlock()
	job.Run()
	r.mu.Lock()
	r.node.Finish(time.Now(), job)
	return true
}

// lendAHand runs an event, and then the write and the apply that follow from it
// if they are likely to be quick. Waking a worker would take as long.
func (r *Replica) lendAHand(event func(now time.Time)) {
	r.mu.Lock()
	defer r.unlock()
	if r.closing {
		return
	}
	event(time.Now())
	r.background.Add(1)
	defer r.background.Done()
	for range 2 {
		if r.closing || !r.run(r.node.NextQuickJob()) {
			return
		}
	}
}
