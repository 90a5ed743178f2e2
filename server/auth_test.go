package server

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

var creatorOnly = znode.ACL{Perms: znode.PermAll, Scheme: znode.SchemeAuth}

func TestANodeThatCannotBeReadLeaksNothing(t *testing.T) {
	s := serve(t, Config{SuperDigest: znode.DigestID("super:pw")})
	owner, stranger := connect(t, s.Addr()), connect(t, s.Addr())
	stranger.must(rawzk.PathInt(wire.OpAddWatch, "/", 1))
	owner.must(rawzk.Auth("digest", "ann:pw"), rawzk.Create("/secret", []byte("x"), znode.Persistent, creatorOnly), set("/secret", "y"), create("/open"))

	stranger.expectEvent(watch.Created, "/open")
	for _, r := range []rawzk.Request{
		get("/secret"), existsW("/secret"), list("/secret"), set("/secret", ""), create("/secret/x"),
		rawzk.Path(wire.OpGetACL, "/secret"), rawzk.Path(wire.OpGetAllChildrenNumber, "/secret"),
	} {
		stranger.refused(znode.ErrNoAuth, r)
	}
	d := stranger.must(rawzk.Multi(wire.OpMultiRead, get("/secret")))
	op, _ := d.MultiHeader()
	require.Equal(t, wire.OpError, op)
	require.EqualValues(t, znode.ErrNoAuth, d.Int())

	stranger.must(rawzk.Auth("digest", "ann:wrong"))
	stranger.refused(znode.ErrNoAuth, get("/secret"))
	stranger.must(rawzk.Auth("digest", "super:pw"), get("/secret"))
	owner.resume(s.Addr()).refused(znode.ErrNoAuth, get("/secret"))
}

func TestARequestIsJudgedByTheIdentitiesSentBeforeIt(t *testing.T) {
	p := connect(t, serve(t, Config{}).Addr())
	ann := znode.ACL{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID("ann:pw")}
	require.NoError(t, p.Send(rawzk.Create("/a", nil, znode.Persistent, ann), get("/a"), set("/a", ""), rawzk.Auth("digest", "ann:pw"), set("/a", ""), get("/a")))
	for _, want := range []znode.Error{znode.OK, znode.ErrNoAuth, znode.ErrNoAuth, znode.OK, znode.OK, znode.OK} {
		require.Equal(t, want, p.next().Code)
	}
}

func TestPasswordHashesAreShownOnlyToAdmins(t *testing.T) {
	s := serve(t, Config{})
	owner := connect(t, s.Addr())
	local := znode.ACL{Perms: znode.PermRead, Scheme: znode.SchemeIP, ID: "127.0.0.0/8"}
	owner.must(rawzk.Auth("digest", "ann:pw"), rawzk.Create("/a", nil, znode.Persistent, creatorOnly, local))
	require.Equal(t, znode.DigestID("ann:pw"), owner.must(rawzk.Path(wire.OpGetACL, "/a")).ACL()[0].ID)
	require.Equal(t, "ann:x", connect(t, s.Addr()).must(rawzk.Path(wire.OpGetACL, "/a")).ACL()[0].ID)
}

func TestAFailedAuthenticationCostsTheConnectionButNotTheSession(t *testing.T) {
	s := serve(t, Config{})
	p := connect(t, s.Addr())
	p.refused(znode.ErrAuthFailed, rawzk.Auth("world", "anyone"))
	expectClosed(t, p)

	p = p.resume(s.Addr())
	for i := range maxIdentities - 1 {
		p.must(rawzk.Auth("digest", fmt.Sprint(i, ":pw")))
	}
	p.refused(znode.ErrAuthFailed, rawzk.Auth("digest", "one:more"))
}

func TestRequiredAuthenticationComesBeforeAnyRequest(t *testing.T) {
	s := serve(t, Config{RequireAuth: []string{"digest"}})
	p := connect(t, s.Addr())
	p.must(rawzk.Auth("ip", ""))
	p.refused(znode.ErrAuthRequired, get("/"))
	expectClosed(t, p)
	connect(t, s.Addr()).must(rawzk.Auth("digest", "ann:pw"), get("/"))
}

func TestWhoAmITellsTheSuperUserSo(t *testing.T) {
	p := connect(t, serve(t, Config{SuperDigest: znode.DigestID("root:pw")}).Addr())
	d := p.must(rawzk.Auth("digest", "root:pw"), rawzk.Request{Op: wire.OpWhoAmI})

	var identities []string
	for range d.Int() {
		identities = append(identities, d.Text()+":"+d.Text())
	}
	require.ElementsMatch(t, []string{"ip:127.0.0.1", "digest:root", "super:"}, identities)
}

func TestAVerdictOnALongACLEndsWithTheACLOrTheIdentities(t *testing.T) {
	p := connect(t, serve(t, Config{}).Addr())
	long := func(user string) []znode.ACL {
		acl := []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID(user + ":pw")}}
		for i := range 20 {
			acl = append(acl, znode.ACL{Perms: znode.PermAll, Scheme: znode.SchemeIP, ID: fmt.Sprint("10.0.0.", i)})
		}
		return acl
	}
	p.must(rawzk.Create("/a", nil, znode.Persistent, long("ann")...))
	p.refused(znode.ErrNoAuth, get("/a"))
	p.must(rawzk.Auth("digest", "ann:pw"), get("/a"), set("/a", ""))
	p.must(rawzk.Write(wire.Write{Op: wire.OpSetACL, Path: "/a", Version: -1, ACL: wire.AppendACL(nil, long("bob"))}))
	p.refused(znode.ErrNoAuth, get("/a"))
	p.refused(znode.ErrNoAuth, set("/a", ""))
}
