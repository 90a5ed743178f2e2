// Package zoocfg turns ZooKeeper's zoo.cfg, the files that it names and the
// command line into a server's settings.
//
// Every key meets one of three ends. It takes effect; or it has none here and
// is logged; or ignoring it would weaken security, and Load fails.
package zoocfg

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/roost/roost/server"
)

// DefaultDataDir is used when there is no file and no directory is named.
const DefaultDataDir = "roost-data"

// Sources says where the settings come from. Set overrides File, and the other
// fields override both. Each may be left unset.
type Sources struct {
	File string
	Set  []string // KEY=VALUE, taken literally

	Listen          string
	DataDir         string
	ID              string
	Members         []string // replace all the server.N keys
	PeerSecretFile  string
	JAASFile        string
	ElectionTimeout time.Duration

	HTTP             []string // replace the admin.* keys
	HTTPS            []string
	HTTPHostNames    []string
	DNS              string
	NacosGRPC        string
	SelfPreservation bool
}

// Settings are the server's, and those of what the command runs beside it.
type Settings struct {
	server.Config
	HTTP     HTTP
	Registry Registry
}

// Load reads the sources. With a File, what it leaves out has ZooKeeper's
// default, except that TTL nodes are on. Without one it has the server's.
// The keys that have no effect are logged, without their values.
func Load(from Sources, log *slog.Logger) (Settings, error) {
	keys, err := collect(from)
	if err != nil {
		return Settings{}, err
	}
	l := &loader{table: keys, from: from, log: log}
	l.directories()
	l.limits()
	l.features()
	l.authentication()
	l.ensemble()
	http, registry := l.http(), l.registry()
	l.leftovers()
	if err := errors.Join(l.errs...); err != nil {
		return Settings{}, err
	}
	for _, e := range l.unused() {
		log.Warn("ignoring a key that has no effect"+hints[e.key], "key", e.key, "in", e.source)
	}
	return Settings{l.cfg, http, registry}, nil
}

func collect(from Sources) (*table, error) {
	keys := &table{}
	if from.File != "" {
		var err error
		if keys, err = readTable(from.File); err != nil {
			return nil, fmt.Errorf("reading the configuration: %w", err)
		}
	}
	for _, pair := range from.Set {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || strings.TrimSpace(key) == "" {
			if end := strings.IndexAny(key, ": \t"); end >= 0 { // zoo.cfg's other separators, which a secret may follow
				key = key[:end+1] + "..."
			}
			return nil, fmt.Errorf("--set %q is not KEY=VALUE", key)
		}
		keys.put(newEntry(key, value, "--set"))
	}
	return keys, nil
}

type loader struct {
	*table
	from Sources
	log  *slog.Logger
	cfg  server.Config
}

func (l *loader) directories() {
	l.cfg.DataDir = l.path("dataDir", l.from.DataDir)
	l.cfg.LogDir = l.path("dataLogDir", "")
	if l.from.File == "" {
		l.cfg.DataDir = cmp.Or(l.cfg.DataDir, DefaultDataDir)
	} else if l.cfg.DataDir == "" && len(l.errs) == 0 {
		l.failf("%s has no dataDir: add one, or give --data-dir", l.from.File)
	}
}

func (l *loader) limits() {
	var tick time.Duration
	if l.from.File != "" {
		tick, l.cfg.MaxConnectionsPerAddress = 3*time.Second, 60
	}
	if n, ok := l.number("tickTime", 1, math.MaxInt32); ok {
		tick = millis(n)
	}
	l.cfg.MinSessionTimeout = l.sessionTimeout("minSessionTimeout", 2*tick)
	l.cfg.MaxSessionTimeout = l.sessionTimeout("maxSessionTimeout", 20*tick)
	if least, most := l.cfg.MinSessionTimeout, l.cfg.MaxSessionTimeout; most != 0 && least > most {
		l.failf("minSessionTimeout (%v) is above maxSessionTimeout (%v): unless set, they are 2 and 20 times tickTime", least, most)
	}

	if n, ok := l.number("maxClientCnxns", -1, math.MaxInt32); ok {
		l.cfg.MaxConnectionsPerAddress = max(n, 0)
	}
	l.cfg.MaxConnections, _ = l.number("maxCnxns", 0, math.MaxInt32)
	l.cfg.MaxWatchBytes, _ = l.number("maxWatchBytes", 1, math.MaxInt32)
	l.cfg.MaxRequestBytes, _ = l.number("jute.maxbuffer", 1, math.MaxInt32)

	interval, _ := l.number("znode.container.checkIntervalMs", 1, math.MaxInt32)
	unused, _ := l.number("znode.container.maxNeverUsedIntervalMs", 0, math.MaxInt32)
	l.cfg.ReapInterval, l.cfg.ReapUnusedAfter = millis(interval), millis(unused)
	l.cfg.MaxReapsPerMinute, _ = l.number("znode.container.maxPerMinute", 1, math.MaxInt32)
}

func (l *loader) sessionTimeout(key string, unset time.Duration) time.Duration {
	if n, ok := l.number(key, -1, math.MaxInt32); ok && n != -1 {
		return millis(max(n, 1)) // to the server, 0 would mean unset
	}
	return unset
}

func (l *loader) features() {
	l.cfg.DisableTTL = !l.boolean("extendedTypesEnabled", true)
	l.cfg.EnforceQuota = l.boolean("enforceQuota", false)
	l.cfg.ReadOnly = l.boolean("readonlymode.enabled", false)

	const whitelist = "4lw.commands.whitelist"
	if words := l.list(whitelist); l.has(whitelist) || l.from.File != "" {
		l.cfg.FourLetterWords = append([]string{}, words...) // nil would mean the server's default
		if l.cfg.ReadOnly {
			// Read-only clients look for a writable server with this word.
			l.cfg.FourLetterWords = append(l.cfg.FourLetterWords, "isro")
		}
	}
}

func millis(n int) time.Duration { return time.Duration(n) * time.Millisecond }
