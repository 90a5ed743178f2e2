package interop

import (
	"context"
	"fmt"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/host/hosttest"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
	"github.com/roost/roost/lock"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/server"
	"github.com/roost/roost/znode"
)

func TestConsole(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	for name, test := range map[string]func(context.Context, *testing.T){
		"an instance appears and goes":        consoleFollowsInstances,
		"a lock queue advances":               consoleFollowsALock,
		"two editors conflict":                consoleEditorsConflict,
		"a document is checked and restored":  consoleEditsADocument,
		"a protected node stays hidden":       consoleObeysACLs,
		"markup shows as text":                consoleShowsMarkupAsText,
		"an edit changes no other byte":       consoleKeepsBytes,
		"an admin signs in to close sessions": consoleSignsIn,
		"the tree is paged and changed":       consoleManagesTheTree,
		"every view fits every window":        consoleViewsFit,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(browser, t) })
	}
}

// loneConsole returns a new server, a session on it, and its console's URL.
func loneConsole(t *testing.T) (*hosttest.Server, *client.Client, string) {
	s := hosttest.Start(t, server.Config{})
	base, _ := serveConsole(t, s.Host())
	return s, s.Client(), base
}

func plant(t *testing.T, c *client.Client, path, data string, acl ...znode.ACL) {
	t.Helper()
	_, err := c.Create(t.Context(), path, []byte(data), client.CreateOptions{Parents: client.PersistentParents, ACL: acl})
	require.NoError(t, err)
}

func requireData(t *testing.T, c *client.Client, path, want string) {
	t.Helper()
	data, _, err := c.Get(t.Context(), path)
	require.NoError(t, err)
	require.Equal(t, want, string(data))
}

// This one runs the real program, so it also tests that the console is in it.
func consoleFollowsInstances(browser context.Context, t *testing.T) {
	cluster := harness.Start(t, launch.Options{Program: harness.Roost(t).WithFaces()})
	addr, err := cluster.Servers[0].Listening(harness.Context(t), "HTTP")
	require.NoError(t, err)
	tab := openTab(browser, t, "http://"+addr)
	tab.withoutReload()
	tab.shows("main", "standalone", "roost register")
	tab.do(chromedp.KeyEvent("2"))
	tab.shows("main", "No service is registered")

	c, err := client.Connect(harness.Context(t), client.Config{Servers: cluster.ConnectString(), SessionTimeout: harness.Patience})
	require.NoError(t, err)
	_, err = registry.New(c, registry.Options{}).Register(t.Context(), registry.Instance{Service: "web", Address: "10.0.0.5", Port: 8080, Zone: "east"})
	require.NoError(t, err)
	tab.shows("tbody", "web", "healthy")
	tab.do(chromedp.KeyEvent("j\r"))
	tab.shows("tbody", "10.0.0.5:8080", "east", "ZooKeeper")
	tab.press("Drain")
	tab.shows("tbody", "drained")

	require.NoError(t, c.Close(t.Context()))
	tab.shows("main", "No instance is registered")

	require.NoError(t, cluster.Servers[0].Kill())
	tab.shows("#banners", "The server does not answer")
}

func consoleFollowsALock(browser context.Context, t *testing.T) {
	s, c, base := loneConsole(t)
	first, err := lock.NewMutex(c, "/jobs/report", lock.Options{Label: "first"}).Lock(t.Context())
	require.NoError(t, err)
	tab := openTab(browser, t, base+"/ui/locks")
	tab.withoutReload()
	tab.press("/jobs/report")
	for _, name := range []string{"0f3c__lock__", "_c_7d1e-lock-"} { // as kazoo and Curator name them
		_, err := s.Client().Create(t.Context(), "/jobs/report/"+name, []byte("owner of "+name), client.CreateOptions{Mode: znode.EphemeralSequential})
		require.NoError(t, err)
	}
	tab.shows("main", "1 holding, 2 waiting")
	tab.shows("tbody tr", "holding", "first", fmt.Sprint(first.Token()))

	require.NoError(t, first.Unlock(t.Context()))
	tab.shows("tbody tr", "owner of 0f3c__lock__", "holding")

	tab.press("Force release")
	tab.shows("dialog", "Both can then run together")
	tab.press("Force release")
	tab.shows("tbody tr", "owner of _c_7d1e-lock-", "holding")
}

