// Package nodename has the rules by which the recipes name their nodes. The
// faces read and write the same nodes, so both sides take the rules from here.
package nodename

import (
	"fmt"
	"strings"

	"github.com/roost/roost/znode"
)

// HistoryPrefix begins the name of an earlier version of a document. The 1 is the format.
const HistoryPrefix = ".history1-"

// IsHistory reports whether a node of this name is an earlier version of its
// parent. Whatever shows the tree as settings must leave it out.
func IsHistory(name string) bool { return strings.HasPrefix(name, HistoryPrefix) }

// Escape percent-escapes what a node name cannot hold.
func Escape(id string) string {
	if !strings.ContainsAny(id, "/%") && znode.ValidPath("/"+id) {
		return id
	}
	var name strings.Builder
	dots := id == "." || id == ".."
	for _, r := range id {
		if !dots && r != '/' && r != '%' && znode.ValidPath("/x"+string(r)) {
			name.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&name, "%%%02X", b)
		}
	}
	return name.String()
}
