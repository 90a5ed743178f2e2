package main

import (
	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/subtree"
	"github.com/roost/roost/internal/terminal"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name:     "watch",
		Category: categoryTree,
		Usage:    "follow a node's children, data or subtree until interrupted",
		Description: `Prints "+ NAME" for each child now, then "+ NAME" or "- NAME" as children come and
go. With --data or --recursive the lines have full paths, and "~ PATH" says that
a node's data has changed.

PATH need not exist yet. The watch lasts through outages, and then prints what
changed meanwhile. Changes in quick succession may be merged.`,
		ArgsUsage: "PATH",
		Flags: clientFlags(
			boolFlag("data", "follow the node itself, and end each line with the data, escaped"),
			boolFlag("recursive", "follow the node and everything under it", "r"),
		),
		CustomHelpTemplate: examples(
			"roost watch /services/web",
			"roost watch --data /app/colour",
			"roost watch --recursive --data --json /app",
		),
		Action: pathAction(func(c *call, path string) error {
			return c.standby(func(cl *client.Client) error { return c.untilStopped(follow(c, cl, path)) })
		}),
	}
}

func follow(c *call, cl *client.Client, path string) error {
	start := cl.WatchChildren
	if c.Bool("recursive") {
		start = cl.WatchTree
	} else if c.Bool("data") {
		start = cl.WatchNode
	}
	first := true
	for update, err := range start(c, path) {
		if err != nil {
			return err
		}
		if first && len(update.Changes) == 0 {
			c.out.hint("nothing at %s yet; watching until you press Ctrl-C", path)
		}
		first = false
		for _, change := range update.Changes {
			printChange(c, change)
		}
		if err := c.out.flush(); err != nil {
			return err
		}
	}
	return nil
}

// eventNames has each kind of change as a sign and as a word for JSON.
var eventNames = map[watch.Type]struct{ sign, word string }{
	watch.Created:     {"+", "created"},
	watch.DataChanged: {"~", "changed"},
	watch.Deleted:     {"-", "deleted"},
}

func printChange(c *call, change client.Change) {
	if change.Err != nil {
		c.out.note("%v", change.Err)
	}
	_, name := znode.Split(change.Path)
	event := eventNames[change.Type]
	withData := c.Bool("data") && change.Type != watch.Deleted && change.Err == nil
	switch {
	case c.Bool("json"):
		node := nodeJSON{Path: change.Path}
		if withData {
			node.Data, node.Stat = subtree.NewData(change.Data), newStatJSON(change.Stat)
		}
		c.out.json(struct {
			Event string `json:"event"`
			Name  string `json:"name"`
			nodeJSON
		}{event.word, name, node})
	case withData && len(change.Data) > 0:
		// Escaped on a pipe too, or data could pass for another change.
		c.out.line(event.sign + " " + change.Path + " " + terminal.Line(string(change.Data)))
	case c.Bool("data") || c.Bool("recursive"):
		c.out.line(event.sign + " " + change.Path)
	default:
		c.out.line(event.sign + " " + name)
	}
}
