//go:build !linux

package launch

import "os/exec"

// StartChild is cmd.Start. Only Linux can tie a process's life to its parent's.
func StartChild(cmd *exec.Cmd) error { return cmd.Start() }
