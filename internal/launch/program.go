package launch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Program is a server to run: a ZooKeeper or a Roost.
type Program interface {
	// Name returns "zookeeper" or "roost".
	Name() string
	// prepare adapts config, which becomes s's zoo.cfg, and returns the command line.
	prepare(s *Server, config map[string]string) []string
}

// ZooKeeper is Apache ZooKeeper, with its stock 1000 MB heap.
type ZooKeeper struct {
	Java      string
	Classpath string
	// JVMFlags come after the stock ones. See QuickJVM.
	JVMFlags []string
}

// QuickJVM returns flags that trade a JVM's top speed for a cheap start. They
// are for tests, never for benchmarks.
func QuickJVM() []string {
	return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}
}

// FindZooKeeper finds java on PATH, and ZooKeeper's jars in ZOOKEEPER_CLASSPATH
// or else where Debian's package puts them.
func FindZooKeeper() (ZooKeeper, error) {
	const debian = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"
	classpath := cmp.Or(os.Getenv("ZOOKEEPER_CLASSPATH"), debian)
	java, err := exec.LookPath("java")
	if err == nil && classpath == debian {
		_, err = os.Stat("/usr/share/java/zookeeper.jar")
	}
	if err != nil {
		return ZooKeeper{}, fmt.Errorf("cannot run ZooKeeper (install Debian's zookeeper package, or java and set ZOOKEEPER_CLASSPATH): %w", err)
	}
	return ZooKeeper{Java: java, Classpath: classpath}, nil
}

// Name returns "zookeeper".
func (ZooKeeper) Name() string { return "zookeeper" }

func (z ZooKeeper) prepare(s *Server, config map[string]string) []string {
	if _, ensemble := config[s.key()]; ensemble {
		config[s.key()] = s.line(s.listens)
	}
	command := []string{z.Java, "-Xmx1000m", "-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	for key, value := range config {
		// ZooKeeper puts "zookeeper." before a key of zoo.cfg, and reads these without it.
		for _, prefix := range []string{"jute.", "znode.", "readonlymode.", "java."} {
			if strings.HasPrefix(key, prefix) {
				command = append(command, "-D"+key+"="+value)
				delete(config, key)
			}
		}
	}
	command = append(command, z.JVMFlags...)
	return append(command, "-cp", z.Classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", s.ConfigFile)
}

// Roost is the roost command.
type Roost struct {
	Path string
	// Args follow "serve --config FILE".
	Args []string
}

// BuildRoost builds the roost command into dir. The working directory must be
// in roost's module, or in one that requires it.
func BuildRoost(ctx context.Context, dir string) (Roost, error) {
	const module = "github.com/roost/roost"
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return Roost{}, fmt.Errorf("cannot find roost's source from this directory: %w", err)
	}
	path, err := filepath.Abs(filepath.Join(dir, "roost"))
	if err != nil {
		return Roost{}, err
	}
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", path, "./cmd/roost")
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		return Roost{}, fmt.Errorf("cannot build roost: %w\n%s", err, output)
	}
	return Roost{Path: path}, nil
}

// Name returns "roost".
func (Roost) Name() string { return "roost" }

func (r Roost) prepare(s *Server, config map[string]string) []string {
	if s.dialed != s.listens {
		// Members share one list of addresses, so its own line cannot say where it listens.
		config["peerListenAddress"] = s.listens.quorum
	}
	return append([]string{r.Path, "serve", "--config", s.ConfigFile}, r.Args...)
}
