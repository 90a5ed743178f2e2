package consul

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/roost/roost/internal/face/directory"
)

// answerKey names an encoded answer among those that a service or a listing remembers.
type answerKey struct {
	route   string
	filters string
}

// wantsNodeMeta reports whether the request filters by it. No node has any.
func (c *call) wantsNodeMeta() bool {
	return slices.ContainsFunc(c.Values["node-meta"], func(pair string) bool { return pair != "" })
}

// aboutService answers with what build makes of the instances that have the
// request's tags. filter is whatever else of the request build depends on.
func aboutService[T any](c *call, filter string, build func(*directory.Entry) []T) error {
	name := c.r.PathValue("name")
	if name == "" {
		return badRequest("the service name is missing")
	}
	if err := c.block(func(ctx context.Context, index int64) error { return c.catalog.Wait(ctx, name, index) }); err != nil {
		return err
	}
	s, err := c.catalog.Merged(c.ctx, c.caller, name)
	if err != nil {
		return err
	}
	if c.setIndex(s.Index); c.wantsNodeMeta() {
		return c.reply([]T{})
	}
	tags := c.Values["tag"]
	for _, tag := range tags {
		filter += strconv.Quote(tag)
	}
	return c.replyJSON(directory.Remember(&s.Memo, answerKey{c.r.Pattern, filter}, func() []byte {
		items := []T{}
		for _, e := range s.Instances {
			if hasTags(e, tags) {
				items = append(items, build(e)...)
			}
		}
		return encode(items)
	}))
}

func hasTags(e *directory.Entry, tags []string) bool {
	for _, wanted := range tags {
		if wanted != "" && !slices.ContainsFunc(e.Tags, func(tag string) bool { return strings.EqualFold(tag, wanted) }) {
			return false
		}
	}
	return true
}

func (c *call) healthService() error {
	passingOnly, err := c.flag("passing")
	if err != nil {
		return err
	}
	return aboutService(c, strconv.FormatBool(passingOnly), func(e *directory.Entry) []healthEntry {
		checks := append([]check{nodeCheckOf(e)}, checksOf(e)...)
		if passingOnly && slices.ContainsFunc(checks, func(c check) bool { return c.Status != directory.Passing }) {
			return nil
		}
		return []healthEntry{{nodeOf(e), serviceOf(e), checks}}
	})
}

func (c *call) healthChecks() error { return aboutService(c, "", checksOf) }

func (c *call) catalogService() error {
	return aboutService(c, "", func(e *directory.Entry) []catalogEntry { return []catalogEntry{catalogEntryOf(e)} })
}

// aboutAll is aboutService for the whole catalog.
func aboutAll[T any](c *call, filter string, build func([]*directory.Service) T) error {
	if err := c.block(func(ctx context.Context, index int64) error { return c.catalog.Wait(ctx, "", index) }); err != nil {
		return err
	}
	l, err := c.catalog.List(c.ctx, c.caller)
	if err != nil {
		return err
	}
	if c.setIndex(l.Index); c.wantsNodeMeta() {
		return c.reply(build(nil))
	}
	return c.replyJSON(directory.Remember(&l.Memo, answerKey{c.r.Pattern, filter}, func() []byte { return encode(build(l.Merged)) }))
}

func (c *call) catalogServices() error {
	return aboutAll(c, "", func(services []*directory.Service) map[string][]string {
		byName := make(map[string][]string, len(services))
		for _, s := range services {
			tags := []string{}
			for _, e := range s.Instances {
				tags = append(tags, e.Tags...)
			}
			slices.Sort(tags)
			byName[s.Name] = slices.Compact(tags)
		}
		return byName
	})
}

// onEachNode returns one instance for each address, in their order.
func onEachNode(services []*directory.Service) []*directory.Entry {
	byAddress := map[string]*directory.Entry{}
	for _, s := range services {
		for _, e := range s.Instances {
			byAddress[e.Address] = e
		}
	}
	return slices.SortedFunc(maps.Values(byAddress), func(a, b *directory.Entry) int { return strings.Compare(a.Address, b.Address) })
}

func (c *call) catalogNodes() error {
	return aboutAll(c, "", func(services []*directory.Service) []node {
		nodes := []node{}
		for _, e := range onEachNode(services) {
			nodes = append(nodes, nodeOf(e))
		}
		return nodes
	})
}

func (c *call) healthState() error {
	const anyState = "any"
	state := directory.CheckStatus(c.r.PathValue("state"))
	if state != anyState && !isStatus(state) {
		return badRequest("the state %.64q is not any, passing, warning or critical", state)
	}
	return aboutAll(c, string(state), func(services []*directory.Service) []check {
		checks := []check{}
		if state == anyState || state == directory.Passing {
			for _, e := range onEachNode(services) {
				checks = append(checks, nodeCheckOf(e))
			}
		}
		for _, s := range services {
			for _, e := range s.Instances {
				checks = append(checks, slices.DeleteFunc(checksOf(e), func(c check) bool { return state != anyState && c.Status != state })...)
			}
		}
		return checks
	})
}

func isStatus(s directory.CheckStatus) bool {
	return s == directory.Passing || s == directory.Warning || s == directory.Critical
}

func (c *call) datacenters() error { return c.reply([]string{datacenter}) }
