//go:build !linux

package wal

import "os"

// osFile's Sync flushes the drive's cache too: on macOS, it is F_FULLFSYNC.
type osFile struct{ *os.File }

func (*osFile) Quick() bool { return false }

func (*osFile) AllowFreeze(bool) {}
