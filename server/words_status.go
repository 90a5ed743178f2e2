package server

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/roost/roost/internal/wire"
)

// census is the server's numbers at one moment.
type census struct {
	mode                                 string
	conns                                []connReport
	traffic                              traffic
	outstanding, zxid, bytes             int64
	nodes, ephemerals, sessions, watches int
}

func (s *Server) census() census {
	n := census{mode: s.mode()}
	n.conns, n.traffic = s.conns.report()
	for i := range n.conns {
		n.outstanding += n.conns[i].queued
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	tree := s.state.Tree()
	n.zxid, n.bytes, n.ephemerals = s.state.Zxid(), tree.Bytes(), tree.NumEphemerals()
	n.nodes = tree.Len() + 1 // ZooKeeper counts the root twice
	n.sessions, n.watches = s.state.Sessions().Len()-s.faces.leases.len(), s.watches.Len()
	return n
}

func (s *Server) srvr(w *bytes.Buffer) {
	fmt.Fprintf(w, "Zookeeper version: %s\n", versionLine())
	writeSummary(w, s.census())
}

func (s *Server) stat(w *bytes.Buffer) {
	n := s.census()
	fmt.Fprintf(w, "Zookeeper version: %s\nClients:\n", versionLine())
	for i := range n.conns {
		n.conns[i].writeBrief(w)
		w.WriteString(")\n")
	}
	w.WriteString("\n")
	writeSummary(w, n)
}

func writeSummary(w *bytes.Buffer, n census) {
	t := &n.traffic
	fmt.Fprintf(w, "Latency min/avg/max: %d/%.4f/%d\nReceived: %d\nSent: %d\nConnections: %d\nOutstanding: %d\nZxid: 0x%x\nMode: %s\nNode count: %d\n",
		t.least.Milliseconds(), t.averageMillis(), t.most.Milliseconds(), t.received, t.sent, len(n.conns), n.outstanding, n.zxid, n.mode, n.nodes)
	if n.mode == "leader" {
		w.WriteString("Proposal sizes last/min/max: -1/-1/-1\n") // not tracked: writes are proposed in batches
	}
}

func (r *connReport) writeBrief(w *bytes.Buffer) {
	fmt.Fprintf(w, " /%s[1](queued=%d,recved=%d,sent=%d", r.peer, r.queued, r.traffic.received, r.traffic.sent)
}

var opAbbreviations = map[wire.Op]string{
	0: "SESS", wire.OpCreate: "CREA", wire.OpCreate2: "CREA", wire.OpCreateContainer: "CREA", wire.OpCreateTTL: "CREA",
	wire.OpDelete: "DELE", wire.OpExists: "EXIS", wire.OpGetData: "GETD", wire.OpSetData: "SETD", wire.OpGetACL: "GETA",
	wire.OpSetACL: "SETA", wire.OpGetChildren: "GETC", wire.OpGetChildren2: "GETC", wire.OpSync: "SYNC", wire.OpPing: "PING",
	wire.OpMulti: "MULT", wire.OpMultiRead: "MLTR", wire.OpSetWatches: "SETW", wire.OpSetWatches2: "SETW", wire.OpAddWatch: "ADDW",
	wire.OpCheckWatches: "CHKW", wire.OpRemoveWatches: "REMW", wire.OpGetEphemerals: "GETE", wire.OpGetAllChildrenNumber: "GETACN",
	wire.OpReconfig: "RECO", wire.OpCloseSession: "CLOS",
}

func (s *Server) cons(w *bytes.Buffer) {
	n := s.census()
	for i := range n.conns {
		r := &n.conns[i]
		if r.writeBrief(w); r.session.ID != 0 {
			t := &r.traffic
			fmt.Fprintf(w, ",sid=%v,lop=%s,est=%d,to=%d,lcxid=0x%x,lzxid=0x%x,lresp=%d,llat=%d,minlat=%d,avglat=%d,maxlat=%d",
				r.session.ID, cmp.Or(opAbbreviations[r.last.op], "NA"), s.wallMillis(r.opened), r.session.Timeout.Milliseconds(),
				max(r.last.xid, 0), n.zxid, s.wallMillis(t.lastAnswer), t.last.Milliseconds(), t.least.Milliseconds(),
				int64(t.averageMillis()), t.most.Milliseconds())
		}
		w.WriteString(")\n")
	}
	w.WriteString("\n")
}

func (s *Server) mntr(w *bytes.Buffer) {
	n := s.census()
	fmt.Fprintf(w, "zk_version\t%s\nzk_server_state\t%s\nzk_avg_latency\t%.4f\n", versionLine(), n.mode, n.traffic.averageMillis())
	line := func(key string, value int64) { fmt.Fprintf(w, "zk_%s\t%d\n", key, value) }
	line("max_latency", n.traffic.most.Milliseconds())
	line("min_latency", n.traffic.least.Milliseconds())
	line("packets_received", n.traffic.received)
	line("packets_sent", n.traffic.sent)
	line("num_alive_connections", int64(len(n.conns)))
	line("outstanding_requests", n.outstanding)
	line("znode_count", int64(n.nodes))
	line("watch_count", int64(n.watches))
	line("ephemerals_count", int64(n.ephemerals))
	line("approximate_data_size", n.bytes)
	line("global_sessions", int64(n.sessions))
	line("uptime", s.now().Milliseconds())
	if open, limit, ok := descriptors(); ok {
		line("open_file_descriptor_count", open)
		line("max_file_descriptor_count", limit)
	}
	if n.mode != "leader" {
		return
	}
	var learners, followers int64
	for _, peer := range s.replica.Status().Peers {
		if peer.Connected && uint32(peer.Slot) != s.cfg.ID {
			if learners++; peer.Voting {
				followers++
			}
		}
	}
	line("learners", learners)
	line("synced_followers", followers)
	line("synced_observers", learners-followers)
	line("pending_syncs", 0) // a sync is an outstanding request like any write
}

// directorySizes returns the bytes in the data directory and in the log's.
func (s *Server) directorySizes() (data, log int64) {
	size := func(dir string) (total int64) {
		// Files come and go as we look, and one that has gone takes no room.
		_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				if info, err := entry.Info(); err == nil {
					total += info.Size()
				}
			}
			return nil
		})
		return total
	}
	return size(s.cfg.DataDir), size(cmp.Or(s.cfg.LogDir, s.cfg.DataDir))
}

