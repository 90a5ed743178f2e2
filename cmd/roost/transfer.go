package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/subtree"
	"github.com/roost/roost/znode"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:     "export",
		Category: categoryTree,
		Usage:    "print a subtree, with its data and ACLs, as JSON Lines",
		Description: `Ephemeral nodes and the server's own /zookeeper are left out. Writes made during
an export may or may not be in it. Containers and TTL nodes keep their kind, unless
the server is ZooKeeper, which does not show it.`,
		ArgsUsage: "PATH",
		Flags:     clientFlags(boolFlag("no-acl", "leave the ACLs out, so that an import opens its new nodes to anyone")),
		CustomHelpTemplate: examples(
			"roost export /app > app.jsonl",
			"roost export /app --server old:2181 | roost import /app --server new:2181",
		),
		Action: sessionAction(exportTree),
	}
}

func exportTree(ctx context.Context, c *call, cl *client.Client, path string) error {
	options := subtree.ExportOptions{NoACL: c.Bool("no-acl"), Lifetimes: c.lifetimes}
	if c.chroot() == "" {
		options.Skip = "/zookeeper"
	}
	count := func(int) {}
	if !c.out.terminal { // or the records themselves show the progress
		progress := c.out.progress("exported %d nodes")
		defer progress.Close()
		count = progress.Add
	}
	err := subtree.Export(ctx, cl, path, options, func(record subtree.Record) error {
		count(1)
		c.out.json(record)
		return c.out.failure()
	})
	if errors.Is(err, subtree.ErrHiddenACL) {
		return failf(exitDenied, "%w: use --auth, or --no-acl", err)
	}
	return err
}

// lifetimes takes and gives paths below the chroot, as package client does.
func (c *call) lifetimes(path string) (admin.Lifetimes, error) {
	chroot := c.chroot()
	var list admin.Lifetimes
	err := c.anyServer(func(cl admin.Client) (err error) {
		list, err = cl.Lifetimes(c, cmp.Or(strings.TrimSuffix(chroot+path, "/"), "/"))
		return err
	}, admin.ErrUnanswered)
	if errors.Is(err, admin.ErrNotRoost) {
		c.out.note("ZooKeeper does not show which nodes are containers or have a TTL, so they are exported as plain nodes (import-zookeeper keeps them)")
		return admin.Lifetimes{Zxid: math.MaxInt64}, nil
	}
	nodes := make(map[string]znode.Lifetime, len(list.Nodes))
	for path, life := range list.Nodes {
		nodes[cmp.Or(strings.TrimPrefix(path, chroot), "/")] = life
	}
	return admin.Lifetimes{Zxid: list.Zxid, Nodes: nodes}, err
}

func importCommand() *cli.Command {
	return &cli.Command{
		Name:     "import",
		Category: categoryTree,
		Usage:    "make a subtree from an export",
		Description: `Reads standard input, or --file. The exported node becomes PATH, whose parents are
made if they are missing. Nothing is written until the whole file has been checked
against the server. Nodes that already match are left alone, so an import that was
interrupted can be run again. Nothing is ever removed.`,
		ArgsUsage: "PATH",
		Flags: clientFlags(
			fileFlag("the export"),
			boolFlag("overwrite", "change nodes that exist with other data or another ACL"),
			sizeFlag(),
		),
		CustomHelpTemplate: examples("roost import /app-copy < app.jsonl", "roost import /app --overwrite --file app.jsonl"),
		Action:             pathAction(importTree),
	}
}

func importTree(c *call, path string) error {
	file, source := "-", "standard input"
	if c.IsSet("file") && c.String("file") != "-" {
		file, source = c.String("file"), c.String("file")
	}
	entries, err := readInput(c, file, func(r io.Reader) ([]subtree.Entry, error) {
		entries, err := subtree.Read(r)
		if err != nil {
			return nil, fmt.Errorf("cannot import %s: %w", source, err)
		}
		return entries, nil
	})
	if err != nil {
		return err
	}

	c.fallbackAuth = "roost-import:" + rand.Text()
	return c.session(func(ctx context.Context, cl *client.Client) error {
		progress := c.out.progress(fmt.Sprintf("imported %%d of %d nodes", len(entries)))
		summary, err := subtree.Import(ctx, cl, path, entries, subtree.ImportOptions{
			Overwrite:      c.Bool("overwrite"),
			DigestID:       znode.DigestID(cmp.Or(c.String("auth"), c.fallbackAuth)),
			MaxRequestSize: c.Int("max-request-size"),
			Progress:       progress.Add,
		})
		progress.Close()
		switch {
		case errors.Is(err, subtree.ErrDiffers):
			return failf(exitConflict, "%w, so nothing was imported (--overwrite changes it)", err)
		case errors.Is(err, znode.ErrUnimplemented):
			return fmt.Errorf("%w\nThe import is incomplete. For TTL nodes, set extendedTypesEnabled=true on the server, and run it again with --overwrite.", err) //nolint:revive,staticcheck // Whole sentences, for a person.
		case errors.Is(err, client.ErrUnknownOutcome):
			return fmt.Errorf("the import is incomplete (run it again with --overwrite): %w", err)
		case err != nil:
			return err
		case c.Bool("json"):
			c.out.json(summary)
		default:
			c.out.note("imported %s: %d created, %d updated, %d unchanged", plural(len(entries), "node"), summary.Created, summary.Updated, summary.Unchanged)
		}
		return nil
	})
}
