package znode

import "slices"

// journal remembers enough to undo the changes since Begin.
type journal struct {
	open    bool
	totals  totals
	undo    []undo
	removed []removal // not reused before Commit, since Rollback brings them back
}

type undo struct {
	ref Ref
	was node
}

type removal struct {
	ref Ref
	acl aclID
}

// Begin starts a run of changes that ends with Commit or Rollback.
func (t *Tree) Begin() { t.journal.open, t.journal.totals = true, t.totals }

// Commit keeps the changes since Begin.
func (t *Tree) Commit() {
	for _, r := range t.journal.removed {
		t.recycle(r)
	}
	t.journal.reset()
}

// Rollback leaves the tree as it was at Begin.
func (t *Tree) Rollback() {
	for _, u := range slices.Backward(t.journal.undo) {
		n := t.node(u.ref)
		switch {
		case n.live && !u.was.live:
			t.leave(u.ref, n)
			t.recycle(removal{u.ref, n.acl})
		case !n.live && u.was.live:
			t.enter(u.ref, &u.was)
		}
		*n = u.was
	}
	t.totals = t.journal.totals
	t.journal.reset()
}

func (j *journal) remember(ref Ref, n *node) {
	if len(j.undo) == cap(j.undo) {
		j.undo = slices.Grow(j.undo, len(j.undo)) // append's small steps would copy a large multi five times over
	}
	j.undo = append(j.undo, undo{ref, *n})
}

func (j *journal) reset() {
	const keep = 4096 // entries; one huge multi should not hold its memory for ever
	if cap(j.undo) > keep {
		*j = journal{}
		return
	}
	clear(j.undo)
	*j = journal{undo: j.undo[:0], removed: j.removed[:0]}
}
