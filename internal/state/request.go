package state

import (
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// request is who the writes being applied come from.
type request struct {
	Sender
	caller   znode.Caller
	expanded int // bytes, towards maxExpandedBytes
}

// maxKeptReply bounds the reply buffer that is kept between requests, in bytes.
const maxKeptReply = 64 << 10

func (s *State) applyRequests(record *wire.Decoder) {
	from := &s.request
	from.decode(record)
	from.caller = znode.Caller{Identities: from.Identities, Super: from.Rules&RuleSuper != 0}
	from.caller.Remember()

	refusal := znode.OK
	switch live, ok := s.sessions.Get(from.Session); {
	case from.Session == 0:
	case !ok:
		refusal = znode.ErrSessionExpired
	case live.Generation != from.Generation:
		refusal = znode.ErrSessionMoved
	}
	for len(record.Rest()) > 0 {
		d := wire.NewDecoder(record.Bytes())
		xid, op := d.Int(), wire.Op(d.Int())
		if d.Failed() || !IsLogged(op) {
			record.Fail()
			break
		}
		s.reply, from.expanded = s.reply[:0], 0
		code := refusal
		if code == znode.OK {
			code = s.carryOut(op, &d)
		}
		if code != znode.OK {
			s.reply = s.reply[:0]
		}
		if s.origin.Local {
			s.observer.Replied(from.Ticket, xid, code, s.reply)
		}
		if op == wire.OpCloseSession && code == znode.OK {
			s.observer.SessionEnded(from.Session)
			refusal = znode.ErrSessionExpired
		}
	}
	clear(from.Identities) // they would pin the log entry
	if cap(s.reply) > maxKeptReply {
		s.reply, s.events = nil, nil
	}
}

// carryOut applies one request, and leaves the body of its reply in s.reply.
func (s *State) carryOut(op wire.Op, d *wire.Decoder) znode.Error {
	if op == wire.OpSync {
		s.reply = wire.AppendBytes(s.reply, d.Bytes())
		return decodeError(d)
	}
	s.zxid++
	switch op {
	case wire.OpCloseSession:
		if s.request.Session == 0 {
			return znode.ErrSessionExpired
		}
		s.endSession(s.request.Session)
		return znode.OK
	case wire.OpMulti:
		return s.multi(d)
	}
	var w wire.Write
	if d.Write(op, &w); d.Failed() {
		return znode.ErrMarshalling
	}
	code := s.write(&w)
	s.announce()
	return code
}

func decodeError(d *wire.Decoder) znode.Error {
	if d.Failed() {
		return znode.ErrMarshalling
	}
	return znode.OK
}

// multi applies all of its items or none. A failed item still makes a reply
// with code OK, whose body says which one it was.
func (s *State) multi(d *wire.Decoder) znode.Error {
	var w wire.Write
	count, scan := 0, *d
	for scan.MultiItem(&w) {
		count++
	}
	if scan.Failed() {
		return znode.ErrMarshalling
	}
	s.tree.Begin()
	for i := 0; d.MultiItem(&w); i++ {
		reportedAs := w.Op
		if w.Op == wire.OpCreateContainer || w.Op == wire.OpCreateTTL {
			reportedAs = wire.OpCreate2
		}
		s.reply = wire.AppendMultiHeader(s.reply, reportedAs, znode.OK)
		if code := s.write(&w); code != znode.OK {
			s.tree.Rollback()
			s.forgetEvents()
			s.reply = appendFailedMulti(s.reply[:0], count, i, code)
			return znode.OK
		}
	}
	s.tree.Commit()
	s.announce()
	s.reply = wire.AppendMultiEnd(s.reply)
	return znode.OK
}

func appendFailedMulti(b []byte, count, failed int, code znode.Error) []byte {
	for range failed {
		b = wire.AppendMultiError(b, znode.OK)
	}
	b = wire.AppendMultiError(b, code)
	for range count - failed - 1 {
		b = wire.AppendMultiError(b, znode.ErrRuntimeInconsistency)
	}
	return wire.AppendMultiEnd(b)
}
