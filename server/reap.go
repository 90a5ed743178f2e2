package server

import (
	"time"

	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
)

// maxReapBytes bounds one sweep's proposal. What is left waits for the next.
const maxReapBytes = 8 << 20

// reap has the leader remove empty containers and lapsed TTL nodes. Applying
// checks each again, so a node that came back into use meanwhile stays.
func (s *Server) reap() {
	allowance := max(1, int(float64(s.cfg.MaxReapsPerMinute)*s.cfg.ReapInterval.Minutes()))
	s.every(s.cfg.ReapInterval, func() {
		status := s.replica.Status()
		if status.Role != replica.Leader {
			return
		}
		if records := s.lapsed(allowance); records != nil {
			s.replica.ProposeAsLeader(status.Term, records)
		}
	})
}

func (s *Server) lapsed(allowance int) (records []byte) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tree, now := s.state.Tree(), time.Now().UnixMilli()
	for ref := range tree.Reapable() {
		if s.state.Lapsed(ref, now, s.cfg.ReapUnusedAfter) {
			records = state.AppendReap(records, tree.Path(ref), s.cfg.ReapUnusedAfter)
			if allowance--; allowance == 0 || len(records) > maxReapBytes {
				break
			}
		}
	}
	return records
}
