package server

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func TestABadFrameCostsOnlyItsConnection(t *testing.T) {
	s := serve(t, Config{})
	good, bad := connect(t, s.Addr()), connect(t, s.Addr())
	for _, frame := range [][]byte{
		wire.AppendInt(nil, -1),
		wire.AppendInt(nil, defaultMaxRequestBytes+1),
		wire.AppendBytes(nil, []byte{1, 2, 3}),
		wire.EndFrame(wire.BeginRequest(nil, 1, 20), 0),
		wire.EndFrame(wire.BeginRequest(nil, 1, wire.OpCheck), 0),
	} {
		_, err := bad.Write(frame)
		require.NoError(t, err)
		expectClosed(t, bad)
		good.must(ping)
		bad = bad.resume(s.Addr())
	}
}

func TestABodyThatEndsEarlyIsRefusedAndTheConnectionStays(t *testing.T) {
	p := connect(t, serve(t, Config{}).Addr())
	for _, whole := range []rawzk.Request{
		create("/a"), set("/a", "x"), get("/a"), list("/a"), rawzk.Path(wire.OpSync, "/"), rawzk.Path(wire.OpGetACL, "/"),
		rawzk.Multi(wire.OpMulti, create("/a")), rawzk.Multi(wire.OpMultiRead, get("/")), rawzk.SetWatches(0, []string{"/"}, nil, nil),
		rawzk.PathInt(wire.OpAddWatch, "/", 0), rawzk.Auth("digest", "u:p"),
	} {
		for size := range whole.Body {
			p.refused(znode.ErrMarshalling, rawzk.Request{Op: whole.Op, Body: whole.Body[:size]})
		}
	}
	p.refused(znode.ErrMarshalling, rawzk.Request{Op: wire.OpSetWatches, Body: wire.AppendInt(wire.AppendLong(nil, int64(0)), 1<<31-1)})
	p.refused(znode.ErrNoNode, get("/a"))
}

func TestARequestOfExactlyTheLimitIsServed(t *testing.T) {
	p := connect(t, serve(t, Config{}).Addr())
	data := strings.Repeat("x", defaultMaxRequestBytes-wire.RequestHeaderSize-len(set("/a", "").Body))
	require.Equal(t, data, p.must(create("/a"), set("/a", data), get("/a")).Text())
}

func TestAFrameTakesLittleMoreRoomThanHasArrived(t *testing.T) {
	const size = defaultMaxRequestBytes
	var in inbox
	for rest := wire.AppendBytes(nil, make([]byte, size)); len(rest) > 0; {
		n := copy(in.space(), rest)
		in.buf.b, rest = in.buf.b[:len(in.buf.b)+n], rest[n:]
		require.LessOrEqual(t, cap(in.buf.b), min(2*len(in.buf.b), size+2*bufferSize))
	}
}

func TestAWatcherThatDoesNotReadIsDroppedButKeepsItsSession(t *testing.T) {
	s := serve(t, Config{})
	stuck, writer := connect(t, s.Addr()), connect(t, s.Addr())
	path := "/" + strings.Repeat("n", 500_000)
	stuck.must(ephemeral("/e"), rawzk.PathInt(wire.OpAddWatch, "/", 1))
	writer.must(create(path))
	for range 3 * maxUnaskedBytes / len(path) {
		writer.must(set(path, ""))
	}
	require.Less(t, expectClosed(t, stuck), int64(2*maxUnaskedBytes))
	stuck.resume(s.Addr()).must(get("/e"))
}

func TestAWatcherThatKeepsUpGetsAllTheEventsOfOneLargeChange(t *testing.T) {
	s := serve(t, Config{})
	watcher, owner := connect(t, s.Addr()), connect(t, s.Addr())
	parent := "/" + strings.Repeat("n", 100_000)
	nodes := 3 * maxUnaskedBytes / 2 / len(parent)
	owner.must(create(parent))
	for i := range nodes {
		owner.must(ephemeral(fmt.Sprint(parent, "/", i)))
	}
	watcher.must(rawzk.PathInt(wire.OpAddWatch, "/", 1))
	owner.must(rawzk.Request{Op: wire.OpCloseSession})
	for i := range nodes {
		watcher.expectEvent(watch.Deleted, fmt.Sprint(parent, "/", i))
	}
	watcher.expectNoEvent()
}

