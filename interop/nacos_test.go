package interop

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/znode"
)

// latest keeps what a callback was last told.
type latest[T any] struct{ value atomic.Pointer[T] }

func (l *latest[T]) set(value T) { l.value.Store(&value) }

func (l *latest[T]) get() (value T, _ error) {
	if p := l.value.Load(); p != nil {
		return *p, nil
	}
	return value, fmt.Errorf("nothing has been told yet")
}

// closedGate is a port that drops connections until to is set, and then relays them
// there. The SDK picks among its servers at random, and this leaves it no choice.
func closedGate(t *testing.T, to *latest[string]) uint64 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src)
		dst.Close()
	}
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			var out net.Conn
			addr, err := to.get()
			if err == nil {
				out, err = net.Dial("tcp", addr)
			}
			if err != nil {
				in.Close()
				continue
			}
			go relay(in, out)
			go relay(out, in)
		}
	}()
	return portOf(listener.Addr().String())
}

func described(sdk nacosSDK, service string, clusters ...string) func() ([]string, error) {
	return func() (lines []string, _ error) {
		all, err := sdk.instances(service, clusters...)
		for _, in := range all {
			lines = append(lines, fmt.Sprintln(in.Port, in.ClusterName, in.Weight, in.Healthy, in.Metadata["built"]))
		}
		slices.Sort(lines)
		return lines, err
	}
}

func connectTo(t *testing.T, servers string, credentials ...client.Credential) *client.Client {
	ctx := harness.Context(t)
	c, err := client.Connect(ctx, client.Config{Servers: servers, SessionTimeout: harness.Patience, Credentials: credentials})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close(ctx) })
	return c
}

func TestNacosClientsGoOnWhenTheirMemberIsKilled(t *testing.T) {
	t.Parallel()
	// The second has a namespace, a group and a login.
	for size, account := range map[int]nacosAccount{1: {}, 3: {"dev", "SHOP", "ann", "s3cret&more"}} {
		t.Run(fmt.Sprint(size, " servers"), func(t *testing.T) {
			t.Parallel()
			ctx, cluster := harness.Context(t), harness.Start(t, launch.Options{Program: harness.Roost(t).WithFaces(), Size: size})
			leader, err := cluster.Leader(ctx)
			require.NoError(t, err)
			survivor, servers := cluster.Servers[leader.ID%size], []nacosPorts{nacosPortsOf(t, leader)}
			var gate latest[string]
			if size > 1 {
				servers = append(servers, nacosPorts{nacosPortsOf(t, survivor).http, closedGate(t, &gate)})
			}
			tree, root := connectTo(t, survivor.Addr, client.Digest("ann", "s3cret&more")), "/services"
			if account.user != "" {
				root = "/nacos/services/dev/SHOP"
				_, err := tree.Create(ctx, "/nacos", nil, client.CreateOptions{ACL: []znode.ACL{{Perms: znode.PermAll, Scheme: znode.SchemeAuth}}})
				require.NoError(t, err)
			}
			v1, v2 := nacosV1(t, account, servers...), nacosV2(t, account, servers...)
			sdks := []nacosSDK{v1, v2}
			var counts [2]latest[int]
			var contents [2]latest[string]
			name := fmt.Sprint("cart-", size, ".yml") // the SDK limits the rate of reads by name, for the whole process
			allSee := func(content string, instances ...string) {
				t.Helper()
				for i, sdk := range sdks {
					eventually(t, instances, described(sdk, "cart"), "v%d", i+1)
					eventually(t, len(instances), counts[i].get, "the subscriber of v%d", i+1)
					eventually(t, content, contents[i].get, "the listener of v%d", i+1)
				}
			}
			// A write may lose its answer in an election.
			must := func(write func() error) {
				t.Helper()
				eventually(t, nil, func() (error, error) { return write(), nil })
			}

			beating, connected := nacosInstance("cart", 1), nacosInstance("cart", 2)
			beating.Metadata["preserved.heart.beat.interval"] = "200"
			beating.Weight, connected.ClusterName = 2.5, "EAST"
			for i, sdk := range sdks {
				require.NoError(t, sdk.subscribe("cart", counts[i].set))
				require.NoError(t, sdk.listen(name, contents[i].set))
			}
			must(func() error { return v1.register(beating) })
			must(func() error { return v2.register(connected) })
			must(func() error { return v1.publish(name, "greeting: héllo & 100%") })
			allSee("greeting: héllo & 100%", "1 DEFAULT 2.5 true java\n", "2 EAST 1 true java\n")
			for _, sdk := range sdks {
				eventually(t, []string{"2 EAST 1 true java\n"}, described(sdk, "cart", "EAST", "WEST"))
				eventually(t, []string{"cart"}, sdk.services)
			}

			node := root + "/cart/" + matrixHost + "#2#EAST#" + account.configGroup() + "@@cart"
			owner := func() (int64, error) { _, stat, err := tree.Get(ctx, node); return stat.EphemeralOwner, err }
			before, err := owner()
			require.NoError(t, err)
			if size == 1 {
				require.NoError(t, tree.Delete(ctx, node, znode.AnyVersion))
				eventually(t, true, func() (bool, error) { now, err := owner(); return now != before, err }, "it outlives an eviction")
			} else {
				require.NoError(t, leader.Kill())
				gate.set(listening(t, survivor, "Nacos"))
				eventually(t, true, func() (bool, error) { now, err := owner(); return now != before, err }, "it registers again")
				_, _, err = connectTo(t, survivor.Addr).Get(ctx, node)
				require.ErrorIs(t, err, znode.ErrNoAuth, "what a login has made is not for everyone")
			}

			// A persistent instance is probed, and stays when it fails.
			target, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			require.NoError(t, target.Close())
			lasting := nacosInstance("cart", portOf(target.Addr().String()))
			lasting.Ip, lasting.Ephemeral = "127.0.0.1", false
			must(func() error { return v2.register(lasting) })
			must(func() error { return v2.publish(name, "greeting: again") })
			want := []string{"1 DEFAULT 2.5 true java\n", "2 EAST 1 true java\n", fmt.Sprintln(lasting.Port, "DEFAULT 1 false java")}
			slices.Sort(want)
			allSee("greeting: again", want...)
			for _, sdk := range sdks {
				eventually(t, "greeting: again", func() (string, error) { return sdk.get(name) })
			}

			must(func() error { return v1.deregister(lasting) })
			must(func() error { return v2.deregister(connected) })
			must(func() error { return v2.remove(name) })
			allSee("", "1 DEFAULT 2.5 true java\n")
			must(func() error { return v1.deregister(beating) })
		})
	}
}

