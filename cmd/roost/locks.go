package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/lock"
)

func locksCommand() *cli.Command {
	return &cli.Command{
		Name:     "locks",
		Category: categoryLocks,
		Usage:    "show who holds a lock and who waits for it",
		Description: `SINCE is when each joined the queue. After --release the next in line starts at
once, while the old holder may need a moment to stop.`,
		ArgsUsage:          "PATH",
		Flags:              clientFlags(boolFlag("release", "take the lock from its holders by force, and show them")),
		CustomHelpTemplate: examples("roost locks /locks/backup", "roost locks /locks/backup --release"),
		Action:             sessionAction(showLocks),
	}
}

type contenderJSON struct {
	State   string `json:"state"`
	Mode    string `json:"mode"`
	Token   string `json:"token"`
	Since   string `json:"since"`
	Host    string `json:"host,omitzero"`
	PID     int    `json:"pid,omitzero"`
	Label   string `json:"label,omitzero"`
	Session string `json:"session"`
	Path    string `json:"path"`
}

func showLocks(ctx context.Context, c *call, cl *client.Client, path string) error {
	list, holderState := lock.Contenders, "holding"
	if c.Bool("release") {
		list, holderState = lock.ForceRelease, "released"
	}
	contenders, err := list(ctx, cl, path)
	if err != nil {
		return err
	}
	vacant := "nobody holds the lock " + path
	if len(contenders) == 0 {
		if _, stat, _ := cl.Exists(ctx, path); stat.NumChildren > 0 {
			vacant += fmt.Sprintf(" ('roost ls %s' shows the nodes under it, which may be locks)", path)
		}
		if c.Bool("release") {
			return failf(exitNotFound, "%s", vacant)
		}
	}

	records := []contenderJSON{}
	rows := [][]string{{"STATE", "MODE", "TOKEN", "SINCE", "OWNER", "LABEL"}}
	for _, who := range contenders {
		r := contenderJSON{
			State: "waiting", Mode: who.Mode.String(), Token: fmt.Sprint(who.Token), Since: timestamp(who.Since),
			Host: who.Host, PID: who.PID, Label: who.Label, Session: hex(who.Session), Path: who.Path,
		}
		if who.Holding {
			r.State = holderState
		}
		owner := "session " + r.Session
		if who.PID != 0 {
			owner = fmt.Sprintf("%s (pid %d)", who.Host, who.PID)
		}
		records = append(records, r)
		rows = append(rows, []string{r.State, r.Mode, r.Token, who.Since.UTC().Format(time.RFC3339), owner, cmp.Or(r.Label, "-")})
	}
	c.listing(records, rows, vacant)
	return nil
}
