package core

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/member"
)

// complainEvery keeps a lasting fault from flooding the server's log.
const complainEvery = time.Minute

// Peer is the authenticated other end of a link.
type Peer struct {
	Slot member.Slot
	ID   uint64
}

// peer is a Peer with a link.
type peer struct {
	Peer
	heard      time.Time // zero until its first hello
	cluster    uint64
	hello      hello
	complained time.Time
	comparison
}

// ErrForeign reports a peer that holds the data of another cluster.
var ErrForeign = errors.New("it belongs to another cluster; one of the two has the wrong addresses or the wrong data directory")

// Cluster returns the identity of the cluster whose data this member has, or 0.
func (n *Node) Cluster() uint64 {
	if n.last == 0 {
		return 0
	}
	return n.state.Cluster
}

func (n *Node) peerWhere(match func(*peer) bool) *peer {
	if i := slices.IndexFunc(n.peers, match); i >= 0 {
		return n.peers[i]
	}
	return nil
}

func (n *Node) peerAt(slot member.Slot) *peer {
	return n.peerWhere(func(p *peer) bool { return p.Slot == slot })
}

func (n *Node) peerWithID(id uint64) *peer {
	return n.peerWhere(func(p *peer) bool { return p.ID == id })
}

func (n *Node) isLive(p *peer) bool {
	return p != nil && !p.heard.IsZero() && n.now.Sub(p.heard) < n.timeout
}

func (n *Node) isPresent(s seat) bool { return s.ID == n.id || n.isLive(n.peerWithID(s.ID)) }

func (n *Node) complain(p *peer, what string, err error) {
	if p != nil && (p.complained.IsZero() || n.now.Sub(p.complained) >= complainEvery) {
		p.complained = n.now
		n.log.Warn(what, "peer", p.Slot, "error", err)
	}
}

// LinkUp reports a link, which replaces any other to that slot.
func (n *Node) LinkUp(now time.Time, to Peer) {
	n.handle(now, func() {
		p := &peer{Peer: to}
		i, found := slices.BinarySearchFunc(n.peers, to.Slot, func(p *peer, slot member.Slot) int { return cmp.Compare(p.Slot, slot) })
		switch {
		case !found:
			n.peers = slices.Insert(n.peers, i, p)
		case n.peers[i].Peer == to:
			p = n.peers[i]
		default:
			n.peers[i] = p
		}
		n.greet(p)
		if to.ID == n.lead {
			n.restartWithLeader()
		} else if n.lead == raft.None && n.election.polls > 1 {
			n.campaignSoon()
		}
	})
}

// LinkDown reports that a slot has no link any more.
func (n *Node) LinkDown(now time.Time, slot member.Slot) {
	n.handle(now, func() {
		p := n.peerAt(slot)
		if p == nil {
			return
		}
		n.peers = slices.DeleteFunc(n.peers, func(other *peer) bool { return other == p })
		if p.ID == n.lead {
			n.loseLeader()
		}
		n.raft.ReportUnreachable(p.ID)
	})
}

// Receive takes a message, which need be valid only during the call.
func (n *Node) Receive(now time.Time, from Peer, data []byte) {
	n.handle(now, func() {
		p := n.peerAt(from.Slot)
		if p == nil || p.Peer != from {
			return
		}
		m, err := decodeMessage(data)
		switch {
		case err != nil:
		case m.cluster != 0 && n.Cluster() != 0 && m.cluster != n.Cluster():
			p.heard, err = time.Time{}, ErrForeign
		case m.kind == kindRaft && (m.raft.GetFrom() != from.ID || m.raft.GetType() == pb.MsgSnap),
			m.kind == kindBatch && m.batch.proposer != from.ID:
			err = errMalformed
		case m.kind == kindHello:
			n.receiveHello(p, m)
		default:
			n.dispatch(from, m)
		}
		if err != nil {
			n.complain(p, "ignoring a peer's message", err)
		}
	})
}

func (n *Node) dispatch(from Peer, m message) {
	switch {
	case m.kind == kindRaft:
		n.receiveRaft(m)
	case m.kind == kindAnswer:
		n.receiveAnswer(m.a, m.b)
	case n.leading == nil:
	case m.kind == kindBatch:
		n.leading.accept(m.batch, m.a, int(min(m.b, maxBatchBytes)))
	case m.kind == kindProbe:
		n.receiveProbe(from, m.a, m.b == 1)
	case m.kind == kindTransfer && n.roster.isVoter(m.a) && n.caughtUp(m.a):
		n.handOver(m.a)
	}
}

func (n *Node) greetAll() {
	for _, p := range n.peers {
		n.greet(p)
	}
}

func (n *Node) greet(p *peer) {
	h := hello{
		Level: n.cfg.Level, Leaving: n.leaving, RosterAt: n.roster.At,
		Checks: n.digests.report(), Retired: slices.Contains(n.roster.Retired, p.ID),
		Unseated: len(n.roster.Seats) > 0 && n.roster.seat(p.ID) == nil,
	}
	if n.last == 0 {
		h.Seeds, h.Bootstrap, h.Seed = n.cfg.Seeds, n.cfg.Bootstrap, n.seed
	}
	n.send(p, message{kind: kindHello, hello: &h})
}

func (n *Node) receiveHello(p *peer, m message) {
	first := p.heard.IsZero()
	p.heard, p.cluster, p.hello = n.now, m.cluster, *m.hello
	if p.hello.Retired {
		n.fail(ErrRemoved)
		return
	}
	if p.hello.Unseated && n.seed != nil && n.last == 0 {
		n.fail(n.seedTooLate(p))
		return
	}
	if m.cluster != 0 {
		n.cfg.Bootstrap = false // There is a cluster to join.
		n.learnCommit(p.hello.RosterAt)
	}
	if first {
		n.found()
		n.reconcile()
	}
}

// deliver routes one of raft's messages.
func (n *Node) deliver(m *pb.Message) {
	switch p := n.peerWithID(m.GetTo()); {
	case m.GetTo() == n.id:
		n.step(m)
	case m.GetType() == pb.MsgSnap && p == nil:
		n.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
	case m.GetType() == pb.MsgSnap:
		n.sendSnapshot(p.Slot, m)
	case p != nil:
		n.yieldTo(m)
		n.send(p, message{kind: kindRaft, raft: m})
	}
}

func (n *Node) sendToLeader(m message) { n.sendTo(n.lead, m) }

func (n *Node) sendTo(id uint64, m message) {
	if id == n.id {
		n.dispatch(Peer{n.cfg.Slot, id}, m)
	} else if p := n.peerWithID(id); p != nil {
		n.send(p, m)
	}
}

func (n *Node) send(p *peer, m message) {
	m.cluster = n.Cluster()
	data := m.appendTo(n.scratch[:0])
	if cap(data) <= 2*maxBatchBytes {
		n.scratch = data
	}
	n.net.Send(p.Slot, data)
}

// Addresses returns where the members, this one included, listen for peers. It is empty while standalone.
func (n *Node) Addresses() map[member.Slot]string {
	addrs := map[member.Slot]string{}
	for _, s := range n.roster.Seats {
		if s.Addr != "" {
			addrs[s.Slot] = s.Addr
		}
	}
	members := n.roster.Members
	if n.roster.seat(n.id) == nil {
		members = slices.Concat(members, n.cfg.Seeds) // A joiner's roster is still ancient history.
	}
	for _, m := range members {
		addrs[m.Slot] = m.PeerAddr
	}
	return addrs
}

// RosterSerial changes whenever Addresses may have.
func (n *Node) RosterSerial() uint64 { return n.roster.Serial }
