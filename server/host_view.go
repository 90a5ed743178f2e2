package server

import (
	"iter"
	"slices"
	"strings"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/znode"
)

func (h *faceHost) Read(caller *host.Caller, f func(host.View)) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	f(view{h.state, &caller.Caller})
}

// view implements host.View.
type view struct {
	state  *state.State
	caller *znode.Caller
}

func (v view) Zxid() int64 { return v.state.Zxid() }

func (v view) reach(path string) (znode.Ref, error) {
	ref, code := v.state.Reach(path, v.caller, znode.PermRead)
	return ref, asError(code)
}

func asError(code znode.Error) error {
	if code == znode.OK {
		return nil
	}
	return code
}

func nodeAt(tree *znode.Tree, ref znode.Ref, path string) host.Node {
	n := host.Node{Path: path, Data: tree.Data(ref), ACL: tree.ACL(ref)}
	tree.Stat(ref, &n.Stat)
	return n
}

func (v view) Get(path string) (host.Node, error) {
	ref, err := v.reach(path)
	if err != nil {
		return host.Node{}, err
	}
	return nodeAt(v.state.Tree(), ref, path), nil
}

func (v view) Children(path string) (iter.Seq[host.Node], error) {
	parent, err := v.reach(path)
	return func(yield func(host.Node) bool) {
		if err != nil {
			return
		}
		tree := v.state.Tree()
		for ref := range tree.Children(parent) {
			if v.caller.May(znode.PermRead, tree.ACL(ref)) && !yield(nodeAt(tree, ref, znode.Join(path, tree.Name(ref)))) {
				return
			}
		}
	}, err
}

func (v view) Owns(id host.LeaseID) bool { return len(v.state.Tree().Ephemerals(int64(id))) > 0 }

func pageByAge(tree *znode.Tree, parent znode.Ref, q host.PageQuery) host.Page {
	page, after := host.Page{Matches: tree.NumChildren(parent)}, tree.Child(parent, q.After)
	for ref := range tree.Children(parent) {
		if ref == after {
			after = znode.None
		} else if after == znode.None {
			if page.More = len(page.Names) == q.Limit; page.More {
				break
			}
			page.Names = append(page.Names, tree.Name(ref))
		}
	}
	return page
}

// Page keeps at most two pages of candidates, and cuts them back to one whenever
// they fill, so it never sorts the whole list.
func (v view) Page(path string, q host.PageQuery) (page host.Page, _ error) {
	parent, err := v.reach(path)
	if err != nil {
		return page, err
	}
	if q.Limit <= 0 || q.Limit > host.MaxPage {
		q.Limit = host.MaxPage
	}
	if q.ByAge {
		return pageByAge(v.state.Tree(), parent, q), nil
	}
	cut := func() {
		if slices.Sort(page.Names); len(page.Names) > q.Limit {
			page.Names, page.More = page.Names[:q.Limit], true
		}
	}
	tree := v.state.Tree()
	for ref := range tree.Children(parent) {
		name := tree.Name(ref)
		if !strings.Contains(name, q.Contains) {
			continue
		}
		if page.Matches++; name <= q.After || page.More && name > page.Names[q.Limit-1] {
			continue
		}
		if page.Names = append(page.Names, name); len(page.Names) == 2*q.Limit {
			cut()
		}
	}
	cut()
	return page, nil
}
