package main

import (
	"github.com/roost/roost/internal/supervise"
)

// findProgram reports a mistyped CMD before anything waits for it.
func (c *call) findProgram() error {
	if c.program == nil {
		return nil
	}
	_, err := supervise.Find(c.program[0])
	return err
}

// runProgram runs CMD as job describes. If it fails, so does this process, with
// its status.
func (c *call) runProgram(job supervise.Job) error {
	job.Args = c.program
	result, err := supervise.Run(c, job)
	if err == nil && result.Status != 0 {
		return programFailed(result)
	}
	return err
}