func TestWatchesPastTheLimitAreRefusedUntilSomeFire(t *testing.T) {
	var one watch.Table[int]
	one.Add(new(watch.Watcher[int]), "/w0", watch.Data)
	p := connect(t, serve(t, Config{MaxWatchBytes: 10 * one.Bytes()}).Addr())
	for i := range 10 {
		p.refused(znode.ErrNoNode, existsW(fmt.Sprint("/w", i)))
	}
	p.refused(znode.ErrQuotaExceeded, getW("/"))
	p.refused(znode.ErrNoNode, existsW("/w0"))
	p.must(create("/w0"), getW("/"))
}

func TestAMultiReadPastTheLimitIsRefused(t *testing.T) {
	p := connect(t, serve(t, Config{}).Addr())
	p.must(rawzk.Create("/big", make([]byte, 1_000_000), znode.Persistent))
	items := make([]rawzk.Request, 10_000)
	for i := range items {
		items[i] = get("/big")
	}
	p.refused(znode.ErrQuotaExceeded, rawzk.Multi(wire.OpMultiRead, items...))
	p.must(rawzk.Multi(wire.OpMultiRead, items[:4]...))
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	for _, cfg := range []Config{{MaxConnections: 2}, {MaxConnectionsPerAddress: 2}} {
		s := serve(t, cfg)
		first, _ := connect(t, s.Addr()), connect(t, s.Addr())
		extra, err := net.Dial("tcp", s.Addr())
		require.NoError(t, err)
		require.Zero(t, expectClosed(t, extra))
		require.NoError(t, extra.Close())
		first.must(ping)
	}
}

func TestStartSaysWhatIsWrong(t *testing.T) {
	busy := t.TempDir()
	running := serve(t, Config{DataDir: busy})
	theirs := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(theirs, "version-2"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(theirs, "version-2", "log.1"), []byte("ZKLG"), 0o600))
	for cause, cfg := range map[string]Config{
		"no data directory":    {},
		"another roost server": {DataDir: busy, Listen: "127.0.0.1:0"},
		"cannot listen":        {DataDir: t.TempDir(), Listen: running.Addr()},
		"ZooKeeper's data":     {DataDir: theirs, Listen: "127.0.0.1:0"},
		"jute.maxbuffer":       {DataDir: t.TempDir(), MaxRequestBytes: 1 << 30},
		"JAAS":                 {DataDir: t.TempDir(), RequireAuth: []string{"sasl"}},
	} {
		_, err := Start(cfg)
		require.ErrorContains(t, err, cause)
	}
}

// FuzzConnection sends any bytes after a handshake. The server must go on
// serving others.
func FuzzConnection(f *testing.F) {
	var burst []byte
	for _, r := range []rawzk.Request{
		ephemeral("/a"), getW("/a"), listW("/"), set("/a", "x"), rawzk.Auth("digest", "u:p"), rawzk.Multi(wire.OpMultiRead, get("/"), list("/")),
		rawzk.SetWatches(0, []string{"/"}, nil, nil, nil, []string{"/"}), rawzk.PathInt(wire.OpRemoveWatches, "/", 3),
		{Op: wire.OpSASL, Body: wire.AppendString(nil, "")}, {Op: wire.OpWhoAmI}, rawzk.Path(wire.OpGetEphemerals, "/"), {Op: wire.OpCloseSession},
	} {
		burst = wire.EndFrame(append(wire.BeginRequest(burst, 1, r.Op), r.Body...), len(burst))
		f.Add(burst)
	}
	s, err := Start(Config{DataDir: f.TempDir(), Listen: "127.0.0.1:0", SASLUsers: map[string]string{"u": "p"}})
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, s.Close()) })
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, send := range []func(peer){func(p peer) { _, _ = p.Write(b) }, func(p peer) { p.must(ping) }} {
			socket, err := s.Dial(t.Context())
			require.NoError(t, err)
			c, err := rawzk.Handshake(socket, wire.ConnectRequest{}, patientSession)
			send(adopt(t, c, err))
		}
	})
}
