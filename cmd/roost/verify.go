package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/backup"
	"github.com/roost/roost/internal/datadir"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Category:  categoryOperations,
		Usage:     "check a backup, or a stopped server's data directory (roost only)",
		ArgsUsage: "[FILE]",
		Description: `It checks every checksum and rebuilds the tree, changing nothing. At the first
damage it names the file and the place, and exits with 1.`,
		Flags:              []cli.Flag{dirFlag("data-dir", "check the data directory `DIR`"), logDirFlag(), jsonFlag()},
		CustomHelpTemplate: examples("roost verify roost.bak", "roost verify --data-dir /var/lib/roost"),
		Action:             action(func(c *call) error { return withFileCode(verify(c)) }),
	}
}

func verify(c *call) error {
	dir := c.String("data-dir")
	if (dir == "") == (len(c.args) == 0) {
		return usagef("give either a backup FILE or --data-dir")
	}
	if dir == "" {
		if info, err := os.Stat(c.args[0]); err != nil || !info.IsDir() {
			return verifyBackup(c, c.args[0])
		}
		dir = c.args[0]
	}
	contents, err := datadir.Read(c, dir, c.String("log-dir"))
	if err != nil {
		return err
	}
	if contents.Torn {
		c.out.note("the last write in the log is incomplete, as after a crash; the server will drop it")
	}
	c.printState(dir+" is sound", contents.State, nil)
	return nil
}

func verifyBackup(c *call, path string) error {
	header, s, err := backup.ReadFile(path)
	if err == nil {
		c.printState(path+" is sound", s, &header.Taken)
	}
	return err
}
