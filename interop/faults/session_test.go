package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// sessionTimeout is shorter than the longer faults, so that sessions do expire.
const sessionTimeout = 3 * time.Second

// errUnknown means that a request may or may not have taken effect.
var errUnknown = errors.New("the connection was lost")

// session behaves as a stock client does: it gives a silent server two thirds of
// the timeout, moves to any other, and starts afresh if it has expired.
type session struct {
	*rand.Rand
	ctx    context.Context
	addrs  []string
	conn   *rawzk.Conn
	report func(error)
}

func (s *session) id() int64 { return s.conn.Session.Session }

// connect resumes the session, or opens one, and gives up only when ctx ends.
func (s *session) connect() {
	hello := wire.ConnectRequest{Timeout: int32(sessionTimeout.Milliseconds())}
	if s.conn != nil {
		s.conn.Close()
		hello.LastZxid, hello.Session, hello.Password = s.conn.LastZxid, s.id(), s.conn.Session.Password
	}
	for s.ctx.Err() == nil {
		conn, err := rawzk.ConnectWithin(s.addrs[s.IntN(len(s.addrs))], hello, sessionTimeout/3)
		if err == nil {
			s.conn, conn.Patience = conn, sessionTimeout*2/3
			return
		}
		if errors.Is(err, rawzk.ErrExpired) {
			hello.Session = 0
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// call pipelines the requests, and returns the last one's reply. After errUnknown
// the session has moved or ended, so they can no longer take effect.
func (s *session) call(requests ...rawzk.Request) (reply rawzk.Reply, err error) {
	err = s.conn.Send(requests...)
	for range requests {
		if err != nil {
			break
		}
		seen := s.conn.LastZxid
		if reply, err = s.conn.NextReply(); err == nil && reply.Zxid < seen {
			s.report(fmt.Errorf("session %#x went back from zxid %d to %d", s.id(), seen, reply.Zxid))
		}
	}
	code, answered := errors.AsType[znode.Error](err)
	if err != nil && (!answered || code == znode.ErrSessionExpired || code == znode.ErrSessionMoved) {
		s.connect()
		return reply, errUnknown
	}
	return reply, err
}

// abandon drops the session without a word, as a crashed client does.
func (s *session) abandon() {
	s.conn.Session.Session = 0
	s.connect()
}
