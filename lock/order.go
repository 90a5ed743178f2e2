package lock

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

// Mode is how a contender wants the lock.
type Mode int

// The modes.
const (
	Exclusive Mode = iota
	Shared
)

func (m Mode) String() string {
	if m == Shared {
		return "shared"
	}
	return "exclusive"
}

// place is a contender's position in the queue.
type place struct {
	name     string
	mode     Mode
	sequence int32
	czxid    int64 // 0 unless the node has been read
}

// parsePlace reports whether a child is a contender.
func parsePlace(name string) (place, bool) {
	shared, sequence, ok := nodename.ParseContender(name)
	p := place{name: name, sequence: sequence}
	if shared {
		p.mode = Shared
	}
	return p, ok
}

// overflowed reports whether the parent's counter had run out. ZooKeeper then
// repeats numbers and goes back and forth, so only czxids give the order.
func (p place) overflowed() bool { return p.sequence == math.MaxInt32 || p.sequence < 0 }

// compare orders contenders by arrival.
func (p place) compare(q place) int {
	if p.czxid != 0 && q.czxid != 0 {
		return cmp.Compare(p.czxid, q.czxid)
	}
	return int(p.sequence - q.sequence) // wraps along with the counter
}

// blocks reports whether p, if it is earlier, keeps q waiting.
func (p place) blocks(q place) bool { return p.mode == Exclusive || q.mode == Exclusive }

// listPlaces returns the contenders at path, in no order.
func listPlaces(ctx context.Context, tree client.Tree, path string) ([]place, error) {
	names, _, err := tree.Children(ctx, path)
	places := make([]place, 0, len(names))
	for _, name := range names {
		if p, ok := parsePlace(name); ok {
			places = append(places, p)
		}
	}
	if !slices.ContainsFunc(places, place.overflowed) {
		return places, err
	}
	err = fanout.Each(len(places), func(i int) error {
		_, stat, err := tree.Exists(ctx, znode.Join(path, places[i].name))
		places[i].czxid = stat.Czxid
		return err
	})
	return slices.DeleteFunc(places, func(p place) bool { return p.czxid == 0 }), err
}

// blocker returns the nearest earlier contender that keeps own waiting, or nil,
// and how many are earlier in all.
func blocker(places []place, own place) (nearest *place, ahead int) {
	for i, p := range places {
		if p.compare(own) >= 0 {
			continue
		}
		if ahead++; p.blocks(own) && (nearest == nil || nearest.compare(p) < 0) {
			nearest = &places[i]
		}
	}
	return nearest, ahead
}
