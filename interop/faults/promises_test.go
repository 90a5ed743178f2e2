package faults

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func TestClientsOfSurvivorsKeepConnectionsWatchesAndWrites(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(Ensemble, *launch.Server) error{
		"killed":     func(_ Ensemble, s *launch.Server) error { return s.Kill() },
		"terminated": func(_ Ensemble, s *launch.Server) error { return s.Terminate() },
		"frozen":     func(_ Ensemble, s *launch.Server) error { return s.Freeze() },
		"cut off":    func(e Ensemble, s *launch.Server) error { e.Isolate(s); return nil },
	} {
		t.Run("leader "+name, func(t *testing.T) {
			t.Parallel()
			e := Start(t, 3)
			leader, survivors := e.Roles()
			var failed atomic.Bool
			var flowing, done sync.WaitGroup
			var conns []*rawzk.Conn
			for _, s := range survivors {
				conn, node := e.dial(s, longSession), fmt.Sprint("/count-", s.ID)
				conns = append(conns, conn)
				e.call(conn, rawzk.Create(node, nil, znode.Ephemeral))
				_, err := conn.Call(rawzk.Read(wire.OpExists, "/later", true))
				require.ErrorIs(t, err, znode.ErrNoNode)
				flowing.Add(1)
				done.Go(func() { assert.NoError(t, keepWriting(conn, node, sync.OnceFunc(flowing.Done), &failed)) })
			}
			flowing.Wait()

			assert.NoError(t, fail(e, leader))
			failed.Store(true)

			done.Wait()
			e.call(conns[0], rawzk.Create("/later", nil, znode.Persistent))
			for _, conn := range conns {
				event, err := conn.NextEvent()
				require.NoError(t, err)
				require.Equal(t, watch.Event{Type: watch.Created, Path: "/later"}, event.Event())
			}
		})
	}
}

// keepWriting keeps writes in flight until well after failed is set. The versions
// in the replies show any write that is lost, repeated or out of order.
func keepWriting(conn *rawzk.Conn, node string, flowing func(), failed *atomic.Bool) error {
	const inFlight = 64
	defer flowing()
	var sent, answered int32
	for toSend := 10 * inFlight; toSend > 0 || answered < sent; {
		if toSend > 0 && sent-answered < inFlight {
			if err := conn.Send(rawzk.SetData(node, nil, sent)); err != nil {
				return err
			}
			if sent++; failed.Load() {
				toSend--
			}
			continue
		}
		reply, err := conn.NextReply()
		if err != nil {
			return fmt.Errorf("write %d: %w", answered, err)
		}
		if answered++; reply.Decoder().Stat().Version != answered {
			return fmt.Errorf("write %d made version %d", answered, reply.Decoder().Stat().Version)
		}
		if answered > inFlight {
			flowing()
		}
	}
	reply, err := conn.Call(rawzk.Read(wire.OpExists, node, false))
	if version := reply.Decoder().Stat().Version; err == nil && version != sent {
		err = fmt.Errorf("%d writes made version %d", sent, version)
	}
	return err
}

// A stock client gives up two thirds of the timeout after it last heard anything.
func TestCutOffMemberGoesQuietBeforeItsSessionsExpire(t *testing.T) {
	t.Parallel()
	const timeout = 6 * time.Second
	for name, cut := range map[string]func(*network, *launch.Server){"isolated": (*network).Isolate, "deaf": (*network).Deafen, "mute": (*network).Mute} {
		for _, role := range []string{"leader", "follower"} {
			t.Run(name+" "+role, func(t *testing.T) {
				t.Parallel()
				e := Start(t, 3)
				victim, others := e.Roles()
				if role == "follower" {
					victim = others[1]
				}
				holder, witness := e.dial(victim, timeout), e.dial(others[0], longSession)
				e.call(holder, rawzk.Create("/lock", nil, znode.Ephemeral))
				lastAnswered := make(chan time.Time, 1)
				go func() { lastAnswered <- pingUntilSilent(holder) }()
				e.call(witness, rawzk.Path(wire.OpSync, "/"))
				e.call(witness, rawzk.Read(wire.OpExists, "/lock", true))

				cut(e.network, victim)

				event, err := witness.NextEvent()
				expired := time.Now()
				require.NoError(t, err)
				require.Equal(t, watch.Deleted, event.Event().Type)
				holder.Close()
				require.GreaterOrEqual(t, expired.Sub(<-lastAnswered), timeout*2/3)
			})
		}
	}
}

// pingUntilSilent returns when it sent the last ping that was answered.
func pingUntilSilent(conn *rawzk.Conn) (last time.Time) {
	for last = time.Now(); ; time.Sleep(10 * time.Millisecond) {
		sent := time.Now()
		if _, err := conn.Call(rawzk.Request{Op: wire.OpPing}); err != nil {
			return last
		}
		last = sent
	}
}

func TestWipedMembersRejoinOneAfterAnother(t *testing.T) {
	t.Parallel()
	e := Start(t, 3)
	conn := e.dial(e.Servers[0], longSession)
	e.call(conn, rawzk.Create("/kept", []byte("data"), znode.Persistent))
	e.call(conn, rawzk.Create("/kept/mine", nil, znode.Ephemeral))
	before := e.Tree(e.Servers[0])

	for _, s := range e.Servers {
		require.NoError(t, s.Wipe())
		require.NoError(t, s.Restart(harness.Context(t)))
	}

	require.Equal(t, before, e.Tree(e.Servers[0]), "no original disk is left, so each copy came from a peer")
	e.RequireEqualTrees()
	require.NoError(t, e.Servers[0].Kill())
	e.call(e.dial(e.Servers[2], longSession), rawzk.SetData("/kept", nil, 0)) // the last to rejoin votes
	resumed, err := conn.Resume(e.Servers[1].Addr)
	require.NoError(t, err)
	resumed.Close()
}