func consoleEditorsConflict(browser context.Context, t *testing.T) {
	_, c, base := loneConsole(t)
	plant(t, c, "/colour", "blue")
	amy, bob := openTab(browser, t, base+"/ui/tree?path=/colour"), openTab(browser, t, base+"/ui/tree?path=/colour")
	for tab, text := range map[consoleTab]string{amy: "green", bob: "red"} {
		tab.press("Edit")
		tab.fill("data", text)
	}
	amy.press("Save")
	bob.shows("main pre", "green") // the view behind his editor has moved on, and his edit must not

	bob.press("Save")
	bob.shows("dialog [role=alert]", "someone else has changed /colour", "green")
	require.Equal(t, "red", bob.typed())
	requireData(t, c, "/colour", "green")

	bob.press("Replace version 1")
	bob.dialogCloses()
	requireData(t, c, "/colour", "red")
}

func consoleEditsADocument(browser context.Context, t *testing.T) {
	_, c, base := loneConsole(t)
	tab := openTab(browser, t, base+"/ui/config")
	tab.press("New document")
	tab.fill("name", "app.json")
	tab.fill("data", `{"pool": }`)
	tab.press("Create")
	tab.shows("dialog [role=alert]", "line 1, column 10")
	require.Equal(t, `{"pool": }`, tab.typed())
	tab.fill("data", `{"pool": 8}`)
	tab.shows("dialog", "valid json")
	tab.press("Create")
	tab.shows("main", "Version 0")

	tab.press("Edit")
	tab.fill("data", `{"pool": 9}`)
	_, err := config.NewStore(c, config.Options{}).Set(t.Context(), "app.json", []byte(`{"pool": 16}`), config.Any)
	require.NoError(t, err)
	tab.press("Save")
	tab.press("Replace version 1")
	tab.shows("main", "Version 2")

	tab.press("v0")
	tab.shows("main", `-{"pool": 9}`, `+{"pool": 8}`)
	tab.press("Roll back to 0")
	tab.press("Roll back")
	tab.shows("main", "Version 3")
	requireData(t, c, "/config/app.json", `{"pool": 8}`)
}

func consoleObeysACLs(browser context.Context, t *testing.T) {
	s, _, base := loneConsole(t)
	amy := s.Client(client.Digest("amy", "hunter2"))
	plant(t, amy, "/vault", "s3cret", znode.ACL{Perms: znode.PermAll, Scheme: znode.SchemeAuth})
	plant(t, amy, "/vault/inner", "")
	tab := openTab(browser, t, base+"/ui/tree")
	hidden := func() {
		tab.until("/permission denied/.test(document.body.innerText) && !document.querySelector('[aria-busy]')")
		require.NotRegexp(t, "s3cret|inner|digest", inTab(tab, chromedp.Evaluate[string]("document.body.innerHTML")))
	}
	tab.shows("tbody", "protected")
	tab.press("vault")
	hidden()

	tab.signIn("amy", "hunter2")
	tab.shows("main", "s3cret", "inner", "digest:amy:")
	tab.press("Sign out")
	hidden()
}

func consoleShowsMarkupAsText(browser context.Context, t *testing.T) {
	const markup = `<img src=x onerror="window.ran=1">&amp;#?%2F`
	s, c, base := loneConsole(t)
	plant(t, c, "/"+markup+"/"+markup, "")
	_, err := c.Set(t.Context(), "/"+markup, []byte("data "+markup), znode.AnyVersion)
	require.NoError(t, err)
	plant(t, c, "/config/"+markup, "text "+markup)
	_, err = registry.New(c, registry.Options{}).Register(t.Context(), registry.Instance{
		Service: "<b>web", ID: "id " + markup, Address: "10.0.0.5", Port: 80, Zone: "zone " + markup, Metadata: map[string]string{"key": markup},
	})
	require.NoError(t, err)
	_, err = lock.NewMutex(c, "/locks/"+markup, lock.Options{Label: "label " + markup}).Lock(t.Context())
	require.NoError(t, err)

	tab := openTab(browser, t, base)
	tab.signIn("", s.AdminToken())
	for _, step := range []struct {
		view, link string
		want       []string
	}{
		{"tree", markup, []string{"data " + markup}},
		{"config", markup, []string{"text " + markup}},
		{"services", "<b>web", []string{"id " + markup, "zone " + markup, "key=" + markup}},
		{"locks", "/locks/" + markup, []string{"1 holding", "label " + markup}},
		{"tree?path=" + url.QueryEscape("/"+markup), markup, []string{"No children"}},
	} {
		tab.visit("/ui/" + step.view)
		tab.until("(e => e && (e.click(), true))([...document.querySelectorAll('tbody a')].find(e => e.innerText === %q))", step.link)
		tab.shows("main", step.want...)
		tab.until("!document.querySelector('main img') && !window.ran")
	}
}

