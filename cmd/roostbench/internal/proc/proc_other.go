//go:build !linux

// Package proc asks the system what other processes are using. Only Linux answers.
package proc

import (
	"errors"
	"fmt"
	"runtime"
	"time"
)

var errNotLinux = fmt.Errorf("measuring a process needs Linux: %w", errors.ErrUnsupported)

// CPU fails.
func CPU(...int) (time.Duration, error) { return 0, errNotLinux }

// Resident fails.
func Resident(int) (int64, error) { return 0, errNotLinux }

// Writing fails.
func Writing(int, string) (bool, error) { return false, errNotLinux }

// InMemory fails.
func InMemory(string) (bool, error) { return false, errNotLinux }

// Hardware names the system.
func Hardware() string { return runtime.GOOS + "/" + runtime.GOARCH }
