package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/supervise"
	"github.com/roost/roost/lock"
)

func lockCommand() *cli.Command {
	return &cli.Command{
		Name:     "lock",
		Category: categoryLocks,
		Usage:    "take a lock, and hold it while a command runs",
		Description: `Waits its turn, runs CMD with the fencing token in ROOST_LOCK_TOKEN, and exits with
CMD's status. With no CMD it prints the token, and holds the lock until interrupted.

If the servers go out of reach, CMD and its children get SIGTERM and then SIGKILL,
before the lock can pass to anyone else. They are also stopped on a forced release,
and if roost is killed.

Exits with 75 if the lock was not acquired, and 76 if it was lost.`,
		ArgsUsage: "PATH " + programUsage,
		Flags: clientFlags(
			boolFlag("shared", "hold it along with other --shared holders, as a reader"),
			&cli.DurationFlag{Name: "wait", DefaultText: "for ever", Usage: "give up after `DURATION`; 0 tries once"},
			&cli.StringFlag{Name: "label", DefaultText: "CMD's name", Usage: "`TEXT` for 'roost locks' to show"},
		),
		CustomHelpTemplate: examples(
			"roost lock /locks/backup -- ./backup.sh",
			"roost lock /locks/nightly --wait 0 -- ./nightly.sh",
			"roost lock /locks/schema --shared -- ./report.sh",
			`roost lock /locks/deploy -- sh -c './deploy --token "$ROOST_LOCK_TOKEN"'`,
		),
		Action: pathAction(runLocked),
	}
}

func runLocked(c *call, path string) error {
	if c.Duration("wait") < 0 {
		return usagef("--wait cannot be negative")
	}
	if err := c.findProgram(); err != nil {
		return err
	}
	return c.standby(func(cl *client.Client) error {
		hold, err := acquire(c, cl, path)
		if err != nil {
			return err
		}
		if c.program != nil {
			err = runUnder(c, hold)
		} else {
			err = holdUntilStopped(c, hold)
		}

		ctx, cancel := c.goodbye()
		defer cancel()
		released := hold.Unlock(ctx) // any other failure is left to the closing of the session
		switch stopped := errors.Is(err, supervise.ErrStopped); {
		case stopped && errors.Is(released, lock.ErrRemoved):
			return failf(exitLockLost, "the lock %s was released by force, so the command was stopped", path)
		case stopped:
			return failf(exitLockLost, "the lock %s could not be renewed in time, so the command was stopped", path)
		case errors.Is(released, lock.ErrRemoved):
			return failf(exitLockLost, "the lock %s was released by force", path)
		case errors.Is(released, lock.ErrLost):
			return exitError{exitLockLost, released}
		}
		return err
	})
}

func acquire(c *call, cl *client.Client, path string) (*lock.Hold, error) {
	ctx, cancel := context.WithCancelCause(c)
	defer cancel(nil)
	wait, limited := c.Duration("wait"), c.IsSet("wait")
	if limited {
		defer time.AfterFunc(wait+c.connectTimeout(), func() { cancel(client.ErrUnreachable) }).Stop()
	}
	// The wait counts from finding the lock taken, so a short one still gets a free lock.
	startWaiting := sync.OnceFunc(func() { time.AfterFunc(wait, func() { cancel(lock.ErrBusy) }) })

	options := lock.Options{Label: c.String("label"), OnWait: func(ahead int) {
		c.out.hint("waiting for %s, with %d ahead", path, ahead)
		if limited {
			startWaiting()
		}
	}}
	if !c.IsSet("label") && c.program != nil {
		options.Label = filepath.Base(c.program[0]) // its arguments may hold secrets
	}
	mutex := lock.NewMutex(cl, path, options)
	take, try := mutex.Lock, mutex.TryLock
	if c.Bool("shared") {
		rw := lock.NewRWMutex(cl, path, options)
		take, try = rw.RLock, rw.TryRLock
	}
	if limited && wait == 0 {
		take = try
	}

	switch hold, err := take(ctx); {
	case err == nil:
		return hold, nil
	case errors.Is(err, lock.ErrBusy), errors.Is(context.Cause(ctx), lock.ErrBusy):
		return nil, failf(exitNotAcquired, "the lock %s is taken ('roost locks' shows by whom)", path)
	case errors.Is(err, lock.ErrRemoved):
		return nil, failf(exitNotAcquired, "someone removed our place in the queue for %s", path)
	case errors.Is(context.Cause(ctx), client.ErrUnreachable):
		return nil, failf(exitUnreachable, "lock %s: %s did not answer in time", path, c.String("server"))
	default:
		return nil, err
	}
}

func runUnder(c *call, hold *lock.Hold) error {
	return c.runProgram(supervise.Job{
		Env:      []string{"ROOST_LOCK_TOKEN=" + strconv.FormatInt(hold.Token(), 10)},
		Abort:    hold.Context().Done(),
		Deadline: hold.SafeUntil,
		// More would come out of the time that a reconnect may take.
		Grace: hold.SessionTimeout() / 10,
		OnSuspend: func() {
			left := time.Until(hold.SafeUntil()) - hold.SessionTimeout()/10
			c.out.note("suspended: resume within %v, or the command is killed and the lock lost", left.Truncate(100*time.Millisecond))
		},
	})
}

func holdUntilStopped(c *call, hold *lock.Hold) error {
	if token := fmt.Sprint(hold.Token()); c.Bool("json") {
		c.out.json(map[string]string{"token": token})
	} else {
		c.out.line(token)
	}
	if err := c.out.flush(); err != nil {
		return err
	}
	c.out.hint("holding the lock until you press Ctrl-C")
	select {
	case <-c.Done():
	case <-hold.Context().Done():
	}
	return nil
}
