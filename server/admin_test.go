package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/textfile"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

const superLogin, membersSecret = "super:test", "what-the-members-share"

// memberLines returns the lines of servers 1 to n, on free ports.
func memberLines(t *testing.T, n int) (lines []string) {
	ports, err := launch.ReservePorts(n)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	for i := range n {
		lines = append(lines, fmt.Sprintf("server.%d=127.0.0.1:%d:1:participant;127.0.0.1:%d", i+1, ports.First+i, i+2))
	}
	return lines
}

// serveMember has a long election timeout, so that a busy machine moves no leader.
func serveMember(t *testing.T, id uint32, lines []string, cfg Config) *Server {
	cfg.ID, cfg.Members, cfg.ElectionTimeout = id, lines, 2*time.Second
	cfg.PeerSecret, cfg.SuperDigest = []byte(membersSecret), znode.DigestID(superLogin)
	return serve(t, cfg)
}

func serveMembers(t *testing.T, lines []string, cfg Config) (servers []*Server) {
	for i := range lines {
		servers = append(servers, serveMember(t, uint32(i+1), lines, cfg))
	}
	awaitVoters(t, servers...)
	return servers
}

// awaitVoters waits until each of the servers serves, and sees all of them vote.
func awaitVoters(t *testing.T, servers ...*Server) {
	t.Helper()
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(servers, func(s *Server) bool {
			voters := slices.DeleteFunc(s.describeMembers(), func(m admin.Member) bool {
				return !m.Reachable || m.Role != admin.RoleLeader && m.Role != admin.RoleFollower
			})
			return len(voters) != len(servers) || !s.hasQuorum()
		})
	}, time.Minute, 5*time.Millisecond)
}

func tokenOf(t *testing.T, s *Server) string {
	token, err := textfile.ReadSecret(filepath.Join(s.cfg.DataDir, admin.TokenFile))
	require.NoError(t, err)
	return token
}

// ask makes a request with the server's token. It tries again while that is
// safe: a busy machine can cost a member its quorum for a moment.
func ask(t *testing.T, s *Server, request admin.Request) (members []admin.Member, err error) {
	request.Token = tokenOf(t, s)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(tick) {
		members, err = admin.Client{Addr: s.Addr()}.Call(t.Context(), request)
		if !errors.Is(err, admin.ErrUnreachable) || time.Now().After(deadline) {
			return members, err
		}
	}
}

func mustAsk(t *testing.T, s *Server, request admin.Request) []admin.Member {
	t.Helper()
	members, err := ask(t, s, request)
	require.NoError(t, err)
	return members
}

func TestTheAdminTokenIsPrivateAndLasts(t *testing.T) {
	t.Parallel()
	first, other := serve(t, Config{}), serve(t, Config{})
	token, path := tokenOf(t, first), filepath.Join(first.cfg.DataDir, admin.TokenFile)
	require.NotEqual(t, token, tokenOf(t, other))
	require.NoError(t, first.Close())

	second := serve(t, Config{DataDir: first.cfg.DataDir})
	require.Equal(t, token, tokenOf(t, second))
	require.NoError(t, second.Close())

	require.NoError(t, errors.Join(os.Truncate(path, 0), os.Chmod(path, 0o644)))
	require.NotEqual(t, token, tokenOf(t, serve(t, Config{DataDir: first.cfg.DataDir})))
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.True(t, info.Mode().Perm() == 0o600 || runtime.GOOS == "windows", info.Mode())
}

func TestMembershipNeverChangesAnonymously(t *testing.T) {
	t.Parallel()
	lines := memberLines(t, 1)
	s := serveMember(t, 1, nil, Config{SkipACL: true})
	call := func(auth, token string, op admin.Op) error {
		_, err := admin.Client{Addr: s.Addr(), Auth: auth, ConnectTimeout: time.Minute}.Call(t.Context(), admin.Request{Op: op, Token: token, Lines: lines, Slots: []member.Slot{1}})
		return err
	}
	token := tokenOf(t, s)
	for _, op := range []admin.Op{admin.Add, admin.Remove, admin.Transfer, "unheard of"} {
		require.ErrorIs(t, call("", "", op), znode.ErrNoAuth)
		require.ErrorIs(t, call("super:guess", "", op), znode.ErrNoAuth)
		require.ErrorIs(t, call("", token[1:], op), znode.ErrNoAuth)
	}
	require.NoError(t, call("", "", admin.List))

	path := filepath.Join(s.cfg.DataDir, admin.TokenFile)
	require.NoError(t, os.WriteFile(path, []byte("short\n"), 0o600))
	require.ErrorIs(t, call("", "short", admin.Add), znode.ErrNoAuth)
	require.NoError(t, os.WriteFile(path, []byte("chosen-by-the-operator\r\n"), 0o600))
	require.ErrorIs(t, call("", token, admin.Add), znode.ErrNoAuth)
	require.Empty(t, s.replica.Status().Membership.Members)

	require.NoError(t, call("", "chosen-by-the-operator", admin.Add))
	require.NoError(t, call(superLogin, "", admin.Transfer))
}

func TestWhereAuthenticationIsRequiredTheTokenOpensOnlyAdminRequests(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{RequireAuth: []string{znode.SchemeSASL}, SASLUsers: map[string]string{"a": "b"}})
	listWith := func(token string) rawzk.Request {
		return rawzk.Request{Op: wire.OpAdmin, Body: wire.AppendBytes(nil, admin.Request{Op: admin.List, Token: token}.Encode())}
	}
	stranger := connect(t, s.Addr())
	require.NotContains(t, stranger.must(listWith("")).Text(), s.Addr())
	expectClosed(t, stranger)

	operator := connect(t, s.Addr())
	require.Contains(t, operator.must(listWith(tokenOf(t, s))).Text(), s.Addr())
	operator.refused(znode.ErrAuthRequired, get("/"))
}

