package main

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wal"
)

// This file has what the commands share that work on files and not on a server.

// maxZxid leaves a cluster room for more changes than it can ever make.
const maxZxid = 1 << 62

func dirFlag(name, usage string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, TakesFile: true}
}

func logDirFlag() cli.Flag {
	return dirFlag("log-dir", "that directory's dataLogDir `DIR`, if it has one")
}

func newDataDirFlag() cli.Flag {
	return &cli.StringFlag{Name: "data-dir", EnvVars: variable("data-dir"), TakesFile: true, Usage: "the data directory `DIR` to start; it must have none of roost's data"}
}

func zxidFlag(byDefault string) cli.Flag {
	return &cli.StringFlag{Name: "zxid", Usage: "go on from zxid `N`, in decimal or 0x hexadecimal (default: " + byDefault + ")"}
}

// seedTarget reads newDataDirFlag and zxidFlag. The zxid is 0 if none was given.
func (c *call) seedTarget() (dir string, zxid int64, err error) {
	if dir = c.String("data-dir"); dir == "" {
		return "", 0, usagef("--data-dir is missing")
	}
	if c.IsSet("zxid") {
		if zxid, err = strconv.ParseInt(c.String("zxid"), 0, 64); err != nil || zxid < 1 || zxid > maxZxid {
			return "", 0, usagef("--zxid takes a number from 1 to %#x, not %q", int64(maxZxid), c.String("zxid"))
		}
	}
	return dir, zxid, wal.CheckVacant(dir)
}

// withFileCode gives an error about files its exit code.
func withFileCode(err error) error {
	switch {
	case errors.Is(err, wal.ErrNoLog):
		return fmt.Errorf("%w. If the server has a dataLogDir, give it as --log-dir; otherwise its log has been lost", err)
	case errors.Is(err, wal.ErrOccupied), errors.Is(err, wal.ErrLocked):
		return exitError{exitConflict, err}
	case errors.Is(err, fs.ErrNotExist):
		return exitError{exitNotFound, err}
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%w. Give a directory there, not a file", err)
	case errors.Is(err, fs.ErrPermission) && exitCode(err) != exitDenied:
		return failf(exitDenied, "%w. Run this as the server's user, and write where that user may", err)
	}
	return err
}

// printState sums up a state. taken is nil unless that comes from a backup.
func (c *call) printState(what string, s *state.State, taken *time.Time) {
	nodes, sessions, when := s.Tree().Len(), s.Sessions().Len(), ""
	if taken != nil {
		taken = new(taken.UTC())
		when = ", as of " + taken.Format(time.RFC3339)
	}
	if !c.Bool("json") {
		c.out.line(fmt.Sprintf("%s: %s and %s at zxid %#x%s", what, plural(nodes, "node"), plural(sessions, "session"), s.Zxid(), when))
		return
	}
	c.out.json(struct {
		Nodes    int        `json:"nodes"`
		Sessions int        `json:"sessions"`
		Zxid     string     `json:"zxid"`
		Digest   string     `json:"digest"`
		Taken    *time.Time `json:"taken,omitempty"`
	}{nodes, sessions, hex(s.Zxid()), fmt.Sprintf("%016x", s.Digest()), taken})
}
