// Package conformance is the tests of packages client, lock and registry that
// need a server. They are a library so that the same tests run on roost over
// TCP, on roost in process and, from the interop module, on ZooKeeper.
package conformance

import (
	"context"
	"crypto/rand"
	"iter"
	"net"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/testproxy"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

const (
	// patience is far above any real delay, so that only a hang fails a test.
	patience = 90 * time.Second
	// longSession never runs out in a test, however loaded the machine.
	longSession = 40 * time.Second
	// shortSession is for the tests that wait for a session to run out.
	shortSession = 3 * time.Second
)

// Target is a running server. It must grant session timeouts from 3 s to 40 s,
// allow TTL nodes, and remove empty containers within a second or so.
type Target = testproxy.Upstream

// env is one test's view of the server: a subtree of its own, as a chroot.
type env struct {
	*testing.T
	ctx    context.Context
	target Target
	root   string
}

// run runs the tests at once, as they mostly wait, each under its function's name.
func run(t *testing.T, target Target, tests ...func(*env)) {
	var all sync.WaitGroup
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		all.Go(func() {
			t.Run(name[strings.LastIndexByte(name, '.')+1:], func(t *testing.T) { test(newEnv(t, target)) })
		})
	}
	all.Wait()
}

func newEnv(t *testing.T, target Target) *env {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	e := &env{T: t, ctx: ctx, target: target}
	root := "/" + rand.Text()
	c := e.connect()
	e.create(c, root, "")
	require.NoError(t, c.Close(ctx))
	e.root = root
	return e
}

// connect returns a client that reaches the server directly.
func (e *env) connect() *client.Client { return e.connectWith(client.Config{}) }

func (e *env) connectWith(config client.Config) *client.Client {
	e.Helper()
	if config.Servers == "" {
		config.Servers = "server" + e.root
		config.Dial = func(ctx context.Context, _ string) (net.Conn, error) { return e.target(ctx) }
	}
	if config.SessionTimeout == 0 {
		config.SessionTimeout = longSession
	}
	c, err := client.Connect(e.ctx, config)
	require.NoError(e, err)
	e.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(e.ctx), 200*time.Millisecond)
		defer cancel()
		_ = c.Close(ctx) // a test may leave its client cut off
	})
	return c
}

// flaky is a client behind a proxy of its own.
type flaky struct {
	*client.Client
	proxy  *testproxy.Proxy
	states chan client.State
}

func (e *env) flaky(timeout time.Duration, credentials ...client.Credential) *flaky {
	e.Helper()
	f := &flaky{proxy: testproxy.Start(e, e.target), states: make(chan client.State, 10_000)}
	f.Client = e.connectWith(client.Config{
		Servers: f.proxy.Addr() + e.root, SessionTimeout: timeout, Credentials: credentials,
		OnState: func(s client.State) { f.states <- s },
	})
	e.reach(f, client.Connected)
	return f
}

// reach waits until the client announces a state.
func (e *env) reach(f *flaky, state client.State) {
	e.Helper()
	for receive(e, f.states) != state {
		continue
	}
}

// offline runs during while the client is cut off, and lets it back into the
// same session.
func (e *env) offline(f *flaky, during func()) {
	e.Helper()
	f.proxy.Refuse()
	e.reach(f, client.Suspended)
	during()
	f.proxy.Restore()
	require.Equal(e, client.Connected, receive(e, f.states))
}

// expire keeps the client cut off until the server has expired its session and
// during has run.
func (e *env) expire(f *flaky, during func()) {
	e.Helper()
	probe := e.ephemeral(f, "/probe-"+rand.Text())
	f.proxy.Refuse()
	e.reach(f, client.Lost)
	e.awaitGone(e.connect(), probe)
	during()
	f.proxy.Restore()
	e.reach(f, client.Connected)
}

func (e *env) conn(c *client.Client) client.Conn {
	e.Helper()
	conn, err := c.Conn(e.ctx)
	require.NoError(e, err)
	return conn
}

func (e *env) createWith(t client.Tree, path, data string, options client.CreateOptions) string {
	e.Helper()
	options.Parents = client.PersistentParents
	made, err := t.Create(e.ctx, path, []byte(data), options)
	require.NoError(e, err)
	return made
}

func (e *env) create(t client.Tree, path, data string) string {
	e.Helper()
	return e.createWith(t, path, data, client.CreateOptions{})
}

func (e *env) ephemeral(t client.Tree, path string) string {
	e.Helper()
	return e.createWith(t, path, "", client.CreateOptions{Mode: znode.Ephemeral})
}

func (e *env) set(t client.Tree, path, data string) {
	e.Helper()
	_, err := t.Set(e.ctx, path, []byte(data), znode.AnyVersion)
	require.NoError(e, err)
}

func (e *env) delete(t client.Tree, path string) {
	e.Helper()
	require.NoError(e, t.Delete(e.ctx, path, znode.AnyVersion))
}

func (e *env) get(t client.Tree, path string) (string, znode.Stat) {
	e.Helper()
	data, stat, err := t.Get(e.ctx, path)
	require.NoError(e, err)
	return string(data), stat
}

func (e *env) exists(t client.Tree, path string) bool {
	e.Helper()
	exists, _, err := t.Exists(e.ctx, path)
	require.NoError(e, err)
	return exists
}

func (e *env) awaitGone(c *client.Client, path string) {
	e.Helper()
	for update, err := range c.WatchNode(e.ctx, path) {
		require.NoError(e, err)
		if n := len(update.Changes); !update.Stale && (n == 0 || update.Changes[n-1].Type == watch.Deleted) {
			return
		}
	}
}

// awaitChildren waits until path has n children.
func (e *env) awaitChildren(c *client.Client, path string, n int) {
	e.Helper()
	count := 0
	for update, err := range c.WatchChildren(e.ctx, path) {
		require.NoError(e, err, "%s has %d children, not %d", path, count, n)
		for _, change := range update.Changes {
			if count++; change.Type == watch.Deleted {
				count -= 2
			}
		}
		if count == n {
			return
		}
	}
}

// brief is a context for a call that is meant to time out.
func (e *env) brief() context.Context {
	ctx, cancel := context.WithTimeout(e.ctx, 100*time.Millisecond)
	e.Cleanup(cancel)
	return ctx
}

func receive[T any](e *env, c <-chan T) T {
	e.Helper()
	select {
	case v := <-c:
		return v
	case <-e.ctx.Done():
		require.FailNow(e, "timed out")
		panic("unreachable")
	}
}

// background runs f on a goroutine of its own.
func background(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// pull returns a function that gives the sequence's next value.
func pull[T any](e *env, sequence iter.Seq2[T, error]) func() T {
	next, stop := iter.Pull2(sequence)
	e.Cleanup(stop)
	return func() T {
		e.Helper()
		v, err, _ := next()
		require.NoError(e, err)
		return v
	}
}

func cut() testproxy.Verdict { return testproxy.Cut }

// outage is a verdict that cuts the client off until Restore.
func (f *flaky) outage() testproxy.Verdict {
	f.proxy.Refuse()
	return testproxy.Cut
}

// stall holds back the first frame that matches, until release is called.
func (e *env) stall(f *flaky, match func(testproxy.Frame) bool) (reached <-chan struct{}, release func()) {
	arrived := make(chan struct{})
	released, release := context.WithCancel(e.ctx)
	f.proxy.Once(match, func() testproxy.Verdict {
		close(arrived)
		<-released.Done()
		return testproxy.Pass
	})
	return arrived, release
}
