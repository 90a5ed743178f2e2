package console

import (
	"slices"
	"time"

	"github.com/roost/roost/internal/host"
)

// status is what every view shows around itself.
type status struct {
	Now        int64  `json:"now"` // ages are told by the server's clock
	User       string `json:"user"`
	Admin      bool   `json:"admin"`
	NoQuorum   bool   `json:"noQuorum"`
	Preserving bool   `json:"preserving"`
}

func (s *console) status(c *call) (status, error) {
	return status{millis(time.Now()), c.caller.User, c.caller.Admin, s.host.Stale(), s.host.LeaseStats(host.Eureka).Preserving}, nil
}

const (
	chartSpan = 5 * time.Minute
	// chartGap is the longest time between two samples that still makes a point.
	chartGap = 30 * time.Second
)

// ensemble is the members at one moment, and the traffic that led up to it.
type ensemble struct {
	at      time.Time
	members []host.Member
	traffic []point
}

// point is the ZooKeeper clients' traffic on all members, since the point before.
type point struct {
	At      int64   `json:"at"`
	Rate    float64 `json:"rate"`    // requests a second
	Latency float64 `json:"latency"` // the mean, in milliseconds
}

// next returns e's successor, and leaves e as it is.
func (e *ensemble) next(at time.Time, members []host.Member) ensemble {
	elapsed := at.Sub(e.at)
	if elapsed > chartGap {
		return ensemble{at: at, members: members}
	}
	var requests, samples int64
	var waited time.Duration
	for i := range members {
		now := &members[i]
		j := slices.IndexFunc(e.members, func(m host.Member) bool { return m.ID == now.ID && m.Reachable })
		// A member that was away, or whose counts have started again, has no difference.
		if j < 0 || now.Requests < e.members[j].Requests || now.LatencySum < e.members[j].LatencySum {
			continue
		}
		requests += now.Requests - e.members[j].Requests
		samples += now.LatencyCount - e.members[j].LatencyCount
		waited += now.LatencySum - e.members[j].LatencySum
	}
	traffic := slices.DeleteFunc(slices.Clone(e.traffic), func(p point) bool { return p.At < millis(at.Add(-chartSpan)) })
	return ensemble{at, members, append(traffic, point{
		millis(at), float64(requests) / elapsed.Seconds(), waited.Seconds() * 1000 / float64(max(samples, 1)),
	})}
}

type member struct {
	ID          uint32 `json:"id"`
	Address     string `json:"address"`
	PeerAddress string `json:"peerAddress"`
	Role        string `json:"role"`
	Self        bool   `json:"self"`
	Reachable   bool   `json:"reachable"`
	NoQuorum    bool   `json:"noQuorum"`
	Zxid        id     `json:"zxid"`
	Lag         int64  `json:"lag"`
	Connections int    `json:"connections"`
	Watches     int    `json:"watches"`
	Uptime      int64  `json:"uptime"` // in milliseconds
	Version     string `json:"version"`
}

type overview struct {
	Members    []member `json:"members"`
	Traffic    []point  `json:"traffic,omitempty"`
	Nodes      int      `json:"nodes"`
	Ephemerals int      `json:"ephemerals"`
	Bytes      int64    `json:"bytes"`
	Sessions   int      `json:"sessions"`
	Leases     int      `json:"leases"`
	Watches    int      `json:"watches"`
	Empty      bool     `json:"empty"`
}

func (s *console) overview(c *call) (overview, error) {
	e, err := s.ensemble.get(func(old ensemble) (ensemble, error) {
		return old.next(time.Now(), s.host.Members(s.host.Context())), nil
	})
	o := overview{Traffic: e.traffic}
	for i := range e.members {
		m := &e.members[i]
		o.Members = append(o.Members, member{
			ID: m.ID, Address: m.ClientAddr, PeerAddress: m.PeerAddr, Role: m.Role, Self: m.Self, Reachable: m.Reachable, NoQuorum: m.Stale,
			Zxid: id(m.Zxid), Lag: m.Lag, Connections: m.Connections, Watches: m.Watches, Uptime: m.Uptime.Milliseconds(), Version: m.Version,
		})
		if o.Watches += m.Watches; m.Self {
			o.Nodes, o.Ephemerals, o.Bytes, o.Sessions, o.Leases = m.Nodes, m.Ephemerals, m.Bytes, m.Sessions, m.Leases
		}
	}
	root, denied := s.get(c, "/")
	o.Empty = denied == nil && root.Stat.NumChildren <= 1 // there is always /zookeeper
	return o, err
}
