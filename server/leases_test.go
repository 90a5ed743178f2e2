package server_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

var leased = client.CreateOptions{Mode: znode.Ephemeral, Parents: client.ContainerParents}

func grant(t testing.TB, h host.Host, terms host.Terms, path string) host.LeaseID {
	t.Helper()
	id, results, err := h.Grant(t.Context(), anyone, terms, client.CreateOp(path, nil, leased))
	require.NoError(t, err)
	require.EqualValues(t, id, results[0].Stat.EphemeralOwner)
	return id
}

// keepRenewing renews until stop is called, which returns when the last
// acknowledged renewal was sent.
func keepRenewing(t *testing.T, h host.Host, id host.LeaseID) (stop func() time.Time) {
	ctx, cancel := context.WithCancel(t.Context())
	var last time.Time
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			sent, err := time.Now(), h.Renew(ctx, id)
			if assert.NotErrorIs(t, err, host.ErrNoLease); err == nil {
				last = sent
			}
		}
	})
	t.Cleanup(running.Wait)
	return func() time.Time { cancel(); running.Wait(); return last }
}

func TestALeaseLastsWhileAnyMemberRenewsItAndNoLonger(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	e, ctx := hosttest.StartEnsemble(t, server.Config{}), t.Context()
	leader, followers := e.Roles()
	h := followers[0].Host()
	id := grant(t, leader.Host(), host.Terms{Class: host.Consul, TTL: ttl}, "/s/kept")
	require.NoError(t, h.Renew(ctx, id))
	require.NoError(t, h.Sync(ctx))
	zxid, before := h.Zxid(), time.Now()
	require.NoError(t, h.Renew(ctx, id))
	lease, _ := leader.Host().Lease(id)
	require.Equal(t, host.Terms{Class: host.Consul, TTL: ttl, Interval: time.Second}, lease.Terms)
	require.WithinRange(t, lease.Renewed, before, time.Now())
	require.NoError(t, h.Sync(ctx))
	require.Equal(t, zxid, h.Zxid(), "a renewal writes nothing")

	stop := keepRenewing(t, h, id)
	grant(t, h, host.Terms{Class: host.Consul, TTL: ttl}, "/s/dropped")
	leader.Stop()
	eventually(t, func() bool { return !exists(h, "/s/dropped") })
	require.True(t, exists(h, "/s/kept"))

	last := stop()
	eventually(t, func() bool { return !exists(h, "/s/kept") })
	require.GreaterOrEqual(t, time.Since(last), ttl)
	require.ErrorIs(t, h.Renew(ctx, id), host.ErrNoLease)
	leader, _ = e.Roles()
	eventually(t, func() bool { return leader.Host().LeaseStats(host.Consul) == host.LeaseStats{Expired: 2} })
}

func TestARestartGivesALeaseItsFullTimeAgain(t *testing.T) {
	t.Parallel()
	s := hosttest.Start(t, server.Config{})
	terms := host.Terms{Class: host.Eureka, TTL: 2 * time.Second, Interval: 700 * time.Millisecond}
	id := grant(t, s.Host(), terms, "/kept")
	s.Stop()
	time.Sleep(terms.TTL)
	restarted := time.Now()
	s.Restart()
	lease, live := s.Host().Lease(id)
	require.True(t, live)
	require.Equal(t, terms, lease.Terms)
	eventually(t, func() bool { return !exists(s.Host(), "/kept") })
	require.GreaterOrEqual(t, time.Since(restarted), terms.TTL)
}

