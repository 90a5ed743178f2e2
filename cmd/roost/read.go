package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/subtree"
	"github.com/roost/roost/znode"
)

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:               "ls",
		Category:           categoryTree,
		Usage:              "list a node's children",
		ArgsUsage:          "PATH",
		Flags:              clientFlags(),
		CustomHelpTemplate: examples("roost ls /", "roost ls /services/web --json"),
		Action: sessionAction(func(ctx context.Context, c *call, cl *client.Client, path string) error {
			names, _, err := cl.Children(ctx, path)
			if err != nil {
				return err
			}
			slices.Sort(names)
			c.list(names)
			return nil
		}),
	}
}

func getCommand() *cli.Command {
	return &cli.Command{
		Name:     "get",
		Category: categoryTree,
		Usage:    "print a node's data",
		Description: `A pipe or a file gets the bytes exactly, with nothing added. A terminal gets
control characters spelled out.`,
		ArgsUsage:          "PATH",
		Flags:              clientFlags(),
		CustomHelpTemplate: examples("roost get /app/colour", "roost get /app/logo > logo.png", "roost get /app/colour --json"),
		Action: sessionAction(func(ctx context.Context, c *call, cl *client.Client, path string) error {
			data, stat, err := cl.Get(ctx, path)
			switch {
			case err != nil:
				return err
			case c.Bool("json"):
				c.out.json(nodeJSON{Path: path, Data: subtree.NewData(data), Stat: newStatJSON(stat)})
			default:
				c.out.data(data)
			}
			return nil
		}),
	}
}

func statCommand() *cli.Command {
	return &cli.Command{
		Name:               "stat",
		Category:           categoryTree,
		Usage:              "show a node's versions, times, size and owner",
		ArgsUsage:          "PATH",
		Flags:              clientFlags(),
		CustomHelpTemplate: examples("roost stat /app/colour", "roost stat /app/colour --json | jq .version"),
		Action: sessionAction(func(ctx context.Context, c *call, cl *client.Client, path string) error {
			exists, stat, err := cl.Exists(ctx, path)
			switch s := newStatJSON(stat); {
			case err != nil:
				return err
			case !exists:
				return fmt.Errorf("stat %s: %w", path, znode.ErrNoNode)
			case c.Bool("json"):
				c.out.json(s)
			default:
				c.out.table(s.rows())
			}
			return nil
		}),
	}
}

type nodeJSON struct {
	Path string `json:"path"`
	subtree.Data
	Stat *statJSON `json:"stat,omitzero"`
}

// statJSON has the 64-bit ids as text, since many JSON readers would round them.
type statJSON struct {
	Version        int32  `json:"version"`
	Cversion       int32  `json:"cversion"`
	Aversion       int32  `json:"aversion"`
	DataLength     int32  `json:"dataLength"`
	NumChildren    int32  `json:"numChildren"`
	EphemeralOwner string `json:"ephemeralOwner"`
	Ctime          string `json:"ctime"`
	Mtime          string `json:"mtime"`
	Czxid          string `json:"czxid"`
	Mzxid          string `json:"mzxid"`
	Pzxid          string `json:"pzxid"`
}

func newStatJSON(s znode.Stat) *statJSON {
	return &statJSON{
		s.Version, s.Cversion, s.Aversion, s.DataLength, s.NumChildren, hex(s.EphemeralOwner),
		timestamp(time.UnixMilli(s.Ctime)), timestamp(time.UnixMilli(s.Mtime)), hex(s.Czxid), hex(s.Mzxid), hex(s.Pzxid),
	}
}

func (s *statJSON) rows() [][]string {
	return [][]string{
		{"version", fmt.Sprint(s.Version)},
		{"cversion", fmt.Sprint(s.Cversion)},
		{"aversion", fmt.Sprint(s.Aversion)},
		{"dataLength", fmt.Sprint(s.DataLength)},
		{"numChildren", fmt.Sprint(s.NumChildren)},
		{"ephemeralOwner", s.EphemeralOwner},
		{"ctime", s.Ctime},
		{"mtime", s.Mtime},
		{"czxid", s.Czxid},
		{"mzxid", s.Mzxid},
		{"pzxid", s.Pzxid},
	}
}
