package console

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// isDocument goes by the name, or else by the shape, since Nacos and Consul need no
// extension. An empty node with no history may be the top of Spring's nodes to come.
func (s *console) isDocument(c *call, n *host.Node) (is bool) {
	root, name := znode.Split(n.Path)
	if root != config.DefaultRoot {
		return parentOf(parentOf(root)) == directory.GroupDocumentsRoot
	}
	s.host.Read(c.caller, func(v host.View) {
		is = config.FormatOf(name) != "" || (len(n.Data) > 0 || n.Stat.NumChildren > 0) && directory.IsLeaf(v, n)
	})
	return is
}

type documents struct {
	children
	Roots []string `json:"roots"` // the stores to choose from
}

func (s *console) documents(c *call) (documents, error) {
	list, err := s.childrenOf(c, cmp.Or(c.query.Get("root"), config.DefaultRoot))
	if err != nil && !errors.Is(err, znode.ErrNoNode) {
		return documents{}, err
	}
	roots := []string{directory.GroupDocumentsRoot}
	s.host.Read(c.caller, func(v host.View) { roots = someChildren(v, someChildren(v, roots)) })
	slices.Sort(roots)
	return documents{list, append([]string{config.DefaultRoot}, roots...)}, nil
}

// someChildren returns the paths of up to a page of the parents' readable children.
func someChildren(v host.View, parents []string) (paths []string) {
	for _, parent := range parents {
		children, _ := v.Children(parent) // one that cannot be read has none
		for child := range children {
			if paths = append(paths, child.Path); len(paths) == pageRows {
				return paths
			}
		}
	}
	return paths
}

type version struct {
	Version  int32 `json:"version"`
	Modified int64 `json:"modified"`
	Bytes    int   `json:"bytes"`
	Hidden   bool  `json:"hidden"`
}

type document struct {
	revision
	Data    []byte        `json:"data"`
	Format  config.Format `json:"format"`
	Fault   string        `json:"fault,omitempty"` // its syntax error, if it was stored unchecked
	History []version     `json:"history"`         // newest first
	Chosen  *change       `json:"chosen,omitempty"`
}

// change is one version, as unified diffs.
type change struct {
	Version  int32  `json:"version"`
	Made     string `json:"made"`     // from the version before it, if that is known
	Rollback string `json:"rollback"` // from the present version
}

func (s *console) document(c *call) (document, error) {
	root, name := cmp.Or(c.query.Get("root"), config.DefaultRoot), c.query.Get("name")
	n, err := s.get(c, znode.Join(root, name))
	if err == nil {
		err = c.tag(&n.Stat)
	}
	if err != nil {
		return document{}, err
	}
	history, err := config.NewStore(c.tree, config.Options{Root: root}).History(c.ctx, name)
	if err != nil {
		return document{}, err
	}
	now := history[0]
	answer := document{revision: revision{now.Version, id(now.Revision)}, Data: now.Data, Format: config.FormatOf(name)}
	if fault := config.Check(name, now.Data); fault != nil {
		answer.Fault = fault.Error()
	}
	for i, d := range history {
		answer.History = append(answer.History, version{d.Version, millis(d.Modified), len(d.Data), d.Hidden})
		if answer.Chosen == nil && !d.Hidden && strconv.Itoa(int(d.Version)) == c.query.Get("version") {
			answer.Chosen = &change{Version: d.Version, Rollback: config.Diff(now, d)}
			if i+1 < len(history) && !history[i+1].Hidden {
				answer.Chosen.Made = config.Diff(history[i+1], d)
			}
		}
	}
	return answer, nil
}

type documentChange struct {
	revision
	Root, Name string
	Data       []byte
	New        bool
	To         int32 // the version to roll back to
}

// storeFor returns the store to change, if the document is as the user saw it.
func (s *console) storeFor(c *call, in *documentChange) (*config.Store, error) {
	path := znode.Join(in.Root, in.Name)
	if err := znode.CheckPath(path); err != nil {
		return nil, err
	}
	if !in.New {
		return config.NewStore(c.tree, config.Options{Root: in.Root}), s.unchanged(c, path, in.revision)
	}
	if err := s.host.Sync(c.ctx); err != nil { // the ACL to inherit may be new
		return nil, err
	}
	in.Mzxid = id(config.Absent)
	return config.NewStore(c.tree, config.Options{Root: in.Root, ACL: s.dir.InheritedACL(c.caller, path)}), s.dir.MakeParents(c.ctx, c.caller, path)
}

func (s *console) checkDocument(_ *call, in documentChange) (config.Format, error) {
	if len(in.Data) > config.MaxDocumentBytes {
		return "", fmt.Errorf("%s is %w: the limit is %d bytes", in.Name, client.ErrTooLarge, config.MaxDocumentBytes)
	}
	return config.FormatOf(in.Name), config.Check(in.Name, in.Data)
}

func (s *console) setDocument(c *call, in documentChange) (done, error) {
	store, err := s.storeFor(c, &in)
	if err == nil {
		_, err = store.Set(c.ctx, in.Name, in.Data, config.Revision(in.Mzxid))
	}
	return done{}, err
}

func (s *console) rollBack(c *call, in documentChange) (done, error) {
	store, err := s.storeFor(c, &in)
	if err == nil {
		_, err = store.Rollback(c.ctx, in.Name, in.To, config.Revision(in.Mzxid))
	}
	return done{}, err
}

func (s *console) deleteDocument(c *call, in documentChange) (done, error) {
	store, err := s.storeFor(c, &in)
	if err == nil {
		err = store.Delete(c.ctx, in.Name, config.Revision(in.Mzxid))
	}
	return done{}, err
}
