package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

func createCommand() *cli.Command {
	return &cli.Command{
		Name:        "create",
		Category:    categoryTree,
		Usage:       "make a node, and print its path",
		Description: "With - as DATA, the data comes from standard input.",
		ArgsUsage:   "PATH [DATA]",
		Flags: clientFlags(
			fileFlag("the data"),
			boolFlag("parents", "make the missing parents too", "p"),
			boolFlag("sequential", "add a ten-digit counter to the name"),
			boolFlag("ephemeral", "keep running, and keep the node only until interrupted"),
			boolFlag("container", "let the server remove the node once its last child has gone"),
			&cli.DurationFlag{Name: "ttl", DefaultText: "never", Usage: "let the server remove the node once childless and unchanged for `DURATION`"},
			&cli.StringSliceFlag{Name: "acl", Usage: "who may do what, as `SCHEME:ID:PERMS` (default: world:anyone:cdrwa)"},
			sizeFlag(),
		),
		CustomHelpTemplate: examples(
			"roost create -p /app/colour blue",
			"roost create /app/logo --file logo.png",
			"roost create -p --sequential /jobs/job- 'resize 17'",
			"roost create /app/secret - --auth amy:hunter2 --acl auth::cdrwa < secret.txt",
		),
		Action: action(create),
	}
}

func create(c *call) error {
	options, err := createOptions(c)
	if err != nil {
		return err
	}
	path := c.args[0]
	if !options.Mode.IsSequential() || !znode.ValidPath(path+"0") { // a counter may be the whole name
		if path, err = checkPath(path); err != nil {
			return err
		}
	}
	data, err := c.data()
	if err != nil {
		return err
	}
	if data == nil {
		data = []byte{}
	}

	makeNode := func(ctx context.Context, tree client.Tree) error {
		made, err := tree.Create(ctx, path, data, options)
		switch {
		case errors.Is(err, znode.ErrNoNode):
			parent, _ := znode.Split(path)
			return fmt.Errorf("create %s: parent %s: %w (-p makes it)", path, parent, znode.ErrNoNode)
		case errors.Is(err, znode.ErrUnimplemented) && options.Mode.IsTTL():
			return fmt.Errorf("create %s: the server has TTL nodes turned off (extendedTypesEnabled=true turns them on)", path)
		case err != nil:
			return err
		case c.Bool("json"):
			c.out.json(nodeJSON{Path: made})
		default:
			c.out.line(made)
		}
		return c.out.flush()
	}
	if !options.Mode.IsEphemeral() {
		return c.session(func(ctx context.Context, cl *client.Client) error { return makeNode(ctx, cl) })
	}
	return c.standby(func(cl *client.Client) error {
		conn, err := cl.Conn(c)
		if err == nil {
			err = makeNode(c, conn)
		}
		if err != nil {
			return err
		}
		c.out.hint("the node stays until you press Ctrl-C")
		select {
		case <-c.Done():
			return nil
		case <-conn.Context().Done():
			return fmt.Errorf("the node is gone: %w", context.Cause(conn.Context()))
		}
	})
}

func createOptions(c *call) (options client.CreateOptions, err error) {
	var kinds []string
	modes := [2]znode.Mode{znode.Persistent, znode.PersistentSequential}
	if c.Bool("ephemeral") {
		kinds, modes = append(kinds, "--ephemeral"), [2]znode.Mode{znode.Ephemeral, znode.EphemeralSequential}
	}
	if c.IsSet("ttl") {
		kinds, modes = append(kinds, "--ttl"), [2]znode.Mode{znode.TTL, znode.TTLSequential}
	}
	options.Mode, options.TTL = modes[0], c.Duration("ttl")
	if c.Bool("sequential") {
		options.Mode = modes[1]
	}
	if c.Bool("container") {
		kinds, options.Mode = append(kinds, "--container"), znode.Container
		if c.Bool("sequential") {
			kinds = append(kinds, "--sequential")
		}
	}
	if len(kinds) > 1 {
		return options, usagef("a node cannot be both %s", strings.Join(kinds[:2], " and "))
	}
	if c.IsSet("ttl") && options.TTL < time.Millisecond {
		return options, usagef("--ttl must be at least 1ms")
	}
	if c.Bool("parents") {
		options.Parents = client.PersistentParents
	}
	options.ACL, err = parseACL(c, c.StringSlice("acl"))
	return options, err
}

