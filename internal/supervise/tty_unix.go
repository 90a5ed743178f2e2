//go:build unix

package supervise

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// tty is the controlling terminal. Only one process group at a time can read
// it, and hears Ctrl-C. If there is none, every call on fd fails, harmlessly.
type tty struct {
	fd    int
	modes *term.State // as they were at the start
	lent  bool        // the program's group is in the foreground
}

func openTTY() *tty {
	// Otherwise taking the terminal back, from the background, would stop us.
	signal.Ignore(unix.SIGTTOU)

	fd, _ := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	modes, _ := term.GetState(fd)
	return &tty{fd: fd, modes: modes}
}

func inForeground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && group == own
}

func (t *tty) foreground() bool { return inForeground(t.fd) }

// interactive reports whether the program should have the terminal from the
// start. In a pipeline or a script's background job, other processes of our
// group may be using it, so the program gets it only once it tries to.
func (t *tty) interactive() bool {
	return inForeground(int(os.Stdin.Fd())) && inForeground(int(os.Stdout.Fd()))
}

func (t *tty) lend(group int) {
	t.lent = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
}

func (t *tty) reclaim() {
	if t.lent {
		own, _ := unix.Getpgid(0)
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, own) // fails only if the terminal has hung up
		t.lent = false
	}
}

// restore undoes the modes that a killed editor leaves behind.
func (t *tty) restore() {
	if t.lent && t.modes != nil {
		_ = term.Restore(t.fd, t.modes) // as in reclaim
	}
}

func (t *tty) close() {
	t.reclaim()
	_ = unix.Close(t.fd)
}
