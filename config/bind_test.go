package config

import (
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type common struct{ Region string }

type backend struct {
	Addr   netip.AddrPort
	Weight float64 `default:"1"`
}

type everything struct {
	common
	MaxSize  uint8
	Debug    bool
	Timeout  time.Duration `default:"5s"`
	URL      string        `config:"db.url"`
	Motto    string        `default:"none"`
	Tags     []string      `default:"x,y"`
	Ports    []int
	Backends []backend
	ByName   map[string]backend
	Levels   map[string]slog.Level
	Next     *everything
	Skipped  string `config:"-"`
}

func bindText[T any](t *testing.T, documents ...string) (T, error) {
	t.Helper()
	values, err := layers(nil, documents...)
	require.NoError(t, err)
	return Bind[T](values)
}

func TestBindFillsEveryKindOfField(t *testing.T) {
	got, err := bindText[everything](t, "a.yml", `
region: eu
maxSize: 1
debug: Yes
timeout:
motto: ""
tags: []
db: {url: u, unknown: ignored}
ports: [1, 2, 3]
backends: [{addr: "10.0.0.1:80"}, {weight: 0.5}]
by-name: {a: {weight: 2}}
levels: {com.acme: warn, root: {sub: debug}}
next: {MAX_SIZE: 010}
skipped: x
`, "b.properties", "max-size=2\nPorts=8, 9")
	require.NoError(t, err)
	require.Equal(t, everything{
		common: common{"eu"}, MaxSize: 2, Debug: true, Timeout: 5 * time.Second, URL: "u", Tags: []string{}, Ports: []int{8, 9},
		Backends: []backend{{netip.MustParseAddrPort("10.0.0.1:80"), 1}, {Weight: 0.5}},
		ByName:   map[string]backend{"a": {Weight: 2}},
		Levels:   map[string]slog.Level{"com.acme": slog.LevelWarn, "root.sub": slog.LevelDebug},
		Next:     &everything{MaxSize: 10, Timeout: 5 * time.Second, Motto: "none", Tags: []string{"x", "y"}},
	}, got)
}

func TestBindNamesTheKeyAndTheDocumentAtFault(t *testing.T) {
	for text, want := range map[string]string{
		"max-size=256":           `a.properties: max-size: "256" is not a number that fits uint8`,
		"debug=maybe":            `debug: "maybe" is not true or false`,
		"timeout=30":             `timeout: "30" is not a duration with a unit`,
		"ports=1,two":            `ports: "two" is not a number`,
		"ports[0]=1\nports[2]=3": "has a gap at [1]",
		"ports.first=1":          "ports.first: ports must be a list",
		"debug.level=1":          "debug.level: debug must be a single value",
		"next=1":                 "next: it must hold keys",
		"backends[0].addr=x":     "backends[0].addr: ",
	} {
		_, err := bindText[everything](t, "a.properties", text)
		require.ErrorContains(t, err, want, text)
	}
	_, err := bindText[struct {
		DB struct {
			URL, User string `config:",required"`
		}
	}](t, "a.properties", "db.user=")
	require.EqualError(t, err, "db.url is required, but is not set\ndb.user is required, but is not set")
}
