package interop

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// Most tests here run on ZooKeeper too, which shows that they expect the right things.

func TestZkCliCreatesReadsWatchesAndLocks(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		addr := harness.Start(t, launch.Options{Program: program}).ConnectString()
		first, second := startZkCli(t, addr), startZkCli(t, addr)

		first.say("create /app hello", "Created /app")
		second.say("get -s -w /app", "hello", "dataVersion = 0", "dataLength = 5")
		first.say("set -s /app world", "dataVersion = 1")
		second.await("type:NodeDataChanged path:/app")

		first.say("create -e -s /app/lock-", "Created /app/lock-0000000000")
		second.say("create -e -s /app/lock-", "Created /app/lock-0000000001")
		second.say("ls /app", "[lock-0000000000, lock-0000000001]")
		second.say("stat -w /app/lock-0000000000", "numChildren = 0")
		first.say("quit")
		second.await("type:NodeDeleted path:/app/lock-0000000000")
		second.say("ls /app", "[lock-0000000001]")

		second.say("addauth digest ann:secret")
		second.say("create /private x auth::cdrwa", "Created /private")
		second.say("getAcl /private", "'digest,'ann:", ": cdrwa")
		second.say("setquota -n 5 /app")
		second.say("listquota /app", "count=5,bytes=-1", "count=2,bytes=5")
	})
}

// zkCli is a running zkCli.sh.
type zkCli struct {
	t       *testing.T
	in      io.Writer
	out     *bufio.Scanner
	printed []string
}

func startZkCli(t *testing.T, addr string) *zkCli {
	script, err := exec.LookPath("/usr/share/zookeeper/bin/zkCli.sh")
	harness.Need(t, err)
	cmd := exec.Command(script, "-server", addr)
	cmd.Env = append(os.Environ(), "CLIENT_JVMFLAGS="+strings.Join(launch.QuickJVM(), " "))
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	cmd.Stdout, cmd.Stderr = writer, writer
	require.NoError(t, out.SetReadDeadline(time.Now().Add(harness.Patience)))
	require.NoError(t, launch.StartChild(cmd))
	t.Cleanup(func() {
		in.Close() // at the end of its input, it exits
		_ = cmd.Wait()
		out.Close()
	})
	cli := &zkCli{t: t, in: in, out: bufio.NewScanner(out)}
	cli.await("state:SyncConnected")
	return cli
}

func (c *zkCli) say(command string, answers ...string) {
	c.t.Helper()
	_, err := fmt.Fprintln(c.in, command)
	require.NoError(c.t, err)
	for _, answer := range answers {
		c.await(answer)
	}
}

func (c *zkCli) await(text string) {
	c.t.Helper()
	for c.out.Scan() {
		if c.printed = append(c.printed, c.out.Text()); strings.Contains(c.out.Text(), text) {
			return
		}
	}
	c.t.Fatalf("zkCli never printed %q (%v):\n%s", text, c.out.Err(), strings.Join(c.printed, "\n"))
}

func TestKazooCreatesReadsWatchesAndLocks(t *testing.T) {
	t.Parallel()
	python := harness.Python(t, "kazoo")
	harness.Each(t, func(t *testing.T, program launch.Program) {
		addr := harness.Start(t, launch.Options{Program: program}).ConnectString()

		output := harness.Run(t, exec.CommandContext(harness.Context(t), python, "testdata/kazoo/basics.py", addr))

		require.Equal(t, "read hello, version 0\nevent CHANGED /app\nevent CHILD /app\nwaiting: first second\nlocked: second\n", output)
	})
}

func dialGoZooKeeper(t *testing.T, addr string) *zk.Conn {
	conn, _, err := zk.Connect([]string{addr}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestGoZooKeeperCreatesReadsWatchesAndLocks(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		addr := harness.Start(t, launch.Options{Program: program}).ConnectString()
		writer, reader, open := dialGoZooKeeper(t, addr), dialGoZooKeeper(t, addr), zk.WorldACL(zk.PermAll)

		_, err := writer.Create("/app", []byte("hello"), 0, open)
		require.NoError(t, err)
		data, stat, changed, err := reader.GetW("/app")
		require.NoError(t, err)
		require.Equal(t, "hello", string(data))
		_, _, grew, err := reader.ChildrenW("/app")
		require.NoError(t, err)
		_, err = writer.Multi(&zk.SetDataRequest{Path: "/app", Version: stat.Version}, &zk.CreateRequest{Path: "/app/child", Acl: open})
		require.NoError(t, err)
		require.Equal(t, zk.EventNodeDataChanged, (<-changed).Type)
		require.Equal(t, zk.EventNodeChildrenChanged, (<-grew).Type)

		var contenders sync.WaitGroup
		var holders atomic.Int32
		for range 5 {
			conn := dialGoZooKeeper(t, addr)
			contenders.Go(func() {
				for range 10 {
					lock := zk.NewLock(conn, "/locks/job", open)
					assert.NoError(t, lock.Lock())
					assert.EqualValues(t, 1, holders.Add(1))
					_, err := conn.Set("/app", nil, -1)
					assert.NoError(t, err)
					holders.Add(-1)
					assert.NoError(t, lock.Unlock())
				}
			})
		}
		contenders.Wait()
		_, stat, err = writer.Get("/app")
		require.NoError(t, err)
		require.EqualValues(t, 51, stat.Version)
	})
}

// This runs on roost alone: go-zookeeper cannot parse the date in ZooKeeper's srvr since 3.7.
func TestGoZooKeeperParsesTheFourLetterWords(t *testing.T) {
	t.Parallel()
	servers := harness.Start(t, launch.Options{Program: harness.Roost(t)}).Addrs()
	conn := dialGoZooKeeper(t, servers[0])
	_, err := conn.Create("/app", nil, 0, zk.WorldACL(zk.PermAll))
	require.NoError(t, err)

	require.Equal(t, []bool{true}, zk.FLWRuok(servers, harness.Patience))

	stats, ok := zk.FLWSrvr(servers, harness.Patience)
	require.True(t, ok, "%+v", stats[0])
	assert.Regexp(t, `^3\.9\.`, stats[0].Version)
	assert.Equal(t, zk.ModeStandalone, stats[0].Mode)
	assert.EqualValues(t, 6, stats[0].NodeCount)
	assert.EqualValues(t, 2, stats[0].Counter)

	// Its second result is false on ZooKeeper too: the asking connection is listed, and has no session.
	lists, _ := zk.FLWCons(servers, harness.Patience)
	require.NoError(t, lists[0].Error)
	require.Len(t, lists[0].Clients, 1)
	assert.Equal(t, conn.SessionID(), lists[0].Clients[0].SessionID)
	assert.EqualValues(t, 30_000, lists[0].Clients[0].Timeout)
}
