package load

import (
	"cmp"
	"encoding/binary"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

// The frames that answer no operation.
const opHandshake, opEvent wire.Op = -100, -101

// frame is one message from the server, for a lie to change.
type frame struct {
	wire.ReplyHeader        // unset for a handshake
	body             []byte // what follows the header
	created          string // the name of the connection's latest node
	copies           int    // how many times to deliver it
}

// liar is a proxy that can turn an honest server into a faulty one.
type liar struct {
	addr     string
	accepted atomic.Int32
	lies     sync.Map // wire.Op to func(*frame)
}

func (l *liar) tell(op wire.Op, lie func(*frame)) { l.lies.Store(op, lie) }

func newLiar(t *testing.T, backend string) *liar {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &liar{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.accepted.Add(1)
			go l.relay(client, backend)
		}
	}()
	return l
}

func eachFrame(from net.Conn, handle func(first bool, frame []byte)) {
	for first := true; ; first = false {
		var size int32
		if binary.Read(from, binary.BigEndian, &size) != nil {
			return
		}
		b := make([]byte, size)
		if _, err := io.ReadFull(from, b); err != nil {
			return
		}
		handle(first, b)
	}
}

func (l *liar) relay(client net.Conn, backend string) {
	defer client.Close()
	honest, err := net.Dial("tcp", backend)
	if err != nil {
		return
	}
	ops := make(chan wire.Op, MaxDepth)
	go func() {
		defer honest.Close()
		eachFrame(client, func(first bool, b []byte) {
			if !first {
				ops <- wire.Op(binary.BigEndian.Uint32(b[4:]))
			}
			_, _ = honest.Write(wire.AppendBytes(nil, b))
		})
	}()
	var created string
	eachFrame(honest, func(first bool, b []byte) {
		op, f := opHandshake, frame{body: b, created: created, copies: 1}
		if d := wire.NewDecoder(b); !first {
			f.ReplyHeader = d.ReplyHeader()
			if op, f.body = opEvent, d.Rest(); f.Xid != wire.XidEvent {
				op = <-ops
			}
			if op == wire.OpCreate {
				created = path.Base(d.Text())
			}
		}
		if lie, ok := l.lies.Load(op); ok {
			lie.(func(*frame))(&f)
		}
		out := append(wire.AppendReplyHeader(nil, f.Xid, f.Zxid, f.Code, len(f.body)), f.body...)
		if first {
			out = wire.AppendBytes(nil, f.body)
		}
		_, _ = client.Write(slices.Repeat(out, f.copies))
	})
}

// editStat changes the Stat that ends a reply.
func editStat(edit func(*znode.Stat)) func(*frame) {
	return func(f *frame) {
		at := len(f.body) - wire.StatSize
		d := wire.NewDecoder(f.body[at:])
		stat := d.Stat()
		edit(&stat)
		f.body = wire.AppendStat(f.body[:at], &stat)
	}
}

func hideChildren(hidden func(f *frame, name string) bool) func(*frame) {
	return func(f *frame) {
		d := wire.NewDecoder(f.body)
		f.body = wire.AppendStrings(nil, slices.DeleteFunc(d.Texts(), func(name string) bool { return hidden(f, name) }))
	}
}

