package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/backup"
	"github.com/roost/roost/internal/datadir"
	"github.com/roost/roost/internal/wal"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "restore",
		Category:  categoryOperations,
		Usage:     "start a new data directory from a backup (roost only)",
		ArgsUsage: "FILE",
		Description: `Sessions and their ephemeral nodes are dropped, and the zxid moves ahead so that
no fencing token repeats. For an ensemble, restore on one participant and start
the others with empty directories.`,
		Flags:              []cli.Flag{newDataDirFlag(), zxidFlag("from the clock"), jsonFlag()},
		CustomHelpTemplate: examples("roost restore roost.bak --data-dir /var/lib/roost"),
		Action:             action(func(c *call) error { return withFileCode(restore(c)) }),
	}
}

func restore(c *call) error {
	dir, zxid, err := c.seedTarget()
	if err != nil {
		return err
	}
	header, s, err := backup.ReadFile(c.args[0])
	if err != nil {
		return err
	}
	if zxid == 0 {
		if zxid, err = header.NextZxid(time.Now()); err != nil {
			return fmt.Errorf("%w. Set the clock, or give --zxid above every fencing token issued so far", err)
		}
	} else if zxid <= header.Zxid {
		return usagef("--zxid must be above the backup's own, %#x", header.Zxid)
	}
	sessions, ephemerals := s.Sessions().Len(), s.Tree().NumEphemerals()
	s.StartOver(zxid)
	if err := datadir.Seed(c, dir, s, wal.Rank{Epoch: uint64(header.Zxid) >> 32, Zxid: uint64(header.Zxid)}); err != nil {
		return err
	}
	if sessions > 0 {
		c.out.note("dropped %s and %s", plural(sessions, "session"), plural(ephemerals, "ephemeral node"))
	}
	c.printState("restored into "+dir, s, &header.Taken)
	return nil
}
