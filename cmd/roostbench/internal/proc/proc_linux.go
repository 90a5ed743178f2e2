// Package proc asks the system what other processes are using. Only Linux answers.
package proc

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPU returns the processor time, user and system, that the processes have used.
func CPU(pids ...int) (time.Duration, error) {
	var total time.Duration
	for _, pid := range pids {
		// The clock that clock_getcpuclockid(3) names counts nanoseconds, where
		// /proc/PID/stat counts hundredths of a second.
		const schedulerClock = 2
		var used unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used); err != nil {
			return 0, fmt.Errorf("reading the CPU time of process %d, which may have exited: %w", pid, err)
		}
		total += time.Duration(used.Nano())
	}
	return total, nil
}

// Resident returns the bytes of memory that the process has resident.
func Resident(pid int) (int64, error) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return 0, err
	}
	var size, pages int64
	_, err = fmt.Sscan(string(statm), &size, &pages)
	return pages * int64(os.Getpagesize()), err
}

// Writing reports whether the process has a file open for writing whose
// absolute path starts with prefix.
func Writing(pid int, prefix string) (bool, error) {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	fds, err := os.ReadDir(dir)
	for _, fd := range fds {
		// A file may be closed at any point here, and is then not being written.
		if file, _ := os.Readlink(filepath.Join(dir, fd.Name())); strings.HasPrefix(file, prefix) {
			if link, err := fd.Info(); err == nil && link.Mode()&0o200 != 0 {
				return true, nil
			}
		}
	}
	return false, err
}

// Hardware describes the processor, the memory and the kernel.
func Hardware() string {
	var system unix.Utsname
	var info unix.Sysinfo_t
	_, _ = unix.Uname(&system), unix.Sysinfo(&info)                               // they fail only on a bad pointer
	memory := strconv.FormatUint(uint64(info.Totalram)*uint64(info.Unit)>>30, 10) //nolint:unconvert // Not on 32-bit systems.
	text := memory + " GiB of memory, Linux " + unix.ByteSliceToString(system.Release[:])
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // the model is left out where it is unknown
	if _, rest, ok := bytes.Cut(cpuinfo, []byte("model name\t: ")); ok {
		model, _, _ := bytes.Cut(rest, []byte("\n"))
		return string(model) + ", " + text
	}
	return text
}

// InMemory reports whether dir is on a file system with no disk under it.
func InMemory(dir string) (bool, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return false, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return uint32(fs.Type) == unix.TMPFS_MAGIC || uint32(fs.Type) == unix.RAMFS_MAGIC, nil
}
