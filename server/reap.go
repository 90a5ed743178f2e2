package server

import (
	"math"
	"time"

	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
)

const (
	// maxReapBytes bounds one proposal. A sweep that finds more goes on after
	// reapPause, by when those nodes are normally gone.
	maxReapBytes = 2 << 20
	reapPause    = 250 * time.Millisecond
)

// reap has the leader remove empty containers and lapsed TTL nodes. Applying
// checks each again, so a node that came back into use meanwhile stays.
func (s *Server) reap() { s.every(s.cfg.ReapInterval, s.sweep) }

func (s *Server) sweep() {
	allowance := math.MaxInt
	if limit := s.cfg.MaxReapsPerMinute; limit > 0 {
		allowance = max(1, int(min(float64(limit)*s.cfg.ReapInterval.Minutes(), math.MaxInt32)))
	}
	for status := s.replica.Status(); status.Role == replica.Leader; status = s.replica.Status() {
		records, count := s.lapsed(allowance)
		if count > 0 {
			s.replica.ProposeAsLeader(status.Term, records)
		}
		if allowance -= count; allowance == 0 || len(records) < maxReapBytes {
			return
		}
		select {
		case <-time.After(reapPause):
		case <-s.closing.Done():
			return
		}
	}
}

func (s *Server) lapsed(allowance int) (records []byte, count int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tree, now := s.state.Tree(), time.Now().UnixMilli()
	for ref := range tree.Reapable() {
		if s.state.Lapsed(ref, now, s.cfg.ReapUnusedAfter) {
			records = state.AppendReap(records, tree.Path(ref), s.cfg.ReapUnusedAfter)
			if count++; count == allowance || len(records) >= maxReapBytes {
				break
			}
		}
	}
	return records, count
}