func setCommand() *cli.Command {
	return &cli.Command{
		Name:        "set",
		Category:    categoryTree,
		Usage:       "replace a node's data",
		Description: "With - as DATA, the data comes from standard input. --json prints the new stat.",
		ArgsUsage:   "PATH [DATA]",
		Flags: clientFlags(
			fileFlag("the data"),
			boolFlag("parents", "make the node and its parents if they are missing", "p"),
			versionFlag("data"),
			sizeFlag(),
		),
		CustomHelpTemplate: examples(
			"roost set /app/colour green",
			"roost set /app/colour red --version 1",
			"date | roost set -p /app/deployed -",
		),
		Action: pathAction(set),
	}
}

func set(c *call, path string) error {
	version, err := c.version()
	if err != nil {
		return err
	}
	mayCreate := c.Bool("parents")
	if mayCreate && version != znode.AnyVersion {
		return usagef("--version needs a node that exists, so it cannot go with -p")
	}
	data, err := c.data()
	if err != nil {
		return err
	}
	if data == nil {
		return usagef("DATA is missing: give the text, - for standard input, --file, or '' to empty the node")
	}
	return c.session(func(ctx context.Context, cl *client.Client) error {
		stat, err := cl.Set(ctx, path, data, version)
		if errors.Is(err, znode.ErrNoNode) && mayCreate {
			_, err = cl.Create(ctx, path, data, client.CreateOptions{Parents: client.PersistentParents})
			if errors.Is(err, znode.ErrNodeExists) { // someone else was quicker
				stat, err = cl.Set(ctx, path, data, version)
			} else if err == nil && c.Bool("json") {
				_, stat, err = cl.Exists(ctx, path)
			}
		}
		switch {
		case errors.Is(err, znode.ErrNoNode):
			return fmt.Errorf("%w (-p makes it)", err)
		case err == nil && c.Bool("json"):
			c.out.json(newStatJSON(stat))
		}
		return err
	})
}

func rmCommand() *cli.Command {
	return &cli.Command{
		Name:      "rm",
		Category:  categoryTree,
		Usage:     "remove a node",
		ArgsUsage: "PATH",
		Flags: clientFlags(
			boolFlag("recursive", "remove everything under it too, a batch at a time", "r"),
			versionFlag("data"),
		),
		CustomHelpTemplate: examples("roost rm /app/colour", "roost rm /app/colour --version 2", "roost rm -r /app"),
		Action:             pathAction(remove),
	}
}

func remove(c *call, path string) error {
	version, err := c.version()
	switch {
	case err != nil:
		return err
	case path == "/":
		return usagef("the root cannot be removed")
	case path != c.args[0] && c.Bool("recursive"): // as from "/app/$UNSET"
		return usagef("%s ends with a slash: to remove all of %s, leave the slash out", c.args[0], path)
	}
	return c.session(func(ctx context.Context, cl *client.Client) error {
		switch err := cl.Delete(ctx, path, version); {
		case errors.Is(err, znode.ErrBadArguments):
			return failf(exitDenied, "%s belongs to the server, and cannot be removed", path)
		case !errors.Is(err, znode.ErrNotEmpty):
			return err
		case !c.Bool("recursive"):
			return fmt.Errorf("%w (-r removes them too)", err)
		}
		progress := c.out.progress("removed %d nodes")
		defer progress.Close()
		return cl.DeleteAll(ctx, path, progress.Set)
	})
}
