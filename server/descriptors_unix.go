//go:build unix

package server

import (
	"math"
	"os"
	"syscall"
)

// descriptors returns how many files the process has open, and may have.
func descriptors() (open, limit int64, ok bool) {
	var rlimit syscall.Rlimit
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return 0, 0, false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0) // os.ReadDir would sort them
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit) != nil {
		return 0, 0, false
	}
	return int64(len(names)), int64(min(rlimit.Cur, math.MaxInt64)), true
}
