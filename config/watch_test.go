package config_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func put(t *testing.T, tree client.Tree, path, data string) {
	t.Helper()
	_, err := tree.Create(t.Context(), path, []byte(data), client.CreateOptions{Parents: client.PersistentParents})
	require.NoError(t, err)
}

func TestEachLayerOverridesThoseBeforeIt(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree, source := as(""), config.Source{App: "cart", Profiles: []string{"prod", "eu"}, Shared: []string{"db", "extra.yml"}}
		for _, name := range []string{
			"application.yml", "application/", "application-prod.yml", "application,eu/", "db.yml", "db-prod.yml", "extra.yml",
			"cart.json", "cart.yaml", "cart.yml", "cart.properties", "cart/", "cart-prod.yml", "cart,prod/", "cart-eu.json",
		} {
			switch path := "/config/" + name; {
			case strings.HasSuffix(name, "/"):
				put(t, tree, path+"a/b", name)
			case config.FormatOf(name) == config.Properties:
				set(t, tree, name, "a.b="+name)
			default:
				set(t, tree, name, fmt.Sprintf(`{"a": {"b": %q}}`, name))
			}
			values, err := config.Load(t.Context(), tree, source)
			require.NoError(t, err)
			require.Equal(t, map[string]string{"a.b": name}, maps.Collect(values.All()))
		}
	})
}

func TestSpringsNodesAreRead(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree := as("")
		set(t, tree, "cart", "the top has no key")
		set(t, tree, "cart", "nor has its history")
		for _, node := range [][2]string{{"log", "on"}, {"log/level", "débogage"}, {"db/empty", ""}, {"hosts[0]", "a"}, {"hosts[1]", "${log}"}} {
			put(t, tree, "/config/cart/"+node[0], node[1])
		}
		values, err := config.Load(t.Context(), tree, config.Source{App: "cart"})
		require.NoError(t, err)
		require.Equal(t, map[string]string{"log": "on", "log.level": "débogage", "db.empty": "", "hosts[0]": "a", "hosts[1]": "on"}, maps.Collect(values.All()))
		require.Equal(t, "/config/cart/log/level", values.Origin("log.level"))
	})
}

type bounds struct{ Low, High int }

func (b *bounds) Validate() error {
	if b.Low > b.High {
		return errors.New("low is above high")
	}
	return nil
}

// follow returns what each call of onChange was given, as text.
func follow(t *testing.T, tree client.Tree) (*config.Live[bounds], <-chan string) {
	calls := make(chan string, 1000)
	live, err := config.Watch(t.Context(), tree, config.Source{App: "cart"}, func(b bounds, err error) { calls <- fmt.Sprint(b, err) })
	require.NoError(t, err)
	t.Cleanup(live.Close)
	return live, calls
}

func TestABadVersionIsReportedAndTheLastGoodOneKept(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		tree := as("")
		live, calls := follow(t, as(""))
		set(t, tree, "cart.yml", "high: 5")
		require.Equal(t, "{0 5} <nil>", <-calls)
		for text, want := range map[string]string{"high: [": "/config/cart.yml: line", "high: ${x}": "${x} is not set", "high: five": "not a number", "low: 9": "low is above high"} {
			_, err := tree.Set(t.Context(), "/config/cart.yml", []byte(text), znode.AnyVersion)
			require.NoError(t, err)
			call := <-calls
			require.Contains(t, call, "{0 5} ")
			require.Contains(t, call, want)
			require.ErrorContains(t, live.Err(), want)
			require.Equal(t, bounds{0, 5}, live.Get())
			_, err = config.Watch[bounds](t.Context(), tree, config.Source{App: "cart"}, nil)
			require.ErrorContains(t, err, want)
		}
		set(t, tree, "cart.yml", "high: 5")
		require.Equal(t, "{0 5} <nil>", <-calls)
		set(t, tree, "cart.yml", "high: 5\nunused: 1")
		put(t, tree, "/config/application/low", "2")
		require.Equal(t, "{2 5} <nil>", <-calls)
		require.NoError(t, live.Err())
	})
}

func TestATransactionIsNeverSeenInPart(t *testing.T) {
	eachTree(t, func(t *testing.T, as func(string) client.Tree) {
		const last = 300
		tree := as("")
		set(t, tree, "application.yml", "low: 0")
		put(t, tree, "/config/cart/high", "0")
		_, calls := follow(t, as(""))
		var writing sync.WaitGroup
		defer writing.Wait()
		writing.Go(func() {
			for n := 1; n <= last; n++ {
				_, err := tree.Multi(t.Context(), client.SetOp("/config/application.yml", fmt.Append(nil, "low: ", n), -1), client.SetOp("/config/cart/high", fmt.Append(nil, n), -1))
				assert.NoError(t, err)
			}
		})
		for n := 0; n < last; {
			call := <-calls
			_, err := fmt.Sscanf(call, "{%d", &n)
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(bounds{n, n}, nil), call)
		}
	})
}

func TestSettingsOutlastTheirSessionAndARefusal(t *testing.T) {
	t.Parallel()
	s, ctx := hosttest.Start(t, server.Config{}), t.Context()
	editor, reader := s.Client(client.Digest("amy", "pw")), s.Client()
	set(t, editor, "cart.yml", "high: 1")
	live, calls := follow(t, reader)
	restrict := func(acl ...znode.ACL) {
		_, err := editor.SetACL(ctx, "/config/cart.yml", slices.Concat(acl, []znode.ACL{user("amy", znode.PermAll)}), znode.AnyVersion)
		require.NoError(t, err)
	}
	restrict()
	marker, err := reader.CreateStat(ctx, "/marker", nil, client.CreateOptions{Mode: znode.Ephemeral})
	require.NoError(t, err)
	require.NoError(t, s.ExpireSession(ctx, marker.Stat.EphemeralOwner))
	require.Contains(t, <-calls, "permission denied")
	set(t, editor, "cart.yml", "high: 2")
	require.Equal(t, bounds{0, 1}, live.Get())
	restrict(znode.OpenACL()...)
	require.Equal(t, "{0 2} <nil>", <-calls)
}
