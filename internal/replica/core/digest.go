package core

import (
	"fmt"
	"time"

	"github.com/roost/roost/internal/wal"
)

const (
	// Busy members are never at the same entry, so each also remembers its
	// digest at the last keptChecks multiples of checkEvery.
	checkEvery = 64
	keptChecks = 256

	// divergencePatience is how many election timeouts a follower that differs
	// from its leader waits for a majority to find that the leader is the odd one.
	divergencePatience = 10
)

// check is the Machine's digest just after an entry.
type check struct {
	Index  uint64 `json:"index"`
	Digest uint64 `json:"digest"`
}

type digests struct {
	kept         [keptChecks]check
	newestKept   check
	afterApplied check
}

// comparison is how a peer's digests have compared with this member's.
type comparison struct {
	ahead        check // reported, but not yet reached here
	differsAt    uint64
	differsSince time.Time
}

func (d *digests) record(checks []check, latest check) {
	for _, c := range checks {
		d.kept[c.Index/checkEvery%keptChecks], d.newestKept = c, c
	}
	d.afterApplied = latest
}

func (d *digests) report() [2]check { return [2]check{d.newestKept, d.afterApplied} }

func (d *digests) at(index uint64) (digest uint64, ok bool) {
	c := d.kept[index/checkEvery%keptChecks]
	if index == d.afterApplied.Index {
		c = d.afterApplied
	}
	return c.Digest, c.Index == index && index > 0
}

func (n *Node) compareWith(p *peer) {
	var newest check
	differs := false
	for _, theirs := range [...]check{p.ahead, p.hello.Checks[0], p.hello.Checks[1]} {
		if mine, ok := n.digests.at(theirs.Index); ok && theirs.Index > newest.Index {
			newest, differs = theirs, mine != theirs.Digest
		}
	}
	if p.ahead.Index <= n.applied {
		p.ahead = p.hello.Checks[0]
	}
	switch {
	case differs && p.differsAt == 0:
		p.differsAt, p.differsSince = newest.Index, n.now
		n.log.Error("this member's state differs from another's", "peer", p.Slot, "index", newest.Index)
	case !differs && newest.Index >= p.differsAt:
		p.differsAt = 0
	}
}

// compareDigests stops this member if it is the odd one out, or if nobody can tell who is.
func (n *Node) compareDigests() {
	var differing []*peer
	for _, p := range n.peers {
		if n.isLive(p) && n.roster.isVoter(p.ID) {
			if n.compareWith(p); p.differsAt != 0 {
				differing = append(differing, p)
			}
		}
	}
	for _, p := range differing {
		if len(differing) >= majority(n.roster.voters()) {
			n.fail(fmt.Errorf("%w by entry %d: a majority has another digest. %s", ErrDiverged, p.differsAt, wal.Remedy))
		} else if p.ID == n.lead && n.now.Sub(p.differsSince) > divergencePatience*n.timeout {
			n.fail(fmt.Errorf("%w by entry %d: the leader, server.%d, has another digest, and too few members are running to tell which is right. Keep a copy of both data directories", ErrDiverged, p.differsAt, p.Slot))
		}
	}
}
