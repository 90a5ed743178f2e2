package wal

import (
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An ordinary system call wakes the runtime's monitor thread, which then polls
// and hands the caller's processor to another thread. On a fast disk that costs
// more than the write and the sync themselves. So a file that has been quick
// lately is written without telling the scheduler, if AllowFreeze says so. Should it
// be slow after all, a collection that starts during that one call holds up the
// process until it returns.
const (
	quickSync  = 500 * time.Microsecond // on average, over about the last eight
	quickBytes = 64 << 10               // the most that a quick sync may have to write
)

// osFile's WriteAt, Sync, Quick and AllowFreeze are called one at a time.
type osFile struct {
	*os.File
	unsynced  int
	spare     time.Duration // by how much the average sync beats quickSync
	mayFreeze bool
}

func (f *osFile) AllowFreeze(allow bool) { f.mayFreeze = allow }

func (f *osFile) Quick() bool {
	// With one processor, nothing else would run during the call.
	return f.spare > 0 && f.unsynced <= quickBytes && runtime.GOMAXPROCS(0) > 1
}

func (f *osFile) WriteAt(b []byte, offset int64) (int, error) {
	// With 32-bit words, where the offset goes differs from one processor to the next.
	if f.unsynced += len(b); f.mayFreeze && f.Quick() && unsafe.Sizeof(uintptr(0)) == 8 {
		n, _, _ := unix.RawSyscall6(unix.SYS_PWRITE64, f.Fd(), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), uintptr(offset), 0, 0) //nolint:gosec // The kernel stays within len(b).
		if int(n) == len(b) {
			return len(b), nil
		}
	}
	return f.File.WriteAt(b, offset) // It starts over after a short write, and names any error.
}

// Sync leaves the timestamps out, which saves a journal commit.
func (f *osFile) Sync() error {
	call, began := unix.Syscall, time.Now()
	if f.mayFreeze && f.Quick() {
		call = unix.RawSyscall
	}
	errno := unix.EINTR
	for errno == unix.EINTR {
		_, _, errno = call(unix.SYS_FDATASYNC, f.Fd(), 0, 0)
	}
	f.spare, f.unsynced = f.spare+(quickSync-time.Since(began)-f.spare)/8, 0
	if errno != 0 {
		return &os.PathError{Op: "sync", Path: f.Name(), Err: errno}
	}
	return nil
}
