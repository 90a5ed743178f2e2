// Package testproxy is a loopback proxy for the ZooKeeper protocol that drops,
// delays and cuts, so that tests can put a fault at an exact point.
package testproxy

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Upstream opens a connection to the server behind a proxy.
type Upstream func(context.Context) (net.Conn, error)

// TCP returns the Upstream that dials the given addresses in turn.
func TCP(addresses ...string) Upstream {
	var (
		mu   sync.Mutex
		turn int
	)
	return func(ctx context.Context) (net.Conn, error) {
		mu.Lock()
		turn++
		address := addresses[turn%len(addresses)]
		mu.Unlock()
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
}

// Verdict is what becomes of a frame.
type Verdict int

// The verdicts.
const (
	Pass Verdict = iota
	Drop         // the frame vanishes
	Cut          // the frame vanishes, and its connection is closed
)

type mode int

const (
	open mode = iota
	refusing
	silent
)

// Proxy relays clients to one Upstream. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	relays   sync.WaitGroup

	mu        sync.Mutex
	upstream  Upstream
	mode      mode
	delay     time.Duration
	intercept func(Frame) Verdict
	pipes     map[*pipe]struct{}
	counts    map[Op]int
	watches   int
}

// Start returns a proxy that ends with the test.
func Start(t testing.TB, upstream Upstream) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{listener: listener, upstream: upstream, pipes: map[*pipe]struct{}{}, counts: map[Op]int{}}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context())) // other cleanups still need the proxy
	p.relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.relays.Go(func() { p.serve(ctx, client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		cancel()
		p.Refuse()
		p.relays.Wait()
	})
	return p
}

// Addr is where clients connect.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection. Clients can come straight back.
func (p *Proxy) Cut() {
	p.mu.Lock()
	pipes := slices.Collect(maps.Keys(p.pipes))
	p.mu.Unlock()
	for _, c := range pipes {
		c.close()
	}
}

// Refuse closes every connection, and each new one until Restore.
func (p *Proxy) Refuse() {
	p.locked(func() { p.mode = refusing })
	p.Cut()
}

// Silence makes every connection, and each new one until Restore, lose all it
// carries for good. Neither end is told, even when the other closes.
func (p *Proxy) Silence() {
	p.locked(func() {
		p.mode = silent
		for c := range p.pipes {
			c.silent.Store(true)
		}
	})
}

// Restore lets new connections work again.
func (p *Proxy) Restore() { p.locked(func() { p.mode = open }) }

// Delay holds each frame for d.
func (p *Proxy) Delay(d time.Duration) { p.locked(func() { p.delay = d }) }

// Redirect sends new connections to another server.
func (p *Proxy) Redirect(upstream Upstream) { p.locked(func() { p.upstream = upstream }) }

// Intercept has f judge every frame, or none if f is nil. It is called
// concurrently, and while it blocks, so do the frames behind that one.
func (p *Proxy) Intercept(f func(Frame) Verdict) { p.locked(func() { p.intercept = f }) }

// Once has f judge the first frame that matches. The channel is closed after that.
func (p *Proxy) Once(match func(Frame) bool, f func() Verdict) <-chan struct{} {
	var once sync.Once
	done := make(chan struct{})
	p.Intercept(func(frame Frame) (verdict Verdict) {
		if match(frame) {
			once.Do(func() {
				verdict = f()
				close(done)
			})
		}
		return verdict
	})
	return done
}

// Await returns a channel that is closed when a frame that matches is passed on.
func (p *Proxy) Await(match func(Frame) bool) <-chan struct{} {
	return p.Once(match, func() Verdict { return Pass })
}

// Count returns how many requests of a kind clients have sent, or for OpEvent,
// how many watch events the server has.
func (p *Proxy) Count(op Op) (n int) {
	p.locked(func() { n = p.counts[op] })
	return n
}

// Watches returns how many requests have asked for a watch.
func (p *Proxy) Watches() (n int) {
	p.locked(func() { n = p.watches })
	return n
}

func (p *Proxy) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *Proxy) judge(frame Frame) Verdict {
	p.mu.Lock()
	if !frame.Reply || frame.Op == OpEvent {
		p.counts[frame.Op]++
	}
	if !frame.Reply && frame.Watch {
		p.watches++
	}
	delay, intercept := p.delay, p.intercept
	p.mu.Unlock()
	time.Sleep(delay)
	if intercept == nil {
		return Pass
	}
	return intercept(frame)
}
