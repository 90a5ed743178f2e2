package znode

import (
	"errors"
	"fmt"
	"strings"
)

// Loader rebuilds a tree from its records. The zero value is ready.
type Loader struct {
	tree    *Tree
	parents []unfinished
}

type unfinished struct {
	ref     Ref
	missing int32 // children still to come
}

// Add takes a copy of the next record, or says why it cannot be the next. A
// name that is repeated comes to light with the last record.
func (l *Loader) Add(r *Record) error {
	parent := None
	switch last := len(l.parents) - 1; {
	case r.Children < 0 || r.Creates < 0 || len(r.ACL) == 0 || r.Lifetime.Kind > WhileModified,
		r.Lifetime.Kind == WithSession && r.Children > 0:
		return fmt.Errorf("node %q has impossible fields", r.Name)
	case l.tree == nil:
		if r.Name != "" || r.Lifetime != (Lifetime{}) {
			return errors.New("the first node is not the root")
		}
		l.tree = newEmptyTree()
		l.tree.index.gathering = true
	case last < 0:
		return fmt.Errorf("node %q has no parent", r.Name)
	default:
		parent = l.parents[last].ref
		if nameFault(r.Name) != "" || strings.Contains(r.Name, "/") {
			return fmt.Errorf("the name %q is invalid", r.Name)
		}
		if l.parents[last].missing--; l.parents[last].missing == 0 {
			l.parents = l.parents[:last]
		}
	}
	if ref := l.tree.insert(parent, r); r.Children > 0 {
		l.parents = append(l.parents, unfinished{ref, r.Children})
	} else if len(l.parents) == 0 {
		if twin := l.tree.index.build(l.tree); twin != None {
			return fmt.Errorf("the path %.200q is repeated", l.tree.Path(twin))
		}
	}
	return nil
}

// Tree returns the tree once its last record has been added, and nil before.
func (l *Loader) Tree() *Tree {
	if l.tree == nil || l.tree.index.gathering {
		return nil
	}
	return l.tree
}
