package wire_test

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func TestEventHasZooKeepersLayout(t *testing.T) {
	frame := wire.AppendEvent(nil, 5, watch.Event{Type: watch.Deleted, Path: "/a"})
	require.Equal(t, "0000001e"+"ffffffff"+"0000000000000005"+"00000000"+"00000002"+"00000003"+"000000022f61", hex.EncodeToString(frame))
}

func TestHandshakeReplyHasTheLastByteOnlyIfAsked(t *testing.T) {
	res := wire.ConnectResponse{Password: make([]byte, wire.PasswordSize)}
	require.Len(t, res.Append(nil), wire.LengthSize+36)
	res.HasReadOnly = true
	require.Len(t, res.Append(nil), wire.LengthSize+37)
}

func TestACountThatCannotFitIsRefusedBeforeAllocating(t *testing.T) {
	d := wire.NewDecoder(wire.AppendInt(nil, 1<<31-1))
	require.Empty(t, d.Texts())
	require.True(t, d.Failed())
}

// FuzzDecoder reads its input as each kind of message. Whatever decodes must
// encode to something that decodes to the same.
func FuzzDecoder(f *testing.F) {
	create := wire.Write{Op: wire.OpCreateTTL, Path: "/a", Data: []byte("x"), ACL: wire.AppendACL(nil, znode.OpenACL()), Mode: znode.TTL, TTL: 9}
	f.Add(create.Append(nil))
	f.Add(wire.AppendMultiEnd(create.Append(wire.AppendMultiHeader(nil, create.Op, -1))))
	f.Add((&wire.ConnectRequest{Timeout: 4000, Password: make([]byte, 16), HasReadOnly: true}).Append(nil)[wire.LengthSize:])
	f.Add(wire.AppendStat(nil, &znode.Stat{Czxid: 1, Pzxid: 2}))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, op := range []wire.Op{wire.OpCreate, wire.OpCreateTTL, wire.OpDelete, wire.OpSetData, wire.OpSetACL, wire.OpCheck} {
			roundTrip(t, b, func(d *wire.Decoder) (w wire.Write) { d.Write(op, &w); return w }, func(w wire.Write) []byte { return w.Append(nil) })
		}
		roundTrip(t, b, (*wire.Decoder).ConnectRequest, func(r wire.ConnectRequest) []byte { return r.Append(nil)[wire.LengthSize:] })
		roundTrip(t, b, (*wire.Decoder).ConnectResponse, func(r wire.ConnectResponse) []byte { return r.Append(nil)[wire.LengthSize:] })
		roundTrip(t, b, (*wire.Decoder).Stat, func(s znode.Stat) []byte { return wire.AppendStat(nil, &s) })
		roundTrip(t, b, (*wire.Decoder).ACL, func(acl []znode.ACL) []byte { return wire.AppendACL(nil, acl) })
		roundTrip(t, b, (*wire.Decoder).Texts, func(list []string) []byte { return wire.AppendStrings(nil, list) })
		roundTrip(t, b, func(d *wire.Decoder) (items []wire.Write) {
			for w := (wire.Write{}); d.MultiItem(&w); {
				items = append(items, w)
			}
			return items
		}, func(items []wire.Write) (b []byte) {
			for _, w := range items {
				b = w.Append(wire.AppendMultiHeader(b, w.Op, -1))
			}
			return wire.AppendMultiEnd(b)
		})
	})
}

func roundTrip[T any](t *testing.T, b []byte, decode func(*wire.Decoder) T, encode func(T) []byte) {
	d := wire.NewDecoder(b)
	if first := decode(&d); !d.Failed() {
		again := wire.NewDecoder(encode(first))
		require.Equal(t, first, decode(&again))
		require.False(t, again.Failed())
		require.Empty(t, again.Rest())
	}
}
