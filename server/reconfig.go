package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// changeTimeout bounds the wait for a change of members or of leader. Past it
// the change may still happen, so the client is not told that it failed.
const changeTimeout = 10 * time.Second

// roll is a set of members that is being edited.
type roll map[member.Slot]member.Member

func (r roll) list() []member.Member { return slices.Collect(maps.Values(r)) }

// reconfig serves ZooKeeper's request, whose tests it makes in ZooKeeper's order.
// Unlike there, no ACL on the config node can stand in for the super identity.
func (c *conn) reconfig(xid int32, d *wire.Decoder) error {
	joining, leaving, replacing, version := d.Text(), d.Text(), d.Text(), d.Long()
	switch {
	case d.Failed():
		return c.respond(xid, znode.ErrMarshalling, nil)
	case c.readOnly:
		return c.respond(xid, znode.ErrNotReadOnly, nil)
	case !c.srv.cfg.Reconfig:
		return c.respond(xid, znode.ErrReconfigDisabled, nil)
	}
	edit := func(members roll, current uint64) error {
		switch {
		case len(members) == 0:
			return znode.ErrUnimplemented
		case version != -1 && uint64(version) != current:
			return znode.ErrBadVersion
		}
		if err := members.reconfigure(joining, leaving, replacing, c.srv.cfg.ReconfigToOne); err != nil {
			return admin.Refuse(znode.ErrBadArguments, "%v", err)
		}
		if !c.admin {
			return znode.ErrNoAuth
		}
		return nil
	}
	if err := c.drain(); err != nil {
		return err
	}
	err := c.whileStalled(func(ctx context.Context) error { return c.changeMembers(ctx, edit) })
	if code, refused := errors.AsType[znode.Error](err); refused {
		if c.admin { // the protocol has no room for the reason
			c.srv.cfg.Logger.Warn("refused a reconfig request", "client", c.peer.String(), "reason", err)
		}
		return c.respond(xid, code, nil)
	} else if err != nil {
		return c.finish(fmt.Errorf("the outcome of its reconfig request is unknown: %w", err))
	}

	c.beginReading()
	tree := c.srv.state.Tree()
	config := tree.Find(state.ConfigPath)
	var stat znode.Stat
	tree.Stat(config, &stat)
	c.reply(xid, znode.OK, wire.AppendStat(wire.AppendBytes(nil, tree.Data(config)), &stat))
	return nil
}

// reconfigure applies a reconfig request's three lists.
func (r roll) reconfigure(joining, leaving, replacing string, toOne bool) error {
	if replacing != "" {
		clear(r)
		joining, leaving = replacing, ""
	}
	for _, id := range items(leaving) {
		slot, err := member.ParseSlot(id)
		if err != nil {
			return err
		}
		delete(r, slot)
	}
	for _, line := range items(joining) {
		if replacing != "" && strings.HasPrefix(line, "version=") {
			continue // the config node's text may be sent back whole
		}
		m, err := member.Parse(line)
		if err != nil {
			return err
		}
		if replacing == "" && (m.ClientAddr == "" || strings.HasSuffix(m.PeerAddr, ":"+strconv.Itoa(m.ElectionPort))) {
			return fmt.Errorf("server.%d must join with three ports, as in host:2888:3888;2181", m.Slot)
		}
		r[m.Slot] = m
	}
	if voters := slices.DeleteFunc(r.list(), func(m member.Member) bool { return m.Observer }); len(voters) < 2 && !toOne {
		return errors.New("there must be two participants, unless standaloneEnabled is false")
	}
	return member.Check(r.list())
}

// items splits a list at its commas and line ends.
func items(list string) (found []string) {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			found = append(found, item)
		}
	}
	return found
}

// whileStalled runs a wait for the ensemble. The reader has drained.
func (c *conn) whileStalled(wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.srv.closing, changeTimeout)
	defer cancel()
	c.stalled.Store(true)
	defer c.resume()
	return wait(ctx)
}

// changeMembers applies edit to the members and logs the result. If another
// change gets in first it starts again from that one, so neither is lost. An
// error that is not a znode.Error leaves the outcome unknown.
func (c *conn) changeMembers(ctx context.Context, edit func(members roll, version uint64) error) error {
	for ctx.Err() == nil {
		current, members := c.srv.replica.Status().Membership, roll{}
		for _, m := range current.Members {
			members[m.Slot] = m
		}
		if err := edit(members, current.Version); err != nil {
			return err
		}
		err := c.srv.replica.Reconfigure(ctx, members.list(), current.Version)
		if err == nil {
			c.srv.cfg.Logger.Info("changed the members", "client", c.peer.String(), "members", slices.Sorted(maps.Keys(members)))
		}
		if !errors.Is(err, replica.ErrBadVersion) {
			return asRefusal(err)
		}
	}
	return znode.ErrReconfigInProgress
}

// asRefusal gives the replica's refusals their codes in the protocol.
func asRefusal(err error) error {
	switch {
	case errors.Is(err, replica.ErrBadMembers):
		return admin.Refuse(znode.ErrBadArguments, "%s", strings.TrimPrefix(err.Error(), replica.ErrBadMembers.Error()+": "))
	case errors.Is(err, replica.ErrNoQuorum):
		return admin.Refuse(znode.ErrNewConfigNoQuorum, "%v", err)
	}
	return err
}
