package main

import (
	"context"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/subtree"
	"github.com/roost/roost/znode"
)

func configCommand() *cli.Command {
	flags := func(own ...cli.Flag) []cli.Flag {
		return clientFlags(append(own, &cli.StringFlag{Name: "root", EnvVars: []string{"ROOST_CONFIG_ROOT"}, Value: config.DefaultRoot, Usage: "the `PATH` that holds the documents"})...)
	}
	layerFlags := func(own ...cli.Flag) []cli.Flag {
		return flags(append(own,
			&cli.StringSliceFlag{Name: "profile", Usage: "add the layers of the profile `NAME`; the last is the strongest"},
			&cli.StringSliceFlag{Name: "shared", Usage: "add the layers of `NAME` below the application's"})...)
	}
	return &cli.Command{
		Name:     "config",
		Category: categoryConfiguration,
		Usage:    "keep applications' settings, with their history",
		Description: `A DOCUMENT is named APP[-PROFILE] and ends in .yml, .yaml, .properties or .json.
An APP's settings are the documents of "application", then its own, each followed
by those of its profiles, with ${key:default} resolved.`,
		CustomHelpTemplate: examples("roost config set cart.yml --file cart.yml", "roost config get cart --profile prod"),
		Subcommands: []*cli.Command{
			{
				Name:      "get",
				Usage:     "print a document, or an application's merged settings",
				ArgsUsage: "DOCUMENT|APP [KEY]",
				Flags:     layerFlags(&cli.StringFlag{Name: "at", Usage: "print the document as it was at version `N`"}),
				CustomHelpTemplate: examples(
					"roost config get cart.yml", "roost config get cart.yml --at 3",
					"roost config get cart --profile prod", "roost config get cart db.url",
				),
				Action: action(getConfig),
			},
			{
				Name:        "set",
				Usage:       "check a document's syntax, store it, and print its version",
				Description: "With - as DATA, the data comes from standard input. The bytes are stored unchanged.",
				ArgsUsage:   "DOCUMENT [DATA]",
				Flags: flags(
					fileFlag("the document"), revisionFlag(), boolFlag("new", "only if there is no such document"),
					&cli.StringSliceFlag{Name: "acl", Usage: "with --new, who may do what, as `SCHEME:ID:PERMS` (default: world:anyone:cdrwa)"},
					sizeFlag(),
				),
				CustomHelpTemplate: examples(
					"roost config set cart.yml --file cart.yml", "roost config set cart-prod.properties 'pool.size=32' --revision 412",
					"roost config set pay.yml --file pay.yml --new --acl auth::cdrwa --auth amy:hunter2",
				),
				Action: action(setDocument),
			},
			{
				Name:  "watch",
				Usage: "follow an application's merged settings until interrupted",
				Description: `Prints "+ KEY=VALUE" for each setting now, then "+", "~" or "-" lines as they are
added, changed or removed. --json prints all of them on one line at each change.
A version that does not parse or resolve is reported, and otherwise skipped.`,
				ArgsUsage:          "APP",
				Flags:              layerFlags(),
				CustomHelpTemplate: examples("roost config watch cart --profile prod"),
				Action:             action(watchSettings),
			},
			{
				Name:               "history",
				Usage:              "list a document's versions, newest first",
				ArgsUsage:          "DOCUMENT",
				Flags:              flags(boolFlag("diff", "print what each version changed")),
				CustomHelpTemplate: examples("roost config history cart.yml", "roost config history cart.yml --diff"),
				Action:             storeAction(showHistory),
			},
			{
				Name:               "rollback",
				Usage:              "store an earlier version again, and print the new version",
				ArgsUsage:          "DOCUMENT VERSION",
				Flags:              flags(revisionFlag()),
				CustomHelpTemplate: examples("roost config rollback cart.yml 3", "roost config rollback cart.yml 3 --revision 412"),
				Action:             storeAction(rollBack),
			},
			{
				Name:               "list",
				Usage:              "print the documents' names",
				Flags:              flags(),
				CustomHelpTemplate: examples("roost config list"),
				Action: storeAction(func(ctx context.Context, c *call, store *config.Store) error {
					names, err := store.List(ctx)
					if err == nil {
						c.list(names)
					}
					return err
				}),
			},
			{
				Name:               "rm",
				Usage:              "remove a document and its history",
				ArgsUsage:          "DOCUMENT",
				Flags:              flags(revisionFlag()),
				CustomHelpTemplate: examples("roost config rm cart-dev.yml"),
				Action: storeAction(func(ctx context.Context, c *call, store *config.Store) error {
					expected, err := c.revision()
					if err != nil {
						return err
					}
					return store.Delete(ctx, c.args[0], expected)
				}),
			},
		},
	}
}

type storeTask func(context.Context, *call, *config.Store) error

func storeAction(do storeTask) cli.ActionFunc {
	return action(func(c *call) error { return c.withStore(nil, do) })
}

func (c *call) withStore(acl []znode.ACL, do storeTask) error {
	root, err := checkPath(c.String("root"))
	if err != nil {
		return err
	}
	return c.session(func(ctx context.Context, cl *client.Client) error {
		return do(ctx, c, config.NewStore(cl, config.Options{Root: root, ACL: acl}))
	})
}

