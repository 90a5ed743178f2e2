//go:build unix

package supervise

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// abortGrace lets an aborted program's signal handler run, and little more:
	// someone else may already be doing its work.
	abortGrace = 100 * time.Millisecond
	// Processes that the program leaves behind get lingerTime to finish, as the
	// far end of a pipe needs, then SIGTERM, and SIGKILL after leftoverGrace.
	lingerTime    = 250 * time.Millisecond
	leftoverGrace = 5 * time.Second
	// killPatience bounds the wait for a process that SIGKILL does not end: one
	// that belongs to another user, or is stuck in the kernel.
	killPatience = 5 * time.Second
	// pollInterval paces the search for survivors, whose ends send us no signal.
	pollInterval = 10 * time.Millisecond

	never = time.Duration(1<<63 - 1)
)

// Guard returns at once, unless Run started this process as a guard: then it
// does that job and exits.
func Guard() {
	fd, err := strconv.Atoi(os.Getenv(guardEnv))
	if err != nil {
		return
	}
	_ = os.Unsetenv(guardEnv) // cannot fail on Unix
	unix.CloseOnExec(fd)
	catchSignals()         // and drop them: the supervisor forwards its own
	runtime.LockOSThread() // the program is killed when the thread that started it ends

	g := &guard{link: newLink[news, order](os.NewFile(uintptr(fd), "supervisor")), termAt: never, killAt: never}
	if first, ok := <-g.link.received; ok {
		g.link.send(g.run(first))
	}
	os.Exit(0)
}

// guard is the program's parent. Times are on the machine's clock.
type guard struct {
	link  link[news, order]
	group int // the program's process id, which names its group

	grace          time.Duration
	deadline       time.Duration // the supervisor's latest; 0 for none
	termAt, killAt time.Duration // set once the end has begun, and then only brought forward
	stopping       bool          // the end was forced, so daemons go too
	ended          *syscall.WaitStatus
}

func (g *guard) run(first order) news {
	g.grace, g.deadline = first.Start.Grace, first.Deadline
	if g.overdue() {
		return news{Stopped: true}
	}
	if err := g.start(first.Start); err != nil {
		return news{Failure: err.Error()}
	}
	g.link.send(news{PID: g.group})

	orders, changes := g.link.received, g.reap()
	for termSent := false; ; {
		select {
		case o, ok := <-orders:
			if ok {
				g.obey(o)
			} else {
				orders = nil
				g.stop(machineClock())
			}
		case status := <-changes:
			g.changed(status)
		case <-time.After(g.idleTime()):
		}

		if g.overdue() {
			g.stop(g.deadline)
		}
		if g.termAt == never {
			continue
		}
		now := machineClock()
		switch left := survivors(g.group, g.stopping); {
		case len(left) == 0 && g.ended != nil, now-killPatience > g.killAt:
			return news{Ended: g.ended, Stopped: g.stopping}
		case now >= g.killAt:
			signalAll(left, unix.SIGKILL)
		case now >= g.termAt && !termSent:
			signalAll(left, unix.SIGTERM)
			termSent = true
		}
	}
}

func (g *guard) start(s *start) (err error) {
	var args []string
	for _, arg := range s.Args {
		args = append(args, string(arg))
	}
	sys := &syscall.SysProcAttr{Setpgid: true, Foreground: s.Foreground}
	bindDescendants(sys)
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: sys}
	g.group, err = syscall.ForkExec(string(s.Path), args, attr)
	if errors.Is(err, unix.ENOEXEC) {
		return errors.New("it is neither a program for this machine nor a script with a #! line")
	}
	return err
}

// reap collects every child, adopted ones too, and reports on the program.
func (g *guard) reap() <-chan syscall.WaitStatus {
	changes := make(chan syscall.WaitStatus)
	go func() {
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
			if errors.Is(err, unix.ECHILD) {
				return
			}
			if pid == g.group {
				changes <- status
			}
		}
	}()
	return changes
}

func (g *guard) obey(o order) {
	g.deadline = o.Deadline
	if o.Abort {
		g.stop(machineClock() + abortGrace)
	}
	// A suspended program must not wake once its time is up.
	if o.Signal != 0 && !g.stopping && !g.overdue() {
		_ = unix.Kill(-g.group, o.Signal) // the group may have just emptied
	}
}

func (g *guard) changed(status syscall.WaitStatus) {
	if status.Exited() || status.Signaled() {
		g.ended = &status
		now := machineClock()
		g.termAt, g.killAt = min(g.termAt, now+lingerTime), min(g.killAt, now+lingerTime+leftoverGrace)
	} else if !g.stopping {
		// StopSignal would hide SIGSTOP on the BSDs.
		g.link.send(news{Paused: syscall.Signal(status >> 8 & 0xff)})
	}
}

func (g *guard) overdue() bool { return g.deadline != 0 && machineClock() >= g.deadline-g.grace }

// stop begins the end now, with SIGKILL no later than killAt.
func (g *guard) stop(killAt time.Duration) {
	g.stopping, g.termAt, g.killAt = true, 0, min(g.killAt, killAt)
}

// idleTime is how long nothing needs doing.
func (g *guard) idleTime() time.Duration {
	switch {
	case g.termAt != never:
		return pollInterval
	case g.deadline != 0:
		return g.deadline - g.grace - machineClock()
	}
	return never
}

func signalAll(targets []int, s syscall.Signal) {
	for _, target := range targets {
		_ = unix.Kill(target, s) // whatever survives is found again
	}
}

// groupSurvivors returns the group as a target for kill, unless it is empty.
func groupSurvivors(group int) []int {
	if errors.Is(unix.Kill(-group, 0), unix.ESRCH) {
		return nil
	}
	return []int{-group}
}
