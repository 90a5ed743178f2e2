package interop

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

var consoleShots = flag.String("console-shots", "", "a directory in which to save screenshots of the console's views")

func consoleViewsFit(browser context.Context, t *testing.T) {
	leader, followers := hosttest.StartEnsemble(t, server.Config{}).Roles()
	base, dir := serveConsole(t, leader.Host())
	c := leader.Client()
	furnishServices(t, c, dir)
	furnishTree(t, c, followers)

	tab := openTab(browser, t, base)
	tab.signIn("", leader.AdminToken())
	if *consoleShots != "" {
		go keepBusy(t.Context(), c)
		time.Sleep(10 * time.Second) // to fill the charts
	}
	for _, view := range []struct{ name, path, press, want string }{
		{"overview", "/", "", "follower"},
		{"services", "/ui/services", "", "1 unreadable"},
		{"instances", "/ui/services?path=/services/checkout", "", "Consul"},
		{"unreadable", "/ui/services?path=/services/mailer", "", "legacy-1"},
		{"locks", "/ui/locks", "", "2 readers"},
		{"queue", "/ui/locks?path=/locks/backup", "", "waiting 2"},
		{"release", "/ui/locks?path=/locks/backup", "Force release", "fencing"},
		{"tree", "/ui/tree?path=/shop", "", "world:anyone:cdrwa"},
		{"create", "/ui/tree?path=/shop", "New child", "ACL"},
		{"documents", "/ui/config", "", "application.properties"},
		{"document", "/ui/config?name=checkout.yml", "", "pool: 32"},
		{"edit", "/ui/config?name=checkout.yml", "Edit", "valid yaml"},
		{"diff", "/ui/config?name=checkout.yml&version=1", "", "+  pool: 16"},
		{"sessions", "/ui/sessions", "", "Ephemerals"},
	} {
		if tab.visit(view.path); view.press != "" {
			tab.press(view.press)
		}
		tab.shows("body", view.want)
		tab.fits(view.name)
		if view.press != "" {
			tab.press("Cancel")
		}
	}

	tab.visit("/")
	for _, follower := range followers {
		follower.Stop()
	}
	tab.shows("#banners", "No quorum")
	tab.shows("tbody", "unreachable", "no quorum")
	tab.fits("no-quorum")
}

// fits checks that a narrow window needs no sideways scrolling, and takes the screenshots.
func (tab consoleTab) fits(name string) {
	tab.do(chromedp.EmulateViewport(390, 720))
	tab.until("innerWidth === 390 && [...document.querySelectorAll('html, nav, .scroll, dialog')].every(e => e.scrollWidth <= e.clientWidth)")
	tab.shoot(name+"-narrow", "light")
	tab.do(chromedp.EmulateViewport(1200, 720))
	tab.shoot(name+"-light", "light")
	tab.shoot(name+"-dark", "dark")
}

func (tab consoleTab) shoot(name, theme string) {
	if *consoleShots != "" {
		tab.until("document.documentElement.dataset.theme = %q", theme)
		require.NoError(tab.t, os.WriteFile(filepath.Join(*consoleShots, name+".png"), inTab(tab, chromedp.CaptureScreenshot()), 0o644))
	}
}

func keepBusy(ctx context.Context, c *client.Client) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		for range 50 + rand.N(200) {
			_, _, _ = c.Get(ctx, "/shop") // only the traffic matters
		}
	}
}

func furnishServices(t *testing.T, c *client.Client, dir *directory.Directory) {
	origins := []host.Class{0, host.Eureka, host.Consul, host.Nacos}
	for s, name := range []string{"checkout", "catalog", "gateway", "inventory", "mailer", "payments", "search"} {
		for i := range 7 - s {
			in := registry.Instance{
				Service: name, ID: fmt.Sprintf("%s-%d", name, i+1), Address: fmt.Sprintf("10.4.%d.%d", i%3+1, 17+s*9+i), Port: 8080, Weight: float64(1 + i/5),
				Zone: "eu-west-1" + "abc"[i%3:][:1], Metadata: map[string]string{"version": fmt.Sprintf("2.%d.0", 14+i/5)}, Drained: s == 0 && i == 3,
			}
			if s == 0 && i == 5 || s == 6 {
				in.Health = registry.Down
			}
			var err error
			if origin := origins[(s+i*max(1-s, 0))%len(origins)]; origin == 0 {
				_, err = registry.New(c, registry.Options{}).Register(t.Context(), in)
			} else {
				_, err = dir.Default().Register(t.Context(), &host.Caller{}, directory.Registration{Origin: origin, Instance: in, TTL: time.Hour})
			}
			require.NoError(t, err)
		}
	}
	plant(t, c, "/services/mailer/legacy-1", "10.4.9.9:25")
}

func furnishTree(t *testing.T, c *client.Client, others []*hosttest.Server) {
	plant(t, c, "/shop", `{"region":"eu-west-1","shards":12,"leader":{"id":3,"epoch":41},"features":["basket","vouchers"],"readOnly":false}`)
	for _, name := range []string{"brokers/1", "brokers/2", "flags", "jobs/resize", "topics/orders", "topics/refunds"} {
		plant(t, c, "/shop/"+name, "on")
	}
	plant(t, c, "/shop/secrets", "key", znode.ACL{Perms: znode.PermAll, Scheme: znode.SchemeDigest, ID: znode.DigestID("ops:x")})

	store := config.NewStore(c, config.Options{})
	const checkout = "server:\n  port: 8080\ndb:\n  url: postgres://${db.host}/checkout\n  pool: 8\n  timeout: 5s\nfeatures:\n  vouchers: true\n"
	for _, pool := range []string{"pool: 8", "pool: 16", "pool: 32"} {
		_, err := store.Set(t.Context(), "checkout.yml", []byte(strings.Replace(checkout, "pool: 8", pool, 1)), config.Any)
		require.NoError(t, err)
	}
	plant(t, c, "/config/application.properties", "region=eu\n")
	plant(t, c, "/nacos/config/public/DEFAULT_GROUP/gateway.json", "{}")

	_, err := lock.NewMutex(c, "/locks/backup", lock.Options{Label: "nightly backup"}).Lock(t.Context())
	require.NoError(t, err)
	for i, s := range others {
		other := s.Client()
		_, err = lock.NewRWMutex(other, "/locks/schema", lock.Options{}).RLock(t.Context())
		require.NoError(t, err)
		_, err = other.Create(t.Context(), "/locks/backup/_c_7d1e-lock-", fmt.Appendf(nil, "10.4.2.%d", 31+i), client.CreateOptions{Mode: znode.EphemeralSequential})
		require.NoError(t, err)
	}
}