func TestAWrongServerIsCaught(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name     string
		workload Workload
		op       wire.Op
		lie      func(*frame)
		want     string
	}{
		{"a wrong xid", gets, wire.OpGetData, func(f *frame) { f.Xid++ }, "is next"},
		{"a refusal", sets, wire.OpSetData, func(f *frame) { f.Code, f.body = znode.ErrThrottled, nil }, "overloaded"},
		{"a zxid that goes back", gets, wire.OpGetData, func(f *frame) { f.Zxid = 0 }, "went back"},
		{"a short reply", gets, wire.OpGetData, func(f *frame) { f.body = f.body[:len(f.body)-1] }, "wrong size"},
		{"a long reply", sets, wire.OpSetData, func(f *frame) { f.body = append(f.body, 0) }, "wrong size"},
		{"a damaged value", gets, wire.OpGetData, func(f *frame) { f.body[50]++ }, "not the data"},
		{"another node's value", gets, wire.OpGetData, func(f *frame) { f.body[4]++ }, "not the data"},
		{"an older write's value", sets, wire.OpGetData, func(f *frame) { f.body[8]-- }, "not the data"},
		{"a stale read of its own write", mixed, wire.OpGetData, editStat(func(s *znode.Stat) { s.Version-- }), "after it wrote"},
		{"a write that changes nothing", sets, wire.OpSetData, editStat(func(s *znode.Stat) { s.Version = 0 }), "not that of a new write"},
		{"a lost write", sets, wire.OpGetData, editStat(func(s *znode.Stat) { s.Version-- }), "acknowledged writes"},
		{"a missing child", lists, wire.OpGetChildren, hideChildren(func(_ *frame, name string) bool { return strings.HasSuffix(name, "17") }), "not the 30 children"},
		{"two holders of a lock", locks, wire.OpGetChildren, hideChildren(func(f *frame, name string) bool { return name < f.created && f.created[len(f.created)-1] == '3' }), "mutual exclusion"},
		{"a lost lock node", locks, wire.OpGetChildren, hideChildren(func(f *frame, name string) bool { return name == f.created }), "queue lacks"},
		{"a repeated event", watches, opEvent, func(f *frame) { f.copies = 2 }, "not due"},
		{"an event before its data", watches, wire.OpGetData, editStat(func(s *znode.Stat) { s.Version = 0 }), "after the event"},
		{"a session id used twice", visits, opHandshake, func(f *frame) { copy(f.body[8:], "12345678") }, "given out twice"},
		{"ephemerals that stay", churn, wire.OpExists, func(f *frame) {
			if f.Code == znode.OK {
				editStat(func(s *znode.Stat) { s.NumChildren++ })(f)
			}
		}, "is left with 1 children"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			front := newLiar(t, startServer(t, server.Config{}).Addr())
			f, err := Prepare(t.Context(), resolve(t, front.addr), c.workload)
			require.NoError(t, err)

			front.tell(c.op, c.lie)

			require.ErrorContains(t, cmp.Or(runRound(t.Context(), f, 100), f.Verify(t.Context())), c.want)
		})
	}
}

func TestALostEventIsCaught(t *testing.T) {
	t.Parallel()
	front := newLiar(t, startServer(t, server.Config{}).Addr())
	f, err := Prepare(t.Context(), resolve(t, front.addr), watches)
	require.NoError(t, err)

	front.tell(opEvent, func(f *frame) { f.copies = 0 })
	f.target.patience = 500 * time.Millisecond

	require.ErrorContains(t, runRound(t.Context(), f, 1), "silent for 500ms")
}

func TestAServerThatSleepsUntilTheNextWriteIsWoken(t *testing.T) {
	t.Parallel()
	front := newLiar(t, startServer(t, server.Config{}).Addr())
	f, err := Prepare(t.Context(), resolve(t, front.addr), GetSet(Shape{Connections: 1, Depth: 1, Size: 1, Keys: 1}, 100))
	require.NoError(t, err)

	woken := make(chan struct{})
	wake := sync.OnceFunc(func() { close(woken) })
	front.tell(wire.OpSetData, func(*frame) {
		front.tell(opHandshake, func(*frame) { wake() })
		<-woken
	})

	require.NoError(t, runRound(t.Context(), f, 3))
}

// deafNetwork connects to nothing, and swallows what is written.
type deafNetwork struct{}

func (deafNetwork) dial(*conn) (socket, error)  { return deafNetwork{}, nil }
func (deafNetwork) wait(time.Duration) error    { return nil }
func (deafNetwork) write(b []byte) (int, error) { return len(b), nil }
func (deafNetwork) close()                      {}

// FuzzReplies checks that no bytes from a server make a workload panic, and that
// it makes no difference how reads split them.
func FuzzReplies(f *testing.F) {
	greeting := (&wire.ConnectResponse{Timeout: 4000, Session: 1, Password: make([]byte, wire.PasswordSize)}).Append(nil)
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n"), uint8(3))
	f.Add(wire.AppendString(wire.AppendReplyHeader(greeting, 1, 1, znode.OK, 22), "/r/lock-0000000000"), uint8(5))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		outcome := func(size int) (int, error) {
			target := resolve(t, "127.0.0.1:1")
			target.newNetwork = func() (network, error) { return deafNetwork{}, nil }
			l, err := target.newLoop()
			require.NoError(t, err)
			c := l.dial(0, session{}, func(c *conn) error {
				(&contender{conn: c, lock: &lock{bareRoot: bareRoot{"/r"}}}).queue()
				return nil
			}, nil)
			for part := range slices.Chunk(stream, size) {
				if l.err == nil {
					c.received(part)
				}
			}
			return l.owed, l.err
		}
		wholeOwed, wholeErr := outcome(len(stream) + 1)
		splitOwed, splitErr := outcome(int(step) + 1)
		require.Equal(t, wholeErr, splitErr)
		require.Equal(t, wholeOwed, splitOwed)
	})
}
