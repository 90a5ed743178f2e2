package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/roost/roost/internal/member"
)

// Reconfigure proposes a sorted list of members. done is called once, from a
// method of the Node, when the change is applied here or is refused.
func (n *Node) Reconfigure(now time.Time, members []member.Member, ifVersion uint64, done func(error)) {
	if n.err != nil {
		done(n.err)
	}
	n.handle(now, func() {
		if err := n.checkMembers(members, ifVersion); err != nil {
			done(err)
			return
		}
		n.addBatch(batchMembers, mustJSON(membersChange{ifVersion, n.cfg.Slot, members}), done)
	})
}

func (n *Node) checkMembers(members []member.Member, ifVersion uint64) error {
	r := n.roster
	if ifVersion != AnyVersion && ifVersion < r.Version {
		return ErrBadVersion
	}
	if r.seat(n.id) == nil {
		return fmt.Errorf("%w: this server has not joined yet", ErrNoQuorum)
	}
	if len(r.Members) == 0 && memberAt(members, n.cfg.Slot) == nil {
		return fmt.Errorf("%w: the list must include this standalone server, as server.%d", ErrBadMembers, n.cfg.Slot)
	}
	if present := r.countVoters(n.isPresent); present < majority(r.voters()) {
		return fmt.Errorf("%w: only %d of the %d voting members can be reached", ErrNoQuorum, present, r.voters())
	}
	// Absent joiners cost nothing until they replace members that have the data.
	wanted := votingSlots(members)
	if r.countVoters(func(s seat) bool { return s.ID == n.id && len(r.Members) == 0 || slices.Contains(wanted, s.Slot) }) == r.voters() {
		return nil
	}
	present := 0
	for _, slot := range wanted {
		if slot == n.cfg.Slot || n.isLive(n.peerAt(slot)) {
			present++
		}
	}
	if present < majority(len(wanted)) {
		return fmt.Errorf("%w: only %d of the %d new participants can be reached; start the others first", ErrNoQuorum, present, len(wanted))
	}
	return nil
}

// reconcile has the leader take the next step from the seats it has to the members it should have.
func (n *Node) reconcile() {
	l := n.leading
	if l == nil || l.handingOver || n.applied < l.settledAt {
		return
	}
	n.drain()
	if n.leading != l {
		return
	}
	for _, plan := range []func(*roster) bool{n.planRemoval, n.planJoin, n.planPromotion, n.planDemotion, n.planLevel} {
		if r := n.roster.next(); plan(r) {
			if n.raft.ProposeConfChange(r.confChange()) == nil {
				l.settledAt = n.last + 1
				n.drain()
			}
			return
		}
	}
}

// joiner returns the peer that is waiting for a seat in a slot, if there is one.
func (n *Node) joiner(slot member.Slot) *peer {
	p := n.peerAt(slot)
	if !n.isLive(p) || n.roster.seat(p.ID) != nil || slices.Contains(n.roster.Retired, p.ID) || p.hello.Seed != nil {
		return nil
	}
	if p.hello.Level < n.roster.Level {
		n.complain(p, "cannot admit a member", fmt.Errorf("%w: it is at level %d, and that member supports up to %d", ErrLevel, n.roster.Level, p.hello.Level))
		return nil
	}
	return p
}

// replaced reports whether a seat's slot has come back with another data directory.
func (n *Node) replaced(s seat) bool { return s.ID != n.id && n.joiner(s.Slot) != nil }

func (n *Node) wantsVoter(s seat) bool {
	m := memberAt(n.roster.Members, s.Slot)
	return len(n.roster.Members) == 0 || m != nil && !m.Observer && !n.replaced(s)
}

// planRemoval removes only learners. A voter that stopped as soon as it knew of
// its removal might take that knowledge with it, and leave the rest needing its vote.
func (n *Node) planRemoval(r *roster) bool {
	i := slices.IndexFunc(r.Seats, func(s seat) bool { return !s.Voter && (memberAt(r.Members, s.Slot) == nil || n.replaced(s)) })
	if i < 0 {
		return false
	}
	n.log.Info("removing a member", "peer", r.Seats[i].Slot)
	r.Retired = append(r.Retired[max(len(r.Retired)-maxRetired+1, 0):], r.Seats[i].ID)
	r.Seats = slices.Delete(r.Seats, i, i+1)
	return true
}

func (n *Node) planJoin(r *roster) bool {
	for _, m := range r.Members {
		if p := n.joiner(m.Slot); p != nil && r.seatAt(m.Slot) == nil {
			n.log.Info("adding a member", "peer", m.Slot)
			r.Seats = append(r.Seats, seat{ID: p.ID, Slot: m.Slot, Addr: m.PeerAddr})
			return true
		}
	}
	return false
}

func (n *Node) planPromotion(r *roster) bool {
	s := find(r.Seats, func(s *seat) bool { return !s.Voter && n.wantsVoter(*s) && n.caughtUp(s.ID) })
	if s != nil {
		n.log.Info("a member has caught up and now votes", "peer", s.Slot)
		s.Voter = true
	}
	return s != nil
}

// planDemotion takes away a vote, but never the quorum, nor a copy of the data
// that a majority of the wanted members would have. A leaver that is running
// keeps its vote while a successor is catching up.
func (n *Node) planDemotion(r *roster) bool {
	// A member that has just died still looks present, so ask for proof that it outlived the request.
	proven := func(s seat) bool { return n.isPresent(s) && n.progress(s.ID).Match >= r.At.Index }
	catchingUp := slices.ContainsFunc(r.Seats, func(s seat) bool { return !s.Voter && n.wantsVoter(s) && n.isPresent(s) })
	remaining := r.voters() - 1
	for i, s := range r.Seats {
		if !s.Voter || s.ID == n.id || n.wantsVoter(s) || catchingUp && n.isPresent(s) {
			continue
		}
		left := r.countVoters(func(other seat) bool { return other.ID != s.ID && proven(other) })
		if left >= majority(remaining) && (n.replaced(s) || remaining >= majority(len(votingSlots(r.Members)))) {
			r.Seats[i].Voter = false
			return true
		}
	}
	if !n.wantsVoter(*r.seat(n.id)) {
		if id := n.successor(); r.isVoter(id) && n.wantsVoter(*r.seat(id)) && n.caughtUp(id) {
			n.handOver(id)
		}
	}
	return false
}

// planLevel raises the level once every seated member supports more.
func (n *Node) planLevel(r *roster) bool {
	r.Level = n.cfg.Level
	for _, s := range r.Seats {
		if s.ID != n.id {
			r.Level = min(r.Level, cmp.Or(n.peerWithID(s.ID), &peer{}).hello.Level)
		}
	}
	return r.Level > n.roster.Level
}