func TestALeaseEndsWhenRevokedOrRefused(t *testing.T) {
	t.Parallel()
	s, ctx := hosttest.Start(t, server.Config{}), t.Context()
	h, terms := s.Host(), host.Terms{Class: host.Nacos, TTL: host.MaxTTL, Interval: host.MaxTTL}
	id := grant(t, h, terms, "/one")
	lease, _ := h.Lease(id)
	require.Equal(t, terms, lease.Terms)
	_, err := h.LeaseTree(anyone, id).Create(ctx, "/two", nil, leased)
	require.NoError(t, err)

	_, _, err = h.Grant(ctx, anyone, terms, client.CreateOp("/one", nil, leased))
	require.ErrorIs(t, err, znode.ErrNodeExists)
	for _, bad := range []host.Terms{{Class: host.Nacos}, {TTL: time.Minute}, {Class: host.Nacos, TTL: host.MaxTTL + 1}} {
		_, _, err = h.Grant(ctx, anyone, bad)
		require.ErrorIs(t, err, client.ErrInvalidArgument)
	}
	require.Equal(t, 1, h.LeaseStats(host.Nacos).Live)

	require.NoError(t, h.Revoke(ctx, id))
	require.False(t, exists(h, "/one") || exists(h, "/two"))
	require.ErrorIs(t, h.Renew(ctx, id), host.ErrNoLease)
	_, err = h.LeaseTree(anyone, id).Create(ctx, "/three", nil, leased)
	require.ErrorIs(t, err, host.ErrNoLease)
	require.NoError(t, h.Revoke(ctx, id))
	require.Zero(t, h.LeaseStats(host.Nacos))
}

func TestAClientsSessionIsNoLease(t *testing.T) {
	t.Parallel()
	s, ctx := hosttest.Start(t, server.Config{}), t.Context()
	made, err := s.Client().CreateStat(ctx, "/theirs", nil, leased)
	require.NoError(t, err)
	h, id := s.Host(), host.LeaseID(made.Stat.EphemeralOwner)
	require.ErrorIs(t, h.Renew(ctx, id), host.ErrNoLease)
	_, err = h.LeaseTree(anyone, id).Create(ctx, "/forged", nil, leased)
	require.ErrorIs(t, err, host.ErrNoLease)
	require.NoError(t, h.Revoke(ctx, id))
	require.True(t, exists(h, "/theirs"))
}

func TestSelfPreservationHoldsEvictionsUntilRenewalsReturn(t *testing.T) {
	t.Parallel()
	e := hosttest.StartEnsemble(t, server.Config{SelfPreservation: true})
	_, followers := e.Roles()
	h := followers[0].Host()
	var ids []host.LeaseID
	for i := range 10 {
		ids = append(ids, grant(t, h, host.Terms{Class: host.Eureka, TTL: 3 * time.Second}, fmt.Sprint("/s/", i)))
	}
	emptied := grant(t, h, host.Terms{Class: host.Eureka, TTL: 3 * time.Second}, "/s/deleted")
	require.NoError(t, h.Tree(anyone).Delete(t.Context(), "/s/deleted", znode.AnyVersion))
	grant(t, h, host.Terms{Class: host.Consul, TTL: 3 * time.Second}, "/s/other")

	eventually(t, func() bool { _, live := h.Lease(emptied); return !live && !exists(h, "/s/other") })
	eventually(t, func() bool { return h.LeaseStats(host.Eureka) == host.LeaseStats{Live: 10, Preserving: true} })

	for _, id := range ids[1:] {
		keepRenewing(t, h, id)
	}
	eventually(t, func() bool { return h.LeaseStats(host.Eureka) == host.LeaseStats{Live: 9} })
	require.False(t, exists(h, "/s/0"))
}

func TestLeadersWorkMovesWithTheLeadership(t *testing.T) {
	t.Parallel()
	e := hosttest.StartEnsemble(t, server.Config{})
	var working atomic.Int64 // a bit for each member
	var workers sync.WaitGroup
	for _, s := range e {
		workers.Go(func() {
			host.WhileLeading(s.Host().Context(), s.Host(), func(term context.Context) {
				working.Add(1 << s.Config.ID)
				<-term.Done()
				working.Add(-1 << s.Config.ID)
			})
		})
	}
	for range 2 {
		leader, _ := e.Roles()
		eventually(t, func() bool { return working.Load() == 1<<leader.Config.ID })
		leader.Stop()
	}
	eventually(t, func() bool { return working.Load() == 0 })
	for _, s := range e {
		s.Stop()
	}
	workers.Wait()
}
