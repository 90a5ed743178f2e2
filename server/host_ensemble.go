package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/version"
	"github.com/roost/roost/znode"
)

// The first byte of a call between members says what it asks. A layout never
// changes: add a kind instead. An unknown kind gets an empty answer.
const (
	askRenew      = 1 // long lease ids; answered with a leaseVerdict for each
	askPreserving = 2 // a bool: self-preservation is acting
	askMember     = 3 // answered with a host.Member, as JSON
	askSessions   = 4 // answered with the connectedSessions, as JSON
)

// askTimeout is how long a member has to describe itself or its sessions.
const askTimeout = time.Second

// answer serves another member's call.
func (h *faceHost) answer(request []byte) (reply []byte) {
	if len(request) == 0 || !h.open.Load() {
		return nil
	}
	switch body := request[1:]; request[0] {
	case askRenew:
		reply = h.renewHere(body)
	case askPreserving:
		h.leases.mu.Lock()
		defer h.leases.mu.Unlock()
		h.setPreserving(len(body) > 0 && body[0] == 1, h.now())
	case askMember:
		reply, _ = json.Marshal(h.Self()) // plain fields cannot fail
	case askSessions:
		reply, _ = json.Marshal(h.connectedSessions())
	}
	return reply
}

// askPeers calls every member that has a link, and returns the answers that come in time.
func (h *faceHost) askPeers(ctx context.Context, request ...byte) map[member.Slot][]byte {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var asking sync.WaitGroup
	var mu sync.Mutex
	answers := map[member.Slot][]byte{}
	for _, peer := range h.replica.Status().Peers {
		if peer.Connected {
			asking.Go(func() {
				answer, _ := h.replica.Call(ctx, peer.Slot, request) // a silent member has no answer
				mu.Lock()
				defer mu.Unlock()
				answers[peer.Slot] = answer
			})
		}
	}
	asking.Wait()
	return answers
}

func (h *faceHost) Roster() host.Roster {
	status := h.replica.Status()
	self := host.Seat{ID: h.cfg.ID, ClientAddr: h.Addr(), Self: true, Role: status.Role.String()}
	if h.replica.Alone() {
		self.Role = "standalone"
	}
	var roster host.Roster
	for _, listed := range status.Membership.Members {
		seat := host.Seat{ID: uint32(listed.Slot), PeerAddr: listed.PeerAddr, ClientAddr: listed.ClientAddr, Role: replica.Follower.String()}
		switch {
		case seat.ID == self.ID:
			self.PeerAddr, self.ClientAddr = seat.PeerAddr, cmp.Or(seat.ClientAddr, self.ClientAddr)
			continue
		case status.HasLeader && listed.Slot == status.Leader:
			seat.Role = replica.Leader.String()
		case listed.Observer:
			seat.Role = replica.Observer.String()
		}
		roster = append(roster, seat)
	}
	roster = append(roster, self) // one that is joining is not listed yet
	slices.SortFunc(roster, func(a, b host.Seat) int { return cmp.Compare(a.ID, b.ID) })
	return roster
}

func (h *faceHost) Self() host.Member {
	n := h.census()
	return host.Member{
		Seat: h.Roster().Self(), Reachable: true, Stale: h.Stale(), Version: version.String(), Uptime: h.now(), Zxid: n.zxid,
		Nodes: n.nodes - 1, Ephemerals: n.ephemerals, Bytes: n.bytes, Sessions: n.sessions, Leases: h.leases.len(),
		Connections: len(n.conns), Watches: n.watches,
		Requests: n.traffic.received, Outstanding: n.outstanding,
		LatencySum: n.traffic.total, LatencyMax: n.traffic.most, LatencyCount: n.traffic.samples,
	}
}

func (h *faceHost) Members(ctx context.Context) (members []host.Member) {
	self := h.Self()
	answers, newest := h.askPeers(ctx, askMember), self.Zxid
	for _, seat := range h.Roster() {
		m := self
		if !seat.Self {
			if m = (host.Member{}); json.Unmarshal(answers[member.Slot(seat.ID)], &m) != nil {
				m = host.Member{Seat: host.Seat{ClientAddr: seat.ClientAddr}}
			}
			m.ID, m.PeerAddr, m.Self = seat.ID, seat.PeerAddr, false
		}
		members, newest = append(members, m), max(newest, m.Zxid)
	}
	for i := range members {
		if members[i].Reachable {
			members[i].Lag = newest - members[i].Zxid
		}
	}
	return members
}

// connectedSession is what only the member that holds a session's connection knows.
type connectedSession struct {
	Addr    string `json:"a"`
	Since   int64  `json:"s"` // Unix milliseconds
	Watches int    `json:"w"`
}

func (h *faceHost) connectedSessions() map[int64]connectedSession {
	conns, _ := h.conns.report()
	byID := make(map[int64]connectedSession, len(conns))
	h.withFeeds(func(*feeds) { // the same locks guard the connections' watches
		for i := range conns {
			if r := &conns[i]; r.session.ID != 0 {
				byID[int64(r.session.ID)] = connectedSession{r.peer.String(), h.wallMillis(r.opened), r.watcher.Len()}
			}
		}
	})
	return byID
}

var errNotAdmin = fmt.Errorf("%w: this needs the admin token or the super user", znode.ErrNoAuth)

func (h *faceHost) Sessions(ctx context.Context, caller *host.Caller) ([]host.Session, error) {
	if !caller.Admin {
		return nil, errNotAdmin
	}
	connected := map[uint32]map[int64]connectedSession{h.cfg.ID: h.connectedSessions()}
	for slot, answer := range h.askPeers(ctx, askSessions) {
		var theirs map[int64]connectedSession
		if json.Unmarshal(answer, &theirs) == nil {
			connected[uint32(slot)] = theirs
		}
	}
	sessions := h.sessions.list()
	slices.SortFunc(sessions, func(a, b host.Session) int { return cmp.Compare(a.ID, b.ID) })
	for i := range sessions {
		s := &sessions[i]
		if c, ok := connected[s.Member][s.ID]; ok {
			s.Addr, s.Connected, s.Watches = c.Addr, time.UnixMilli(c.Since), c.Watches
		}
		h.listEphemerals(s)
	}
	return sessions, nil
}

func (tr *tracker) list() []host.Session {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	sessions := make([]host.Session, 0, len(tr.byID))
	for _, t := range tr.byID {
		sessions = append(sessions, host.Session{ID: int64(t.ID), Member: t.Member, Timeout: t.Timeout})
	}
	return sessions
}

func (h *faceHost) listEphemerals(s *host.Session) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	tree := h.state.Tree()
	owned := tree.Ephemerals(s.ID)
	for _, ref := range owned[:min(len(owned), host.MaxSessionPaths)] {
		s.Paths = append(s.Paths, tree.Path(ref))
	}
	s.Ephemerals = len(owned)
	slices.Sort(s.Paths)
}

func (h *faceHost) CloseSession(ctx context.Context, caller *host.Caller, id int64) error {
	if !caller.Admin {
		return errNotAdmin
	}
	if err := h.Sync(ctx); err != nil {
		return err
	}
	return h.ExpireSession(ctx, id)
}
