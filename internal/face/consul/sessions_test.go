package consul

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/consul/kv"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

// lapse ends a session's lease behind the face's back, as its expiry does.
func (a agent) lapse(session string) {
	a.t.Helper()
	_, stat, err := a.tree.Get(a.t.Context(), "/consul/state/sessions/"+session)
	require.NoError(a.t, err)
	lease, _ := a.site.Host.Lease(host.LeaseID(stat.EphemeralOwner))
	require.Equal(a.t, 2*time.Hour, lease.TTL)
	require.NoError(a.t, a.site.Host.Revoke(a.t.Context(), host.LeaseID(stat.EphemeralOwner)))
}

func TestALockHasOneHolder(t *testing.T) {
	t.Parallel()
	a := start(t)
	first, second := a.session(""), a.session(`{"TTL":"1h"}`)
	require.Equal(t, "true", a.ok("PUT kv/lock?acquire="+first, "1"))
	require.Equal(t, "true", a.ok("PUT kv/lock?acquire="+first, "1"))
	require.Equal(t, "false", a.ok("PUT kv/lock?acquire="+second, "2"))
	require.Equal(t, "false", a.ok("PUT kv/lock?release="+second, "2"))
	a.ok("PUT kv/lock", "anyone may write it")
	require.Equal(t, first, a.pair("lock").Session)

	released := a.blocked("kv/lock?consistent")
	require.Equal(t, "true", a.ok("PUT kv/lock?release="+first, ""))
	require.NotContains(t, released().body, "Session")
	require.Equal(t, "true", a.ok("PUT kv/lock?acquire="+second, "2"))
	a.ok("PUT session/destroy/"+first, "")
	p := a.pair("lock")
	require.Equal(t, second, p.Session)
	require.EqualValues(t, 2, p.LockIndex)
	a.refuses(http.StatusInternalServerError, "invalid session", "PUT kv/other?acquire="+first, "")
}

func TestTheLeaderFreesTheLocksOfALapsedSession(t *testing.T) {
	t.Parallel()
	leader, followers := hosttest.StartEnsemble(t, server.Config{}).Roles()
	mount(t, leader) // no request reaches it
	a := mount(t, followers[0])
	kept, removed, next := a.session(`{"TTL":"1h","LockDelay":"60s"}`), a.session(`{"TTL":"1h","Behavior":"delete","LockDelay":"1ms"}`), a.session("")
	a.ok("PUT kv/kept?flags=5&acquire="+kept, "value")
	a.ok("PUT kv/dir/removed?acquire="+removed, "value")

	released, deleted, ended := a.blocked("kv/kept?stale"), a.blocked("kv/dir/?recurse"), a.blocked("session/info/"+kept+"?stale")
	a.lapse(kept)
	a.lapse(removed)
	require.Contains(t, released().body, `"Flags":5,"Value":"dmFsdWU=","CreateIndex"`)
	require.Equal(t, http.StatusNotFound, deleted().status)
	require.Equal(t, "[]", ended().body)
	a.refuses(http.StatusNotFound, "not found", "PUT session/renew/"+kept, "")

	require.Equal(t, "false", a.ok("PUT kv/kept?acquire="+next, ""), "it is in its lock-delay")
	require.Eventually(t, func() bool { return a.do("PUT kv/dir/removed?acquire="+next, "").body == "true" }, patience, time.Millisecond)
	require.Eventually(t, func() bool { return len(a.children("/consul/state/holds")) == 1 }, patience, time.Millisecond)
}

func TestALockIsFreedThoughItsSessionEndedUnwatched(t *testing.T) {
	t.Parallel()
	s := hosttest.Start(t, server.Config{})
	a := mount(t, s)
	holder, next := a.session(`{"TTL":"1h","LockDelay":1}`), a.session("")
	a.ok("PUT kv/lock?acquire="+holder, "")
	s.Restart()
	a.site.Host, a.tree = s.Host(), s.Host().Tree(host.System())
	require.Eventually(t, func() bool { return !s.Host().Stale() }, patience, time.Millisecond)
	a.lapse(holder)
	a = mount(t, s)
	require.Eventually(t, func() bool { return a.do("PUT kv/lock?acquire="+next, "").body == "true" }, patience, 10*time.Millisecond)
}

func TestASessionIsItsUsersOwn(t *testing.T) {
	t.Parallel()
	a := start(t)
	id := a.as(alice).session(`{"TTL":"1h","Behavior":"delete"}`)
	a.as(alice).ok("PUT kv/lock?acquire="+id, "")
	for _, request := range []string{"PUT session/renew/", "PUT session/destroy/", "GET session/info/", "PUT kv/lock?release=", "PUT kv/x?acquire="} {
		a.as(bob).refuses(http.StatusForbidden, "another user's", request+id, "")
	}
	require.Empty(t, decode[[]kv.Session](a, "GET session/list", ""))
	require.Len(t, decode[[]kv.Session](a.as(alice), "GET session/list", ""), 1)

	a.create("/config/fixed", "", grant(znode.PermAll&^znode.PermDelete, alice))
	a.as(alice).refuses(http.StatusForbidden, "would delete", "PUT kv/config/fixed/x?acquire="+id, "")
}

func TestWithoutAQuorumDiscoveryAnswersAndALockHolderIsTold(t *testing.T) {
	t.Parallel()
	leader, followers := hosttest.StartEnsemble(t, server.Config{}).Roles()
	a := mount(t, followers[0])
	a.register(`{"Name":"cart","Port":80}`)
	a.ok("PUT kv/lock?acquire="+a.session(""), "value")
	require.Equal(t, `"`+leader.Host().Self().PeerAddr+`"`, a.ok("GET status/leader", ""))
	watching := a.blocked("kv/lock?consistent")
	leader.Stop()
	followers[1].Stop()

	require.Contains(t, watching().body, "No cluster leader")
	stale := a.do("GET health/service/cart?passing", "")
	require.Contains(t, stale.body, `"ID":"cart"`)
	require.Equal(t, "false", stale.header.Get("X-Consul-KnownLeader"))
	require.Equal(t, "value", a.ok("GET kv/lock?raw&stale", ""))
	require.Equal(t, `""`, a.ok("GET status/leader", ""))
}

func TestDestroyingASessionFreesManyLocksInFewChanges(t *testing.T) {
	t.Parallel()
	a := start(t)
	const locks = 600
	for behavior, left := range map[string]int{"release": locks, "delete": 0} {
		session := a.session(`{"Behavior":"` + behavior + `"}`)
		require.NoError(t, fanout.Each(locks, func(i int) error {
			key := fmt.Sprint("config/", behavior, "/", i/2, strings.Repeat("/below", i%2))
			if got := a.do("PUT kv/"+key+"?acquire="+session, "v"); got.body != "true" {
				return errors.New(got.body)
			}
			return nil
		}))
		zxid := a.site.Host.Zxid()
		a.ok("PUT session/destroy/"+session, "") // the leader frees them at the same time
		require.Less(t, a.site.Host.Zxid()-zxid, int64(locks/10))
		listed := a.do("GET kv/config/"+behavior+"?recurse", "").body
		require.Equal(t, left, strings.Count(listed, `"Key"`), behavior)
		require.NotContains(t, listed, session)
	}
}
