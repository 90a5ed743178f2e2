package server

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/rawzk"
	"github.com/roost/roost/internal/wal/waltest"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

func scrape(t *testing.T, s *Server) map[string]float64 {
	var page strings.Builder
	require.NoError(t, s.WriteMetrics(&page))
	values := map[string]float64{}
	for line := range strings.Lines(page.String()) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			require.NoError(t, err, line)
			values[line[:at]] = value
		}
	}
	return values
}

// expectMetrics waits, since a reply can leave before its request is counted.
func expectMetrics(t *testing.T, s *Server, want map[string]float64) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Subset(c, scrape(t, s), want) }, time.Minute, 5*time.Millisecond)
}

func TestMetricsCountWhatClientsDo(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{MaxConnections: 2, MaxRequestBytes: 1024, MaxWatchBytes: 1})
	before := scrape(t, s)
	p, doomed := connect(t, s.Addr()), connect(t, s.Addr())
	p.must(create("/a"), ephemeral("/b"), set("/a", "1"), getW("/a"))
	p.refused(znode.ErrQuotaExceeded, getW("/b"))
	require.NoError(t, p.Send(get("/a"), get("/a"), list("/"), ping))
	for range 4 {
		p.next()
	}
	_, err := rawzk.Dial(s.Addr(), patientSession)
	require.Error(t, err)
	require.NoError(t, doomed.Send(set("/a", strings.Repeat("x", 2000))))
	_, _, err = host.Of(s).Grant(t.Context(), host.System(), host.Terms{Class: host.Consul, TTL: time.Hour})
	require.NoError(t, err)

	expectMetrics(t, s, map[string]float64{
		`roost_requests_total{op="connect"}`: 2, `roost_requests_total{op="create"}`: 2, `roost_requests_total{op="getData"}`: 4,
		`roost_requests_total{op="getChildren"}`: 1, `roost_requests_total{op="delete"}`: 0,
		`roost_request_duration_seconds_count{op="create"}`: 2, `roost_request_duration_seconds_bucket{op="create",le="+Inf"}`: 2,
		`roost_nodes`: before["roost_nodes"] + 2, `roost_ephemeral_nodes`: 1, `roost_watches`: 1, `roost_sessions`: 2, `roost_connections`: 1,
		`roost_limit_hits_total{limit="connections"}`: 1, `roost_limit_hits_total{limit="request_size"}`: 1,
		`roost_limit_hits_total{limit="watches"}`: 1, `roost_limit_hits_total{limit="quota"}`: 0, `roost_connection_faults_total`: 1,
		`roost_leases{class="consul"}`: 1, `roost_leases{class="eureka"}`: 0, `roost_self_preservation{class="eureka"}`: 0,
		`roost_has_quorum`: 1, `roost_is_leader`: 1, `roost_leader_changes_total`: 0,
	})
}

func TestAWritesLatencyIncludesItsSyncThoughAReadIsAnsweredFirst(t *testing.T) {
	t.Parallel()
	const slow = 30 * time.Millisecond
	disk := &waltest.Disk{}
	s := serveIn(t, Config{}, surroundings{listen: listen, disk: disk})
	p := connect(t, s.Addr())
	p.must(create("/n"))
	before := scrape(t, s)
	disk.Intercept(func(op waltest.Op, _ string) error {
		if op == waltest.Sync {
			time.Sleep(slow)
		}
		return nil
	})
	require.NoError(t, p.Send(get("/n"), set("/n", "x")))
	p.next()
	p.next()

	after := scrape(t, s)
	require.GreaterOrEqual(t, after[`roost_request_duration_seconds_sum{op="setData"}`], slow.Seconds())
	require.Zero(t, after[`roost_request_duration_seconds_bucket{op="setData",le="0.025"}`])
	require.GreaterOrEqual(t, after["roost_fsync_duration_seconds_sum"]-before["roost_fsync_duration_seconds_sum"], slow.Seconds())
}

func TestMetricsShowElectionsAndLag(t *testing.T) {
	t.Parallel()
	e := serveTrio(t, Config{MinSessionTimeout: time.Second})
	old, followers := e.roles()
	survivor := e.servers[followers[0]]
	// The wait is for the survivor's next look at who leads.
	brief := e.open(followers[0], wire.ConnectRequest{Timeout: 1})
	require.NoError(t, brief.Close())
	expectMetrics(t, survivor, map[string]float64{"roost_sessions_expired_total": 1})
	changes := scrape(t, survivor)["roost_leader_changes_total"]

	require.NoError(t, e.servers[old].Close())
	e.eventually(func() bool { return scrape(t, survivor)["roost_leader_changes_total"] > changes })
	e.open(followers[0], patient).must(create("/missed"))
	gone := `{member="` + strconv.Itoa(old+1) + `"}`
	expectMetrics(t, survivor, map[string]float64{"roost_member_connected" + gone: 0, "roost_has_quorum": 1})
	e.eventually(func() bool {
		return scrape(t, survivor)["roost_member_lag_entries"+gone]+scrape(t, e.servers[followers[1]])["roost_member_lag_entries"+gone] > 0
	})

	require.NoError(t, e.servers[followers[1]].Close())
	expectMetrics(t, survivor, map[string]float64{"roost_has_quorum": 0})
}
