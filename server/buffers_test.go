package server

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

func TestTheConnectionsThatHoldMostAreClosedPastTheTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveIn(t, Config{}, surroundings{maxHeld: 1 << 20, listen: func(context.Context, string) (net.Listener, error) {
			return silentListener{make(chan struct{})}, nil
		}})
		sweep := func() (open int) {
			time.Sleep(2 * heldInterval)
			return len(s.conns.all())
		}
		unfinished := func(bytes int) peer {
			p := dialInMemory(t, s, patientSession)
			_, err := p.Write(append(wire.AppendInt(nil, 1_000_000), make([]byte, bytes)...))
			require.NoError(t, err)
			return p
		}
		unread := func(path string, count int) peer {
			p, requests := dialInMemory(t, s, patientSession), make([]rawzk.Request, count)
			for i := range requests {
				requests[i] = get(path)
			}
			require.NoError(t, p.Send(requests...))
			return p
		}
		good := dialInMemory(t, s, patientSession)
		good.must(rawzk.Create("/copied", make([]byte, maxCopiedBytes), znode.Persistent), rawzk.Create("/shared", make([]byte, 500_000), znode.Persistent))

		unread("/shared", 5)
		unfinished(200_000)
		most := unfinished(700_000)
		require.Equal(t, 4, sweep())

		second := unread("/copied", 60)
		require.Equal(t, 4, sweep())
		expectClosed(t, most)

		unfinished(400_000)
		require.Equal(t, 4, sweep())
		expectClosed(t, second)

		good.must(ping)
		require.EqualValues(t, 2, s.meters.limits[limitBuffers].Load())
	})
}

func TestABufferThatALargeRequestLeftBehindCountsTowardsTheTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveIn(t, Config{}, surroundings{maxHeld: 1 << 20, listen: func(context.Context, string) (net.Listener, error) {
			return silentListener{make(chan struct{})}, nil
		}})
		for range 5 {
			p := dialInMemory(t, s, patientSession)
			p.refused(znode.ErrNoNode, rawzk.SetData("/missing", make([]byte, 900_000), znode.AnyVersion))
			_, err := p.Write(append(wire.AppendInt(nil, 10_000), make([]byte, 5000)...))
			require.NoError(t, err)
		}
		time.Sleep(2 * heldInterval)
		require.LessOrEqual(t, len(s.conns.all()), 2)
	})
}
