package client_test

import (
	"context"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/conformance"
	"github.com/roost/roost/znode"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformsOnRoost(t *testing.T) {
	t.Parallel()
	conformance.OnRoost(t, conformance.Client)
}

func TestWatchFindsAChangeThatAnACLHid(t *testing.T) {
	client.SetRecheckPause(t, 50*time.Millisecond)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	address := conformance.Roost(t).Addr()
	connect := func(credentials ...client.Credential) *client.Client {
		c, err := client.Connect(ctx, client.Config{Servers: address, SessionTimeout: 40 * time.Second, Credentials: credentials})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, c.Close(context.Background())) })
		return c
	}
	reader, owner := connect(), connect(client.Digest("app", "secret"))
	_, err := owner.Create(ctx, "/t/a", []byte("old"), client.CreateOptions{Parents: client.PersistentParents})
	require.NoError(t, err)
	next, stop := iter.Pull2(reader.WatchChildData(ctx, "/t"))
	defer stop()
	shown := func() string {
		update, err, _ := next()
		require.NoError(t, err)
		require.Len(t, update.Changes, 1)
		return string(update.Changes[0].Data)
	}
	require.Equal(t, "old", shown())

	_, err = owner.SetACL(ctx, "/t/a", []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeAuth}}, znode.AnyVersion)
	require.NoError(t, err)
	_, err = owner.Set(ctx, "/t/a", []byte("new"), znode.AnyVersion)
	require.NoError(t, err)
	_, err = owner.SetACL(ctx, "/t/a", znode.OpenACL(), znode.AnyVersion)
	require.NoError(t, err)
	require.Equal(t, "new", shown())

	_, err = owner.Set(ctx, "/t/a", []byte("newer"), znode.AnyVersion)
	require.NoError(t, err)
	require.Equal(t, "newer", shown())
}

func TestClientRecoversFromAWipedServer(t *testing.T) {
	t.Parallel()
	conformance.Wipe(t, conformance.Roost(t).Dial, conformance.Roost(t).Dial)
}
