package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

func TestRoostAnswersAsConsulDoes(t *testing.T) {
	t.Parallel()
	program, err := launch.FindConsul()
	harness.Need(t, err)
	roost := harness.Start(t, launch.Options{Program: harness.Roost(t).WithFaces()}).Servers[0]
	consul, err := launch.StartConsul(harness.Context(t), program, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, consul.Close()) })

	var transcripts []string
	for _, addr := range []string{consul.Addr, listening(t, roost, "HTTP")} {
		s := &consulScenario{t: t, c: consulAt(t, addr), target: startProbed(t), names: map[string]string{}}
		s.services()
		s.probes()
		s.keys()
		s.sessions()
		s.recipes()
		transcripts = append(transcripts, strings.Join(s.lines, "\n"))
	}
	require.Equal(t, transcripts[0], transcripts[1])
}

// consulScenario writes down a server's answers, as Consul's client decodes them. It
// leaves out what names a machine or a moment: nodes, indexes and session ids.
type consulScenario struct {
	t      *testing.T
	c      *api.Client
	target *probed
	names  map[string]string // for session ids
	lines  []string
}

func (s *consulScenario) note(step string, answer ...any) {
	text, err := json.Marshal(answer)
	require.NoError(s.t, err)
	s.lines = append(s.lines, step+": "+string(text))
}

func (s *consulScenario) must(err error) { s.t.Helper(); require.NoError(s.t, err) }

func statusOf(err error) int {
	if refusal, ok := errors.AsType[api.StatusError](err); ok {
		return refusal.Code
	}
	return map[bool]int{true: http.StatusOK}[err == nil]
}

func describeService(s *api.AgentService) string {
	return fmt.Sprint(s.ID, " ", s.Service, " ", s.Address, " ", s.Port, s.Tags, s.Meta, s.Weights, s.EnableTagOverride)
}

