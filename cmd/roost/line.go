package main

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
)

// line is a command line taken apart. urfave/cli reads flags only between a
// command's name and its first argument; taking the line apart first lets them
// stand anywhere before "--".
type line struct {
	names   []string     // from "roost" down to command
	command *cli.Command // the deepest one named
	flags   []string     // with their values
	args    []string     // with the "--", if any, and all that follows it
	help    bool
	unknown string // the first flag that command lacks
	pending string // a last flag that is still without its value
}

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

func parseLine(root *cli.Command, words []string) *line {
	l := &line{names: []string{root.Name}, command: root}
	var given []string
	for i := 0; i < len(words); i++ {
		word := words[i]
		switch sub := l.command.Command(word); {
		case word == "--":
			l.args = append(l.args, words[i:]...)
			i = len(words)
		case word == "-h", word == "--help", word == "help" && len(l.command.Subcommands) > 0:
			l.help = true
		case len(words) == 1 && (word == "--version" || word == "-v"):
			return parseLine(root, []string{"version"})
		case len(word) > 1 && word[0] == '-' && !negativeNumber.MatchString(word):
			name, _, hasValue := strings.Cut(word, "=")
			given = append(given, name)
			l.flags = append(l.flags, word)
			if hasValue || !takesValue(l.command, name) && !takesValue(root, name) {
				break
			}
			if i++; i < len(words) {
				l.flags = append(l.flags, words[i])
			} else {
				l.pending = word
			}
		case sub != nil && len(l.args) == 0:
			l.names, l.command = append(l.names, sub.Name), sub
		default:
			l.args = append(l.args, word)
		}
	}
	if i := slices.IndexFunc(given, func(name string) bool { return findFlag(l.command, name) == nil }); i >= 0 {
		l.unknown = given[i]
	}
	return l
}

func findFlag(command *cli.Command, word string) cli.Flag {
	name := strings.TrimPrefix(word[1:], "-")
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func takesValue(command *cli.Command, word string) bool {
	flag, ok := findFlag(command, word).(cli.DocGenerationFlag)
	return ok && flag.TakesValue()
}

// zkCliCommands has roost's words for those of ZooKeeper's scripts.
var zkCliCommands = map[string]string{
	"delete": "rm", "deleteall": "rm -r", "rmr": "rm -r", "getAcl": "acl get", "setAcl": "acl set",
	"addWatch": "watch", "reconfig": "members", "start": "serve", "start-foreground": "serve",
}

// check says what is wrong with the command's name or the names of its flags.
func (l *line) check() error {
	switch group := len(l.command.Subcommands) > 0; {
	case group && len(l.args) > 0 && len(l.names) == 1 && zkCliCommands[l.args[0]] != "":
		return usagef("unknown command %q (did you mean %s?)", l.args[0], zkCliCommands[l.args[0]])
	case group && len(l.args) > 0:
		return usagef("unknown command %q%s", l.args[0], suggestion(l.args[0], commandNames(l.command)))
	case l.help:
		return nil
	case l.unknown != "":
		return usagef("unknown flag %s%s", l.unknown, cmp.Or(suggestion(l.unknown, flagNames(l.command)), l.dashAdvice()))
	case l.pending != "":
		return usagef("%s needs a value", l.pending)
	case group && len(l.names) > 1:
		return usagef("choose one of: %s", strings.Join(commandNames(l.command), ", "))
	}
	return nil
}

// dashAdvice is for an unknown flag that may not have been meant for roost.
func (l *line) dashAdvice() string {
	switch {
	case slices.Contains(l.args, "--"):
	case strings.HasSuffix(l.command.ArgsUsage, programUsage):
		return " (put -- before the command to run)"
	case strings.Contains(l.command.ArgsUsage, "DATA"):
		return " (put -- before data that starts with a dash)"
	}
	return ""
}

func (l *line) wantsHelp() bool { return l.help || len(l.command.Subcommands) > 0 }

// ordered returns the line as urfave/cli needs it.
func (l *line) ordered() []string { return slices.Concat(l.names, l.flags, []string{"--"}, l.args) }

func (l *line) name() string { return strings.Join(l.names, " ") }

func (l *line) usage() string {
	if len(l.command.Subcommands) > 0 {
		return l.name() + " COMMAND [flags]"
	}
	return strings.TrimSpace(l.name() + " [flags] " + l.command.ArgsUsage)
}

func commandNames(group *cli.Command) []string {
	var names []string
	for _, command := range group.VisibleCommands() {
		names = append(names, command.Name)
	}
	return names
}

func flagNames(command *cli.Command) []string {
	var names []string
	for _, flag := range command.VisibleFlags() {
		names = append(names, "--"+flag.Names()[0])
	}
	return names
}

// suggestion offers the name that a mistyped word resembles, if there is one.
func suggestion(word string, names []string) string {
	const alike = 0.8 // by Jaro-Winkler, from 0 to 1
	best, bestScore := "", alike
	for _, name := range names {
		if score := smetrics.JaroWinkler(strings.TrimLeft(word, "-"), strings.TrimLeft(name, "-"), 0.7, 4); score > bestScore {
			best, bestScore = name, score
		}
	}
	if best == "" {
		return ""
	}
	return " (did you mean " + best + "?)"
}

var badFlagValue = regexp.MustCompile(`^invalid (?:boolean )?value (".*") for (?:flag )?-(\S+): (?:parse error|value out of range)$`)

// flagError rewords the flag package's complaint about a value.
func flagError(command *cli.Command, err error) error {
	match := badFlagValue.FindStringSubmatch(err.Error())
	if match == nil {
		return usagef("%w", err)
	}
	want := "a number"
	switch findFlag(command, "-"+match[2]).(type) {
	case *cli.DurationFlag:
		want = "a duration with a unit, such as 500ms, 10s or 2m"
	case *cli.BoolFlag:
		want = "no value"
	}
	return usagef("--%s takes %s, not %s", match[2], want, match[1])
}
