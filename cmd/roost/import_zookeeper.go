package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/datadir"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/zkimport"
)

func importZooKeeperCommand() *cli.Command {
	return &cli.Command{
		Name:     "import-zookeeper",
		Category: categoryOperations,
		Usage:    "start a new data directory from a stopped ZooKeeper's files",
		Description: `Nodes, ACLs, counters and live sessions are kept, and ZooKeeper's files are only
read. For an ensemble, stop all of ZooKeeper and run this on every participant:
the newest data wins when they first meet.`,
		Flags: []cli.Flag{
			dirFlag("from", "ZooKeeper's dataDir `DIR`"),
			dirFlag("from-log", "its dataLogDir `DIR`, if it has one"),
			newDataDirFlag(),
			boolFlag("snapshot-only", "accept that there are no transaction logs"),
			zxidFlag("the start of the next epoch"),
			jsonFlag(),
		},
		CustomHelpTemplate: examples(
			"roost import-zookeeper --from /var/lib/zookeeper --data-dir /var/lib/roost",
			"roost import-zookeeper --from /data --from-log /datalog --data-dir /data",
		),
		Action: action(func(c *call) error { return withFileCode(importZooKeeper(c)) }),
	}
}

func importZooKeeper(c *call) error {
	src := zkimport.Source{DataDir: c.String("from"), LogDir: c.String("from-log"), SnapshotOnly: c.Bool("snapshot-only")}
	if src.DataDir == "" {
		return usagef("--from is missing")
	}
	dir, zxid, err := c.seedTarget()
	if err != nil {
		return err
	}
	if abs, _ := filepath.Abs(dir); filepath.Base(abs) == zkimport.Folder {
		return usagef("%s is for ZooKeeper's own files: give its parent, or another directory", dir)
	}
	note, err := datadir.NoteSource(src.Folders())
	if err != nil {
		return err
	}
	progress := c.out.progress("read %d nodes and transactions")
	src.Zxid, src.Progress = zxid, progress.Add
	imported, err := zkimport.Read(c, src)
	if err == nil {
		err = datadir.Seed(c, dir, imported.State, wal.Rank{Epoch: uint64(imported.Epoch), Zxid: uint64(imported.LastZxid)})
	}
	if err == nil {
		err = note.Save(dir)
	}
	progress.Close()
	if err != nil {
		return withImportRemedy(err)
	}
	for _, note := range imported.Notes {
		c.out.note("%s", note)
	}
	c.printState(fmt.Sprintf("imported up to ZooKeeper's zxid %#x into %s", imported.LastZxid, dir), imported.State, nil)
	return nil
}

func withImportRemedy(err error) error {
	_, damaged := errors.AsType[*zkimport.Damage](err)
	switch {
	case errors.Is(err, zkimport.ErrNoLogs):
		return fmt.Errorf("%w. If zoo.cfg has a dataLogDir, give it as --from-log; if there really are no logs, give --snapshot-only", err)
	case errors.Is(err, zkimport.ErrIncomplete):
		return fmt.Errorf("%w. Check --from and --from-log against zoo.cfg, or import another server's files", err)
	case damaged:
		return fmt.Errorf("%w. Import another server's files. If it is a standalone server's snapshot, an older one and the logs will do: import a copy that lacks it", err)
	}
	return err
}
