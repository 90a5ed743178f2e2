package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/face/console"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/face/web/webtest"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/interop/harness"
)

// startChromium returns a headless browser that ends with the test.
func startChromium(t *testing.T) context.Context {
	program, err := exec.LookPath("chromium")
	harness.Need(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it does not start as root otherwise
	}
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	browser, _ := chromedp.NewContext(allocator)
	t.Cleanup(func() { _ = chromedp.Cancel(browser) })
	require.NoError(t, chromedp.Do(browser))
	return browser
}

// serveConsole returns the console's URL.
func serveConsole(t *testing.T, h host.Host) (string, *directory.Directory) {
	site, dir := web.New(h), directory.New(h, directory.Options{})
	console.Mount(site, dir)
	return webtest.Serve(t, site), dir
}

// consoleTab is a window with storage of its own. A script's fault or a breach of the
// page's policy fails its test.
type consoleTab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(browser context.Context, t *testing.T, url string) consoleTab {
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	require.NoError(t, chromedp.Do(ctx))
	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type == chromedp.ConsoleException || m.Source == "security" || m.Source == "javascript" {
				t.Errorf("%s:%d: %s", m.URL, m.Line+1, m.Text)
			}
		}
	})
	t.Cleanup(func() { closeTab(); listening.Wait() })
	tab := consoleTab{t, ctx}
	tab.do(chromedp.EmulateViewport(1200, 720), chromedp.Navigate(url))
	return tab
}

func inTab[T any](tab consoleTab, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, harness.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(tab.t, err)
	return result
}

func (tab consoleTab) do(steps ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	inTab(tab, chromedp.Steps(steps...))
}

// until waits for an expression of the page to be true.
func (tab consoleTab) until(format string, args ...any) {
	tab.t.Helper()
	expression := fmt.Sprintf(format, args...)
	holds := func() bool { return inTab(tab, chromedp.Evaluate[bool]("!!("+expression+")")) }
	for deadline := time.Now().Add(harness.Patience); !holds(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(deadline) {
			require.Fail(tab.t, "never true: "+expression, tab.text())
		}
	}
}

func (tab consoleTab) text() string {
	return inTab(tab, chromedp.Evaluate[string]("document.body.innerText"))
}

// shows waits until the element that selector finds first has every text.
func (tab consoleTab) shows(selector string, texts ...string) {
	tab.t.Helper()
	for _, text := range texts {
		tab.until("document.querySelector(%q)?.innerText.includes(%q)", selector, text)
	}
}

// press clicks the button or link with this label, in the top dialog if there is one.
func (tab consoleTab) press(label string) {
	tab.t.Helper()
	tab.until(`(e => e && (e.click(), true))([...([...document.querySelectorAll('dialog[open]')].at(-1) ?? document).querySelectorAll('button, a')]
		.find(e => e.innerText === %q))`, label)
}

// fill replaces the text of a dialog's field, key by key.
func (tab consoleTab) fill(name, text string) {
	tab.t.Helper()
	tab.until(`(e => e && (e.focus(), e.select(), true))(document.querySelector('dialog[open] [name=%s]'))`, name)
	tab.do(chromedp.KeyEvent(text))
}

func (tab consoleTab) typed() string {
	return inTab(tab, chromedp.Evaluate[string]("document.querySelector('dialog[open] [name=data]').value"))
}

func (tab consoleTab) dialogCloses() {
	tab.t.Helper()
	tab.until("!document.querySelector('dialog')")
}

func (tab consoleTab) signIn(user, password string) {
	tab.t.Helper()
	tab.press("Sign in")
	tab.fill("user", user)
	tab.fill("password", password+"\r")
	tab.dialogCloses()
}

// visit goes to another view as a link does, and waits for its data.
func (tab consoleTab) visit(path string) {
	tab.t.Helper()
	tab.until("import('/ui/assets/route.js').then(route => route.go(%s))", strconv.Quote(path))
	tab.until("location.href === new URL(%q, location).href && !document.querySelector('[aria-busy]')", path)
}

// withoutReload checks at the test's end that the page has not been loaded again.
func (tab consoleTab) withoutReload() {
	tab.until("window.sameLoad = true")
	tab.t.Cleanup(func() { assert.True(tab.t, inTab(tab, chromedp.Evaluate[bool]("window.sameLoad === true"))) })
}
