package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/subtree"
	"github.com/roost/roost/znode"
)

func treeCommand() *cli.Command {
	return &cli.Command{
		Name:               "tree",
		Category:           categoryTree,
		Usage:              "show everything under a node",
		Description:        "With --json it prints an array of full paths, in the same order.",
		ArgsUsage:          "PATH",
		Flags:              clientFlags(),
		CustomHelpTemplate: examples("roost tree /", "roost tree /services --json | jq length"),
		Action:             sessionAction(showTree),
	}
}

func showTree(ctx context.Context, c *call, cl *client.Client, path string) error {
	progress := c.out.progress("listed %d nodes")
	root, err := subtree.List(ctx, cl, path, progress.Add)
	progress.Close()
	if err != nil {
		return err
	}

	var paths, denied []string
	drawn := !c.Bool("json")
	// indent is shared down the recursion: a copy for each level would make a
	// deep tree cost the square of its depth in memory.
	var show func(node *subtree.Node, indent []byte)
	show = func(node *subtree.Node, indent []byte) {
		if paths = append(paths, node.Path); node.Denied {
			denied = append(denied, node.Path)
		}
		for i, child := range node.Children {
			branch, below := "├── ", "│   "
			if i == len(node.Children)-1 {
				branch, below = "└── ", "    "
			}
			if _, name := znode.Split(child.Path); drawn {
				c.out.line(string(indent) + branch + name)
			}
			show(child, append(indent, below...))
		}
	}
	if drawn {
		c.out.line(path)
	}
	show(root, nil)
	if !drawn {
		c.out.json(paths)
	}
	if len(denied) > 0 {
		return failf(exitDenied, "permission denied for the children of %s, starting with %s", plural(len(denied), "node"), denied[0])
	}
	return nil
}
