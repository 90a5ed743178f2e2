package consul

import (
	"cmp"

	"github.com/roost/roost/internal/host"
)

const (
	// agentNode is the name of the agent's node, on every member.
	agentNode = "roost"
	// apiVersion is the Consul whose answers these are. Clients choose features by it.
	apiVersion = "1.7.3"
)

func memberAddress(m host.Seat) string { return cmp.Or(m.PeerAddr, m.ClientAddr) }

// leader answers "" if there is none.
func (c *call) leader() error {
	for _, m := range c.host.Roster() {
		if (m.Role == "leader" || m.Role == "standalone") && !c.host.Stale() {
			return c.reply(memberAddress(m))
		}
	}
	return c.reply("")
}

func (c *call) peers() error {
	peers := []string{}
	for _, m := range c.host.Roster() {
		if m.Role != "observer" {
			peers = append(peers, memberAddress(m))
		}
	}
	return c.reply(peers)
}

func (c *call) self() error {
	type config struct {
		Datacenter, NodeName, NodeID, Version string
		Server                                bool
	}
	return c.reply(struct { // Go's client takes only objects here
		Config config
		Member struct{ Name string }
		Meta   struct{}
	}{
		Config: config{Datacenter: datacenter, NodeName: agentNode, Version: apiVersion, Server: true},
		Member: struct{ Name string }{agentNode},
	})
}
