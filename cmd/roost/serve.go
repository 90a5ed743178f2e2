package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/version"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/zoocfg"
	"github.com/roost/roost/server"
)

func serveCommand() *cli.Command {
	text := func(name, usage string) cli.Flag {
		return &cli.StringFlag{Name: name, EnvVars: variable(name), Usage: usage, TakesFile: strings.Contains(usage, "`FILE`") || strings.Contains(usage, "`DIR`")}
	}
	return &cli.Command{
		Name:     "serve",
		Category: categoryServer,
		Usage:    "run a server, alone or as a member of an ensemble",
		Description: `Flags override their variables, which override the file. The log goes to
standard error. SIGTERM or Ctrl-C stops the server cleanly.`,
		Flags: []cli.Flag{
			text("config", "read ZooKeeper's zoo.cfg from `FILE`"),
			&cli.StringSliceFlag{Name: "set", EnvVars: variable("set"), Usage: "any zoo.cfg key, as `KEY=VALUE`; repeatable"},
			text("listen", "accept clients at `HOST:PORT` (default: 127.0.0.1:2181)"),
			&cli.StringSliceFlag{Name: "http", EnvVars: variable("http"), Usage: "serve HTTP at `HOST:PORT`; repeatable (default: 127.0.0.1:2180, or a free port if that is taken)"},
			&cli.StringSliceFlag{Name: "https", EnvVars: variable("https"), Usage: "serve HTTP over TLS at `HOST:PORT` too, with the ssl.* keys; repeatable"},
			&cli.StringSliceFlag{Name: "http-host", EnvVars: variable("http-host"), Usage: "a further `NAME` by which browsers, and any client over loopback, may reach HTTP; repeatable"},
			text("dns", "answer DNS queries for services at `HOST:PORT`, over UDP and TCP"),
			text("nacos-grpc", "serve Nacos 2 clients at `HOST:PORT`, which they expect 1000 above the HTTP port"),
			&cli.BoolFlag{Name: "self-preservation", EnvVars: variable("self-preservation"), DisableDefaultText: true, Usage: "evict no Eureka instance while under 85% of them renew on time"},
			text("data-dir", "keep the data in `DIR` (default: "+zoocfg.DefaultDataDir+")"),
			text("jaas", "take SASL users from the JAAS `FILE`"),
			text("id", "this server's `N` among the members (default: the file myid in the data directory)"),
			&cli.StringSliceFlag{Name: "member", EnvVars: variable("member"), Usage: "a member, as `N=HOST:PEERPORT`[:observer][;[HOST:]CLIENTPORT]; one for each"},
			text("peer-secret-file", "the `FILE` with the secret that members share; needed beyond loopback"),
			&cli.BoolFlag{Name: "bootstrap", EnvVars: variable("bootstrap"), DisableDefaultText: true, Usage: "found a new ensemble without waiting for every member"},
			&cli.DurationFlag{Name: "election-timeout", EnvVars: variable("election-timeout"), DefaultText: "500ms", Usage: "replace a leader that is silent for `DURATION`"},
			&cli.StringFlag{Name: "log-level", EnvVars: variable("log-level"), Value: "info", Usage: "the least `LEVEL` to log: debug, info, warn or error"},
		},
		CustomHelpTemplate: examples(
			"roost serve",
			"roost serve --config /etc/zookeeper/conf/zoo.cfg",
			"roost serve --listen :2181 --data-dir /var/lib/roost --set maxClientCnxns=200",
			"roost serve --id 1 --member 1=zk1:2888 --member 2=zk2:2888 --member 3=zk3:2888 --listen :2181 --peer-secret-file secret",
		),
		Action: action(serve),
	}
}

