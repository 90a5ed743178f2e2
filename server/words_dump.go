package server

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/roost/roost/session"
	"github.com/roost/roost/watch"
)

// dataWatches returns the watched paths of each session connected here. Like
// ZooKeeper's lists, it leaves out the watches on child lists.
func (s *Server) dataWatches() map[session.ID][]string {
	conns, _ := s.conns.report()
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	bySession := map[session.ID][]string{}
	for i := range conns {
		for path, kinds := range conns[i].watcher.All() {
			if id := conns[i].session.ID; kinds != watch.Children {
				bySession[id] = append(bySession[id], path)
			}
		}
	}
	return bySession
}

func byPath(bySession map[session.ID][]string) (paths map[string][]session.ID, total int) {
	paths = map[string][]session.ID{}
	for id, watched := range bySession {
		for _, path := range watched {
			paths[path] = append(paths[path], id)
		}
		total += len(watched)
	}
	return paths, total
}

// writeGroups writes each key in order, then its values, indented.
func writeGroups[K, V session.ID | string](w *bytes.Buffer, groups map[K][]V, afterKey string) {
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintf(w, "%v%s\n", key, afterKey)
		for _, value := range slices.Sorted(slices.Values(groups[key])) {
			fmt.Fprintf(w, "\t%v\n", value)
		}
	}
}

func (s *Server) wchs(w *bytes.Buffer) {
	bySession := s.dataWatches()
	paths, total := byPath(bySession)
	fmt.Fprintf(w, "%d connections watching %d paths\nTotal watches:%d\n", len(bySession), len(paths), total)
}

func (s *Server) wchc(w *bytes.Buffer) {
	writeGroups(w, s.dataWatches(), "")
	w.WriteString("\n")
}

func (s *Server) wchp(w *bytes.Buffer) {
	paths, _ := byPath(s.dataWatches())
	writeGroups(w, paths, "")
	w.WriteString("\n")
}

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
