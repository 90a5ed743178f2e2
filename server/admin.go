package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/textfile"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// makeAdminToken writes a token into dir, which the server has locked, unless
// there is one. It needs no sync: what a crash can leave is an empty file, and
// that is replaced.
func makeAdminToken(dir string) error {
	path := filepath.Join(dir, admin.TokenFile)
	info, err := os.Stat(path)
	if err == nil && info.Size() > 0 {
		return nil
	}
	if err == nil {
		err = os.Remove(path) // others may be allowed to read it
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = os.WriteFile(path, fmt.Appendln(nil, rand.Text()), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot write the admin token: %w", err)
	}
	return nil
}

// peerSecretFromFile is asked when the server first needs a secret, so that a
// standalone one can be given the file, and grow, without a restart.
func (c *Config) peerSecretFromFile() ([]byte, error) {
	secret, err := textfile.ReadSecret(filepath.Join(c.DataDir, "peer-secret"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return []byte(secret), err
}

// isAdminToken reads the file each time, so that an operator can change the
// token without a restart.
func (s *Server) isAdminToken(offered string) bool {
	return offered != "" && sameSecret(s.adminToken(), offered)
}

// adminToken is empty if the file cannot be used.
func (s *Server) adminToken() string {
	token, err := textfile.ReadSecret(filepath.Join(s.cfg.DataDir, admin.TokenFile))
	if err != nil {
		s.noisy.log(slog.LevelError, "cannot use the admin token", slog.Any("error", err))
		return ""
	}
	return token
}

// administer serves wire.OpAdmin. The connection need not have met
// Config.RequireAuth, since the token is enough.
func (c *conn) administer(xid int32, d *wire.Decoder) error {
	request, err := admin.DecodeRequest(d.Bytes())
	if err := c.drain(); err != nil {
		return err
	}
	if err == nil {
		err = c.mayAdminister(&request)
	}
	allowed := err == nil
	switch {
	case !allowed:
	case request.Op == admin.Backup:
		if err = c.srv.beginBackup(); err == nil {
			return c.sendBackup(xid)
		}
	case request.Op == admin.ListLifetimes:
		var found admin.Lifetimes
		if found, err = c.lifetimes(request.Path); err == nil {
			return c.sendLifetimes(xid, found)
		}
	default:
		err = c.whileStalled(func(ctx context.Context) error { return c.carryOut(ctx, &request) })
	}

	var response admin.Response
	if code, refused := errors.AsType[znode.Error](err); refused {
		response.Refusal = &admin.Refusal{Code: code, Reason: err.Error()}
	} else if err != nil {
		return c.finish(fmt.Errorf("the outcome of its admin request is unknown: %w", err))
	} else {
		response.Members = c.srv.describeMembers()
	}
	if err := c.respond(xid, znode.OK, wire.AppendBytes(nil, response.Encode())); err != nil || c.authenticated || allowed {
		return err
	}
	return c.finish(nil) // as after any other request that comes before authentication
}

func (c *conn) mayAdminister(request *admin.Request) error {
	switch {
	case c.admin, c.authenticated && (request.Op == admin.List || request.Op == admin.ListLifetimes):
	case request.Token == "":
		return admin.Refuse(znode.ErrNoAuth, "permission denied: give --admin-token-file with the file %s from this server's data directory, "+
			"or --auth as the super user", admin.TokenFile)
	case !c.srv.isAdminToken(request.Token):
		c.srv.noisy.log(slog.LevelWarn, "refused a wrong admin token", slog.String("client", c.peer.String()))
		return admin.Refuse(znode.ErrNoAuth, "permission denied: that is not the admin token of server.%d; each server has its own, in its data directory", c.srv.cfg.ID)
	}
	return nil
}

func (c *conn) carryOut(ctx context.Context, request *admin.Request) error {
	switch op, slots := request.Op, request.Slots; {
	case op == admin.List:
		return nil
	case c.readOnly:
		return znode.ErrNotReadOnly
	case op == admin.Add && len(request.Lines) > 0:
		return c.changeMembers(ctx, func(members roll, _ uint64) error { return members.add(request.Lines, request.Replace) })
	case op != admin.Remove && op != admin.Transfer:
		return admin.Refuse(znode.ErrBadArguments, "this server does not know the admin request %.32q, or its arguments are missing", op)
	case len(c.srv.replica.Status().Membership.Members) == 0:
		return admin.Refuse(znode.ErrBadArguments, "this server is standalone: make it an ensemble with roost members add")
	case len(slots) == 0, op == admin.Transfer && len(slots) > 1:
		return admin.Refuse(znode.ErrBadArguments, "%s cannot take %d members", op, len(slots))
	case op == admin.Remove:
		return c.changeMembers(ctx, func(members roll, _ uint64) error { return members.remove(slots) })
	default:
		return asRefusal(c.srv.replica.Transfer(ctx, slots[0]))
	}
}

// add changes a listed member only if replace is set, since a mistyped id would
// otherwise cut that member off.
func (r roll) add(lines []string, replace bool) error {
	given := map[member.Slot]bool{}
	for _, line := range lines {
		m, err := member.Parse(line)
		if err != nil {
			return admin.Refuse(znode.ErrBadArguments, "%v", err)
		}
		if given[m.Slot] {
			return admin.Refuse(znode.ErrBadArguments, "server.%d is given twice", m.Slot)
		}
		if old, listed := r[m.Slot]; listed && old != m && !replace {
			return admin.Refuse(znode.ErrNodeExists, "there is already %v: choose another id, or give --replace to change that member", old)
		}
		r[m.Slot], given[m.Slot] = m, true
	}
	return nil
}

func (r roll) remove(slots []member.Slot) error {
	for _, slot := range slots {
		if _, listed := r[slot]; !listed {
			return admin.Refuse(znode.ErrNoNode, "there is no server.%d among the members", slot)
		}
	}
	for _, slot := range slots {
		delete(r, slot)
	}
	return nil
}

func (s *Server) describeMembers() (described []admin.Member) {
	status, self := s.replica.Status(), member.Slot(s.cfg.ID)
	if len(status.Membership.Members) == 0 {
		return []admin.Member{{ID: self, Role: admin.RoleStandalone, Reachable: true, ClientAddr: s.Addr()}}
	}
	for _, m := range status.Membership.Members {
		peer := replica.PeerStatus{Connected: true, Voting: status.Role != replica.Joining && status.Role != replica.Observer} // this server
		if i := slices.IndexFunc(status.Peers, func(p replica.PeerStatus) bool { return p.Slot == m.Slot }); i >= 0 {
			peer = status.Peers[i]
		}
		role := admin.RoleJoining
		switch {
		case status.HasLeader && status.Leader == m.Slot:
			role = admin.RoleLeader
		case peer.Voting:
			role = admin.RoleFollower
		case m.Observer:
			role = admin.RoleObserver
		}
		described = append(described, admin.Member{ID: m.Slot, Role: role, Reachable: peer.Connected, PeerAddr: m.PeerAddr, ClientAddr: m.ClientAddr})
	}
	return described
}
