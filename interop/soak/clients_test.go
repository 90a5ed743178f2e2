package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/faults"
	"github.com/roost/roost/interop/harness"
)

const (
	// lifetime is the timeout of the sessions and leases that must never lapse.
	lifetime = 20 * time.Second
	// attempt is how long a client gives one member before it tries another.
	attempt = 3 * time.Second
)

// soak is an ensemble, its clients and the record of what they have done.
type soak struct {
	faults.Ensemble
	*crew
	*record
	t   *testing.T
	web *http.Client
}

// crew is clients that stop together.
type crew struct {
	ctx     context.Context // ends when they are to stop
	cancel  context.CancelFunc
	clients sync.WaitGroup
}

type record struct {
	mu      sync.Mutex
	faces   map[*launch.Server]faces // of the members that have a process
	tallies map[string]tally
}

// faces is where a member's process listens, and its admin token.
type faces struct{ http, dns, grpc, token string }

type tally struct {
	done, failed int
	slowest      time.Duration
	lastErr      error
}

func newSoak(t *testing.T, e faults.Ensemble) *soak {
	s := &soak{
		Ensemble: e, t: t, record: &record{faces: map[*launch.Server]faces{}, tallies: map[string]tally{}},
		web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}},
	}
	s.findFaces()
	return s.withNewCrew()
}

// withNewCrew returns s with no clients yet. Those started on the result stop apart from the others.
func (s *soak) withNewCrew() *soak {
	s = new(*s)
	s.crew = new(crew)
	s.ctx, s.cancel = context.WithCancel(s.t.Context())
	s.t.Cleanup(s.stopClients)
	return s
}

func (s *soak) stopClients() {
	s.cancel()
	s.clients.Wait()
}

func (s *soak) findFaces() {
	for _, member := range s.Servers {
		listening := func(protocol string) string {
			addr, err := member.Listening(harness.Context(s.t), protocol)
			require.NoError(s.t, err)
			return addr
		}
		token, err := os.ReadFile(filepath.Join(member.DataDir, admin.TokenFile))
		require.NoError(s.t, err)
		found := faces{http: listening("HTTP"), dns: listening("DNS"), grpc: listening("Nacos"), token: strings.TrimSpace(string(token))}
		s.mu.Lock()
		s.faces[member] = found
		s.mu.Unlock()
	}
}

// stop ends a member's process. Its ports are forgotten first, since any program may get them next.
func (s *soak) stop(member *launch.Server, how func() error) error {
	s.mu.Lock()
	delete(s.faces, member)
	s.mu.Unlock()
	return how()
}

func (s *soak) running() []faces {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.faces))
}

// anyMember may well pick one that is frozen or cut off. It waits while none runs.
func (s *soak) anyMember() faces {
	for s.t.Context().Err() == nil {
		if running := s.running(); len(running) > 0 {
			return pick(running)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return faces{}
}

func pick[T any](from []T) T { return from[rand.IntN(len(from))] }

// broken reports a broken promise. Any other error is only a call that failed.
func (s *soak) broken(format string, args ...any) {
	s.t.Helper()
	s.t.Errorf("%s: BROKEN: %s", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// repeat runs step, with pauses of about the given length, until the clients stop.
func (s *soak) repeat(name string, pause time.Duration, step func(context.Context) error) {
	s.note(name, func(*tally) {})
	s.clients.Go(func() {
		for s.ctx.Err() == nil {
			began := time.Now()
			err := step(s.ctx)
			s.note(name, func(t *tally) {
				if err == nil {
					t.done, t.slowest = t.done+1, max(t.slowest, time.Since(began))
				} else if s.ctx.Err() == nil {
					t.failed, t.lastErr = t.failed+1, err
				}
			})
			sleep(s.ctx, pause/2+rand.N(pause))
		}
	})
}

func (s *soak) note(name string, edit func(*tally)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tallies[name]
	edit(&t)
	s.tallies[name] = t
}

func (s *soak) tallied() map[string]tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.tallies)
}

// awaitProgress keeps a run in which something does not work from passing as one in which nothing went wrong.
func (s *soak) awaitProgress() {
	for name, before := range s.tallied() {
		require.NoError(s.t, retry(s.ctx, func(context.Context) error {
			if now := s.tallied()[name]; now.done == before.done {
				return errors.Join(fmt.Errorf("no progress in %q", name), now.lastErr)
			}
			return nil
		}))
	}
}

func (s *soak) report() {
	tallies := s.tallied()
	for _, name := range slices.Sorted(maps.Keys(tallies)) {
		t := tallies[name]
		s.t.Logf("%-28s %7d done, the slowest in %-8v %5d failed, the last with: %.150v", name, t.done, t.slowest.Round(time.Millisecond), t.failed, fmt.Sprint(t.lastErr))
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// retry makes attempts until one succeeds, for at most harness.Patience.
func retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	for {
		if err := within(attempt, try)(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		sleep(ctx, 200*time.Millisecond)
	}
}

func within(limit time.Duration, step func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return step(ctx)
	}
}

// connect returns a ZooKeeper client that is closed when the test ends.
func (s *soak) connect() *client.Client {
	c, err := client.Connect(harness.Context(s.t), client.Config{Servers: s.ConnectString(), SessionTimeout: lifetime})
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		s.clients.Wait()
		assert.NoError(s.t, c.Close(context.Background()))
	})
	return c
}

var errNotFound = errors.New("404")

// call makes an HTTP request, with headers given as name and value, and fails unless it succeeds.
func (s *soak) call(ctx context.Context, at faces, method, path, body string, headers ...string) ([]byte, http.Header, error) {
	if at.http == "" {
		return nil, nil, errors.New("no member is running")
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+at.http+path, strings.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := s.web.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusNotFound {
		err = fmt.Errorf("%s %s: %w", method, path, errNotFound)
	} else if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, response.Header, err
}

// send is call to any member, for when only the body of the answer matters.
func (s *soak) send(ctx context.Context, method, path, body string, headers ...string) (string, error) {
	answer, _, err := s.call(ctx, s.anyMember(), method, path, body, headers...)
	return strings.TrimSpace(string(answer)), err
}
