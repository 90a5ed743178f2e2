package lock

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/roost/roost/client"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// ErrNoLeader is returned by Election.Leader when there is no candidate.
var ErrNoLeader = errors.New("there is no leader")

// Election picks one leader among candidates, in order of arrival. It is a
// Mutex whose holder can be looked up and observed.
type Election struct {
	client *client.Client
	path   string
}

// NewElection returns the election at path.
func NewElection(c *client.Client, path string) *Election { return &Election{c, path} }

// Campaign waits until the caller leads, or ctx ends. Observers see label,
// which is often the leader's address. Lead while the hold's context lasts, and
// resign with Unlock.
func (e *Election) Campaign(ctx context.Context, label string) (*Hold, error) {
	return NewMutex(e.client, e.path, Options{Label: label}).Lock(ctx)
}

// Leader returns the current leader.
func (e *Election) Leader(ctx context.Context) (Contender, error) {
	candidates, err := Contenders(ctx, e.client, e.path)
	if err != nil {
		return Contender{}, err
	}
	if len(candidates) == 0 {
		return Contender{}, ErrNoLeader
	}
	return candidates[0], nil
}

// Leadership is what an observer knows of an election.
type Leadership struct {
	Leader *Contender // nil if there is no candidate
	Stale  bool       // the servers are out of reach, and Leader is the last one known
}

// Observe yields the leadership now and whenever it changes, without standing
// for election. It lasts as client.Client.WatchNode does.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Leadership, error] {
	return func(yield func(Leadership, error) bool) {
		candidates := map[string]Contender{}
		var last *Leadership
		for update, err := range e.client.WatchChildData(ctx, e.path) {
			if err != nil {
				yield(Leadership{}, err)
				return
			}
			for _, change := range update.Changes {
				_, name := znode.Split(change.Path)
				if p, ok := parsePlace(name); ok && change.Type != watch.Deleted {
					candidates[name] = newContender(change.Path, p, change.Data, change.Stat)
				} else {
					delete(candidates, name)
				}
			}
			now := Leadership{Stale: update.Stale}
			if len(candidates) > 0 {
				now.Leader = new(slices.MinFunc(slices.Collect(maps.Values(candidates)), byArrival))
				now.Leader.Holding = true
			}
			if last != nil && last.Stale == now.Stale && last.node() == now.node() {
				continue
			}
			if last = &now; !yield(now, nil) {
				return
			}
		}
	}
}

func (l *Leadership) node() string {
	if l.Leader == nil {
		return ""
	}
	return l.Leader.Path
}
