package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/znode"
)

// Nothing lists the locks, so they are searched for, nearest first. Past these
// bounds the page says that there may be more, and a deeper path finds them.
const (
	searchNodes    = 10_000 // in all
	searchChildren = 1000   // of one parent, which is as long as a write may have to wait
	// listedContenders bounds the queues that are read for one page of locks. The
	// later rows then lack their holder.
	listedContenders = 2000
)

type contender struct {
	Path    string `json:"path"`
	Holding bool   `json:"holding"`
	Mode    string `json:"mode"`
	Token   string `json:"token"`
	Session id     `json:"session"`
	Since   int64  `json:"since"` // 0 if the caller may not read its node
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	Label   string `json:"label"`
}

func newContender(who lock.Contender) contender {
	const labelRunes = 200 // another client's label is the whole of its node
	return contender{
		Path: who.Path, Holding: who.Holding, Mode: who.Mode.String(), Token: strconv.FormatInt(who.Token, 10), Session: id(who.Session),
		Since: millis(who.Since), Host: who.Host, PID: who.PID, Label: fmt.Sprintf("%.*s", labelRunes, who.Label),
	}
}

type lockSummary struct {
	Path    string     `json:"path"`
	First   *contender `json:"first,omitempty"`
	Holders int        `json:"holders"`
	Waiting int        `json:"waiting"`
}

// locks is the queue at a path or, if it has none, the locks below it.
type locks struct {
	Queue   page[contender]   `json:"queue"`
	Holders []string          `json:"holders,omitempty"` // the paths of them all
	Below   page[lockSummary] `json:"below"`
	Partial bool              `json:"partial"`
}

func holders(queue []lock.Contender) (paths []string) {
	for i := 0; i < len(queue) && queue[i].Holding; i++ {
		paths = append(paths, queue[i].Path)
	}
	return paths
}

func (s *console) locks(c *call) (answer locks, _ error) {
	top, err := s.get(c, cmp.Or(c.query.Get("path"), "/"))
	if errors.Is(err, znode.ErrNoNode) { // a lock's node goes with its last contender
		return answer, nil
	} else if err != nil {
		return answer, err
	}
	found, partial := s.findLocks(c, top)
	// The search sees only the contenders that the caller may read, and the recipe all.
	if top.Stat.NumChildren <= searchChildren || len(found) > 0 && found[0].Path == top.Path {
		queue, err := lock.Contenders(c.ctx, c.tree, top.Path)
		if err != nil || len(queue) > 0 {
			return locks{Queue: paginate(c, queue, newContender), Holders: holders(queue)}, err
		}
	}
	slices.SortFunc(found, func(a, b host.Node) int { return cmp.Compare(a.Path, b.Path) })
	budget := listedContenders
	return locks{Partial: partial, Below: paginate(c, found, func(n host.Node) lockSummary {
		summary, length := lockSummary{Path: n.Path}, int(n.Stat.NumChildren)
		if length > budget {
			return summary
		}
		budget -= length
		if queue, _ := lock.Contenders(c.ctx, c.tree, n.Path); len(queue) > 0 { // else it has changed since the search
			summary.First, summary.Holders = new(newContender(queue[0])), len(holders(queue))
			summary.Waiting = len(queue) - summary.Holders
		}
		return summary
	})}, nil
}

// findLocks returns the nodes, from top down, that have a contender.
func (s *console) findLocks(c *call, top host.Node) (found []host.Node, partial bool) {
	parents := []host.Node{top}
	for budget := searchNodes; budget > 0 && len(parents) > 0; parents = parents[1:] {
		parent := parents[0]
		s.host.Read(c.caller, func(v host.View) {
			children, _ := v.Children(parent.Path) // one that has gone has none
			seen := 0
			for child := range children {
				if _, name := znode.Split(child.Path); nodename.IsContender(name) {
					found = append(found, parent)
					break
				}
				if child.Stat.NumChildren > 0 {
					parents = append(parents, child)
				}
				if seen++; seen == searchChildren {
					partial = partial || int(parent.Stat.NumChildren) > seen
					break
				}
			}
			budget -= seen + 1
		})
	}
	return found, partial || len(parents) > 0
}

// confirmedOnly is a tree in which a lock has only the contenders that the user has
// agreed to remove. So one who got the lock while the user was deciding keeps it.
type confirmedOnly struct {
	client.Tree
	paths []string // sorted
}

func (t confirmedOnly) Children(ctx context.Context, path string) ([]string, znode.Stat, error) {
	names, stat, err := t.Tree.Children(ctx, path)
	return slices.DeleteFunc(names, func(name string) bool {
		_, confirmed := slices.BinarySearch(t.paths, znode.Join(path, name))
		return !confirmed
	}), stat, err
}

type release struct {
	Path    string
	Holders []string
}

func (s *console) release(c *call, in release) (done, error) {
	slices.Sort(in.Holders)
	released, err := lock.ForceRelease(c.ctx, confirmedOnly{c.tree, in.Holders}, in.Path)
	if err == nil && len(released) == 0 {
		err = web.Errorf(http.StatusConflict, "that holder has let go of %s already, so nothing was released", in.Path)
	}
	return done{}, err
}
