package server

import (
	"io"
	"runtime"
	runtimemetrics "runtime/metrics"
	"strconv"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/metrics"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/version"
)

// WriteMetrics writes this server's metrics in Prometheus's text format. They
// name no node, client or user. It works without a quorum.
func (s *Server) WriteMetrics(w io.Writer) error {
	var p metrics.Page
	self := s.faces.Self()
	s.requestMetrics(&p, &self)
	s.stateMetrics(&p, &self)
	s.ensembleMetrics(&p, &self)
	s.processMetrics(&p)
	_, err := p.WriteTo(w)
	return err
}

func (s *Server) requestMetrics(p *metrics.Page, self *host.Member) {
	m := &s.meters
	requests := p.Counter("roost_requests_total", "Requests from ZooKeeper clients.")
	for i, op := range operations {
		requests.Int(m.requests[i].Load(), "op", op.name)
	}
	latency := p.Histogram("roost_request_duration_seconds", "From a request's arrival until its reply is sent. Of a pipelined burst, only the last is timed.")
	for i, op := range operations {
		if m.requests[i].Load() > 0 {
			latency.Histogram(&m.latency[i], "op", op.name)
		}
	}
	p.Histogram("roost_fsync_duration_seconds", "Syncs of the log to disk.").Histogram(&m.fsync)
	p.Gauge("roost_outstanding_requests", "Requests that wait for the log.").Int(self.Outstanding)
	p.Gauge("roost_connections", "Open connections of ZooKeeper clients.").Int(int64(self.Connections))
	p.Counter("roost_connection_faults_total", "Connections that this server closed for a reason that it logged.").Int(m.faults.Load())
	p.Counter("roost_tls_handshake_failures_total", "Failed TLS handshakes on the secure client port.").Int(m.failedHandshakes.Load())
	limits := p.Counter("roost_limit_hits_total", "Connections and requests refused at a limit.")
	for i, name := range limitNames {
		limits.Int(m.limits[i].Load(), "limit", name)
	}
}

func (s *Server) stateMetrics(p *metrics.Page, self *host.Member) {
	p.Gauge("roost_nodes", "Nodes in the tree.").Int(int64(self.Nodes))
	p.Gauge("roost_ephemeral_nodes", "Ephemeral nodes in the tree.").Int(int64(self.Ephemerals))
	p.Gauge("roost_data_bytes", "Size of the nodes' names and data.").Int(self.Bytes)
	p.Gauge("roost_watches", "Watches of this server's clients.").Int(int64(self.Watches))
	p.Gauge("roost_sessions", "Sessions in the whole ensemble, without leases.").Int(int64(self.Sessions))
	p.Counter("roost_sessions_expired_total", "Sessions that this server expired.").Int(s.meters.expired.Load())

	byClass := func(family metrics.Family, value func(host.LeaseStats) int64) {
		for _, class := range host.Classes() {
			family.Int(value(s.faces.LeaseStats(class)), "class", class.String())
		}
	}
	byClass(p.Gauge("roost_leases", "Live leases in the whole ensemble."),
		func(l host.LeaseStats) int64 { return int64(l.Live) })
	byClass(p.Counter("roost_leases_expired_total", "Leases that lapsed while this server led."),
		func(l host.LeaseStats) int64 { return l.Expired })
	byClass(p.Gauge("roost_self_preservation", "1 while self-preservation holds back evictions."),
		func(l host.LeaseStats) int64 { return oneIf(l.Preserving) })
}

func (s *Server) ensembleMetrics(p *metrics.Page, self *host.Member) {
	status := s.replica.Status()
	leading := status.Role == replica.Leader
	p.Gauge("roost_has_quorum", "1 while this server takes sessions and writes.").Int(oneIf(!self.Stale))
	p.Gauge("roost_is_leader", "1 while this server leads, as a lone one does.").Int(oneIf(leading))
	p.Counter("roost_leader_changes_total", "Elections won, by any member, since this server first knew a leader.").Int(s.meters.leaderChanges.Load())
	p.Gauge("roost_zxid", "The last change that this server has applied.").Int(self.Zxid)
	p.Gauge("roost_apply_lag_entries", "Log entries that are committed and not yet applied here.").Int(behind(status.Applied, status.Committed))

	connected := p.Gauge("roost_member_connected", "1 while this server has a link to that member.")
	for _, peer := range status.Peers {
		connected.Int(oneIf(peer.Connected), "member", strconv.Itoa(int(peer.Slot)))
	}
	if leading {
		lag := p.Gauge("roost_member_lag_entries", "Committed log entries that a member is not known to have. Only the leader reports it.")
		for _, peer := range status.Peers {
			lag.Int(behind(peer.Match, status.Committed), "member", strconv.Itoa(int(peer.Slot)))
		}
	}
}

func (s *Server) processMetrics(p *metrics.Page) {
	p.Gauge("roost_build_info", "Always 1.").Int(1, "version", version.String(), "goversion", runtime.Version())
	expiry := p.Gauge("roost_tls_certificate_expiry_timestamp_seconds", "When the certificate in use expires.")
	for _, files := range s.allTLS() {
		expiry.Int(files.Expiry().Unix(), "use", files.use)
	}
	p.Gauge("process_start_time_seconds", "When the server started.").Int(s.started.Unix())
	if open, limit, ok := descriptors(); ok {
		p.Gauge("process_open_fds", "Open file descriptors.").Int(open)
		p.Gauge("process_max_fds", "The limit on open file descriptors.").Int(limit)
	}
	samples := []runtimemetrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	runtimemetrics.Read(samples)
	p.Gauge("roost_memory_bytes", "Memory that the Go runtime holds.").Int(int64(samples[0].Value.Uint64() - samples[1].Value.Uint64()))
	p.Gauge("go_goroutines", "Goroutines.").Int(int64(runtime.NumGoroutine()))
}

func behind(index, newest uint64) int64 { return int64(newest - min(index, newest)) }

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
