package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// runJava runs a program in testdata/java with ZooKeeper's client and these of
// Debian's jars, and returns what it printed.
func runJava(t *testing.T, jars []string, args ...string) string {
	t.Helper()
	return harness.Run(t, javaCommand(t, jars, args...))
}

func javaCommand(t *testing.T, jars []string, args ...string) *exec.Cmd {
	t.Helper()
	zk := harness.ZooKeeper(t)
	classpath := zk.Classpath
	for _, name := range jars {
		jar := "/usr/share/java/" + name + ".jar"
		_, err := os.Stat(jar)
		harness.Need(t, err)
		classpath += ":" + jar
	}
	flags := []string{"-cp", classpath, "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"}
	return exec.CommandContext(harness.Context(t), zk.Java, slices.Concat(launch.QuickJVM(), flags, args)...)
}

func TestCuratorRunsItsRecipes(t *testing.T) {
	t.Parallel()
	harness.Each(t, func(t *testing.T, program launch.Program) {
		cluster := harness.Start(t, launch.Options{Program: program, Config: map[string]string{
			"znode.container.checkIntervalMs": "500", "extendedTypesEnabled": "true",
		}})

		output := runJava(t, []string{"curator-recipes", "curator-x-discovery"}, "testdata/java/Recipes.java", cluster.ConnectString())

		require.Equal(t, `mutex: 40 turns, at most 1 at a time
read/write lock: two readers true, writer beside them false, writer after them true
semaphore: a third lease false, after a return true
leader latch: first, then second
cache: [NODE_CREATED /cache=, NODE_CREATED /cache/old=0, initialized]
cache: [NODE_CREATED /cache/a=, NODE_CREATED /cache/a/b=1, NODE_CHANGED /cache/a/b=2, NODE_DELETED /cache/a/b=2]
discovery: [web] at [10.0.0.1:8080, 10.0.0.2:8080], then [10.0.0.1:8080]
reaped: the lock's container, and a TTL node
`, output)
	})
}

func TestJavaClientAuthenticatesWithSASL(t *testing.T) {
	t.Parallel()
	const module = "org.apache.zookeeper.server.auth.DigestLoginModule required"
	harness.Each(t, func(t *testing.T, program launch.Program) {
		open := launch.Options{Program: program, JAAS: "Server { " + module + ` user_ann="secret" user_bob="hunter2"; };`}
		strict := open
		strict.Config = map[string]string{"sessionRequireClientSASLAuth": "true"}
		borrowed := "secret"
		if program.Name() == "zookeeper" {
			borrowed = "guess" // 3.8.0 lets an unknown name in with the password of the last known one
		}
		var sections []byte
		for _, user := range [][3]string{{"Ann", "ann", "secret"}, {"Bob", "bob", "hunter2"}, {"Wrong", "ann", "guess"}, {"Unknown", "eve", borrowed}} {
			sections = fmt.Appendf(sections, "%s { %s username=%q password=%q; };\n", user[0], module, user[1], user[2])
		}
		clientJAAS := filepath.Join(t.TempDir(), "client.conf")
		require.NoError(t, os.WriteFile(clientJAAS, sections, 0o600))

		output := runJava(t, nil, "-Djava.security.auth.login.config="+clientJAAS, "testdata/java/Sasl.java",
			harness.Start(t, open).ConnectString(), harness.Start(t, strict).ConnectString())

		require.Equal(t, `Ann is [ip:127.0.0.1, sasl:ann] and made a node for sasl:ann
Ann reads: OK
Bob reads: NOAUTH
Nobody reads: NOAUTH
Wrong is told AuthFailed
Unknown is told AuthFailed
where SASL is required, Ann reads: OK
where SASL is required, Nobody reads: SESSIONCLOSEDREQUIRESASLAUTH
`, output)
	})
}
