package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// It drops every target, so it scrapes nothing and lists each with its labels.
const prometheusConfig = `
scrape_configs:
  - job_name: found
    consul_sd_configs:
      - {server: %q, tags: [metrics], refresh_interval: 100ms}
    relabel_configs:
      - {action: drop, source_labels: [job], regex: .*}
`

// startPrometheus returns a function that describes the targets it has discovered at addr.
func startPrometheus(t *testing.T, addr string) func() ([]string, error) {
	program, err := exec.LookPath("prometheus")
	if err == nil {
		// Debian's build leaves Consul discovery out.
		var binary []byte
		if binary, err = os.ReadFile(program); err == nil && !bytes.Contains(binary, []byte("prometheus/discovery/consul")) {
			err = fmt.Errorf("%s has no Consul discovery: put conda-forge's first on PATH", program)
		}
	}
	harness.Need(t, err)
	ports, err := launch.ReservePorts(1)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	dir, listen := t.TempDir(), fmt.Sprint("127.0.0.1:", ports.First)
	file := filepath.Join(dir, "prometheus.yml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, prometheusConfig, addr), 0o600))
	output := inBackground(func() (string, error) {
		text, _ := harness.Output(exec.CommandContext(t.Context(), program, // the test's end kills it
			"--config.file", file, "--storage.tsdb.path", dir, "--web.listen-address", listen, "--log.level", "warn"))
		return text, nil
	})
	t.Cleanup(func() {
		printed := output(t)
		t.Log("Prometheus printed:\n", printed)
		require.NotContains(t, printed, "discovery=consul", "its discovery complained")
	})

	return func() (targets []string, _ error) {
		response, err := http.Get("http://" + listen + "/api/v1/targets?state=dropped")
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		var answer struct {
			Data struct {
				DroppedTargets []struct{ DiscoveredLabels map[string]string }
			}
		}
		err = json.NewDecoder(response.Body).Decode(&answer)
		for _, target := range answer.Data.DroppedTargets {
			fields := []string{target.DiscoveredLabels["__address__"]}
			for _, name := range []string{"dc", "service", "service_id", "tags", "service_metadata_zone", "health"} {
				fields = append(fields, target.DiscoveredLabels["__meta_consul_"+name])
			}
			targets = append(targets, strings.Join(fields, " "))
		}
		slices.Sort(targets)
		return targets, err
	}
}

func TestPrometheusDiscoversTargetsThroughTheLossOfTheLeader(t *testing.T) {
	throughFailOver(t, func(t *testing.T, addr string, killLeader func()) {
		agent := consulAt(t, addr).Agent()
		register := func(id, service string, port int, tags ...string) {
			untilAnswered(t, func() error {
				return agent.ServiceRegister(&api.AgentServiceRegistration{
					ID: id, Name: service, Port: port, Tags: tags, Meta: map[string]string{"zone": "east"},
					Check: &api.AgentServiceCheck{TTL: "1h", Status: api.HealthPassing},
				})
			})
		}
		register("c1", "cart", 1, "metrics")
		register("c2", "cart", 2, "metrics", "v2")
		register("c3", "cart", 3)
		targets := startPrometheus(t, addr)
		eventually(t, []string{"127.0.0.1:1 dc1 cart c1 ,metrics, east passing", "127.0.0.1:2 dc1 cart c2 ,metrics,v2, east passing"}, targets)

		killLeader()

		register("p1", "pay", 4, "metrics")
		untilAnswered(t, func() error { return agent.ServiceDeregister("c1") })
		untilAnswered(t, func() error { return agent.UpdateTTL("service:c2", "", api.HealthCritical) })
		eventually(t, []string{"127.0.0.1:2 dc1 cart c2 ,metrics,v2, east critical", "127.0.0.1:4 dc1 pay p1 ,metrics, east passing"}, targets)
	})
}
