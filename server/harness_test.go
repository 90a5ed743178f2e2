package server

import (
	"cmp"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func TestMain(m *testing.M) {
	// The launcher keeps one thread for good, which its children die with.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("github.com/roost/roost/internal/launch.init.func1.1"))
}

const patientSession = 40 * time.Second

func serve(t *testing.T, cfg Config) *Server { return serveIn(t, cfg, surroundings{listen: listen}) }

func serveIn(t *testing.T, cfg Config, around surroundings) *Server {
	t.Helper()
	if cfg.DataDir == "" {
		cfg.DataDir = t.TempDir()
	}
	cfg.Listen = cmp.Or(cfg.Listen, "127.0.0.1:0")
	s, err := start(cfg, around)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// peer is a raw client whose every step must succeed.
type peer struct {
	*rawzk.Conn
	t *testing.T
}

func adopt(t *testing.T, c *rawzk.Conn, err error) peer {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return peer{c, t}
}

func connect(t *testing.T, addr string) peer {
	t.Helper()
	c, err := rawzk.Dial(addr, patientSession)
	return adopt(t, c, err)
}

func (p peer) resume(addr string) peer {
	p.t.Helper()
	c, err := p.Resume(addr)
	return adopt(p.t, c, err)
}

// must returns the body of the last reply.
func (p peer) must(requests ...rawzk.Request) (body *wire.Decoder) {
	p.t.Helper()
	for _, r := range requests {
		reply, err := p.Call(r)
		require.NoError(p.t, err)
		body = reply.Decoder()
	}
	return body
}

func (p peer) refused(want znode.Error, r rawzk.Request) {
	p.t.Helper()
	_, err := p.Call(r)
	require.ErrorIs(p.t, err, want)
}

func (p peer) next() rawzk.Reply {
	p.t.Helper()
	reply, err := p.Receive()
	require.NoError(p.t, err)
	return reply
}

func (p peer) expectEvent(what watch.Type, path string) {
	p.t.Helper()
	reply, err := p.NextEvent()
	require.NoError(p.t, err)
	require.Equal(p.t, watch.Event{Type: what, Path: path}, reply.Event())
}

// expectNoEvent relies on events preceding the reply to any later request.
func (p peer) expectNoEvent() {
	p.t.Helper()
	require.NoError(p.t, p.Send(ping))
	require.Equal(p.t, wire.XidPing, p.next().Xid)
}

// expectClosed reads to the end, and returns how many bytes came first.
func expectClosed(t *testing.T, c net.Conn) int64 {
	t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(30 * time.Second))
	n, err := io.Copy(io.Discard, c)
	if timeout, ok := err.(net.Error); ok { //nolint:errorlint // The outermost error knows.
		require.False(t, timeout.Timeout(), "the connection is still open")
	}
	return n
}

func sayWord(t *testing.T, addr, word string) string {
	t.Helper()
	c, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer c.Close()
	_, err = io.WriteString(c, word)
	require.NoError(t, err)
	answer, err := io.ReadAll(c)
	require.NoError(t, err)
	return string(answer)
}

var ping = rawzk.Request{Op: wire.OpPing}

func create(path string) rawzk.Request    { return rawzk.Create(path, nil, znode.Persistent) }
func ephemeral(path string) rawzk.Request { return rawzk.Create(path, nil, znode.Ephemeral) }
func set(path, data string) rawzk.Request { return rawzk.SetData(path, []byte(data), znode.AnyVersion) }
func get(path string) rawzk.Request       { return rawzk.Read(wire.OpGetData, path, false) }
func getW(path string) rawzk.Request      { return rawzk.Read(wire.OpGetData, path, true) }
func existsW(path string) rawzk.Request   { return rawzk.Read(wire.OpExists, path, true) }
func list(path string) rawzk.Request      { return rawzk.Read(wire.OpGetChildren, path, false) }
func listW(path string) rawzk.Request     { return rawzk.Read(wire.OpGetChildren, path, true) }
