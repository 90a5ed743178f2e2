package interop

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// recipePeer is a program in testdata/recipes, which answers each line with a line.
type recipePeer struct {
	in  io.Writer
	out *bufio.Reader
}

func startRecipePeer(t *testing.T, name string, args ...string) *recipePeer {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(harness.Context(t), name, args...)
	cmd.Stderr = &complaints
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, launch.StartChild(cmd))
	t.Cleanup(func() {
		_ = cmd.Wait() // it is killed along with the test's context
		if t.Failed() {
			t.Log(complaints.String())
		}
	})
	return &recipePeer{in, bufio.NewReader(out)}
}

func startCuratorPeer(t *testing.T, servers string) *recipePeer {
	zk := harness.ZooKeeper(t)
	classpath := []string{zk.Classpath, "/usr/share/java/curator-recipes.jar", "/usr/share/java/curator-x-discovery.jar"}
	for _, jar := range classpath[1:] {
		_, err := os.Stat(jar)
		harness.Need(t, err)
	}
	return startRecipePeer(t, zk.Java, slices.Concat(launch.QuickJVM(),
		[]string{"-cp", strings.Join(classpath, ":"), "testdata/recipes/CuratorPeer.java", servers})...)
}

func (p *recipePeer) send(t *testing.T, command string) {
	t.Helper()
	_, err := fmt.Fprintln(p.in, command)
	require.NoError(t, err)
}

func (p *recipePeer) answer(t *testing.T) string {
	t.Helper()
	line, err := p.out.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

func (p *recipePeer) ask(t *testing.T, command string) string {
	t.Helper()
	p.send(t, command)
	return p.answer(t)
}

func TestRecipesMixWithOtherClients(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		servers := harness.Start(t, launch.Options{Program: program}).ConnectString()
		c, err := client.Connect(harness.Context(t), client.Config{Servers: servers, SessionTimeout: harness.Patience})
		require.NoError(t, err)
		defer c.Close(harness.Context(t))
		curator := startCuratorPeer(t, servers)

		t.Run("Curator's locks", func(t *testing.T) { mixLocks(t, c, curator, "/curator", curatorMixes) })
		t.Run("Curator's waiters", func(t *testing.T) { queueBehindAWaiter(t, c, curator, "/waiters", curatorMixes) })
		t.Run("a busy Curator", func(t *testing.T) {
			for _, kind := range []string{"mutex", "write", "read"} {
				contend(t, c, curator, kind, "/busy/"+kind)
			}
		})
		t.Run("Curator's discovery", func(t *testing.T) { mixDiscovery(t, c, curator) })
		t.Run("kazoo's locks", func(t *testing.T) {
			kazoo := startRecipePeer(t, harness.Python(t, "kazoo"), "testdata/recipes/kazoo_peer.py", servers)
			mixLocks(t, c, kazoo, "/kazoo", kazooMixes)
			contend(t, c, kazoo, "mutex", "/busy/kazoo")
			// kazoo's ReadLock waits for later writers too, its own included.
			queueBehindAWaiter(t, c, kazoo, "/kazoo-waiters", slices.DeleteFunc(slices.Clone(kazooMixes), func(m lockMix) bool { return m.theirs == "read" }))
		})
		t.Run("go-zookeeper's lock", func(t *testing.T) { mixGoZooKeeperLock(t, c, servers) })
	})
}
