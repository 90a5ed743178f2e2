package main

import (
	"runtime"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/version"
)

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:               "version",
		Category:           categoryOther,
		Usage:              "print this program's version",
		Flags:              []cli.Flag{jsonFlag()},
		CustomHelpTemplate: examples("roost version", "roost version --json"),
		Action: action(func(c *call) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if c.Bool("json") {
				c.out.json(map[string]string{"version": version.String(), "go": runtime.Version(), "platform": platform})
			} else {
				c.out.line("roost " + version.String() + " (" + runtime.Version() + ", " + platform + ")")
			}
			return nil
		}),
	}
}