func (s *Server) dirs(w *bytes.Buffer) {
	data, log := s.directorySizes()
	fmt.Fprintf(w, "datadir_size: %d\nlogdir_size: %d\n", data, log)
}

func (s *Server) conf(w *bytes.Buffer) {
	cfg := &s.cfg
	data, log := s.directorySizes()
	fmt.Fprintf(w, "clientPort=%d\nsecureClientPort=%d\ndataDir=%s\ndataDirSize=%d\ndataLogDir=%s\ndataLogSize=%d\n",
		portOf(s.listener.plain), portOf(s.listener.secure), cfg.DataDir, data, cmp.Or(cfg.LogDir, cfg.DataDir), log)
	fmt.Fprintf(w, "tickTime=%d\nmaxClientCnxns=%d\nminSessionTimeout=%d\nmaxSessionTimeout=%d\nclientPortListenBacklog=-1\nserverId=%d\n",
		cfg.MinSessionTimeout.Milliseconds()/2, cfg.MaxConnectionsPerAddress, cfg.MinSessionTimeout.Milliseconds(), cfg.MaxSessionTimeout.Milliseconds(), cfg.ID)
	if membership := s.replica.Status().Membership; len(membership.Members) > 0 {
		fmt.Fprintf(w, "membership: \n%s\n", membership.Text())
	}
}
