package lock

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/znode"
)

// Contender is a holder of a lock or a waiter for it.
type Contender struct {
	Path    string // of its node
	Mode    Mode
	Holding bool
	Token   int64     // the fencing token that it has or will get
	Session int64     // the session that owns the node
	Since   time.Time // when it joined the queue, by the server's clock

	// Host and PID are unset for other clients' contenders, whose Label is the
	// whole of their node's data: an address for Curator, an identifier for kazoo.
	Host  string
	PID   int
	Label string

	place place
}

// owner is the data of a contender's node.
type owner struct {
	Format int       `json:"roost"` // the version of this record
	Host   string    `json:"host"`
	PID    int       `json:"pid"`
	Label  string    `json:"label,omitempty"`
	Since  time.Time `json:"since"`
}

var thisProcess = sync.OnceValue(func() owner {
	host, _ := os.Hostname() // a lock works without one
	return owner{Format: 1, Host: host, PID: os.Getpid()}
})

func ownerData(label string) []byte {
	o := thisProcess()
	o.Label, o.Since = label, time.Now().UTC().Truncate(time.Millisecond)
	data, _ := json.Marshal(o) // fails only after the year 9999
	return data
}

// newContender takes a zero stat for a node that could not be read.
func newContender(path string, p place, data []byte, stat znode.Stat) Contender {
	p.czxid = stat.Czxid
	c := Contender{Path: path, Mode: p.mode, Token: stat.Czxid, Session: stat.EphemeralOwner, Label: string(data), place: p}
	if stat.Ctime != 0 {
		c.Since = time.UnixMilli(stat.Ctime)
	}
	if o := (owner{}); json.Unmarshal(data, &o) == nil && o.Format > 0 {
		c.Host, c.PID, c.Label = o.Host, o.PID, o.Label
	}
	return c
}

func byArrival(a, b Contender) int { return a.place.compare(b.place) }

// Contenders returns the holders of the lock at path and then its waiters, in
// order of arrival. Those of Curator, kazoo and go-zookeeper are included. A
// missing path has none.
func Contenders(ctx context.Context, tree client.Tree, path string) ([]Contender, error) {
	places, err := listPlaces(ctx, tree, path)
	if err != nil {
		return nil, ignore(err, znode.ErrNoNode)
	}
	all := make([]Contender, len(places))
	err = fanout.Each(len(places), func(i int) error {
		node := znode.Join(path, places[i].name)
		data, stat, err := tree.Get(ctx, node)
		if errors.Is(err, znode.ErrNoNode) {
			return nil
		}
		all[i] = newContender(node, places[i], data, stat)
		return ignore(err, znode.ErrNoAuth)
	})
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(c Contender) bool { return c.Path == "" })
	slices.SortFunc(all, byArrival)
	for i := range all {
		all[i].Holding = i == 0 || all[i-1].Holding && !all[i-1].place.blocks(all[i].place)
	}
	return all, nil
}

// ForceRelease takes the lock at path from its holders, and returns them. The
// next in line goes ahead at once, while a holder needs a moment to hear of it
// and stop: only their tokens keep the two apart.
func ForceRelease(ctx context.Context, tree client.Tree, path string) ([]Contender, error) {
	all, err := Contenders(ctx, tree, path)
	if err != nil {
		return nil, err
	}
	holders := slices.DeleteFunc(all, func(c Contender) bool { return !c.Holding })
	return holders, fanout.Each(len(holders), func(i int) error {
		for { // a name is never used again, so a second try cannot hit another
			if err := tree.Delete(ctx, holders[i].Path, znode.AnyVersion); !errors.Is(err, client.ErrUnknownOutcome) {
				return ignore(err, znode.ErrNoNode)
			}
		}
	})
}

func ignore(err error, expected znode.Error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
