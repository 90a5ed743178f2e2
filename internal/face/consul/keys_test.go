package consul

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/consul/kv"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func escape(key string) string { return strings.ReplaceAll(url.PathEscape(key), ".", "%2E") }

func TestKeysBehaveAsAFlatMap(t *testing.T) {
	t.Parallel()
	a, random := start(t), rand.New(rand.NewPCG(8, 500))
	parts := []string{"config", "config", "a", "ab", "", "..", "%", "🙂"}
	model, last := map[string]kv.Pair{}, map[string]answer{}
	for range 600 {
		key := parts[random.IntN(3)]
		for range random.IntN(4) {
			key += "/" + parts[random.IntN(len(parts))]
		}
		switch random.IntN(8) {
		case 0:
			a.ok("DELETE kv/"+escape(key)+"?recurse", "")
			maps.DeleteFunc(model, func(k string, _ kv.Pair) bool { return strings.HasPrefix(k, key) })
		case 1, 2:
			a.ok("DELETE kv/"+escape(key), "")
			delete(model, key)
		default:
			p := kv.Pair{Key: key, Flags: []uint64{0, 0, 1<<64 - 1}[random.IntN(3)], Value: [][]byte{nil, {'x'}, {0xff}}[random.IntN(3)]}
			a.ok(fmt.Sprintf("PUT kv/%s?flags=%d", escape(key), p.Flags), string(p.Value))
			model[key] = p
		}
		for _, prefix := range []string{"", "a", "a/", "conf", "config/", "config/a", "config/a/", "config//"} {
			request := "GET kv/" + escape(prefix) + "?recurse"
			var want, got []kv.Pair
			for _, k := range slices.Sorted(maps.Keys(model)) {
				if strings.HasPrefix(k, prefix) {
					want = append(want, model[k])
				}
			}
			now := a.do(request, "")
			if now.status != http.StatusNotFound {
				for _, p := range decode[[]kv.Pair](a, request, "") {
					got = append(got, kv.Pair{Key: p.Key, Flags: p.Flags, Value: p.Value})
				}
			}
			require.Equal(t, want, got, request)
			require.GreaterOrEqual(t, now.index, last[prefix].index, "the index of %q fell", prefix)
			require.True(t, now.body == last[prefix].body || now.index > last[prefix].index, "%q changed under one index", prefix)
			last[prefix] = now
		}
	}
	a.ok("DELETE kv/?recurse", "")
	require.Empty(t, a.children("/config"))
	require.Empty(t, a.children("/consul/state/keys"))
	require.ElementsMatch(t, []string{"zookeeper", "config", "consul"}, a.children("/"))
}

func TestConfigKeysAreSharedWithZooKeeperClients(t *testing.T) {
	t.Parallel()
	a := start(t)
	created := a.blocked("kv/config/cart/?recurse")
	a.create("/config/cart/db/url", "one")
	require.Contains(t, created().body, `"Key":"config/cart/db/url"`)
	require.JSONEq(t, `["config/cart/db/url"]`, a.ok("GET kv/config/?keys", ""))

	changed := a.blocked("kv/config/cart/db/url?raw")
	_, err := a.tree.Set(t.Context(), "/config/cart/db/url", []byte("two"), znode.AnyVersion)
	require.NoError(t, err)
	require.Equal(t, "two", changed().body)

	a.ok("PUT kv/config/cart/db/url?flags=7", "three")
	data, _, err := a.tree.Get(t.Context(), "/config/cart/db/url")
	require.NoError(t, err)
	require.Equal(t, "three", string(data))

	deleted := a.blocked("kv/config/cart/db/url?raw")
	require.NoError(t, a.tree.Delete(t.Context(), "/config/cart/db/url", znode.AnyVersion))
	require.Equal(t, http.StatusNotFound, deleted().status)
	a.create("/config/cart/db/url", "four")
	require.Zero(t, a.pair("config/cart/db/url").Flags)
}

func TestADocumentWakesItsWatcherAndHidesItsHistory(t *testing.T) {
	t.Parallel()
	a := start(t)
	documents := config.NewStore(a.tree, config.Options{})
	for _, text := range []string{"a=1", "a=2", ""} {
		changed := a.blocked("kv/config/cart.properties?raw")
		_, err := documents.Set(t.Context(), "cart.properties", []byte(text), config.Any)
		require.NoError(t, err)
		got := changed()
		require.Equal(t, []any{http.StatusOK, text}, []any{got.status, got.body})
		require.JSONEq(t, `["config/cart.properties"]`, a.ok("GET kv/?keys", ""))
	}
	earlier := a.children("/config/cart.properties")[0]
	a.refuses(http.StatusNotFound, "", "GET kv/config/cart.properties/"+earlier, "")
	a.ok("DELETE kv/config/cart.properties", "")
	require.Empty(t, a.children("/config"))
}

