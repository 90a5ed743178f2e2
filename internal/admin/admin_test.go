package admin

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

const (
	srvr = "Zookeeper version: 3.8.0-5a02a05, built on 2022-02-25 08:49 UTC\nLatency min/avg/max: 0/0.71/16\nReceived: 9\nSent: 8\n" +
		"Connections: 3\nOutstanding: 0\nZxid: 0x200000007\nMode: follower\nNode count: 5\n"
	mntr = "zk_version\t3.8.0-5a02a05, built on 2022-02-25 08:49 UTC\nzk_server_state\tfollower\nzk_global_sessions\t12\n"
)

func TestStatusComesFromSrvrAndFromMntrIfAllowed(t *testing.T) {
	want := Status{Role: "follower", Zxid: 0x200000007, Nodes: 5, Connections: 2, Version: "3.8.0-5a02a05"}
	status, err := parseStatus(srvr, "mntr is not executed because it is not in the whitelist.\n")
	require.NoError(t, err)
	require.Equal(t, want, status)

	want.Sessions = new(int64(12))
	status, err = parseStatus(srvr, mntr)
	require.NoError(t, err)
	require.Equal(t, want, status)

	_, err = parseStatus("This ZooKeeper instance is not currently serving requests\n", "")
	require.ErrorIs(t, err, ErrNotServing)
	_, err = parseStatus("HTTP/1.1 400 Bad Request\r\n", "")
	require.ErrorIs(t, err, errForeign)
}

// scripted listens for one connection, answers a frame with each reply in turn,
// and hangs up after one more frame.
func scripted(t *testing.T, replies ...[]byte) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for _, reply := range append([][]byte{nil}, replies...) {
			if _, err := exchange(conn, reply); err != nil {
				return
			}
		}
	}()
	return listener.Addr().String()
}

func TestAFailedCallSaysWhetherItMayHaveTakenEffect(t *testing.T) {
	welcome := (&wire.ConnectResponse{Timeout: 4000, Session: 1}).Append(nil)
	for _, c := range []struct {
		replies [][]byte
		want    []error
	}{
		{nil, []error{ErrUnreachable}},
		{[][]byte{[]byte("HTTP/1.1 400")}, []error{ErrUnreachable, errForeign}},
		{[][]byte{welcome}, []error{ErrUnanswered, io.EOF}},
		{[][]byte{welcome, wire.AppendReplyHeader(nil, 1, -1, znode.ErrUnimplemented, 0)}, []error{ErrNotRoost}},
		{[][]byte{welcome, wire.AppendReplyHeader(nil, 1, 0, znode.ErrAuthRequired, 0)}, []error{znode.ErrAuthRequired}},
	} {
		_, err := Client{Addr: scripted(t, c.replies...), ConnectTimeout: time.Minute}.Call(t.Context(), Request{Op: List})
		for _, want := range c.want {
			require.ErrorIs(t, err, want)
		}
	}
}

func TestARequestInAnotherFormatIsRefused(t *testing.T) {
	_, err := DecodeRequest([]byte(`{"format":2,"op":"remove"}`))
	require.ErrorIs(t, err, znode.ErrUnimplemented)
	require.ErrorContains(t, err, "format 2")
}

func FuzzARequestSurvivesBeingWrittenAndRead(f *testing.F) {
	f.Add(Request{Op: Add, Token: "t", Lines: []string{"1=a:1"}, Replace: true, Slots: []member.Slot{1}}.Encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		request, err := DecodeRequest(b)
		if err != nil {
			require.ErrorAs(t, err, new(*Refusal))
			return
		}
		again, err := DecodeRequest(request.Encode())
		require.NoError(t, err)
		require.Equal(t, request.Encode(), again.Encode())
	})
}

func FuzzAStatusHasARoleAndAZxid(f *testing.F) {
	f.Add(srvr, mntr)
	f.Fuzz(func(t *testing.T, srvr, mntr string) {
		if status, err := parseStatus(srvr, mntr); err == nil {
			require.NotEmpty(t, status.Role)
			require.GreaterOrEqual(t, min(status.Zxid, status.Connections), int64(0))
		}
	})
}
