package kv

import (
	"iter"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// sight narrows the system's view to one caller's, and records each ACL that it
// judged. Whoever has the same verdicts would have seen exactly the same.
type sight struct {
	host.View
	caller   *host.Caller
	verdicts map[*znode.ACL]verdict // by a list's first entry, since the tree keeps equal lists once
}

type verdict struct {
	acl      []znode.ACL
	readable bool
}

func (s *sight) mayRead(acl []znode.ACL) bool {
	if anyone := host.Anyone(acl); anyone || len(acl) == 0 {
		return anyone
	}
	v, known := s.verdicts[&acl[0]]
	if !known {
		if s.verdicts == nil {
			s.verdicts = map[*znode.ACL]verdict{}
		}
		v = verdict{acl, s.caller.May(znode.PermRead, acl)}
		s.verdicts[&acl[0]] = v
	}
	return v.readable
}

func (s *sight) isSameFor(other *host.Caller) bool {
	other = inside(other)
	for _, v := range s.verdicts {
		if other.May(znode.PermRead, v.acl) != v.readable {
			return false
		}
	}
	return true
}

func (s *sight) Get(path string) (host.Node, error) {
	node, err := s.View.Get(path)
	if err == nil && !s.mayRead(node.ACL) {
		return host.Node{}, znode.ErrNoAuth
	}
	return node, err
}

func (s *sight) Children(path string) (iter.Seq[host.Node], error) {
	if _, err := s.Get(path); err != nil {
		return func(func(host.Node) bool) {}, err
	}
	children, err := s.View.Children(path)
	return func(yield func(host.Node) bool) {
		children(func(child host.Node) bool { return !s.mayRead(child.ACL) || yield(child) })
	}, err
}

func (s *sight) Page(path string, q host.PageQuery) (host.Page, error) {
	if _, err := s.Get(path); err != nil {
		return host.Page{}, err
	}
	return s.View.Page(path, q)
}
