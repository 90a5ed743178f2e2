package core

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal"
)

// found writes a new cluster's first entry, if it falls to this member to do so.
func (n *Node) found() {
	if n.last > 0 || n.leaving || n.snapshots.busy {
		return
	}
	founders, ok := n.founders()
	if !ok {
		return
	}
	r := &roster{Serial: 1, Version: 1, Level: n.cfg.Level, Members: slices.Clone(n.cfg.Seeds)}
	r.Seats = []seat{{ID: n.id, Slot: n.cfg.Slot, Voter: true}}
	for _, p := range founders {
		r.Level = min(r.Level, p.hello.Level)
		r.Seats = append(r.Seats, seat{ID: p.ID, Slot: p.Slot, Voter: true})
		// Each server's own line often says 0.0.0.0, which the others cannot dial.
		if own, seen := memberAt(r.Members, n.cfg.Slot), memberAt(p.hello.Seeds, n.cfg.Slot); IsWildcard(own.PeerAddr) {
			own.PeerAddr = seen.PeerAddr
		}
	}
	for _, m := range r.Members {
		if s := r.seatAt(m.Slot); s != nil {
			s.Addr = m.PeerAddr
		}
	}
	if n.seed != nil {
		n.foundOnSeed(r)
		return
	}
	data, err := proto.Marshal(r.confChange())
	if err != nil {
		panic(err)
	}
	term := n.state.Term + 1
	n.state.Cluster = n.cfg.Rand.Uint64() | 1
	n.appendAsPhantom(term, wal.Position{}, &pb.Entry{Type: pb.EntryConfChange.Enum(), Index: new(uint64(1)), Term: &term, Data: data})
}

// warnOfStaleSeeds speaks up when the configuration would mislead an operator, or this member after a wipe.
func (n *Node) warnOfStaleSeeds() {
	switch seeded, listed := len(n.cfg.Seeds) > 0, len(n.roster.Members) > 0; {
	case n.roster.seat(n.id) == nil:
	case seeded && !listed:
		n.log.Warn("this data directory is standalone, so the listed members are ignored; add them with `roost members add`")
	case len(votingSlots(n.cfg.Seeds)) <= 1 && n.roster.voters() > 1:
		n.log.Warn("list the ensemble's members in this server's configuration; if its data were lost, it would start a new, empty cluster instead of rejoining")
	}
}

// IsWildcard reports whether addr stands for all of a machine's addresses.
func IsWildcard(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	return err == nil && parsed.Addr().IsUnspecified()
}

// founders returns the peers to found a cluster with.
//
// The lowest voter founds it, once every voter has reported that it has no
// data: on a mere majority's word, two wiped members of three would start over
// without the third. Bootstrap waits only one election timeout for the absent.
// A voter with a newer seed comes before all others.
func (n *Node) founders() (present []*peer, ok bool) {
	voters := votingSlots(n.cfg.Seeds)
	if len(voters) == 0 {
		return nil, true
	}
	if !slices.Contains(voters, n.cfg.Slot) || slices.ContainsFunc(n.peers, func(p *peer) bool { return p.cluster != 0 }) {
		return nil, false
	}
	var absent []member.Slot
	for _, slot := range voters {
		switch p := n.peerAt(slot); {
		case slot == n.cfg.Slot:
		case !n.isLive(p):
			absent = append(absent, slot)
		case !slices.Equal(votingSlots(p.hello.Seeds), voters):
			n.complain(p, "cannot found the ensemble", fmt.Errorf("it lists the participants %v, and this server lists %v", votingSlots(p.hello.Seeds), voters))
			return nil, false
		default:
			present = append(present, p)
		}
	}
	comesFirst := func(p *peer) bool { return cmp.Or(p.hello.Seed.Compare(n.seed), cmp.Compare(n.cfg.Slot, p.Slot)) > 0 }
	if len(absent) == 0 && !slices.ContainsFunc(present, comesFirst) {
		return present, true
	}
	if len(absent) == 0 || n.now.Sub(n.started) < n.timeout {
		return nil, false
	}
	if !n.cfg.Bootstrap {
		if n.waitingSaid.IsZero() || n.now.Sub(n.waitingSaid) >= complainEvery {
			n.waitingSaid = n.now
			n.log.Info("waiting for every participant to start before founding the ensemble", "absent", absent)
		}
		return nil, false
	}
	return present, !slices.ContainsFunc(present, func(p *peer) bool {
		return comesFirst(p) && (p.hello.Bootstrap || p.hello.Seed.Compare(n.seed) > 0)
	})
}
