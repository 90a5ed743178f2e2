//go:build unix

package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Run runs the job in a new process group, forwards signals to that group, and
// returns once the program and what it started are gone. ctx can only keep it
// from starting. A process can run one job at a time.
func Run(ctx context.Context, job Job) (Result, error) {
	path, err := Find(job.Args[0])
	if err != nil {
		return Result{}, err
	}
	signals := catchSignals()
	defer signal.Stop(signals)

	guard, socket, err := startGuard(job.Env)
	if err != nil {
		return Result{}, fmt.Errorf("start the command's guard: %w", err)
	}
	defer guard.Wait() //nolint:errcheck // Its news has said more than its status can.
	defer socket.Close()
	if err := ctx.Err(); err != nil {
		_ = guard.Process.Kill() // it has started nothing
		return Result{}, err
	}

	s := &supervisor{job: job, link: newLink[order, news](socket), tty: openTTY()}
	defer s.tty.close()
	first := &start{Path: []byte(path), Foreground: s.tty.interactive(), Grace: job.Grace}
	for _, arg := range job.Args {
		first.Args = append(first.Args, []byte(arg))
	}
	s.tty.lent = first.Foreground
	s.order(order{Start: first})
	return s.supervise(signals)
}

func startGuard(env []string) (*exec.Cmd, *os.File, error) {
	self, err := executable()
	if err != nil {
		return nil, nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	// The guard inherits its end under the same number. ExtraFiles would take
	// descriptor 3, which the user may have opened for the program.
	defer unix.Close(ends[1])
	unix.CloseOnExec(ends[0])
	socket := os.NewFile(uintptr(ends[0]), "guard")

	guard := exec.Command(self)
	guard.Args = []string{"(guard)"} // so that killing the supervisor by name spares it
	guard.Env = append(append(os.Environ(), env...), guardEnv+"="+strconv.Itoa(ends[1]))
	guard.Stdin, guard.Stdout, guard.Stderr = os.Stdin, os.Stdout, os.Stderr
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := guard.Start(); err != nil {
		return nil, nil, errors.Join(err, socket.Close())
	}
	return guard, socket, nil
}

type supervisor struct {
	job   Job
	link  link[order, news]
	tty   *tty
	group int // the program's, once it has started
}

// order sends o with the latest deadline.
func (s *supervisor) order(o order) {
	if s.job.Deadline != nil {
		now := machineClock() // read first, so that a pause here errs on the early side
		o.Deadline = now + max(time.Until(s.job.Deadline()), 0)
	}
	s.link.send(o)
}

func (s *supervisor) supervise(signals <-chan os.Signal) (Result, error) {
	abort, renewals := s.job.Abort, s.job.renewals()
	for {
		select {
		case <-renewals:
			s.order(order{})
		case <-abort:
			abort = nil
			s.order(order{Abort: true})
		case received := <-signals:
			number, _ := received.(syscall.Signal)
			s.order(order{Signal: number})
		case n, ok := <-s.link.received:
			switch {
			case !ok:
				if s.group != 0 {
					_ = unix.Kill(-s.group, unix.SIGKILL) // it may be gone already
				}
				return Result{}, errors.New("the command's guard was killed, so the command was too")
			case n.Failure != "":
				return Result{}, fmt.Errorf("%w: %s: %s", ErrCannotRun, s.job.Args[0], n.Failure)
			case n.PID != 0:
				s.group = n.PID
			case n.Paused != 0:
				s.paused(n.Paused)
			case n.Stopped:
				s.tty.restore()
				return Result{}, ErrStopped
			case n.Ended.Signaled():
				cause := n.Ended.Signal()
				return Result{Status: 128 + int(cause), CtrlC: cause == unix.SIGINT && s.tty.lent}, nil
			default:
				return Result{Status: n.Ended.ExitStatus()}, nil
			}
		}
	}
}

// paused does for the program what a shell does for a job.
func (s *supervisor) paused(cause syscall.Signal) {
	if cause == unix.SIGSTOP && !s.tty.lent {
		return // whoever sent it will continue the program too
	}
	wantsTerminal := cause == unix.SIGTTIN || cause == unix.SIGTTOU
	if !wantsTerminal || !s.tty.foreground() {
		wantsTerminal = wantsTerminal || s.tty.lent
		s.tty.reclaim()
		if s.job.OnSuspend != nil {
			s.job.OnSuspend()
		}
		suspend()
	}
	if wantsTerminal && s.tty.foreground() {
		s.tty.lend(s.group)
	}
	s.order(order{Signal: unix.SIGCONT})
}

// suspend stops this process's group, so that the shell takes over, and returns
// when it is continued.
func suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)

	// Go cannot give SIGTSTP its default action back once it has been caught.
	// SIGTTIN has the same one, and unlike SIGSTOP it is discarded when there is
	// no shell to continue us.
	_ = unix.Kill(0, unix.SIGTTIN) // a process may always signal itself
	select {
	case <-continued:
	case <-time.After(250 * time.Millisecond):
	}
}

// Interrupt ends this process as Ctrl-C does, and with it the whole process
// group if asked. A shell leaves a script or a loop only for a command that
// died of the signal, not for one that exited with its number.
func Interrupt(wholeGroup bool) {
	target := os.Getpid()
	if wholeGroup {
		target = 0
	}
	signal.Reset(unix.SIGINT)
	if unix.Kill(target, unix.SIGINT) == nil {
		time.Sleep(100 * time.Millisecond) // another thread may be the one to take it
	}
}
