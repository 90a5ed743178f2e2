package main

import (
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const helpTemplate = `{{.Name}}: {{.Usage}}

Usage: {{.Synopsis}}
{{- with .Description}}

{{.}}{{end}}
{{- range .Groups}}

{{or .Name "Commands"}}:{{range .Commands}}
  {{printf "%-16s" .Name}} {{.Usage}}{{end}}{{end}}
{{- with .Flags}}

Flags:{{range .}}
  {{.}}{{end}}{{end}}
`

// examples returns a CustomHelpTemplate that ends in the given command lines.
func examples(lines ...string) string {
	return helpTemplate + "\nExamples:\n  " + strings.Join(lines, "\n  ") + "\n"
}

type helpPage struct {
	Name, Usage, Synopsis, Description string
	Groups                             []helpGroup
	Flags                              []cli.Flag
}

type helpGroup struct {
	Name     string
	Commands []*cli.Command
}

func showHelp(w io.Writer, l *line) {
	page := helpPage{Name: l.name(), Usage: l.command.Usage, Synopsis: l.usage(), Description: l.command.Description, Flags: l.command.VisibleFlags()}
	for _, command := range l.command.VisibleCommands() {
		i := slices.IndexFunc(page.Groups, func(g helpGroup) bool { return g.Name == command.Category })
		if i < 0 {
			i, page.Groups = len(page.Groups), append(page.Groups, helpGroup{Name: command.Category})
		}
		page.Groups[i].Commands = append(page.Groups[i].Commands, command)
	}
	cli.HelpPrinter(w, l.command.CustomHelpTemplate, page)
}
