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
	"github.com/roost/roost/znode"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:      "backup",
		Category:  categoryOperations,
		Usage:     "save a consistent copy of the whole tree while it is served (roost only)",
		ArgsUsage: "FILE",
		Description: `FILE holds every node's data, whatever its ACL, so only its owner can read it.
An older backup there is replaced once the new one is complete.

Of several members' directories, the one with the highest term is the newest. The
zxid decides only between equal terms.`,
		Flags: adminFlags(dirFlag("from-dir", "read a stopped server's data directory `DIR`, and ask no server"), logDirFlag()),
		CustomHelpTemplate: examples(
			"roost backup roost.bak --admin-token-file /var/lib/roost/"+admin.TokenFile,
			"roost backup roost.bak --server zk2:2181 --auth super:secret",
			"roost backup roost.bak --from-dir /var/lib/roost",
		),
		Action: action(takeBackup),
	}
}

type backupJSON struct {
	File  string    `json:"file"`
	Bytes int64     `json:"bytes"`
	Zxid  string    `json:"zxid"`
	Term  uint64    `json:"term,omitzero"` // only from a directory
	Taken time.Time `json:"taken"`
}

func takeBackup(c *call) (err error) {
	var header backup.Header
	saved := backupJSON{File: c.args[0]}
	switch {
	case saved.File == "-" || saved.File == "":
		return usagef("a backup goes to a file: give its name")
	case c.IsSet("from-dir"):
		header, saved.Term, err = backUpDirectory(c, saved.File)
	case c.IsSet("log-dir"):
		return usagef("--log-dir goes with --from-dir")
	default:
		header, err = backUpAnyServer(c, saved.File)
	}
	if err != nil {
		return withFileCode(err)
	}
	info, err := os.Stat(saved.File)
	if err != nil {
		return err
	}
	saved.Bytes, saved.Zxid, saved.Taken = info.Size(), hex(header.Zxid), header.Taken.UTC()
	switch {
	case c.Bool("json"):
		c.out.json(saved)
	case c.IsSet("from-dir"):
		c.out.line(fmt.Sprintf("saved %s: %d bytes, up to term %d and zxid %s", saved.File, saved.Bytes, saved.Term, saved.Zxid))
	default:
		c.out.line(fmt.Sprintf("saved %s: %d bytes, up to zxid %s", saved.File, saved.Bytes, saved.Zxid))
	}
	return nil
}

func backUpDirectory(c *call, path string) (header backup.Header, term uint64, err error) {
	contents, err := datadir.Read(c, c.String("from-dir"), c.String("log-dir"))
	if err != nil {
		return header, 0, err
	}
	if contents.State.Zxid() == 0 {
		return header, 0, fmt.Errorf("%s holds no data: its server never served, or never caught up", c.String("from-dir"))
	}
	snapshot := contents.State.Snapshot()
	defer snapshot.Release()
	header, err = backup.Save(path, func(w io.Writer) error { return backup.Encode(w, snapshot, time.Now()) })
	return header, contents.Term, err
}

func backUpAnyServer(c *call, path string) (header backup.Header, err error) {
	token, err := c.adminToken()
	if err != nil {
		return header, err
	}
	err = c.anyServer(func(cl admin.Client) (err error) {
		header, err = backup.Save(path, func(w io.Writer) error { return cl.Backup(c, token, w) })
		return err
	}, admin.ErrUnanswered, znode.ErrNodeExists)
	if errors.Is(err, admin.ErrNotRoost) {
		err = fmt.Errorf("%w, and roost backup works only with roost: for ZooKeeper, use roost export", err)
	}
	return header, err
}
