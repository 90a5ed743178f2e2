// Package supervise runs a program that must not outlive its supervisor, or a
// deadline that the supervisor keeps moving.
//
// On Unix a guard stands between the two: a second copy of this executable, in
// a process group of its own. The guard starts the program and kills it if the
// supervisor dies, or falls silent until the deadline. A program that uses this
// package must therefore call Guard first thing in main. On Windows a job object
// ties the program's life to the supervisor's.
package supervise

import (
	"errors"
	"time"
)

// Job is a program to run, on this process's standard input and outputs.
type Job struct {
	// Args holds the program's name, which is looked up in PATH, and its arguments.
	Args []string
	// Env is added to this process's environment.
	Env []string

	// Abort stops the program at once when it is closed.
	Abort <-chan struct{}
	// Deadline, if set, says when the program must be gone. It is asked often,
	// and may move. The program is told to stop Grace before it, then killed.
	Deadline func() time.Time
	// Grace must be positive if Deadline is set.
	Grace time.Duration

	// OnSuspend, if set, is called before this process follows the program into
	// suspension, as after Ctrl-Z.
	OnSuspend func()
}

// Result says how a program ended by itself.
type Result struct {
	// Status is its exit status, or 128 plus the signal that killed it.
	Status int
	// CtrlC is set if an interrupt killed it while it had the terminal, so that
	// whoever started this process has not heard of the key.
	CtrlC bool
}

// The ways in which Run can fail.
var (
	ErrNotFound  = errors.New("command not found")
	ErrCannotRun = errors.New("cannot run the command")
	ErrStopped   = errors.New("the command was stopped") // by Abort or Deadline
)

// renewals returns the moments at which to ask for the deadline again.
func (j *Job) renewals() <-chan time.Time {
	if j.Deadline == nil {
		return nil
	}
	return time.Tick(j.Grace / 4)
}
