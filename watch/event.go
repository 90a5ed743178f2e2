// Package watch holds watch events and the table that says who gets them.
//
// An event reaches each watcher once, and costs nothing for the watches that it
// does not fire.
//
// The package is pure: it does no I/O, reads no clock and starts no goroutine.
package watch

import "strconv"

// Type says what happened to a node. The values are those of the wire protocol.
type Type int32

// The changes that a watch can announce.
const (
	Created         Type = 1
	Deleted         Type = 2
	DataChanged     Type = 3
	ChildrenChanged Type = 4 // the event names the parent
)

func (t Type) String() string {
	switch t {
	case Created:
		return "created"
	case Deleted:
		return "deleted"
	case DataChanged:
		return "data changed"
	case ChildrenChanged:
		return "children changed"
	}
	return "event " + strconv.Itoa(int(t))
}

// Event announces one change to one node.
type Event struct {
	Type Type
	Path string
}