func TestAWriteToADocumentJoinsItsHistory(t *testing.T) {
	t.Parallel()
	a := start(t)
	session := a.session("")
	const key = "PUT kv/config/cart.yml"
	a.ok(key, "a: 1")
	a.ok(key, "a: 2")
	require.Equal(t, "false", a.ok(key+"?cas=1", "lost"))
	require.Equal(t, "true", a.ok(fmt.Sprint(key, "?flags=7&cas=", a.pair("config/cart.yml").ModifyIndex), "not: [yaml"))
	require.EqualValues(t, 7, a.pair("config/cart.yml").Flags)
	require.Equal(t, "true", a.ok(key+"?acquire="+session, "a: 4"))
	require.Equal(t, session, a.pair("config/cart.yml").Session)
	history, err := config.NewStore(a.tree, config.Options{}).History(t.Context(), "cart.yml")
	require.NoError(t, err)
	var texts []string
	for _, version := range history {
		texts = append(texts, string(version.Data))
	}
	require.Equal(t, []string{"a: 4", "not: [yaml", "a: 2", "a: 1"}, texts)

	for _, value := range []string{"1", "2"} { // Spring would read a history here as properties
		a.ok("PUT kv/config/pay/port", value)
		a.ok("PUT kv/config/pay", value)
	}
	require.Equal(t, []string{"port"}, a.children("/config/pay"))
	require.Empty(t, a.children("/config/pay/port"))
}

func TestWaitersThatOneChangeWakesSeeOnlyWhatEachMayRead(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.create("/config/cart/open", "1")
	a.create("/config/cart/hers", "2", grant(znode.PermAll, alice))
	a.create("/config/cart/his", "3", grant(znode.PermAll, bob))
	wants := map[string]string{alice: `["config/cart/hers","config/cart/open"]`, bob: `["config/cart/his","config/cart/open"]`, "": `["config/cart/open"]`}
	waits := map[string][]func() answer{}
	for range 3 {
		for token := range wants {
			waits[token] = append(waits[token], a.as(token).blocked("kv/config/cart/?keys"))
		}
	}
	a.ok("PUT kv/config/cart/open", "4")
	for token, want := range wants {
		for _, wait := range waits[token] {
			require.JSONEq(t, want, wait().body, token)
		}
	}
}

func TestAListHasExactlyTheKeysWithItsPrefix(t *testing.T) {
	t.Parallel()
	a, random := start(t), rand.New(rand.NewPCG(3, 4))
	parts := []string{"config", "con", "a", "ab", "a%b", "."}
	var keys []string
	for range 120 {
		key := parts[random.IntN(3)]
		for range random.IntN(4) {
			key += "/" + parts[random.IntN(len(parts))]
		}
		key += strings.Repeat("/", random.IntN(5)/4)
		a.ok("PUT kv/"+strings.ReplaceAll(url.PathEscape(key), ".", "%2E"), "v")
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		prefix := key[:random.IntN(len(key)+1)]
		var all, folders []string
		for _, other := range keys {
			if rest, has := strings.CutPrefix(other, prefix); has {
				all, folders = append(all, other), append(folders, prefix+strings.SplitAfter(rest, "/")[0])
			}
		}
		request := "GET kv/" + strings.ReplaceAll(url.PathEscape(prefix), ".", "%2E") + "?keys"
		require.Equal(t, slices.Compact(all), decode[[]string](a, request, ""), prefix)
		require.Equal(t, slices.Compact(folders), decode[[]string](a, request+"&separator=/", ""), prefix)
		require.Equal(t, a.do(request, "").index, a.do(request+"&separator=/", "").index, prefix)
	}
}

