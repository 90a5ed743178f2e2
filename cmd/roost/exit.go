package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/supervise"
	"github.com/roost/roost/internal/terminal"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// The exit codes. lock and register also pass on the status of the program that
// they run, so most of roost's own come from the sysexits.h range, which few
// programs use.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitNotFound    = 66
	exitUnreachable = 69
	exitConflict    = 73
	exitNotAcquired = 75
	exitLockLost    = 76
	exitDenied      = 77
	exitCannotRun   = 126
	exitNoCommand   = 127
	exitSignal      = 128 // plus the signal's number
)

// exitError is an error that chooses its exit code.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

// failf returns an error that ends the process with the given code.
func failf(code int, format string, args ...any) error {
	return exitError{code, fmt.Errorf(format, args...)}
}

// usagef reports a mistake in the command line.
func usagef(format string, args ...any) error { return failf(exitUsage, format, args...) }

// programFailed ends the process as CMD ended, with no message.
type programFailed supervise.Result

func (p programFailed) Error() string { return fmt.Sprint("exit status ", p.Status) }

// causes gives the exit code of an error that chose none. The first match wins.
var causes = []struct {
	err  error
	code int
}{
	{znode.ErrInvalidPath, exitUsage},
	{znode.ErrInvalidACL, exitUsage},
	{znode.ErrNoNode, exitNotFound},
	{znode.ErrNodeExists, exitConflict},
	{znode.ErrBadVersion, exitConflict},
	{znode.ErrNotEmpty, exitConflict},
	{znode.ErrNoChildrenForEphemerals, exitConflict},
	{znode.ErrNoAuth, exitDenied},
	{znode.ErrAuthFailed, exitDenied},
	{znode.ErrAuthRequired, exitDenied},
	{registry.ErrInvalid, exitUsage},
	{registry.ErrNotFound, exitNotFound},
	{registry.ErrConflict, exitConflict},
	{client.ErrInvalidConfig, exitUsage},
	{client.ErrInvalidArgument, exitUsage},
	{client.ErrUnreachable, exitUnreachable},
	{client.ErrSessionLost, exitUnreachable},
	{client.ErrTooLarge, exitFailure},
	{client.ErrUnknownOutcome, exitUnreachable},
	{supervise.ErrCannotRun, exitCannotRun},
	{supervise.ErrNotFound, exitNoCommand},
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if chosen, ok := errors.AsType[exitError](err); ok {
		return chosen.code
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return cause.code
		}
	}
	return exitFailure
}

// report prints what went wrong, if anything, and returns the exit code.
func report(ctx context.Context, w io.Writer, err error) int {
	if program, ok := errors.AsType[programFailed](err); ok {
		return program.Status
	}
	if stop, ok := errors.AsType[interrupted](context.Cause(ctx)); ok && (errors.Is(err, context.Canceled) || errors.Is(err, stop)) {
		return exitSignal + int(stop.signal)
	}
	if errors.Is(err, errOutputClosed) {
		return exitSignal + int(syscall.SIGPIPE)
	}
	if err != nil {
		fmt.Fprintln(w, "roost:", terminal.Text(err.Error()))
	}
	return exitCode(err)
}