func describeChecks(checks api.HealthChecks) (lines []string) {
	for _, c := range checks {
		line := fmt.Sprintf("%q", []any{c.CheckID, c.Name, c.Status, c.Notes, c.ServiceID, c.ServiceName, c.ServiceTags, c.Type})
		if c.Type == "ttl" {
			line += c.Output
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

// health waits for the statuses, since Consul's catalog trails its agent, and notes every view.
func (s *consulScenario) health(step, service string, statuses map[string]string) {
	s.t.Helper()
	eventually(s.t, statuses, healthOf(s.c, service), step)
	for _, tags := range [][]string{nil, {"V1"}, {"v1", "eu"}, {"none"}} {
		for _, passing := range []bool{false, true} {
			entries, meta, err := s.c.Health().ServiceMultipleTags(strings.ToUpper(service), tags, passing, nil)
			s.must(err)
			lines := []string{}
			for _, e := range entries {
				lines = append(lines, fmt.Sprint(e.Node.Datacenter, describeService(e.Service), describeChecks(e.Checks)))
			}
			s.note(fmt.Sprint(step, ", health ", tags, passing), meta.KnownLeader, meta.LastIndex > 0, slices.Sorted(slices.Values(lines)))
		}
	}
	checks, _, err := s.c.Health().Checks(service, nil)
	s.note(step+", checks", err, describeChecks(checks))
	checks, _, err = s.c.Health().State(api.HealthCritical, nil)
	s.note(step+", critical", err, describeChecks(checks))
	local, err := s.c.Agent().Services()
	s.must(err)
	for _, id := range slices.Sorted(maps.Keys(local)) {
		s.note(step+", agent", describeService(local[id]))
	}
	localChecks, err := s.c.Agent().Checks()
	s.note(step+", agent's checks", err, slices.Sorted(maps.Keys(localChecks)))
}

func (s *consulScenario) services() {
	agent := s.c.Agent()
	first := &api.AgentServiceRegistration{
		ID: "c1", Name: "cart", Address: "127.0.0.1", Port: 8080, Tags: []string{"v1", "eu"}, Meta: map[string]string{"zone": "z1", "secure": "false"},
		Weights: &api.AgentWeights{Passing: 5, Warning: 2}, Check: &api.AgentServiceCheck{TTL: "1h", Notes: "a note"},
	}
	s.must(agent.ServiceRegister(first))
	s.must(agent.ServiceRegister(&api.AgentServiceRegistration{
		ID: "c2", Name: "cart", Address: "localhost", Port: 8081, Tags: []string{"v1"}, EnableTagOverride: true,
		Checks: api.AgentServiceChecks{{TTL: "1h", Status: "passing"}, {TTL: "1h", Status: "warning", CheckID: "disk", Name: "Disk"}},
	}))
	s.must(agent.ServiceRegister(&api.AgentServiceRegistration{Name: "cart", Address: "::1", Port: 8082}))
	statuses := map[string]string{"c1": "critical", "c2": "warning", "cart": "passing"}
	s.health("registered", "cart", statuses)

	entries, _, err := s.c.Catalog().Service("cart", "v1", nil)
	s.must(err)
	slices.SortFunc(entries, func(a, b *api.CatalogService) int { return strings.Compare(a.ServiceID, b.ServiceID) })
	for _, e := range entries {
		s.note("catalog", e.Datacenter, e.ServiceID, e.ServiceName, e.ServiceAddress, e.ServicePort, e.ServiceTags, e.ServiceMeta, e.ServiceWeights)
	}
	services, before, err := s.c.Catalog().Services(nil)
	s.note("tags", err, slices.Sorted(slices.Values(services["cart"])))
	entries, _, err = s.c.Catalog().Service("cart", "", &api.QueryOptions{NodeMeta: map[string]string{"rack": "1"}})
	s.note("by node-meta", err, entries)
	datacenters, err := s.c.Catalog().Datacenters()
	s.note("datacenters", err, datacenters)
	_, after, err := s.c.Catalog().Services(&api.QueryOptions{WaitIndex: before.LastIndex + 1000, WaitTime: 10 * time.Millisecond})
	s.note("an index from the future", err, after.LastIndex < before.LastIndex+1000)

	s.must(agent.UpdateTTL("service:c1", "fine", api.HealthPassing))
	s.must(agent.UpdateTTL("disk", "full", api.HealthCritical))
	statuses["c1"], statuses["c2"] = "passing", "critical"
	s.health("reported", "cart", statuses)
	s.must(agent.EnableServiceMaintenance("c1", "upgrade"))
	statuses["c1"] = "maintenance"
	s.health("in maintenance", "cart", statuses)
	s.must(agent.DisableServiceMaintenance("c1"))
	s.must(agent.ServiceRegister(first))
	statuses["c1"] = "passing"
	s.health("registered again", "cart", statuses)

	_, _, unknown := agent.Service("nobody", nil)
	_, _, elsewhere := s.c.Catalog().Services(&api.QueryOptions{Datacenter: "dc2"})
	_, _, both := s.c.Catalog().Services(&api.QueryOptions{AllowStale: true, RequireConsistent: true})
	for _, err := range []error{
		unknown, elsewhere, both, agent.ServiceDeregister("nobody"), agent.EnableServiceMaintenance("nobody", ""),
		agent.ServiceRegister(&api.AgentServiceRegistration{Port: 1}),
		agent.ServiceRegister(&api.AgentServiceRegistration{Name: "x", Port: 1, Check: &api.AgentServiceCheck{TTL: "1h", Status: "odd"}}),
		agent.ServiceRegister(&api.AgentServiceRegistration{Name: "x", Port: 1, Check: &api.AgentServiceCheck{HTTP: s.target.URL}}),
	} {
		s.note("status", statusOf(err))
	}
	for id := range statuses {
		s.must(agent.ServiceDeregister(id))
	}
	s.health("deregistered", "cart", map[string]string{})
}

func (s *consulScenario) probes() {
	for id, check := range map[string]*api.AgentServiceCheck{
		"http":   {HTTP: s.target.URL, Interval: "1s"},
		"tcp":    {TCP: s.target.Listener.Addr().String(), Interval: "1s"},
		"silent": {TTL: "1s", Status: "passing"},
	} {
		s.must(s.c.Agent().ServiceRegister(&api.AgentServiceRegistration{ID: id, Name: "pay", Address: "127.0.0.1", Port: 80, Check: check}))
	}
	s.health("probed", "pay", map[string]string{"http": "passing", "tcp": "passing", "silent": "critical"})
	s.target.status.Store(http.StatusTooManyRequests)
	s.health("throttled", "pay", map[string]string{"http": "warning", "tcp": "passing", "silent": "critical"})
	s.target.Close()
	s.health("stopped", "pay", map[string]string{"http": "critical", "tcp": "critical", "silent": "critical"})
}

// list notes the keys under prefix, and returns the answer's index.
func (s *consulScenario) list(step, prefix string, options *api.QueryOptions) uint64 {
	pairs, meta, err := s.c.KV().List(prefix, options)
	s.must(err)
	s.note(step+", list "+prefix, len(pairs), meta.LastIndex > 0)
	for _, p := range pairs {
		s.note(step, p.Key, p.Value, p.Flags, p.LockIndex, s.names[p.Session], p.CreateIndex == p.ModifyIndex)
	}
	return meta.LastIndex
}

func (s *consulScenario) did(step string) func(bool, *api.WriteMeta, error) {
	return func(done bool, _ *api.WriteMeta, err error) { s.note(step, done, statusOf(err)) }
}

func (s *consulScenario) put(key, value string, flags uint64) {
	_, err := s.c.KV().Put(&api.KVPair{Key: key, Value: []byte(value), Flags: flags}, nil)
	s.must(err)
}

func (s *consulScenario) keys() {
	kv := s.c.KV()
	s.list("empty", "config/", nil)
	for _, root := range []string{"config/", "app/"} {
		for _, pair := range [][2]string{{"a", "1"}, {"a/", ""}, {"a/b/c", "\x00\xff"}, {"a/e", ""}, {"ab", "2"}, {"x y/100%/é🙂", "3"}} {
			s.put(root+pair[0], pair[1], uint64(len(pair[0])%2)<<63)
		}
		for _, prefix := range []string{"", root, root + "a", root + "a/", root + "z"} {
			s.list("written", prefix, nil)
			for _, separator := range []string{"", "/", "b"} {
				keys, _, err := kv.Keys(prefix, separator, nil)
				s.note("keys "+prefix+" "+separator, err, keys)
			}
		}
		folder, _, err := kv.Get(root+"a/b", nil)
		s.note("a folder is no key", err, folder)

		before := s.list("before", root+"a", nil)
		s.put(root+"ab", "2", 0)
		s.note("an equal value keeps the index", s.list("equal", root+"a", nil) == before)
		pair, _, err := kv.Get(root+"ab", nil)
		s.must(err)
		pair.Value = []byte("swapped")
		s.did("create over a key")(kv.CAS(&api.KVPair{Key: pair.Key}, nil))
		s.did("create")(kv.CAS(&api.KVPair{Key: root + "new"}, nil))
		s.did("swap a missing key")(kv.CAS(&api.KVPair{Key: root + "missing", ModifyIndex: 3}, nil))
		s.did("swap")(kv.CAS(pair, nil))
		s.did("swap again")(kv.CAS(pair, nil))
		s.did("delete an old version")(kv.DeleteCAS(pair, nil))
		s.did("delete a missing key")(kv.DeleteCAS(&api.KVPair{Key: root + "missing", ModifyIndex: 3}, nil))

		before = s.list("swapped", root+"a", nil)
		deleted := inBackground(func() (*api.WriteMeta, error) { return kv.Delete(root+"a", nil) })
		s.note("a deletion raises the index", s.list("woken", root+"a", &api.QueryOptions{WaitIndex: before}) > before)
		deleted(s.t)
		_, err = kv.DeleteTree(root+"a/", nil)
		s.must(err)
		s.list("pruned", root, nil)
	}
}

func (s *consulScenario) session(name string, entry api.SessionEntry) string {
	entry.Name = name
	id, _, err := s.c.Session().Create(&entry, nil)
	s.must(err)
	s.names[id] = name
	for _, get := range []func() (*api.SessionEntry, error){
		func() (*api.SessionEntry, error) { e, _, err := s.c.Session().Info(id, nil); return e, err },
		func() (*api.SessionEntry, error) { e, _, err := s.c.Session().Renew(id, nil); return e, err },
	} {
		e, err := get()
		s.must(err)
		s.note("session", e.ID == id, e.Name, e.Behavior, e.TTL, e.LockDelay, e.NodeChecks)
	}
	return id
}

func (s *consulScenario) sessions() {
	kv := s.c.KV()
	one, two := s.session("one", api.SessionEntry{}), s.session("two", api.SessionEntry{TTL: "1h", Behavior: "delete", LockDelay: time.Minute})
	three := s.session("three", api.SessionEntry{TTL: "10m"})
	lock := func(key, session string) *api.KVPair {
		return &api.KVPair{Key: "locks/" + key, Value: []byte(s.names[session]), Flags: 9, Session: session}
	}
	s.did("acquire")(kv.Acquire(lock("a", one), nil))
	s.did("acquire again")(kv.Acquire(lock("a", one), nil))
	s.did("acquire another's")(kv.Acquire(lock("a", two), nil))
	s.did("release another's")(kv.Release(lock("a", two), nil))
	s.did("release a missing key")(kv.Release(lock("z", two), nil))
	s.did("release")(kv.Release(lock("a", one), nil))
	s.did("acquire the released")(kv.Acquire(lock("a", two), nil))
	s.did("acquire a second")(kv.Acquire(lock("b", one), nil))
	s.list("held", "locks/", nil)
	for _, id := range []string{one, two, two} {
		_, err := s.c.Session().Destroy(id, nil)
		s.must(err)
	}
	s.list("destroyed", "locks/", nil)
	s.did("acquire in a lock-delay")(kv.Acquire(lock("a", three), nil))
	s.did("acquire with an ended session")(kv.Acquire(lock("c", one), nil))
	info, _, infoErr := s.c.Session().Info(one, nil)
	renewed, _, renewErr := s.c.Session().Renew(two, nil)
	all, _, listErr := s.c.Session().List(nil)
	s.note("ended", info, infoErr, renewed, renewErr, len(all), listErr)
}

func (s *consulScenario) recipes() {
	stop := harness.Context(s.t).Done()
	lock, err := s.c.LockKey("recipes/lock")
	s.must(err)
	_, err = lock.Lock(stop)
	s.must(err)
	rival, err := s.c.LockOpts(&api.LockOptions{Key: "recipes/lock", LockTryOnce: true, LockWaitTime: 20 * time.Millisecond})
	s.must(err)
	held, err := rival.Lock(stop)
	s.note("a rival", held != nil, err, fmt.Sprint(rival.Destroy()))
	s.note("unlock", lock.Unlock(), lock.Destroy())

	var taken []bool
	for range 3 {
		semaphore, err := s.c.SemaphoreOpts(&api.SemaphoreOptions{Prefix: "recipes/slots", Limit: 2, SemaphoreTryOnce: len(taken) == 2, SemaphoreWaitTime: 20 * time.Millisecond})
		s.must(err)
		held, err := semaphore.Acquire(stop)
		s.must(err)
		if taken = append(taken, held != nil); held != nil {
			defer func() { s.must(semaphore.Release()) }()
		}
	}
	s.note("a semaphore of two", taken)
}