func BenchmarkAChangeWakesAThousandWatchersOfAFolder(b *testing.B) {
	a := start(b)
	for i := range 200 {
		a.ok(fmt.Sprint("PUT kv/p/", i), "v")
	}
	for round := 0; b.Loop(); round++ {
		b.StopTimer()
		var waiters sync.WaitGroup
		request := fmt.Sprint("GET kv/p/?recurse&index=", a.do("GET kv/p/?recurse", "").index)
		for range 1000 {
			waiters.Go(func() { a.do(request, "") })
		}
		require.Eventually(b, func() bool { return a.site.Blocked() == 1000 }, patience, 100*time.Millisecond)
		b.StartTimer()
		a.ok("PUT kv/p/0", fmt.Sprint(round))
		waiters.Wait()
	}
}

func TestOnlyAChangeMovesTheIndexOfAConfigFolder(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.ok("PUT kv/config/cart/x", "1")
	before := a.do("GET kv/config/cart/?recurse", "")
	for _, key := range []string{"config/cart/x", "config/pay/x", "other", "more/x"} {
		a.ok("PUT kv/"+key, "1")
	}
	after := a.do(fmt.Sprintf("GET kv/config/cart/?recurse&index=%d&wait=20ms", before.index), "")
	require.Equal(t, before, after)
}

func TestCASAdmitsOneWriterAcrossMembers(t *testing.T) {
	t.Parallel()
	var agents []agent
	for _, s := range hosttest.StartEnsemble(t, server.Config{}) {
		agents = append(agents, mount(t, s))
	}
	require.Equal(t, "true", agents[0].ok("PUT kv/n?cas=0", "0"))
	require.Equal(t, "false", agents[1].ok("PUT kv/n?cas=0", "0"))
	const each = 10
	var writers sync.WaitGroup
	for i, a := range agents {
		writers.Go(func() {
			for done := 0; done < each; {
				p := a.pair("n")
				n, _ := strconv.Atoi(string(p.Value))
				if a.ok(fmt.Sprintf("PUT kv/n?cas=%d", p.ModifyIndex), strconv.Itoa(n+1)) == "true" {
					done++
				}
			}
			for range each { // the last to leave a folder removes it
				assert.Equal(t, "true", a.ok(fmt.Sprintf("PUT kv/config/shared/%d", i), "x"))
				assert.Equal(t, "true", a.ok(fmt.Sprintf("DELETE kv/config/shared/%d", i), ""))
			}
		})
	}
	writers.Wait()
	p := agents[2].pair("n")
	require.Equal(t, strconv.Itoa(each*len(agents)), string(p.Value))
	require.Empty(t, agents[2].children("/config"))
	require.Equal(t, "false", agents[0].ok(fmt.Sprintf("DELETE kv/n?cas=%d", p.ModifyIndex-1), ""))
	require.Equal(t, "true", agents[0].ok(fmt.Sprintf("DELETE kv/n?cas=%d", p.ModifyIndex), ""))
}

func TestKeysObeyAndInheritACLs(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.create("/config/pay", "", grant(znode.PermAll, alice), grant(znode.PermRead, bob))
	for range 2 { // the folder and its ACL outlast its last key
		a.as(alice).ok("DELETE kv/config/pay/?recurse", "")
		a.as(alice).ok("PUT kv/config/pay/db/password", "hunter2")
		a.refuses(http.StatusForbidden, "permission denied", "GET kv/config/pay/db/password", "")
	}
	a.ok("PUT kv/config/open", "x")
	require.JSONEq(t, `["config/open"]`, a.ok("GET kv/?keys", ""))
	require.Equal(t, "hunter2", a.ok("GET kv/config/pay/db/password?raw&token="+bob, ""))
	a.refuses(http.StatusForbidden, "permission denied", "GET kv/config/pay/?recurse", "")
	for _, request := range []string{"PUT kv/config/pay/db/password", "PUT kv/config/pay/new", "DELETE kv/config/pay/db/password", "DELETE kv/config/?recurse"} {
		a.refuses(http.StatusForbidden, "permission denied", request, "hunter2")
		a.as(bob).refuses(http.StatusForbidden, "permission denied", request, "hunter2")
	}
	_, _, err := a.site.Host.Tree(new(host.Caller)).Children(t.Context(), "/consul/state/keys")
	require.ErrorIs(t, err, znode.ErrNoAuth)
}

func TestALargeTreeIsDeleted(t *testing.T) {
	t.Parallel()
	a := start(t)
	for i := range 400 {
		a.ok(fmt.Sprintf("PUT kv/big/%d/%s", i%7, strings.Repeat("k", 900)+strconv.Itoa(i)), "")
	}
	a.ok("DELETE kv/big/?recurse", "")
	require.Empty(t, a.children("/consul/kv"))
}
