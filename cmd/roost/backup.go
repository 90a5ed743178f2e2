package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/backup"
	"github.com/roost/roost/internal/datadir"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:      "backup",
		Category:  categoryOperations,
		Usage:     "save a consistent copy of the whole tree while it is served (roost only)",
		ArgsUsage: "FILE",
		Description: `FILE holds every node's data, whatever its ACL, so only its owner can read it.
An older backup there is replaced once the new one is complete.`,
		Flags: adminFlags(dirFlag("from-dir", "read a stopped server's data directory `DIR`, and ask no server"), logDirFlag()),
		CustomHelpTemplate: examples(
			"roost backup roost.bak --admin-token-file /var/lib/roost/"+admin.TokenFile,
			"roost backup roost.bak --server zk2:2181 --auth super:secret",
			"roost backup roost.bak --from-dir /var/lib/roost",
		),
		Action: action(takeBackup),
	}
}

func takeBackup(c *call) error {
	save := backUpAnyServer
	if c.IsSet("from-dir") {
		save = backUpDirectory
	} else if c.IsSet("log-dir") {
		return usagef("--log-dir goes with --from-dir")
	}
	path := c.args[0]
	if path == "-" || path == "" {
		return usagef("a backup goes to a file: give its name")
	}
	header, err := save(c, path)
	if err != nil {
		return withFileCode(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		c.out.json(struct {
			File  string    `json:"file"`
			Bytes int64     `json:"bytes"`
			Zxid  int64     `json:"zxid"`
			Taken time.Time `json:"taken"`
		}{path, info.Size(), header.Zxid, header.Taken.UTC()})
	} else {
		c.out.line(fmt.Sprintf("saved %s: %d bytes, up to zxid %#x", path, info.Size(), header.Zxid))
	}
	return nil
}

func backUpDirectory(c *call, path string) (backup.Header, error) {
	contents, err := datadir.Read(c, c.String("from-dir"), c.String("log-dir"))
	if err != nil {
		return backup.Header{}, err
	}
	if contents.State.Zxid() == 0 {
		return backup.Header{}, fmt.Errorf("%s holds no data: its server never served, or never caught up", c.String("from-dir"))
	}
	snapshot := contents.State.Snapshot()
	defer snapshot.Release()
	return backup.Save(path, func(w io.Writer) error { return backup.Encode(w, snapshot, time.Now()) })
}

// backUpAnyServer tries the servers in turn: each has a token of its own.
func backUpAnyServer(c *call, path string) (header backup.Header, err error) {
	token, err := c.adminToken()
	if err != nil {
		return header, err
	}
	clients, err := c.adminClients()
	if err != nil {
		return header, err
	}
	code, failures := exitUnreachable, error(nil)
	for _, cl := range clients {
		header, err = backup.Save(path, func(w io.Writer) error { return cl.Backup(c, token, w) })
		switch {
		case err == nil:
			return header, nil
		case c.Err() != nil:
			return header, c.Err()
		case errors.Is(err, admin.ErrNotRoost):
			return header, fmt.Errorf("%s is not a roost server, and roost backup works only with roost: for ZooKeeper, use roost export", cl.Addr)
		case exitCode(err) == exitDenied, exitCode(err) == exitConflict:
			code = exitCode(err)
		case !errors.Is(err, admin.ErrUnreachable) && !errors.Is(err, admin.ErrUnanswered):
			return header, fmt.Errorf("cannot save the backup: %w", err)
		}
		failures = errors.Join(failures, fmt.Errorf("%s: %w", cl.Addr, err))
	}
	return header, exitError{code, failures}
}