func TestOneServerGrowsIntoThreeUnderAWriter(t *testing.T) {
	t.Parallel()
	lines := memberLines(t, 3)
	first := serve(t, Config{ElectionTimeout: 2 * time.Second})
	require.NoError(t, os.WriteFile(filepath.Join(first.cfg.DataDir, "peer-secret"), []byte(membersSecret+"\n"), 0o600))
	writer := connect(t, first.Addr())
	writer.must(ephemeral("/n"))

	var writing sync.WaitGroup
	var written int32
	ctx, stop := context.WithCancel(t.Context())
	defer writing.Wait()
	defer stop()
	writing.Go(func() {
		for ; ctx.Err() == nil; written++ {
			if _, err := writer.Call(rawzk.SetData("/n", nil, written)); !assert.NoError(t, err) {
				return
			}
		}
	})

	members := mustAsk(t, first, admin.Request{Op: admin.Add, Lines: lines})
	require.Equal(t, []string{admin.RoleLeader, admin.RoleJoining, admin.RoleJoining}, []string{members[0].Role, members[1].Role, members[2].Role})
	require.False(t, members[1].Reachable)
	second, third := serveMember(t, 2, lines, Config{}), serveMember(t, 3, lines, Config{})
	awaitVoters(t, first, second, third)
	stop()
	writing.Wait()

	require.NoError(t, first.Close())
	awaitVoters(t, second, third)
	body := writer.resume(third.Addr()).must(get("/n"))
	body.Bytes()
	require.Equal(t, written, body.Stat().Version)
}

func TestLeadershipMovesAndARemovedMemberStops(t *testing.T) {
	t.Parallel()
	servers := serveMembers(t, memberLines(t, 3), Config{})
	for _, to := range []member.Slot{2, 3} {
		members := mustAsk(t, servers[0], admin.Request{Op: admin.Transfer, Slots: []member.Slot{to}})
		require.Equal(t, admin.RoleLeader, members[to-1].Role)
	}

	// It is asked of the leader, about itself.
	require.Len(t, mustAsk(t, servers[2], admin.Request{Op: admin.Remove, Slots: []member.Slot{3}}), 2)
	select {
	case <-servers[2].Done():
	case <-time.After(time.Minute):
	}
	require.ErrorIs(t, servers[2].Err(), replica.ErrRemoved)
	awaitVoters(t, servers[:2]...)
	connect(t, servers[0].Addr()).must(create("/after"))
}

func TestARefusedAdminRequestSaysWhyAndChangesNothing(t *testing.T) {
	t.Parallel()
	lines := memberLines(t, 3)
	s := serveMember(t, 1, nil, Config{})
	refused := func(code znode.Error, reason string, request admin.Request) {
		t.Helper()
		before := s.replica.Status().Membership
		_, err := ask(t, s, request)
		require.ErrorIs(t, err, code)
		require.ErrorContains(t, err, reason)
		require.Equal(t, before, s.replica.Status().Membership)
	}
	add := func(lines ...string) admin.Request { return admin.Request{Op: admin.Add, Lines: lines} }
	on := func(op admin.Op, slots ...member.Slot) admin.Request { return admin.Request{Op: op, Slots: slots} }

	refused(znode.ErrBadArguments, "standalone", on(admin.Remove, 1))
	refused(znode.ErrBadArguments, "must include this standalone server", add(lines[1]))
	refused(znode.ErrBadArguments, "listen", add("1="+s.Addr()))

	mustAsk(t, s, add(lines[:2]...))
	mustAsk(t, s, add(lines[1])) // the same again is no conflict
	refused(znode.ErrNodeExists, "--replace", add(lines[0][:len(lines[0])-1]+"9"))
	refused(znode.ErrBadArguments, "given twice", add(lines[2], lines[2]))
	refused(znode.ErrBadArguments, "address", add("3"+lines[1][len("server.2"):]))
	refused(znode.ErrBadArguments, "there is no =", add("zk4"))
	refused(znode.ErrNoNode, "no server.7", on(admin.Remove, 2, 7))
	refused(znode.ErrBadArguments, "at least one", on(admin.Remove, 1, 2))
	refused(znode.ErrNewConfigNoQuorum, "start the others first", on(admin.Remove, 1))
	refused(znode.ErrBadArguments, "not a voting member", on(admin.Transfer, 2))
	refused(znode.ErrBadArguments, "cannot take 0", on(admin.Transfer))
	refused(znode.ErrBadArguments, "does not know", on("unheard of"))

	members := mustAsk(t, s, admin.Request{Op: admin.Add, Lines: []string{"2" + lines[2][len("server.3"):]}, Replace: true})
	require.Contains(t, lines[2], members[1].PeerAddr)
}

func TestConcurrentChangesAreAllKept(t *testing.T) {
	t.Parallel()
	lines := memberLines(t, 9)
	servers := serveMembers(t, lines[:3], Config{})
	var adding sync.WaitGroup
	for i, line := range lines[3:] {
		adding.Go(func() {
			_, err := ask(t, servers[i%3], admin.Request{Op: admin.Add, Lines: []string{line}})
			assert.NoError(t, err)
		})
	}
	adding.Wait()
	require.Len(t, mustAsk(t, servers[0], admin.Request{Op: admin.List}), len(lines))
}
