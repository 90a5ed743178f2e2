package core

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/internal/wal"
)

// maxPreambleBytes is far above a roster of MaxMembers.
const maxPreambleBytes = 4 << 20

// applier feeds the Machine. It belongs to whichever job is doing that.
type applier struct {
	machine Machine
	id      uint64
	level   uint32 // the highest that this binary supports
	boot    Boot   // zero during replay

	at      wal.Position
	roster  *roster
	streams map[uint64]place // each seat's last applied batch

	progress
}

// progress is what a run of entries means for the Node.
type progress struct {
	bytes     int64
	seq       uint64    // of this boot's last batch, if any was applied
	rosters   []*roster // each change, in order
	conflicts []uint64  // the seqs of this boot's reconfigurations that met another version
	checks    []check
	booted    bool
	unsettled bool
}

// preamble is the replicated state outside the Machine. It opens each snapshot.
type preamble struct {
	Roster  *roster          `json:"roster"`
	Streams map[uint64]place `json:"streams"`
	// Founding marks the snapshot that is made from a seed, whose state has not
	// yet been told of the members.
	Founding bool `json:"founding,omitempty"`
}

func (a *applier) apply(e wal.Entry) error {
	a.at = e.Position
	a.bytes += int64(entryBytes(e.Data))
	var err error
	switch {
	case e.Type == pb.EntryConfChange:
		err = a.applyRoster(e.Data)
	case len(e.Data) > 0: // A new leader's first entry is empty.
		err = a.applyBatches(e.Data)
	}
	if err != nil {
		return fmt.Errorf("cannot apply entry %d: %w", e.Index, err)
	}
	if e.Index%checkEvery == 0 {
		a.checks = append(a.checks, a.check())
	}
	return nil
}

func (a *applier) check() check { return check{a.at.Index, a.machine.Digest()} }

// settle ends a run of entries.
func (a *applier) settle() progress {
	p := a.progress
	a.progress = progress{}
	if p.unsettled {
		a.machine.Settle()
	}
	if p.booted {
		a.machine.Ready(a.boot)
	}
	return p
}

func (a *applier) applyBatches(data []byte) error {
	if len(data) < entryHeaderBytes {
		return errMalformed
	}
	stamp := int64(le.Uint64(data))
	for rest := data[entryHeaderBytes:]; len(rest) > 0; {
		b, after, err := cutBatch(rest)
		if err != nil {
			return err
		}
		if rest = after; b.kind == batchLeader || a.admit(b) {
			if err := a.applyBatch(b, stamp); err != nil {
				return err
			}
		}
	}
	return nil
}

// admit lets each batch through once, in order, however often it was resent.
func (a *applier) admit(b batch) bool {
	if !b.follows(a.streams[b.proposer]) || a.roster.seat(b.proposer) == nil {
		return false
	}
	a.streams[b.proposer] = b.place
	return true
}

func (a *applier) applyBatch(b batch, stamp int64) error {
	mine := b.proposer == a.id && b.Boot == a.boot
	if mine {
		a.seq, a.booted = b.Seq, a.booted || b.Seq == 1
	}
	if b.kind == batchMembers {
		return a.applyMembers(b, mine)
	}
	if len(b.data) == 0 {
		return nil
	}
	a.unsettled = true
	return a.machine.Apply(Batch{Data: b.data, Time: stamp, Level: a.roster.Level, Mine: mine})
}

func (a *applier) applyMembers(b batch, mine bool) error {
	var change membersChange
	if err := json.Unmarshal(b.data, &change); err != nil {
		return err
	}
	if change.IfVersion != AnyVersion && change.IfVersion != a.roster.Version {
		if mine {
			a.conflicts = append(a.conflicts, b.Seq)
		}
		return nil
	}
	r := a.roster.next()
	if len(r.Members) == 0 {
		r.seat(b.proposer).Slot = change.Slot
	}
	r.Members, r.Version = change.Members, r.Version+1
	for _, m := range r.Members {
		if s := r.seatAt(m.Slot); s != nil {
			s.Addr = m.PeerAddr
		}
	}
	return a.adopt(r)
}

func (a *applier) applyRoster(data []byte) error {
	var change pb.ConfChange
	if err := proto.Unmarshal(data, &change); err != nil {
		return err
	}
	r := new(roster)
	if err := json.Unmarshal(change.Context, r); err != nil {
		return err
	}
	if r.Serial != a.roster.Serial+1 {
		return nil
	}
	return a.adopt(r)
}

func (a *applier) adopt(r *roster) error {
	if err := a.checkLevel(r); err != nil {
		return err
	}
	maps.DeleteFunc(a.streams, func(id uint64, _ place) bool { return r.seat(id) == nil })
	if r.Version != a.roster.Version {
		a.unsettled = true
		a.machine.Reconfigured(r.membership())
	}
	r.At = a.at
	a.roster, a.rosters = r, append(a.rosters, r)
	return nil
}

func (a *applier) checkLevel(r *roster) error {
	if r.Level > a.level {
		return fmt.Errorf("%w: it is at level %d, and this release supports up to %d. Upgrade this member", ErrLevel, r.Level, a.level)
	}
	return nil
}

// writeSnapshot writes a snapshot's contents.
func writeSnapshot(w io.Writer, p preamble, state io.WriterTo) error {
	encoded := mustJSON(p)
	if _, err := w.Write(append(le.AppendUint32(nil, uint32(len(encoded))), encoded...)); err != nil {
		return err
	}
	_, err := state.WriteTo(w)
	return err
}

// readSized reads a length and then that many bytes.
func readSized(r io.Reader) ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return nil, err
	}
	if le.Uint32(size[:]) > maxPreambleBytes {
		return nil, errMalformed
	}
	data := make([]byte, le.Uint32(size[:]))
	_, err := io.ReadFull(r, data)
	return data, err
}

// restore replaces all state with a snapshot's, and returns its size.
func (a *applier) restore(store *wal.Store, at wal.Position) (int64, error) {
	r, err := store.OpenSnapshot(at)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	if err := a.restoreFrom(r); err != nil {
		return 0, fmt.Errorf("cannot load the snapshot of entry %d: %w", at.Index, err)
	}
	a.at = at
	return r.Size(), nil
}

func (a *applier) restoreFrom(r io.Reader) error {
	encoded, err := readSized(r)
	if err != nil {
		return err
	}
	var p preamble
	if err := json.Unmarshal(encoded, &p); err != nil {
		return err
	}
	if p.Roster == nil || p.Streams == nil {
		return errMalformed
	}
	if err := a.checkLevel(p.Roster); err != nil {
		return err
	}
	a.roster, a.streams = p.Roster, p.Streams
	if err := a.machine.Restore(r); err != nil || !p.Founding {
		return err
	}
	a.machine.Reconfigured(a.roster.membership())
	a.machine.Settle()
	return nil
}