func TestADocumentSetFromTheCommandLineReachesNacosConsulAndGo(t *testing.T) {
	t.Parallel()
	ctx, server := harness.Context(t), harness.Start(t, launch.Options{Program: harness.Roost(t).WithFaces()}).Servers[0]
	var v1, v2, consul, program latest[string]
	require.NoError(t, nacosV1(t, nacosAccount{}, nacosPortsOf(t, server)).listen("pay.yml", v1.set))
	require.NoError(t, nacosV2(t, nacosAccount{}, nacosPortsOf(t, server)).listen("pay.yml", v2.set))
	keys := consulAt(t, listening(t, server, "HTTP")).KV()
	go func() {
		for options := new(api.QueryOptions).WithContext(t.Context()); ; {
			pair, meta, err := keys.Get("config/pay.yml", options)
			if err != nil {
				return
			}
			if options.WaitIndex = meta.LastIndex; pair != nil {
				consul.set(string(pair.Value))
			}
		}
	}()
	type settings struct{ Limit int }
	live, err := config.Watch(ctx, connectTo(t, server.Addr), config.Source{App: "pay"}, func(s settings, err error) {
		if err == nil {
			program.set(fmt.Sprint("limit: ", s.Limit))
		}
	})
	require.NoError(t, err)
	defer live.Close()

	for _, content := range []string{"limit: 1", "limit: 2"} {
		command := exec.CommandContext(ctx, harness.Roost(t).Path, "--server", server.Addr, "config", "set", "pay.yml", content)
		command.Env = launch.Environ(t.TempDir())
		harness.Run(t, command)
		for name, reader := range map[string]*latest[string]{"Nacos v1": &v1, "Nacos v2": &v2, "Consul": &consul, "Go": &program} {
			eventually(t, content, reader.get, name)
		}
	}
}
