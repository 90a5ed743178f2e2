// Package launch runs real ZooKeeper and roost processes on loopback, for tests
// and benchmarks. Both are started from the same generated zoo.cfg.
//
// Call Close when done. On Linux the processes also die with their parent,
// however it ends.
package launch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Options says what to run. Only Program is required.
type Options struct {
	Program Program
	// Size is the number of servers. Unset, there is one, standalone.
	Size int
	// Observers is how many of those, counting from the last, do not vote.
	Observers int
	// Config adds to zoo.cfg, or overrides its defaults: tickTime=2000,
	// initLimit=10, syncLimit=5, no connection limit, every four-letter word and
	// no admin server. ZooKeeper gets its JVM-only keys as system properties.
	Config map[string]string
	// JAAS is the text of a JAAS file. Unset, SASL is off.
	JAAS string
	// Dir is where to make the cluster's own directory. Unset, it is os.TempDir.
	Dir string
	// Route is told an address where s listens for peers, and returns the one
	// that they should dial, such as a proxy's. Unset, they dial directly.
	Route func(s *Server, addr string) string
}

// Cluster is one server or an ensemble.
type Cluster struct {
	// Servers is in order of ID, which starts at 1.
	Servers []*Server

	dir   string
	ports *Ports
}

// portsPerServer counts the client, quorum and election ports.
const portsPerServer = 3

// Start runs a new cluster and waits until every server is serving.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	c, err := New(opts)
	if err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%w\n%s", err, c.Logs()), c.Close())
	}
	return c, nil
}

// New reserves a cluster's ports and writes its files, but starts nothing.
func New(opts Options) (*Cluster, error) {
	size := max(opts.Size, 1)
	ports, err := ReservePorts(size * portsPerServer)
	if err != nil {
		return nil, err
	}
	c := &Cluster{ports: ports}
	if c.dir, err = os.MkdirTemp(opts.Dir, opts.Program.Name()+"-"); err == nil {
		err = c.configure(&opts, size)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) configure(opts *Options, size int) error {
	for i := range size {
		port := c.ports.First + i*portsPerServer
		dir := filepath.Join(c.dir, strconv.Itoa(i+1))
		s := &Server{
			ID: i + 1, Addr: loopback(port), DataDir: filepath.Join(dir, "data"),
			ConfigFile: filepath.Join(dir, "zoo.cfg"), LogFile: filepath.Join(dir, "output.log"),
			observer: i >= size-opts.Observers,
			listens:  peerAddrs{loopback(port + 1), loopback(port + 2)},
		}
		s.dialed = s.listens
		if opts.Route != nil {
			s.dialed = peerAddrs{opts.Route(s, s.listens.quorum), opts.Route(s, s.listens.election)}
		}
		c.Servers = append(c.Servers, s)
	}
	jaasFile := filepath.Join(c.dir, "jaas.conf")
	if opts.JAAS != "" {
		if err := os.WriteFile(jaasFile, []byte(opts.JAAS), 0o600); err != nil {
			return err
		}
	}
	for _, s := range c.Servers {
		config := c.defaults(s)
		if opts.JAAS != "" {
			config["java.security.auth.login.config"] = filepath.ToSlash(jaasFile)
			config["authProvider.1"] = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"
		}
		maps.Copy(config, opts.Config)
		s.command = opts.Program.prepare(s, config)
		if err := errors.Join(s.Wipe(), writeConfig(s.ConfigFile, config)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) defaults(s *Server) map[string]string {
	config := map[string]string{
		"dataDir": filepath.ToSlash(s.DataDir), "tickTime": "2000", "initLimit": "10", "syncLimit": "5",
		"maxClientCnxns": "0", "4lw.commands.whitelist": "*", "admin.enableServer": "false",
		"clientPortAddress": host, "clientPort": portOf(s.Addr),
	}
	if len(c.Servers) > 1 {
		for _, peer := range c.Servers {
			config[peer.key()] = peer.line(peer.dialed)
		}
	}
	if s.observer {
		config["peerType"] = "observer"
	}
	return config
}

func writeConfig(file string, config map[string]string) error {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(config)) {
		text = fmt.Appendf(text, "%s=%s\n", key, config[key])
	}
	return os.WriteFile(file, text, 0o600)
}

// Start runs every server that is not running, and waits until all are serving.
func (c *Cluster) Start(ctx context.Context) error {
	for _, s := range c.Servers {
		if !s.Running() {
			if err := s.Start(); err != nil {
				return err
			}
		}
	}
	for _, s := range c.Servers {
		if err := s.WaitServing(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Addrs returns every server's client address.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, s := range c.Servers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

// ConnectString returns the client addresses, joined by commas.
func (c *Cluster) ConnectString() string { return strings.Join(c.Addrs(), ",") }

// Leader waits until exactly one server that is running and not frozen says that
// it leads, or stands alone, and returns it.
func (c *Cluster) Leader(ctx context.Context) (leader *Server, err error) {
	err = poll(ctx, func() error {
		var leaders []*Server
		for _, s := range c.Servers {
			if !s.Running() || s.frozen.Load() {
				continue
			}
			if mode, _ := s.Mode(ctx); mode == "leader" || mode == "standalone" {
				leaders = append(leaders, s)
			}
		}
		if len(leaders) != 1 {
			return fmt.Errorf("%d servers say that they lead", len(leaders))
		}
		leader = leaders[0]
		return nil
	})
	return leader, err
}

// Logs returns the end of each server's output, for reporting a failure.
func (c *Cluster) Logs() string {
	const tailBytes = 8 << 10
	var text []byte
	for _, s := range c.Servers {
		output, _ := os.ReadFile(s.LogFile) // a server that never ran has none
		text = fmt.Appendf(text, "--- output of server %d\n%s", s.ID, output[max(0, len(output)-tailBytes):])
	}
	return string(text)
}

// Close kills the servers, removes their files and frees their ports.
func (c *Cluster) Close() error {
	var errs []error
	for _, s := range c.Servers {
		errs = append(errs, s.Kill())
	}
	c.ports.Release()
	return errors.Join(append(errs, os.RemoveAll(c.dir))...)
}
