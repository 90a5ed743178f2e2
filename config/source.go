package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

// Source names the layers of an application's settings. From weakest to strongest
// they belong to "application", to each of Shared, and to App. Each of those has its
// own layer, then one for each of Profiles. Any layer may be missing.
//
// The layer of NAME, or of its PROFILE, is the documents NAME[-PROFILE] with the
// extensions .json, .yaml, .yml and .properties, and then Spring Cloud Zookeeper's
// nodes below NAME[,PROFILE], where the node db/url is the key db.url.
type Source struct {
	App      string // without an extension
	Profiles []string
	Shared   []string // a name with an extension stands for that document alone
	Root     string   // unset, it is DefaultRoot
}

// everyApplication is Spring's name for the layers that all applications have.
const everyApplication = "application"

// maxNodes bounds the nodes of one Source, which are all read for each change.
const maxNodes = 10_000

// node is one that a Source reads.
type node struct {
	path   string
	layer  int
	key    string // in Spring's layout; empty for its top, and for a document
	spring bool

	exists   bool
	data     []byte
	stat     znode.Stat
	children []string
}

// tops returns the top node of each layer, weakest first.
func (s *Source) tops() (nodes []node, err error) {
	add := func(name string, spring bool) {
		path, invalid := childPath(cmp.Or(s.Root, DefaultRoot), name)
		nodes = slices.DeleteFunc(nodes, func(n node) bool { return n.path == path })
		nodes, err = append(nodes, node{path: path, spring: spring}), cmp.Or(err, invalid)
	}
	if FormatOf(s.App) != "" {
		return nil, fmt.Errorf("%w: %q is a document: name the application, without the extension", client.ErrInvalidArgument, s.App)
	}
	names := slices.Concat([]string{everyApplication}, s.Shared, []string{s.App})
	if slices.Contains(names, "") || slices.Contains(s.Profiles, "") {
		return nil, fmt.Errorf("%w: the name of the application, a profile or a shared layer is empty", client.ErrInvalidArgument)
	}
	for _, name := range names {
		if FormatOf(name) != "" {
			add(name, false)
			continue
		}
		for _, profile := range append([]string{""}, s.Profiles...) {
			document, top := name, name
			if profile != "" {
				document, top = name+"-"+profile, name+","+profile
			}
			for _, extension := range []string{".json", ".yaml", ".yml", ".properties"} {
				add(document+extension, false)
			}
			add(top, true)
		}
	}
	for i := range nodes {
		nodes[i].layer = i
	}
	return nodes, err
}

// Load reads a source's settings once, as they were at one moment. A layer that the
// caller may not read is an error.
func Load(ctx context.Context, tree client.Tree, source Source) (*Values, error) {
	nodes, err := source.read(ctx, tree, nil)
	if err != nil {
		return nil, err
	}
	return merge(nodes, source.Profiles)
}

// read returns the source's nodes as of one moment, and has w told of the next change.
// The protocol cannot read several nodes at once, so it reads them all, looks at them
// all again, and starts over if any has changed.
func (s *Source) read(ctx context.Context, tree client.Tree, w *client.Watcher) ([]node, error) {
	tops, err := s.tops()
	if err != nil {
		return nil, err
	}
	for range maxTries {
		var nodes []node
		if nodes, err = readLevels(ctx, tree, slices.Clone(tops), w); err == nil {
			err = fanout.Each(len(nodes), func(i int) error { return nodes[i].confirm(ctx, tree) })
		}
		if err == nil {
			return nodes, nil
		} else if !errors.Is(err, errRaced) {
			break
		}
	}
	return nil, err
}

func readLevels(ctx context.Context, tree client.Tree, nodes []node, w *client.Watcher) ([]node, error) {
	for done := 0; done < len(nodes); {
		level := nodes[done:]
		if err := fanout.Each(len(level), func(i int) error { return raced(level[i].read(ctx, tree, w)) }); err != nil {
			return nil, err
		}
		done = len(nodes)
		for i := range level {
			parent := &level[i]
			if len(nodes)+len(parent.children) > maxNodes {
				return nil, fmt.Errorf("the settings at %s are %w: the limit is %d nodes", parent.path, client.ErrTooLarge, maxNodes)
			}
			for _, name := range parent.children {
				nodes = append(nodes, node{path: znode.Join(parent.path, name), layer: parent.layer, key: childKey(parent.key, name), spring: true})
			}
		}
	}
	return nodes, nil
}

func (n *node) read(ctx context.Context, tree client.Tree, w *client.Watcher) (err error) {
	if n.exists = true; n.key == "" {
		if n.exists, _, err = tree.ExistsW(ctx, n.path, w); err != nil || !n.exists {
			return err
		}
	}
	if n.data, n.stat, err = tree.GetW(ctx, n.path, w); err != nil || !n.spring {
		return err
	}
	n.children, _, err = tree.ChildrenW(ctx, n.path, w)
	n.children = slices.DeleteFunc(n.children, nodename.IsHistory)
	slices.Sort(n.children)
	return err
}

func (n *node) confirm(ctx context.Context, tree client.Tree) error {
	exists, now, err := tree.Exists(ctx, n.path)
	if err == nil && (exists != n.exists || exists && (now.Mzxid != n.stat.Mzxid || n.spring && now.Pzxid != n.stat.Pzxid)) {
		return fmt.Errorf("cannot read %s: %w", n.path, errRaced)
	}
	return err
}

// profileKeys make a section apply only to some profiles. The last is Spring's older name.
var profileKeys = []string{"spring.config.activate.on-profile", "spring.config.activate.onProfile", "spring.profiles"}

// applies takes a section's condition out of it, and judges that.
func (s section) applies(profiles []string) (bool, error) {
	conditional, met := false, false
	for key, condition := range s {
		if !slices.Contains(profileKeys, listOf(key)) {
			continue
		}
		if delete(s, key); strings.ContainsAny(condition, "&|()") {
			return false, fmt.Errorf("%s: %.80q is an expression: list the profiles with commas, or use a document for each", key, condition)
		}
		for name := range strings.SplitSeq(condition, ",") {
			if name, negated := strings.CutPrefix(strings.TrimSpace(name), "!"); name != "" {
				conditional, met = true, met || negated != (slices.Contains(profiles, name) || name == "default" && len(profiles) == 0)
			}
		}
	}
	return met || !conditional, nil
}
