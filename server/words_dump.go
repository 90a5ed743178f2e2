package server

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/roost/roost/session"
	"github.com/roost/roost/watch"
)

// listedKinds leaves out the watches on child lists, as ZooKeeper's words do.
const listedKinds = watch.Any &^ watch.Children

// eachWatch visits the listed watches of the sessions connected here.
func (s *Server) eachWatch(visit func(id session.ID, path string)) {
	conns, _ := s.conns.report()
	for i := range conns {
		s.mu.RLock()
		s.watchMu.Lock()
		paths := slices.Collect(conns[i].watcher.Paths(listedKinds))
		s.watchMu.Unlock()
		s.mu.RUnlock()
		for _, path := range paths {
			visit(conns[i].session.ID, path)
		}
	}
}

// writeGroups writes each key in order, then its values, indented.
func writeGroups[K, V session.ID | string](w *bytes.Buffer, groups map[K][]V, afterKey string) {
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintf(w, "%v%s\n", key, afterKey)
		values := groups[key]
		slices.Sort(values)
		for _, value := range values {
			fmt.Fprintf(w, "\t%v\n", value)
		}
	}
}

func (s *Server) wchs(w *bytes.Buffer) {
	count := func(paths iter.Seq[string]) (n int) {
		for range paths {
			n++
		}
		return n
	}
	conns, watching, total := s.conns.all(), 0, 0
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	for _, c := range conns {
		if n := count(c.watcher.Paths(listedKinds)); n > 0 {
			watching, total = watching+1, total+n
		}
	}
	fmt.Fprintf(w, "%d connections watching %d paths\nTotal watches:%d\n", watching, count(s.watches.Paths(listedKinds)), total)
}

func (s *Server) wchc(w *bytes.Buffer) {
	groups := map[session.ID][]string{}
	s.eachWatch(func(id session.ID, path string) { groups[id] = append(groups[id], path) })
	writeGroups(w, groups, "")
	w.WriteString("\n")
}

func (s *Server) wchp(w *bytes.Buffer) {
	groups := map[string][]session.ID{}
	s.eachWatch(func(id session.ID, path string) { groups[path] = append(groups[path], id) })
	writeGroups(w, groups, "")
	w.WriteString("\n")
}

// dump lists a lease only as the owner of its nodes, whose Stat names it.
func (s *Server) dump(w *bytes.Buffer) {
	s.mu.RLock()
	sessions, tree := s.state.Sessions().All(), s.state.Tree()
	ephemerals := map[session.ID][]string{}
	for i := range sessions {
		for _, ref := range tree.Ephemerals(int64(sessions[i].ID)) {
			ephemerals[sessions[i].ID] = append(ephemerals[sessions[i].ID], tree.Path(ref))
		}
	}
	s.mu.RUnlock()

	sessions = slices.DeleteFunc(sessions, func(s session.Session) bool { return isLease(&s) })
	slices.SortFunc(sessions, session.ByID)
	fmt.Fprintf(w, "SessionTracker dump:\nGlobal Sessions(%d):\n", len(sessions))
	for i := range sessions {
		fmt.Fprintf(w, "%v\t%dms\n", sessions[i].ID, sessions[i].Timeout.Milliseconds())
	}
	fmt.Fprintf(w, "ephemeral nodes dump:\nSessions with Ephemerals (%d):\n", len(ephemerals))
	writeGroups(w, ephemerals, ":")
	conns, _ := s.conns.report()
	fmt.Fprintf(w, "Connections dump:\nConnections (%d):\n", len(conns))
	for i := range conns {
		fmt.Fprintf(w, "\tip: /%s sessionId: %v\n", conns[i].peer, conns[i].session.ID)
	}
}
