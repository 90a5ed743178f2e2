package differential

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// side is one of the two servers. It turns what that server sends into text in
// which session ids and times, which cannot be equal, stand for what they mean.
type side struct {
	addr     string
	isRoost  bool
	began    int64           // Unix milliseconds
	sessions map[int64]int   // id to the order of opening
	times    map[int64]int64 // zxid to the time first seen with it
	conns    map[*client]*rawzk.Conn
	tamper   func([]frame) []frame // plants a fault, if set
}

func newSide(addr string, isRoost bool) *side {
	return &side{
		addr: addr, isRoost: isRoost, began: time.Now().UnixMilli(),
		sessions: map[int64]int{}, times: map[int64]int64{0: 0}, conns: map[*client]*rawzk.Conn{},
	}
}

// frame is a reply with the request that it answers, an event, or the end of the connection.
type frame struct {
	rawzk.Reply
	request request
	end     error
}

// receive reads up to the last request's reply, or up to the end of the connection.
func (s *side) receive(c *client, requests []request, untilClosed bool) []frame {
	var frames []frame
	for len(requests) > 0 || untilClosed {
		reply, err := s.conns[c].Receive()
		f := frame{Reply: reply, end: err}
		if err != nil {
			return append(frames, f)
		}
		if !reply.IsEvent() && len(requests) > 0 {
			f.request, requests = requests[0], requests[1:]
		}
		frames = append(frames, f)
	}
	if s.tamper != nil {
		return s.tamper(frames)
	}
	return frames
}

func describeEnd(err error) string {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return "closed"
	case errors.Is(err, rawzk.ErrExpired):
		return "expired"
	}
	return err.Error()
}

// connect makes c's connection, and describes the answer.
func (s *side) connect(c *client, hello wire.ConnectRequest) (text string, ok bool) {
	conn, err := rawzk.Connect(s.addr, hello)
	if err != nil {
		return describeEnd(err), false
	}
	got := conn.Session
	if s.conns[c] = conn; s.sessions[got.Session] == 0 {
		s.sessions[got.Session] = len(s.sessions) + 1
	}
	return fmt.Sprintf("%s of server %d timeout=%d password=%d bytes same=%t readOnly=%t/%t", s.session(got.Session), got.Session>>56,
		got.Timeout, len(got.Password), slices.Equal(got.Password, hello.Password), got.HasReadOnly, got.ReadOnly), true
}

// describe renders one connection's frames. before is the zxid at which the exchange began.
func (s *side) describe(frames []frame, before int64) []string {
	var lines []string
	for i, f := range frames {
		d := f.Decoder()
		var line string
		switch {
		case f.end != nil:
			line = describeEnd(f.end)
		case f.IsEvent():
			line = fmt.Sprintf("event zxid=%d err=%d type=%d state=%d %q", s.eventZxid(frames[i:], before), f.Code, d.Int(), d.Int(), d.Text())
		default:
			line = fmt.Sprintf("reply xid=%d zxid=%d err=%d", f.Xid, f.Zxid, f.Code)
			if f.Code == znode.OK {
				line += " " + s.body(f.request, f.request.Op, d)
			}
		}
		if d.Failed() || len(d.Rest()) > 0 && !s.strayBody(f) {
			line += fmt.Sprintf(" MALFORMED %x", f.Body)
		}
		lines = append(lines, line)
	}
	return lines
}

func (s *side) body(r request, op wire.Op, d *wire.Decoder) string {
	switch op {
	case wire.OpCreate, wire.OpSync:
		return describeBytes(d.Bytes())
	case wire.OpCreate2, wire.OpCreateContainer, wire.OpCreateTTL, wire.OpGetData:
		return describeBytes(d.Bytes()) + s.stat(d)
	case wire.OpExists, wire.OpSetData, wire.OpSetACL:
		return s.stat(d)
	case wire.OpGetACL:
		return fmt.Sprint(sortExpandedAuth(d.ACL())) + s.stat(d)
	case wire.OpGetChildren, wire.OpGetEphemerals:
		return describeSet(d, 1)
	case wire.OpGetChildren2:
		return describeSet(d, 1) + s.stat(d)
	case wire.OpWhoAmI:
		return describeSet(d, 2)
	case wire.OpGetAllChildrenNumber, wire.OpAddWatch, wire.OpError:
		return fmt.Sprint(d.Int())
	case wire.OpSASL:
		return describeBytes(d.Bytes())
	case wire.OpMulti, wire.OpMultiRead:
		return s.multi(r, d)
	}
	return ""
}

func (s *side) multi(r request, d *wire.Decoder) string {
	var items []string
	for i := 0; !d.Failed(); i++ {
		op, done, code := wire.Op(d.Int()), d.Bool(), d.Int()
		if done || i >= len(r.items) {
			items = append(items, fmt.Sprint("end ", op, done, code))
			break
		}
		text := s.body(r.items[i], op, d)
		op, text = s.multiResult(r.items[i], op, text)
		items = append(items, fmt.Sprintf("%d/%d %s", op, code, text))
	}
	return strings.Join(items, "; ")
}

const statPrefix = " stat{"

func (s *side) stat(d *wire.Decoder) string {
	st := d.Stat()
	return fmt.Sprintf(statPrefix+"czxid=%d%s mzxid=%d%s pzxid=%d version=%d cversion=%d aversion=%d owner=%s length=%d children=%d}",
		st.Czxid, s.checkTime(st.Czxid, st.Ctime), st.Mzxid, s.checkTime(st.Mzxid, st.Mtime), st.Pzxid,
		st.Version, st.Cversion, st.Aversion, s.session(st.EphemeralOwner), st.DataLength, st.NumChildren)
}

// checkTime says nothing if a change has one time wherever it shows, and that is within the run.
func (s *side) checkTime(zxid, millis int64) string {
	const clockSlack = 1000
	first, seen := s.times[zxid]
	if !seen && millis >= s.began-clockSlack && millis <= time.Now().UnixMilli()+clockSlack {
		s.times[zxid], first, seen = millis, millis, true
	}
	if seen && millis == first {
		return ""
	}
	return fmt.Sprintf("(WRONG TIME %d)", millis)
}

func (s *side) session(id int64) string {
	if n, ok := s.sessions[id]; ok {
		return fmt.Sprint("session#", n)
	}
	return fmt.Sprint(id)
}

func describeBytes(b []byte) string {
	if b == nil {
		return "null"
	}
	if len(b) > 200 {
		return fmt.Sprintf("sha256:%x", sha256.Sum256(b))
	}
	return fmt.Sprintf("%q", b)
}

// describeSet reads a list that has no order, of items made of so many strings.
func describeSet(d *wire.Decoder, stringsPerItem int) string {
	count := d.Int()
	var items []string
	for i := int32(0); i < count && !d.Failed(); i++ {
		item := ""
		for range stringsPerItem {
			item += describeBytes(d.Bytes())
		}
		items = append(items, item)
	}
	slices.Sort(items)
	return fmt.Sprint(count, items)
}
