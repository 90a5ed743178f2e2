package wal

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData leaves the timestamps out, which saves a journal commit.
func syncData(f *os.File) error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}
