package core

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal"
)

const (
	// MaxMembers bounds a list of members, observers included.
	MaxMembers = 255
	// maxRetired bounds the removed ids that are remembered, in order to tell them so.
	maxRetired = 256
)

// roster is the replicated description of the ensemble. It is immutable once shared.
//
// Members is what the operator asked for. Seats is raft's configuration, which
// the leader moves towards Members one step at a time.
type roster struct {
	Serial  uint64          `json:"serial"` // rises with every change, so that a step planned for another roster is void
	Version uint64          `json:"version"`
	Level   uint32          `json:"level"`
	Members []member.Member `json:"members"`
	Seats   []seat          `json:"seats"`
	Retired []uint64        `json:"retired"`
	At      wal.Position    `json:"at"` // the entry that made this roster
}

// seat binds a slot to one data directory.
type seat struct {
	ID    uint64      `json:"id"`
	Slot  member.Slot `json:"slot"`
	Addr  string      `json:"addr"` // outlives the slot's line in Members, until the seat is removed
	Voter bool        `json:"voter"`
}

// mustJSON encodes one of this package's own types, which cannot fail.
func mustJSON[T any](v T) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// next returns a copy to be changed.
func (r *roster) next() *roster {
	c := *r
	c.Serial++
	c.Seats, c.Retired = slices.Clone(r.Seats), slices.Clone(r.Retired)
	return &c
}

func (r *roster) seat(id uint64) *seat {
	return find(r.Seats, func(s *seat) bool { return s.ID == id })
}

func (r *roster) seatAt(slot member.Slot) *seat {
	return find(r.Seats, func(s *seat) bool { return s.Slot == slot })
}

func (r *roster) isVoter(id uint64) bool {
	s := r.seat(id)
	return s != nil && s.Voter
}

func (r *roster) membership() Membership { return Membership{r.Members, r.Version} }

// countVoters counts the voters for which match is true.
func (r *roster) countVoters(match func(seat) bool) (n int) {
	for _, s := range r.Seats {
		if s.Voter && match(s) {
			n++
		}
	}
	return n
}

func (r *roster) voters() int { return r.countVoters(func(seat) bool { return true }) }

func (r *roster) confState() *pb.ConfState {
	var cs pb.ConfState
	for _, s := range r.Seats {
		if s.Voter {
			cs.Voters = append(cs.Voters, s.ID)
		} else {
			cs.Learners = append(cs.Learners, s.ID)
		}
	}
	return &cs
}

// changesFrom lists what raft must be told to get from old's seats to r's.
func (r *roster) changesFrom(old *roster) (changes []*pb.ConfChange) {
	for _, s := range r.Seats {
		if was := old.seat(s.ID); was == nil || was.Voter != s.Voter {
			kind := pb.ConfChangeAddLearnerNode
			if s.Voter {
				kind = pb.ConfChangeAddNode
			}
			changes = append(changes, &pb.ConfChange{Type: kind.Enum(), NodeId: new(s.ID)})
		}
	}
	for _, s := range old.Seats {
		if r.seat(s.ID) == nil {
			changes = append(changes, &pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(s.ID)})
		}
	}
	return changes
}

// confChange wraps r so that raft lets only one be uncommitted at a time.
func (r *roster) confChange() *pb.ConfChange {
	return &pb.ConfChange{Type: pb.ConfChangeUpdateNode.Enum(), Context: mustJSON(r)}
}

func majority(n int) int { return n/2 + 1 }

func find[T any](list []T, match func(*T) bool) *T {
	for i := range list {
		if match(&list[i]) {
			return &list[i]
		}
	}
	return nil
}

func memberAt(members []member.Member, slot member.Slot) *member.Member {
	return find(members, func(m *member.Member) bool { return m.Slot == slot })
}

func votingSlots(members []member.Member) (slots []member.Slot) {
	for _, m := range members {
		if !m.Observer {
			slots = append(slots, m.Slot)
		}
	}
	return slots
}

// SortMembers returns a sorted copy of members, or ErrBadMembers if no ensemble can have them.
func SortMembers(members []member.Member) ([]member.Member, error) {
	if len(members) > MaxMembers {
		return nil, fmt.Errorf("%w: there are %d, and the limit is %d", ErrBadMembers, len(members), MaxMembers)
	}
	if err := member.Check(members); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadMembers, err)
	}
	return slices.SortedFunc(slices.Values(members), func(a, b member.Member) int { return cmp.Compare(a.Slot, b.Slot) }), nil
}