func consoleKeepsBytes(browser context.Context, t *testing.T) {
	_, c, base := loneConsole(t)
	tab := openTab(browser, t, base)
	for i, data := range []string{"\ufeffa=1\r\nb=é\r\n", "a\r\nb\nc\r", "\x00\xff\x80", `{"id":9007199254740993}`} {
		path := fmt.Sprint("/node", i)
		plant(t, c, path, data)
		tab.visit("/ui/tree?path=" + path)
		tab.press("Edit")
		tab.press("Save")
		tab.dialogCloses()
		requireData(t, c, path, data)
	}
	tab.shows("main pre", `"id": 9007199254740993`)
	tab.press("Hex")
	tab.shows("main pre", "000000  7b 22 69 64")
}

func consoleManagesTheTree(browser context.Context, t *testing.T) {
	_, c, base := loneConsole(t)
	ops := []client.Op{client.CreateOp("/jobs", nil, client.CreateOptions{})}
	for i := range 150 {
		ops = append(ops, client.CreateOp(fmt.Sprintf("/jobs/job%03d", i), nil, client.CreateOptions{}))
	}
	_, err := c.Multi(t.Context(), ops...)
	require.NoError(t, err)
	tab := openTab(browser, t, base+"/ui/tree?path=/jobs")
	tab.press("Next")
	tab.shows("tbody tr", "job100")
	tab.do(chromedp.KeyEvent("/"))
	// Unlike a keyboard, chromedp types a key even if the page has taken it, so that is typed over.
	tab.until("document.activeElement.type === 'search' && !document.activeElement.select()")
	tab.do(chromedp.KeyEvent("042"))
	tab.shows("tbody tr", "job042")
	tab.until("location.search === '?path=/jobs&filter=042'")

	tab.press("New child")
	tab.fill("data", "soon")
	tab.fill("name", "job007\r")
	tab.shows("dialog [role=alert]", "already exists")
	tab.fill("name", "later\r")
	tab.shows("main pre", "soon")
	requireData(t, c, "/jobs/later", "soon")

	tab.press("Delete")
	tab.press("Delete")
	tab.shows(".pager", "100 of 150")
}

// preserving is a server on which self-preservation is acting.
type preserving struct{ host.Host }

func (preserving) LeaseStats(host.Class) host.LeaseStats { return host.LeaseStats{Preserving: true} }

func consoleSignsIn(browser context.Context, t *testing.T) {
	s := hosttest.Start(t, server.Config{RequireAuth: []string{znode.SchemeDigest}})
	base, _ := serveConsole(t, preserving{s.Host()})
	_, err := s.Client(client.Digest("amy", "hunter2")).Create(t.Context(), "/mine", nil, client.CreateOptions{Mode: znode.Ephemeral})
	require.NoError(t, err)
	tab := openTab(browser, t, base+"/ui/sessions")
	tab.shows("main", "Sign in to continue")
	tab.signIn("amy", "hunter2")
	tab.shows("main", "only an admin")
	tab.shows("#banners", "Self-preservation is acting")

	tab.press("Sign out")
	tab.press("Sign in")
	tab.fill("password", "guess\r")
	tab.shows("dialog", "not this server’s admin token")
	tab.fill("password", s.AdminToken()+"\r")
	tab.dialogCloses()
	tab.shows("tbody", "1 node")
	tab.press("Close")
	tab.press("Close the session")
	tab.dialogCloses()
	tab.visit("/ui/tree?path=/mine")
	tab.shows("main", "node does not exist")
}
