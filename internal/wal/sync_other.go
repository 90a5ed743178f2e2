//go:build !linux

package wal

import "os"

// syncData flushes the drive's cache too: on macOS, Sync is F_FULLFSYNC.
func syncData(f *os.File) error { return f.Sync() }
