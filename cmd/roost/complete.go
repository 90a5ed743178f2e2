package main

import (
	"context"
	"embed"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/terminal"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

//go:embed completions
var completionScripts embed.FS

var shells = []string{"bash", "fish", "zsh"}

const (
	// completeCommandName is what the scripts run, with the words typed so far.
	// It prints a candidate for the last word on each line.
	completeCommandName = "__complete"
	// completeFiles, as the only candidate, hands over to the shell's own completion.
	completeFiles = ":files"
	// completeTimeout is how long a press of Tab may wait for the server.
	completeTimeout = 2 * time.Second
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Category:    categoryOther,
		Usage:       "print the script that makes Tab complete commands, flags and paths",
		Description: "SHELL is bash, fish or zsh. Put the example's line in its start-up file.",
		ArgsUsage:   "SHELL",
		CustomHelpTemplate: examples(
			"source <(roost completion bash)",
			"source <(roost completion zsh)",
			"roost completion fish | source",
		),
		Action: action(func(c *call) error {
			if !slices.Contains(shells, c.args[0]) {
				return usagef("there is no script for %q: choose %s", c.args[0], strings.Join(shells, ", "))
			}
			script, err := completionScripts.ReadFile("completions/" + c.args[0])
			c.out.data(script)
			return err
		}),
	}
}

func complete(ctx context.Context, root *cli.Command, words []string) error {
	typed := ""
	if len(words) > 0 {
		words, typed = words[:len(words)-1], words[len(words)-1]
	}
	out := newOutput(os.Stdout, os.Stderr)
	for _, candidate := range candidates(ctx, root, parseLine(root, words), typed) {
		// A name that needs escaping would reach the terminal through the shell.
		if candidate == completeFiles || strings.HasPrefix(candidate, typed) && terminal.Line(candidate) == candidate {
			out.line(candidate)
		}
	}
	return out.flush()
}

func candidates(ctx context.Context, root *cli.Command, l *line, typed string) []string {
	switch usage := strings.Fields(l.command.ArgsUsage); {
	case l.pending != "":
		if flag, ok := findFlag(l.command, l.pending).(*cli.StringFlag); ok && flag.TakesFile {
			return []string{completeFiles}
		}
	case slices.Contains(l.args, "--"):
		return []string{completeFiles}
	case strings.HasPrefix(typed, "-"):
		return append(flagNames(l.command), "--help")
	case len(l.command.Subcommands) > 0:
		return commandNames(l.command)
	case len(l.args) < len(usage) && usage[len(l.args)] == "SHELL":
		return shells
	case len(l.args) < len(usage) && findFlag(l.command, "--server") != nil:
		return askServer(ctx, root, l, strings.Trim(usage[len(l.args)], "[]"), typed)
	}
	return nil
}

// askServer returns candidates for the argument that ArgsUsage calls kind. Tab
// is no time for errors, so any failure just gives none.
func askServer(ctx context.Context, root *cli.Command, l *line, kind, typed string) (found []string) {
	var list func(ctx context.Context, c *call, cl *client.Client) []string
	switch kind {
	case "PATH":
		list = func(ctx context.Context, _ *call, cl *client.Client) []string { return completePath(ctx, cl, typed) }
	case "NAME":
		list = func(ctx context.Context, c *call, cl *client.Client) []string {
			names, _ := registry.New(cl, c.registryOptions()).Services(ctx)
			return names
		}
	case "ID":
		list = completeInstance
	default:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completeTimeout)
	defer cancel()
	// The command itself reads --server and --auth; only its work is replaced.
	l.command.ArgsUsage = "[ARG...]"
	l.command.Action = action(func(c *call) error {
		return c.session(func(ctx context.Context, cl *client.Client) error {
			found = list(ctx, c, cl)
			return nil
		})
	})
	_ = l.execute(ctx, root)
	return found
}

func completeInstance(ctx context.Context, c *call, cl *client.Client) (ids []string) {
	if len(c.args) == 0 { // the ID of something else
		return nil
	}
	snapshot, _ := registry.New(cl, c.registryOptions()).Instances(ctx, c.args[0])
	for _, in := range snapshot.All {
		ids = append(ids, in.ID)
	}
	return ids
}

func completePath(ctx context.Context, cl *client.Client, typed string) []string {
	parent, prefix := znode.Split(typed)
	names, _, _ := cl.Children(ctx, parent)
	slices.Sort(names)
	var paths []string
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			paths = append(paths, znode.Join(parent, name))
		}
	}
	if len(paths) == 1 {
		if _, stat, _ := cl.Exists(ctx, paths[0]); stat.NumChildren > 0 {
			paths[0] += "/"
		}
	}
	return paths
}
