package server

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
)

const (
	// A connection that has not sent its handshake by handshakeTimeout is closed,
	// and so is one whose handshake claims over maxHandshakeBytes. A real one is 45.
	handshakeTimeout  = 10 * time.Second
	maxHandshakeBytes = 1024
	// retryWindow is how long a resume that lost a race is tried again. After it
	// the client may have given up and moved on, and we would take its session away.
	retryWindow = 500 * time.Millisecond
	// readOnlyBit marks the id of a session that no other connection knows of.
	readOnlyBit = 1 << 55
)

// handshake opens or resumes a session. Both go through the log: that is what
// voids the writes of the session's last connection, and what brings this member
// far enough up to date to say that a session has expired.
func (c *conn) handshake(frame []byte) error {
	d := wire.NewDecoder(frame)
	req := d.ConnectRequest()
	if d.Failed() {
		return c.finish(errors.New("its handshake is malformed"))
	}
	s, cfg := c.srv, &c.srv.cfg
	want := session.Session{
		ID: session.ID(req.Session), Member: cfg.ID,
		Timeout: min(max(time.Duration(req.Timeout)*time.Millisecond, cfg.MinSessionTimeout), cfg.MaxSessionTimeout).Truncate(time.Millisecond),
	}
	if len(req.Password) == len(want.Password) {
		want.Password = session.Password(req.Password)
	}
	boot := s.boot.Load()
	if boot == nil || s.leaseAge(s.now()) > quorumLost {
		return c.connectReadOnly(&req, want)
	}
	c.mu.Lock()
	c.settles = req.ReadOnly && cfg.ReadOnly
	c.mu.Unlock()
	c.boot = *boot
	for {
		connect := state.Connect{Ticket: c.ticket, LastZxid: req.LastZxid, Resume: req.Session != 0, Session: want}
		if connect.Resume {
			connect.Session.Generation = s.sessions.generation(want.ID)
		} else {
			connect.Session = newSession(want)
		}
		c.propose(connect.Record())
		var outcome state.Outcome
		if err := c.await(func() bool { outcome, c.outcome = c.outcome, 0; return outcome != 0 }); err != nil {
			return err
		}
		if outcome != state.Conflict || connect.Resume && s.now()-c.opened > retryWindow {
			return c.conclude(&req, outcome)
		}
	}
}

// newSession draws an id and a password. The id's top byte is the member's, as
// tools expect.
func newSession(s session.Session) session.Session {
	var id [8]byte
	rand.Read(id[:])
	rand.Read(s.Password[:])
	s.ID = session.ID(uint64(s.Member)<<56 | binary.BigEndian.Uint64(id[:])&(readOnlyBit-1) | 1)
	return s
}

func (c *conn) conclude(req *wire.ConnectRequest, outcome state.Outcome) error {
	res := wire.ConnectResponse{Password: make([]byte, wire.PasswordSize), HasReadOnly: req.HasReadOnly}
	switch outcome {
	case state.ClientAhead: // it will try another server
		return c.finish(fmt.Errorf("it has seen zxid %#x, which is newer than this server's: it comes from another service, "+
			"or this one's data was wiped, and it must be restarted", req.LastZxid))
	case state.Conflict:
		return c.finish(nil)
	case state.Attached:
		s := c.session
		res.Timeout, res.Session, res.Password, res.ReadOnly = int32(s.Timeout.Milliseconds()), int64(s.ID), s.Password[:], c.readOnly
		c.sender.Ticket, c.sender.Session, c.sender.Generation = c.ticket, s.ID, s.Generation
		s.heardAt(c.srv.now())
	}
	frame := res.Append(nil)
	c.mu.Lock()
	c.begin(len(frame)).share(frame)
	if !c.closed.Load() {
		_ = c.socket.SetReadDeadline(time.Time{}) // fails only if closed, which reading finds
	}
	c.mu.Unlock()
	if outcome == state.Expired {
		return c.finish(nil)
	}
	return nil
}

// connectReadOnly deals with a handshake while there is no quorum. Most are
// closed without a reply, so that the client tries another server.
func (c *conn) connectReadOnly(req *wire.ConnectRequest, want session.Session) error {
	s := c.srv
	s.mu.RLock()
	known, live := s.state.Sessions().Get(want.ID)
	zxid := s.state.Zxid()
	s.mu.RUnlock()
	switch {
	case !req.ReadOnly || !s.servesReadOnly():
		return c.finish(nil)
	case req.LastZxid > zxid:
		return c.finish(nil)
	case req.Session == 0:
		want = newSession(want)
		want.ID |= readOnlyBit
	case !live && want.ID&readOnlyBit != 0:
		return c.conclude(req, state.Expired)
	case !live || subtle.ConstantTimeCompare(known.Password[:], want.Password[:]) != 1:
		return c.finish(nil) // we may be behind, so we cannot say that it has expired
	}
	c.mu.Lock()
	c.session, c.readOnly = &tracked{Session: want}, true
	c.session.heardAt(s.now())
	c.mu.Unlock()
	return c.conclude(req, state.Attached)
}
