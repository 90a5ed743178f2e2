package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Guard does nothing: a job object stands guard on Windows.
func Guard() {}

// Interrupt does nothing: Ctrl-C reaches every process on the console.
func Interrupt(bool) {}

// Run runs the job in a job object, and ends all that is in it when the program
// ends. ctx can only keep it from starting. Windows has no request to stop that
// could be sent to the program alone, so it is terminated without one.
func Run(ctx context.Context, job Job) (Result, error) {
	path, err := Find(job.Args[0])
	if err != nil {
		return Result{}, err
	}
	// The program hears Ctrl-C by itself, and decides whether to end.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	if job.overdue() {
		return Result{}, ErrStopped
	}

	object, err := newJobObject()
	if err != nil {
		return Result{}, fmt.Errorf("create a job object: %w", err)
	}
	defer windows.CloseHandle(object) //nolint:errcheck // The handle is valid.

	cmd := exec.Command(path, job.Args[1:]...)
	cmd.Env = append(os.Environ(), job.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := startIn(object, cmd); err != nil {
		return Result{}, fmt.Errorf("%w: %w", ErrCannotRun, err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	for renewals := job.renewals(); ; {
		select {
		case err := <-ended:
			if cmd.ProcessState == nil {
				return Result{}, err
			}
			return Result{Status: cmd.ProcessState.ExitCode()}, nil
		case <-renewals:
			if !job.overdue() {
				continue
			}
		case <-job.Abort:
		}
		if err := windows.TerminateJobObject(object, 1); err != nil {
			return Result{}, errors.Join(ErrStopped, err) // closing the object tries again
		}
		<-ended
		return Result{}, ErrStopped
	}
}

func (j *Job) overdue() bool { return j.Deadline != nil && time.Until(j.Deadline()) <= j.Grace }

// newJobObject returns one whose processes end when we close it, or die.
func newJobObject() (windows.Handle, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	var pinner runtime.Pinner // the call takes the address as a number
	pinner.Pin(&limits)
	defer pinner.Unpin()
	//nolint:gosec // As the call requires.
	if _, err := windows.SetInformationJobObject(object, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return 0, errors.Join(err, windows.CloseHandle(object))
	}
	return object, nil
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// startIn starts cmd suspended, so that it can start nothing outside the object.
func startIn(object windows.Handle, cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := cmd.Start(); err != nil {
		return err
	}
	var err error
	handleErr := cmd.Process.WithHandle(func(handle uintptr) {
		if err = windows.AssignProcessToJobObject(object, windows.Handle(handle)); err != nil {
			return
		}
		if status, _, _ := resumeProcess.Call(handle); status != 0 {
			err = windows.NTStatus(status)
		}
	})
	if err = errors.Join(handleErr, err); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	return nil
}
