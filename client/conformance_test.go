package client_test

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/conformance"
	"github.com/roost/roost/internal/testproxy"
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

// The race detector and the check for leaks in TestMain judge the library's start and stop.
func TestLinksStartAndStopUnderCalls(t *testing.T) {
	t.Parallel()
	proxy := testproxy.Start(t, conformance.Roost(t).Dial)
	for round := range 40 {
		c, err := client.Connect(t.Context(), client.Config{Servers: proxy.Addr(), SessionTimeout: 40 * time.Second})
		require.NoError(t, err)
		answered := make(chan struct{})
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				for {
					_, _, err := c.ExistsW(t.Context(), fmt.Sprint("/", i), client.NewWatcher())
					if err != nil {
						assert.ErrorIs(t, err, client.ErrClosed)
						return
					}
					select {
					case answered <- struct{}{}:
					default:
					}
				}
			})
		}
		for range round % 3 {
			<-answered
			proxy.Cut()
		}
		require.NoError(t, c.Close(t.Context()))
		callers.Wait()
	}
}

func TestClientRecoversFromAWipedServer(t *testing.T) {
	t.Parallel()
	conformance.Wipe(t, conformance.Roost(t).Dial, conformance.Roost(t).Dial)
}
