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
	entries, err := os.ReadDir("/dev/fd")
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit) != nil {
		return 0, 0, false
	}
	return int64(len(entries)), int64(min(rlimit.Cur, math.MaxInt64)), true
}
