package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/terminal"
	"github.com/roost/roost/znode"
)

func (c *call) configSource() (source config.Source, err error) {
	list := func(flag string) []string {
		return strings.FieldsFunc(strings.Join(c.StringSlice(flag), ","), func(r rune) bool { return r == ',' || r == ' ' })
	}
	source = config.Source{App: c.args[0], Profiles: list("profile"), Shared: list("shared")}
	source.Root, err = checkPath(c.String("root"))
	return source, err
}

// settingLine is escaped on a pipe too, or a value could pass for another setting.
func settingLine(key, value string) string { return terminal.Line(key + "=" + value) }

func getSettings(c *call) error {
	source, err := c.configSource()
	if err != nil {
		return err
	}
	return c.session(func(ctx context.Context, cl *client.Client) error {
		values, err := config.Load(ctx, cl, source)
		switch {
		case err != nil:
			return err
		case len(c.args) > 1:
			return printSetting(c, values, c.args[1])
		case values.Len() == 0:
			return failf(exitNotFound, "there are no settings for %s under %s", source.App, source.Root)
		case c.Bool("json"):
			c.out.json(maps.Collect(values.All()))
		default:
			for key, value := range values.All() {
				c.out.line(settingLine(key, value))
			}
		}
		return nil
	})
}

func printSetting(c *call, values *config.Values, key string) error {
	switch value, ok := values.Get(key); {
	case !ok:
		return failf(exitNotFound, "%s has no setting %s", c.args[0], key)
	case c.Bool("json"):
		c.out.json(map[string]string{"key": key, "value": value, "origin": values.Origin(key)})
	default:
		c.out.data([]byte(value + "\n"))
	}
	return nil
}

func watchSettings(c *call) error {
	source, err := c.configSource()
	if err != nil {
		return err
	}
	return c.standby(func(cl *client.Client) error {
		var shown map[string]string
		for values, err := range config.Changes(c, cl, source) {
			switch {
			case c.Err() != nil:
				return nil
			case errors.Is(err, client.ErrNotSent), errors.Is(err, client.ErrInvalidArgument), errors.Is(err, znode.ErrInvalidPath),
				shown == nil && client.Refused(err):
				return err // no change to the documents would mend it
			case err != nil:
				c.out.note("skipping this version: %v", err)
				continue
			}
			now := maps.Collect(values.All())
			if shown == nil && len(now) == 0 {
				c.out.hint("no settings for %s yet; watching until you press Ctrl-C", source.App)
			}
			if !c.Bool("json") {
				printChangedSettings(c, shown, now)
			} else if shown == nil || !maps.Equal(shown, now) {
				c.out.json(now)
			}
			shown = now
			if err := c.out.flush(); err != nil {
				return err
			}
		}
		return nil
	})
}

func printChangedSettings(c *call, before, after map[string]string) {
	either := maps.Clone(after)
	maps.Copy(either, before)
	for _, key := range slices.Sorted(maps.Keys(either)) {
		old, had := before[key]
		switch value, has := after[key]; {
		case !had:
			c.out.line("+ " + settingLine(key, value))
		case !has:
			c.out.line("- " + terminal.Line(key))
		case value != old:
			c.out.line("~ " + settingLine(key, value))
		}
	}
}
