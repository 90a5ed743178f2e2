package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/admin"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:     "status",
		Category: categoryOperations,
		Usage:    "show each server's role, zxid, lag and sessions",
		Description: `Asks every server in --server, with or without a quorum. LAG is the number of
changes by which a server trails the leader, if that is among them. SESSIONS
counts the whole ensemble's, and needs mntr in 4lw.commands.whitelist.
The exit status is 69 unless every server takes writes.`,
		Flags:              clientFlags(),
		CustomHelpTemplate: examples("roost status", "roost status --server zk1:2181,zk2:2181,zk3:2181 --json"),
		Action:             action(showStatus),
	}
}

type serverStatus struct {
	Server string `json:"server"`
	*admin.Status
	HexZxid string `json:"zxid,omitempty"`
	Lag     *int64 `json:"lag"`
	Error   string `json:"error,omitempty"`

	err error
}

func showStatus(c *call) error {
	clients, err := c.adminClients()
	if err != nil {
		return err
	}
	servers := make([]serverStatus, len(clients))
	var asking sync.WaitGroup
	for i, cl := range clients {
		asking.Go(func() {
			s := &servers[i]
			status, err := cl.Status(c)
			if s.Server = cl.Addr; err == nil {
				s.Status, s.HexZxid = &status, hex(status.Zxid)
			}
			if status.Role == "read-only" {
				err = errors.New("it has no quorum, and serves only reads")
			}
			if err != nil {
				s.err, s.Error = fmt.Errorf("%s: %w", cl.Addr, err), err.Error()
			}
		})
	}
	asking.Wait()
	if c.Err() != nil {
		return c.Err()
	}
	measureLag(servers)

	rows := [][]string{{"SERVER", "ROLE", "ZXID", "LAG", "SESSIONS", "CONNECTIONS", "NODES", "VERSION"}}
	for _, s := range servers {
		rows, err = append(rows, s.row()), errors.Join(err, s.err)
	}
	if c.Bool("json") {
		c.out.json(servers)
	} else {
		c.out.table(rows)
	}
	if err != nil {
		return exitError{exitUnreachable, err}
	}
	return nil
}

// measureLag compares each server with the leader. With two that claim to lead
// there is no telling which to believe.
func measureLag(servers []serverStatus) {
	leaders := slices.DeleteFunc(slices.Clone(servers), func(s serverStatus) bool {
		return s.Status == nil || s.Role != admin.RoleLeader
	})
	for i, s := range servers {
		switch {
		case s.Status == nil:
		case s.Role == admin.RoleLeader || s.Role == admin.RoleStandalone:
			servers[i].Lag = new(int64(0))
		case len(leaders) == 1 && leaders[0].Zxid>>32 == s.Zxid>>32: // ZooKeeper counts afresh in each epoch
			servers[i].Lag = new(max(leaders[0].Zxid-s.Zxid, 0)) // it may have answered later than the leader
		}
	}
}

func (s serverStatus) row() []string {
	if s.Status == nil {
		role := "unreachable"
		if errors.Is(s.err, admin.ErrNotServing) {
			role = "not-serving"
		}
		return []string{s.Server, role, "-", "-", "-", "-", "-", "-"}
	}
	number := func(n *int64) string {
		if n == nil {
			return "-"
		}
		return strconv.FormatInt(*n, 10)
	}
	return []string{s.Server, s.Role, s.HexZxid, number(s.Lag), number(s.Sessions), number(&s.Connections), number(&s.Nodes), s.Version}
}