// variable returns the environment variable that stands in for a flag.
func variable(flag string) []string {
	return []string{"ROOST_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))}
}

func serve(c *call) error {
	var level slog.Level
	if level.UnmarshalText([]byte(c.String("log-level"))) != nil {
		return usagef("--log-level takes debug, info, warn or error, not %q", c.String("log-level"))
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))

	// A variable cannot be repeated, so one value may hold several.
	list := func(flag string, separates func(rune) bool) []string {
		return strings.FieldsFunc(strings.Join(c.StringSlice(flag), "\n"), separates)
	}
	commaOrSpace := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	cfg, err := zoocfg.Load(zoocfg.Sources{
		File:            c.String("config"),
		Set:             list("set", func(r rune) bool { return r == '\n' || r == '\r' }),
		Listen:          c.String("listen"),
		DataDir:         c.String("data-dir"),
		ID:              c.String("id"),
		Members:         list("member", commaOrSpace),
		PeerSecretFile:  c.String("peer-secret-file"),
		JAASFile:        c.String("jaas"),
		ElectionTimeout: c.Duration("election-timeout"),

		HTTP:             list("http", commaOrSpace),
		HTTPS:            list("https", commaOrSpace),
		HTTPHostNames:    list("http-host", commaOrSpace),
		DNS:              c.String("dns"),
		NacosGRPC:        c.String("nacos-grpc"),
		SelfPreservation: c.Bool("self-preservation"),
	}, log)
	if err != nil {
		return err
	}
	cfg.Logger, cfg.Bootstrap = log, c.Bool("bootstrap")

	collector := paceCollector()
	if runtime.GOMAXPROCS(0) == 1 {
		// With one, nobody reads sockets during a sync, so writes cannot share the next.
		runtime.GOMAXPROCS(2)
	}
	isNew := !wal.Exists(cfg.DataDir)
	srv, err := server.Start(cfg.Config)
	if err != nil {
		return withNextStep(err)
	}
	collector.follow(host.Of(srv))
	dir, _ := filepath.Abs(cfg.DataDir) // the server has just used the working directory
	if isNew && len(cfg.Members) <= 1 {
		log.Warn("starting with an EMPTY tree in a new data directory; to serve earlier data, stop and give its directory as --data-dir", "dataDir", dir)
	}
	log.Info("listening for clients", "address", srv.Addr(), "dataDir", dir, "version", version.String())
	if addr := srv.SecureAddr(); addr != "" {
		log.Info("clients must speak TLS", "at", addr)
	}
	stopFaces, err := serveFaces(c, srv, cfg.HTTP, cfg.Registry)
	if err != nil {
		return errors.Join(err, srv.Close())
	}
	for ready := srv.Ready(); ; ready = nil {
		select {
		case <-ready:
			log.Info("serving")
		case <-c.Done():
			log.Info("stopping")
			stopFaces()
			return srv.Close()
		case <-srv.Done():
			stopFaces()
			return withDiskAdvice(fmt.Errorf("the server stopped: %w", srv.Err()))
		}
	}
}

// withNextStep adds to the system's bare refusals which flag to change.
func withNextStep(err error) error {
	if refused, ok := errors.AsType[*net.OpError](err); ok && refused.Op == "listen" {
		change := "choose another address with --listen"
		if strings.Contains(err.Error(), "secureClientPort") {
			change = "choose another with secureClientPort and secureClientPortAddress"
		} else if strings.Contains(err.Error(), "for peers") {
			change = "check this server's id (myid or --id) and its line among the members, or set peerListenAddress"
		}
		return fmt.Errorf("%w\nThe port must be free, and the host must be this machine: stop what holds the port, or %s.", err, change) //nolint:revive,staticcheck // Whole sentences, for a person.
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok && diskAdvice(err) == "" {
		return fmt.Errorf("%w\nThis user must be able to write to the data directory: fix that, or choose another with --data-dir.", err) //nolint:revive,staticcheck // As above.
	}
	return withDiskAdvice(err)
}

func withDiskAdvice(err error) error { return fmt.Errorf("%w%s", err, diskAdvice(err)) }

// diskAdvice is a further line for a full or failing disk, or empty.
func diskAdvice(err error) string {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return "\nNothing that was acknowledged is lost. Make room on that disk, but not in the data directory, and start the server again."
	case errors.Is(err, syscall.EIO):
		return "\nThe disk is failing. Check the data with 'roost verify', or give a member of an ensemble an empty data directory on another disk."
	}
	return ""
}
