package replica

import (
	"cmp"
	"context"
	"io"
	"net"
	"slices"
	"time"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica/core"
)

// allow refuses members that this server could not talk to safely.
func (r *Replica) allow(ctx context.Context, members []member.Member) error {
	for _, m := range members {
		err := r.mesh.Allows(ctx, m.PeerAddr)
		if err == nil && m.Slot == r.cfg.Slot {
			err = r.mesh.AllowsListening(ctx, r.listenAddr(m.PeerAddr))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// prepareFor has a standalone server listen before it logs that it does, since
// nobody could undo the change if the port turned out to be taken.
func (r *Replica) prepareFor(ctx context.Context, members []member.Member) error {
	if err := r.allow(ctx, members); err != nil {
		return err
	}
	i := slices.IndexFunc(members, func(m member.Member) bool { return m.Slot == r.cfg.Slot })
	if i < 0 || !r.Alone() {
		return nil
	}
	return r.mesh.Listen(r.listenAddr(members[i].PeerAddr))
}

// listenAddr returns where to listen, given the address that the others dial.
func (r *Replica) listenAddr(addr string) string {
	ownLineIsWildcard := slices.ContainsFunc(r.cfg.Members, func(m member.Member) bool { return m.Slot == r.cfg.Slot && core.IsWildcard(m.PeerAddr) })
	if _, port, err := net.SplitHostPort(addr); err == nil && (r.cfg.ListenOnAllIPs || ownLineIsWildcard) {
		addr = ":" + port
	}
	return cmp.Or(r.cfg.PeerListen, addr)
}

func (r *Replica) connect(addrs map[member.Slot]string) error {
	own, ok := addrs[r.cfg.Slot]
	if !ok {
		return nil
	}
	if err := r.mesh.Listen(r.listenAddr(own)); err != nil {
		return err
	}
	r.mesh.Connect(addrs)
	return nil
}

// keepConnected follows the replicated addresses. It closes the links as soon
// as the replica stops, so that the others need not wait for a timeout.
func (r *Replica) keepConnected() {
	defer r.mesh.Close()
	var retry <-chan time.Time
	for {
		select {
		case <-r.done:
			return
		case <-r.readdress:
		case <-retry:
		}
		r.mu.Lock()
		addrs := r.node.Addresses()
		r.mu.Unlock()
		retry = nil
		if err := r.connect(addrs); err != nil {
			r.links.Logger.Error("cannot use this member's new peer address", "error", err)
			retry = time.After(r.links.Timeout)
		}
	}
}

// network joins the node to the mesh, without adding to Replica's methods.
type network Replica

func (n *network) do(event func(now time.Time)) { (*Replica)(n).do(event) }

func (n *network) Send(to member.Slot, message []byte) { n.mesh.Send(to, message) }

func (n *network) SendSnapshot(to member.Slot, offer core.Offer) {
	if n.closing {
		return
	}
	n.background.Go(func() {
		err := n.mesh.Stream(to, func(w io.Writer) error { return n.node.WriteSnapshot(w, offer) })
		if err != nil {
			time.Sleep(n.tick) // Raft would otherwise start over as fast as it fails.
		}
		n.do(func(now time.Time) { n.node.SnapshotSent(now, offer, err) })
	})
}

func (n *network) Identity() (id, cluster uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.store.ID(), n.node.Cluster()
}

func (n *network) LinkUp(to core.Peer) { n.do(func(now time.Time) { n.node.LinkUp(now, to) }) }

func (n *network) LinkDown(slot member.Slot) {
	n.do(func(now time.Time) { n.node.LinkDown(now, slot) })
}

func (n *network) Receive(from core.Peer, message []byte) {
	if len(message) > 0 && message[0] >= kindCall {
		(*Replica)(n).receiveCall(from.Slot, message)
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock() // Idle acts on what the node then needs.
	if !n.closing {
		n.node.Receive(time.Now(), from, message)
	}
}

func (n *network) Idle() { (*Replica)(n).lendAHand(func(time.Time) {}) }

func (n *network) ReceiveStream(stream io.Reader) error {
	offer, err := n.node.ReadSnapshot(stream)
	if err == nil {
		n.do(func(now time.Time) { n.node.SnapshotReceived(now, offer) })
	}
	return err
}
