package directory

import (
	"slices"

	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/nodename"
)

// History names the children of a readable node that are its earlier versions.
func History(v host.View, node *host.Node) []string {
	if node.Stat.NumChildren == 0 {
		return nil
	}
	page, _ := v.Page(node.Path, host.PageQuery{Contains: ".history"}) // the node was just read
	return slices.DeleteFunc(page.Names, func(name string) bool { return !nodename.IsHistory(name) })
}

// IsLeaf reports whether a readable node has no child but its history. That tells a
// document from the top of Spring's nodes, in which Spring would read a history as properties.
func IsLeaf(v host.View, node *host.Node) bool {
	return node.Stat.NumChildren <= config.HistoryLength && int(node.Stat.NumChildren) == len(History(v, node))
}
