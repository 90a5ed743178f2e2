//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

// bindDescendants does nothing: only Linux lets us adopt orphans.
func bindDescendants(*syscall.SysProcAttr) {}

// survivors returns the program's group as a target for kill, unless it is empty.
func survivors(group int, _ bool) []int { return groupSurvivors(group) }