type documentJSON struct {
	Name     string          `json:"name"`
	Version  int32           `json:"version"`
	Revision config.Revision `json:"revision,omitempty"`
	Modified string          `json:"modified"`
	Hidden   bool            `json:"hidden,omitempty"`
	Diff     string          `json:"diff,omitempty"`
	subtree.Data
}

func newDocumentJSON(d *config.Document) documentJSON {
	return documentJSON{Name: d.Name, Version: d.Version, Revision: d.Revision, Modified: timestamp(d.Modified), Hidden: d.Hidden}
}

func revisionFlag() cli.Flag {
	return &cli.Int64Flag{Name: "revision", Base: 10, DefaultText: "any", Usage: "only if the document is still at revision `R`, as 'get --json' shows it"}
}

func (c *call) revision() (config.Revision, error) {
	if !c.IsSet("revision") {
		return config.Any, nil
	}
	if c.Int64("revision") < 1 {
		return 0, usagef("--revision takes the positive number that 'roost config get DOCUMENT --json' shows")
	}
	return config.Revision(c.Int64("revision")), nil
}

func parseDocumentVersion(text string) (int32, error) {
	version, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, usagef("%q is not a version: give a number from 0 to %d, as 'roost config history' lists", text, math.MaxInt32)
	}
	return int32(version), nil
}

func getConfig(c *call) error {
	if config.FormatOf(c.args[0]) == "" && !c.IsSet("at") {
		return getSettings(c)
	}
	if len(c.args) > 1 || c.IsSet("profile") || c.IsSet("shared") {
		return usagef("KEY, --profile and --shared go with an application's name, which has no extension, and no --at")
	}
	return c.withStore(nil, func(ctx context.Context, c *call, store *config.Store) error {
		d, err := store.Get(ctx, c.args[0])
		if err == nil && c.IsSet("at") {
			if d.Version, err = parseDocumentVersion(c.String("at")); err == nil {
				d, err = store.GetVersion(ctx, d.Name, d.Version)
			}
		}
		switch record := newDocumentJSON(&d); {
		case err != nil:
		case c.Bool("json"):
			record.Data = subtree.NewData(d.Data)
			c.out.json(record)
		default:
			c.out.data(d.Data)
		}
		return err
	})
}

func setDocument(c *call) error {
	name := c.args[0]
	expected, err := c.revision()
	switch {
	case err != nil:
		return err
	case config.FormatOf(name) == "" || path.Ext(name) != strings.ToLower(path.Ext(name)): // no application would read it
		return usagef("%q must end in .yml, .yaml, .properties or .json, in lower case", name)
	case c.Bool("new") && c.IsSet("revision"):
		return usagef("give --new or --revision, not both")
	case c.IsSet("acl") && !c.Bool("new"):
		return usagef("--acl goes with --new: change the ACL of a document that exists with 'roost acl set'")
	case c.Bool("new"):
		expected = config.Absent
	}
	acl, err := parseACL(c, c.StringSlice("acl"))
	if err != nil {
		return err
	}
	data, err := c.data()
	if err != nil {
		return err
	}
	if data == nil {
		return usagef("DATA is missing: give the text, - for standard input, or --file")
	}
	return c.withStore(acl, func(ctx context.Context, c *call, store *config.Store) error {
		return c.printVersion(store.Set(ctx, name, data, expected))
	})
}

func (c *call) printVersion(d config.Document, err error) error {
	switch {
	case err != nil:
	case c.Bool("json"):
		c.out.json(newDocumentJSON(&d))
	default:
		c.out.line(fmt.Sprint(d.Version))
	}
	return err
}

func rollBack(ctx context.Context, c *call, store *config.Store) error {
	to, err := parseDocumentVersion(c.args[1])
	if err != nil {
		return err
	}
	expected, err := c.revision()
	if err != nil {
		return err
	}
	return c.printVersion(store.Rollback(ctx, c.args[0], to, expected))
}

func showHistory(ctx context.Context, c *call, store *config.Store) error {
	versions, err := store.History(ctx, c.args[0])
	if err != nil {
		return err
	}
	var records []documentJSON
	var diffs []byte
	rows := [][]string{{"VERSION", "MODIFIED", "BYTES"}}
	for i := range versions {
		d := &versions[i]
		record, size := newDocumentJSON(d), fmt.Sprint(len(d.Data))
		if d.Hidden {
			size = "hidden"
		} else {
			record.Data = subtree.NewData(d.Data)
		}
		switch {
		case !c.Bool("diff") || i+1 == len(versions):
		case d.Hidden || versions[i+1].Hidden:
			c.out.note("no permission to compare version %d with version %d", d.Version, versions[i+1].Version)
		default:
			record.Diff = config.Diff(versions[i+1], *d)
			diffs = append(diffs, record.Diff...)
		}
		records, rows = append(records, record), append(rows, []string{fmt.Sprint(d.Version), record.Modified, size})
	}
	if c.Bool("diff") && !c.Bool("json") {
		c.out.data(diffs)
	} else {
		c.listing(records, rows, "")
	}
	return nil
}
