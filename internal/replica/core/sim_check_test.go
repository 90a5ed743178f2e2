package core

import (
	"bytes"
	"hash/crc32"
	"io"
	"time"

	"go.etcd.io/raft/v3/tracker"

	"github.com/roost/roost/internal/member"
)

// A simulated record is its writer and its number among that writer's records.
// A writer is one boot of one process, or one call of ProposeAsLeader.
const simRecordBytes = 8

func simRecord(writer, number uint32) []byte {
	return le.AppendUint32(le.AppendUint32(nil, writer), number)
}

// checker holds what all members must agree with.
type checker struct {
	w       *world
	history []byte // every record that any member has applied, in order
	writers []*writer
	leaders map[uint64]uint64 // by term

	rosters map[uint64]*roster // by id: the latest with which raft was configured

	confirmed [simSlots]lease
	expiries  []expiry

	installs, reconfigurations int
}

type writer struct {
	proposed, applied uint32
	at                int // where in history its last record ends
}

// lease is the latest Confirmed of any process in a slot.
type lease struct {
	at   time.Time
	term uint64 // the highest that the member knew by then
}

// expiry is a leader's record that rests on a slot's silence.
type expiry struct {
	*writer
	slot     member.Slot
	decided  time.Time
	servedTo int // the least history with which the slot was confirmed after that
}

func newChecker(w *world) checker {
	return checker{w: w, leaders: map[uint64]uint64{}, rosters: map[uint64]*roster{}}
}

func (c *checker) newWriter() (uint32, *writer) {
	c.writers = append(c.writers, new(writer))
	return uint32(len(c.writers) - 1), c.writers[len(c.writers)-1]
}

// applied checks a record that a member applied at an offset in its state.
// Clients may act on whatever any member applies, so all of it must last.
func (c *checker) applied(slot member.Slot, offset int, record []byte) {
	if offset < len(c.history) {
		if was := c.history[offset:][:simRecordBytes]; !bytes.Equal(was, record) {
			c.w.violate("lost or forked: server.%d applied %x as record %d, which was %x", slot, record, offset/simRecordBytes, was)
		}
		return
	}
	wr, number := c.writers[le.Uint32(record)], le.Uint32(record[4:])
	if number != wr.applied+1 || number > wr.proposed {
		c.w.violate("not exactly once in order: record %d of writer %d follows its record %d", number, le.Uint32(record), wr.applied)
	}
	c.history = append(c.history, record...)
	wr.applied, wr.at = number, len(c.history)
}

// observe checks what a process shows after each of its events.
func (c *checker) observe(p *process) {
	n := p.node
	if at := n.Confirmed(); at.After(c.confirmed[p.slot].at) {
		c.confirmed[p.slot] = lease{at, n.state.Term}
		for i := range c.expiries {
			if e := &c.expiries[i]; e.slot == p.slot && at.After(e.decided) {
				e.servedTo = min(e.servedTo, p.machine.size)
			}
		}
	}
	c.checkConfiguration(p)
	if n.leading == nil {
		return
	}
	if id, ok := c.leaders[n.state.Term]; ok && id != n.id {
		c.w.violate("two leaders in term %d", n.state.Term)
	}
	c.leaders[n.state.Term] = n.id
	c.checkLeases(p)
}

func (c *checker) checkConfiguration(p *process) {
	n, was := p.node, c.rosters[p.node.id]
	if was == n.roster || n.applying.restores > 0 {
		return
	}
	c.rosters[n.id] = n.roster
	if was != nil && n.roster.Serial < was.Serial && len(n.roster.changesFrom(was)) > 0 {
		c.w.violate("server.%d restarted with an older configuration", p.slot)
	}
	configured := tracker.ProgressTracker{Config: n.raft.Status().Config}
	if err := configured.ConfState().Equivalent(n.roster.confState()); err != nil {
		c.w.violate("server.%d's raft disagrees with its roster: %v", p.slot, err)
	}
}

// checkLeases looks at a leader that can still commit, for only such a one can expire a session.
func (c *checker) checkLeases(leader *process) {
	n := leader.node
	for term := range c.leaders {
		if term > n.state.Term {
			return
		}
	}
	for slot, l := range c.confirmed {
		if contact := n.LastContact(c.w.now, member.Slot(slot)); contact.Before(l.at) {
			c.w.violate("lease: server.%d is confirmed at %v, but the leader last heard of it at %v", slot, l.at.Sub(simEpoch), contact.Sub(simEpoch))
		}
	}
}

func (c *checker) checkExpiries() {
	for _, e := range c.expiries {
		if e.applied > 0 && e.servedTo < e.at {
			c.w.violate("lease: server.%d was confirmed without the expiry decided at %v", e.slot, e.decided.Sub(simEpoch))
		}
	}
}

// simMachine's state is a prefix of the history, so it need only keep the length.
type simMachine struct {
	*process
	size    int
	digest  uint32
	version uint64
	frozen  bool

	boot     Boot // zero until Ready
	writerID uint32
	writer   *writer
	mustHave int // the history when this boot began
}

func (m *simMachine) Apply(b Batch) error {
	for data := b.Data; len(data) > 0; data = data[simRecordBytes:] {
		m.applied(m.slot, m.size, data[:simRecordBytes])
		m.size += simRecordBytes
		if mine := m.writer != nil && le.Uint32(data) == m.writerID; mine != b.Mine {
			m.violate("server.%d got Mine=%v for %x", m.slot, b.Mine, data[:simRecordBytes])
		}
	}
	m.digest = crc32.Update(m.digest, crc32.IEEETable, b.Data)
	return nil
}

func (m *simMachine) Settle() {}

func (m *simMachine) Reconfigured(to Membership) {
	if m.version++; to.Version != m.version {
		m.violate("server.%d was told of version %d, not %d", m.slot, to.Version, m.version)
	}
}

func (m *simMachine) Digest() uint64 { return uint64(m.digest) + m.version<<32 }

func (m *simMachine) Snapshot() Snapshot {
	if m.frozen {
		m.violate("server.%d has two snapshots at once", m.slot)
	}
	m.frozen = true
	return simSnapshot{bytes.NewReader(append(le.AppendUint64(nil, m.version), m.history[:m.size]...)), m}
}

type simSnapshot struct {
	*bytes.Reader
	m *simMachine
}

func (s simSnapshot) Release() { s.m.frozen = false }

func (m *simMachine) Restore(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	if m.frozen || !bytes.HasPrefix(m.history, data[8:]) || len(data)-8 < m.size {
		m.violate("lost or forked: server.%d restored a state that it cannot have", m.slot)
	}
	if m.node != nil {
		m.installs++
	}
	m.version, m.size, m.digest = le.Uint64(data), len(data)-8, crc32.ChecksumIEEE(data[8:])
	m.boot, m.writer = 0, nil
	return nil
}

func (m *simMachine) Ready(boot Boot) {
	if m.boot != 0 || m.size < m.mustHave {
		m.violate("lost or forked: server.%d is ready with %d bytes of the %d applied before it started", m.slot, m.size, m.mustHave)
	}
	m.boot = boot
	m.writerID, m.writer = m.newWriter()
}

// write proposes records, if the process is serving.
func (p *process) write(count int) {
	for m := p.machine; m.boot != 0 && count > 0; count-- {
		wake, err := p.node.Queue.Push(m.boot, simRecord(m.writerID, m.writer.proposed+1))
		if err != nil {
			return
		}
		if m.writer.proposed++; wake {
			p.later(p.upTo(50*time.Microsecond), func() { p.node.Advance(p.now) })
		}
	}
}
