package subtree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/znode"
)

// batchNodes is the most nodes in one transaction.
const batchNodes = 1000

// ErrDiffers means that a node to import exists, with other contents.
var ErrDiffers = errors.New("already exists, with other data or another ACL")

// ImportOptions say how to import.
type ImportOptions struct {
	// Overwrite changes the nodes that differ, instead of failing.
	Overwrite bool
	// DigestID is an identity that the session has proved. A new node whose ACL
	// would keep us from making its children admits it until they are made.
	DigestID string
	// MaxRequestSize is the client's limit, in bytes.
	MaxRequestSize int
	// Progress is told of every node dealt with, from any goroutine.
	Progress func(nodes int)
}

// Summary counts what became of the nodes of an import.
type Summary struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
}

// task is what an import must do to one node.
type task struct {
	Entry // with its path on the server

	parent              *task // nil for the root
	exists, hasNewChild bool
	stat                znode.Stat
	setData, setACL     bool
	round               int // in which it is made
}

// dataBytes is what a task keeps of the data that was read from the server.
func (*task) dataBytes() int { return 0 }

// Import makes entries, as Read returns them, under root, and root's parents if
// they are missing. It looks for conflicts before it writes anything, and leaves
// matching nodes alone, so an import that was cut short can be run again.
func Import(ctx context.Context, tree client.Tree, root string, entries []Entry, options ImportOptions) (Summary, error) {
	im := importer{tree, options}
	tasks, err := im.plan(ctx, root, entries)
	if err != nil {
		return Summary{}, err
	}
	var summary Summary
	for _, t := range tasks {
		switch {
		case !t.exists:
			summary.Created++
		case t.setData || t.setACL:
			summary.Updated++
		default:
			summary.Unchanged++
		}
	}
	if err := im.create(ctx, tasks); err != nil {
		return Summary{}, err
	}
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return !t.setData && !t.setACL })
	return summary, fanout.Each(len(tasks), func(i int) error { return im.update(ctx, tasks[i]) })
}

type importer struct {
	tree client.Tree
	ImportOptions
}

// plan compares the entries with the nodes that exist.
func (im importer) plan(ctx context.Context, root string, entries []Entry) ([]*task, error) {
	tasks := make([]*task, len(entries))
	byPath := make(map[string]*task, len(entries))
	children := map[string][]string{}
	for i, entry := range entries {
		entry.Path = rebase(entry.Path, "/", root)
		if entry.size() > im.MaxRequestSize {
			return nil, fmt.Errorf("%s is %w: the limit for a request is %d bytes", entry.Path, client.ErrTooLarge, im.MaxRequestSize)
		}
		tasks[i] = &task{Entry: entry}
		byPath[entry.Path] = tasks[i]
		if parent, name := znode.Split(entry.Path); i > 0 {
			tasks[i].parent = byPath[parent]
			children[parent] = append(children[parent], name)
		}
	}
	err := walk(root, func(path string) (*task, []string, error) {
		return byPath[path], children[path], im.compare(ctx, byPath[path])
	}, func(t *task) error {
		if (t.setData || t.setACL) && !im.Overwrite {
			return fmt.Errorf("%s %w", t.Path, ErrDiffers)
		}
		im.Progress(1)
		return nil
	})
	for _, t := range tasks[1:] {
		if !t.exists {
			t.parent.hasNewChild = true
		}
	}
	return tasks, err
}

func (im importer) compare(ctx context.Context, t *task) error {
	data, stat, err := im.tree.Get(ctx, t.Path)
	switch {
	case errors.Is(err, znode.ErrNoNode):
		return errSkip
	case err != nil:
		return err
	case stat.EphemeralOwner != 0:
		return fmt.Errorf("%s: %w, and is ephemeral", t.Path, znode.ErrNodeExists)
	}
	t.exists, t.stat, t.setData = true, stat, !bytes.Equal(data, t.Data)
	if t.ACL == nil {
		return nil
	}
	acl, _, err := im.tree.ACL(ctx, t.Path)
	t.setACL = !slices.Equal(acl, t.ACL)
	return err
}

// create makes the missing nodes in rounds, none before its parent's. An even round
// is a series of transactions. An odd one has the nodes that no transaction can
// make, all at once: the root, which may need parents, containers, TTL nodes and
// the largest.
func (im importer) create(ctx context.Context, tasks []*task) error {
	var rounds [][]*task
	for _, t := range tasks {
		if t.exists {
			continue
		}
		if t.parent != nil {
			t.round = t.parent.round
		}
		if t.round += t.round % 2; t.parent == nil || t.Mode != znode.Persistent || t.size() > im.batchBytes() {
			t.round++
		}
		for len(rounds) <= t.round {
			rounds = append(rounds, nil)
		}
		rounds[t.round] = append(rounds[t.round], t)
	}
	for i, round := range rounds {
		create := im.createInBatches
		if i%2 == 1 {
			create = im.createEach
		}
		if err := create(ctx, round); err != nil {
			return err
		}
	}
	return nil
}

// batchBytes leaves room for a chroot on each path.
func (im importer) batchBytes() int { return im.MaxRequestSize / 4 }

func (im importer) createInBatches(ctx context.Context, tasks []*task) error {
	for len(tasks) > 0 {
		var batch []client.Op
		size := 0
		for _, t := range tasks[:min(len(tasks), batchNodes)] {
			if size += t.size(); size > im.batchBytes() {
				break
			}
			batch = append(batch, client.CreateOp(t.Path, t.Data, client.CreateOptions{ACL: im.firstACL(t)}))
		}
		if _, err := im.tree.Multi(ctx, batch...); err != nil {
			return err
		}
		im.Progress(len(batch))
		tasks = tasks[len(batch):]
	}
	return nil
}

func (im importer) createEach(ctx context.Context, tasks []*task) error {
	return fanout.Each(len(tasks), func(i int) error {
		t := tasks[i]
		options := client.CreateOptions{Mode: t.Mode, TTL: t.TTL, ACL: im.firstACL(t)}
		if t.parent == nil {
			options.Parents = client.PersistentParents
		}
		_, err := im.tree.Create(ctx, t.Path, t.Data, options)
		if err == nil {
			im.Progress(1)
		}
		return err
	})
}

// size is about that of the request that makes the node, and no more.
func (e Entry) size() int {
	size := 24 + len(e.Path) + len(e.Data)
	for _, entry := range e.ACL {
		size += 12 + len(entry.Scheme) + len(entry.ID)
	}
	return size
}

// firstACL returns the ACL to make a node with, and notes if it is not the last.
func (im importer) firstACL(t *task) []znode.ACL {
	us := znode.Caller{Identities: []znode.Identity{{Scheme: znode.SchemeDigest, ID: im.DigestID}}}
	if t.ACL == nil || !t.hasNewChild || us.May(znode.PermCreate, t.ACL) {
		return t.ACL
	}
	t.setACL = true
	const needed = znode.PermCreate | znode.PermAdmin | znode.PermRead // Read is for running again
	return append(slices.Clone(t.ACL), znode.ACL{Perms: needed, Scheme: znode.SchemeDigest, ID: im.DigestID})
}

// update changes a node, unless someone else has since it was compared.
func (im importer) update(ctx context.Context, t *task) (err error) {
	if t.setData {
		_, err = im.tree.Set(ctx, t.Path, t.Data, t.stat.Version)
	}
	if t.setACL && err == nil {
		_, err = im.tree.SetACL(ctx, t.Path, t.ACL, t.stat.Aversion)
	}
	return err
}
