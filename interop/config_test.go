package interop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

// The suite of the command line covers the rest of package config on ZooKeeper.
func TestAProgramsSettingsChangeWholeAndSurviveABadVersion(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		servers, ctx := harness.Start(t, launch.Options{Program: program}).ConnectString(), harness.Context(t)
		connect := func() *client.Client {
			c, err := client.Connect(ctx, client.Config{Servers: servers})
			require.NoError(t, err)
			t.Cleanup(func() { _ = c.Close(ctx) })
			return c
		}
		editor := connect()
		store := config.NewStore(editor, config.Options{})
		_, err := editor.Create(ctx, "/config/cart/high", []byte("0"), client.CreateOptions{Parents: client.PersistentParents})
		require.NoError(t, err)

		type bounds struct{ Low, High int }
		const last = 2 * config.HistoryLength
		seen := make(chan string, 2*last)
		live, err := config.Watch(ctx, connect(), config.Source{App: "cart"}, func(b bounds, err error) { seen <- fmt.Sprint(b.High-b.Low, b.Low, err) })
		require.NoError(t, err)
		defer live.Close()
		for n := range last + 1 {
			_, err = store.Set(ctx, "application.yml", fmt.Append(nil, "unused: ", n), config.Any)
			require.NoError(t, err)
		}
		for n := range last + 1 {
			_, err = editor.Multi(ctx, client.SetOp("/config/application.yml", fmt.Append(nil, "low: ", n), znode.AnyVersion),
				client.SetOp("/config/cart/high", fmt.Append(nil, n), znode.AnyVersion))
			require.NoError(t, err)
		}
		for call := ""; call != fmt.Sprint(0, last, nil); {
			call = <-seen
			require.Regexp(t, `^0 \d+ <nil>$`, call)
		}
		versions, err := store.History(ctx, "application.yml")
		require.NoError(t, err)
		require.Len(t, versions, config.HistoryLength+1)

		broken, err := editor.Set(ctx, "/config/application.yml", []byte("low: ["), znode.AnyVersion)
		require.NoError(t, err)
		require.Contains(t, <-seen, fmt.Sprint(0, last)+" /config/application.yml: line")
		_, err = store.Rollback(ctx, "application.yml", last-1, config.Revision(broken.Mzxid))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(last, 0, nil), <-seen)
	})
}
