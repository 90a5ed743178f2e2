package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/znode"
)

func membersCommand() *cli.Command {
	const (
		token       = " --admin-token-file /var/lib/roost/" + admin.TokenFile
		listExample = "roost members list"
		addExample  = "roost members add 4=zk4:2888" + token
	)
	return &cli.Command{
		Name:               "members",
		Category:           categoryOperations,
		Usage:              "list and change the ensemble while it serves (roost only)",
		CustomHelpTemplate: examples(listExample, addExample),
		Subcommands: []*cli.Command{{
			Name:               "list",
			Usage:              "show the members as one server sees them",
			Flags:              adminFlags(),
			CustomHelpTemplate: examples(listExample),
			Action:             action(func(c *call) error { return administer(c, admin.Request{Op: admin.List}) }),
		}, {
			Name:      "add",
			Usage:     "add members, which vote once they have caught up",
			ArgsUsage: "N=HOST:PEERPORT...",
			Description: `A member is written as in zoo.cfg, so :observer and ;CLIENTPORT may follow. It
may be started before or after it is added. To grow a standalone server, list
that server too.`,
			Flags:              adminFlags(boolFlag("replace", "change the address or role of a member that is already listed")),
			CustomHelpTemplate: examples(addExample, "roost members add 1=zk1:2888 2=zk2:2888 3=zk3:2888"+token),
			Action:             action(addMembers),
		}, {
			Name:               "remove",
			Usage:              "remove members, which then stop",
			ArgsUsage:          "N...",
			Flags:              adminFlags(),
			CustomHelpTemplate: examples("roost members remove 4" + token),
			Action:             onSlots(admin.Remove),
		}, {
			Name:               "transfer",
			Usage:              "make a member the leader",
			ArgsUsage:          "N",
			Flags:              adminFlags(),
			CustomHelpTemplate: examples("roost members transfer 2" + token),
			Action:             onSlots(admin.Transfer),
		}},
	}
}

func addMembers(c *call) error {
	for _, line := range c.args {
		if _, err := member.Parse(line); err != nil {
			return usagef("%w", err)
		}
	}
	return administer(c, admin.Request{Op: admin.Add, Lines: c.args, Replace: c.Bool("replace")})
}

// onSlots makes the action of a request whose arguments are ids.
func onSlots(op admin.Op) cli.ActionFunc {
	return action(func(c *call) error {
		request := admin.Request{Op: op}
		for _, arg := range c.args {
			slot, err := member.ParseSlot(strings.TrimPrefix(arg, "server."))
			if err != nil {
				return usagef("%w", err)
			}
			request.Slots = append(request.Slots, slot)
		}
		return administer(c, request)
	})
}

// administer makes a request and prints the members as they are after it.
func administer(c *call, request admin.Request) (err error) {
	if request.Token, err = c.adminToken(); err != nil {
		return err
	}
	members, err := callAnyServer(c, request)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		c.out.json(members)
		return nil
	}
	rows := [][]string{{"ID", "ROLE", "REACHABLE", "PEER", "CLIENT"}}
	for _, m := range members {
		reachable := "no"
		if m.Reachable {
			reachable = "yes"
		}
		rows = append(rows, []string{fmt.Sprint(m.ID), m.Role, reachable, cmp.Or(m.PeerAddr, "-"), cmp.Or(m.ClientAddr, "-")})
	}
	c.out.table(rows)
	return nil
}

func callAnyServer(c *call, request admin.Request) (members []admin.Member, err error) {
	err = c.anyServer(func(cl admin.Client) (err error) {
		if members, err = cl.Call(c, request); errors.Is(err, admin.ErrUnanswered) {
			return failf(exitUnreachable, "%s: %w; see with roost members list whether anything changed", cl.Addr, err)
		}
		return err
	})
	switch {
	case errors.Is(err, admin.ErrNotRoost):
		err = fmt.Errorf("%w, and roost members works only with roost: for ZooKeeper, use config and reconfig in zkCli.sh", err)
	case errors.Is(err, znode.ErrNewConfigNoQuorum):
		err = exitError{exitUnreachable, err}
	}
	return members, err
}
