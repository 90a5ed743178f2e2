package alarm

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// nudge is a kernel timer that the runtime polls and nobody reads. When it
// expires, epoll_wait returns, and the runtime finds its own timer due.
type nudge struct {
	fd   uintptr
	file *os.File
}

func newNudge() (nudge, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nudge{}, os.NewSyscallError("timerfd_create", err)
	}
	return nudge{uintptr(fd), os.NewFile(uintptr(fd), "alarm")}, nil
}

// The call is raw for the reason that package socket gives. If it fails, the alarm is only late.
func (n nudge) after(d time.Duration) {
	due := unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, n.fd, 0, uintptr(unsafe.Pointer(&due)), 0, 0, 0) //nolint:gosec // The kernel only reads due.
}

func (n nudge) close() { _ = n.file.Close() }
