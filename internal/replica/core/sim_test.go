package core

import (
	"flag"
	"fmt"
	"io"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal/waltest"
)

var (
	seedCount = flag.Uint64("seeds", usualSeeds(300), "how many seeds TestSimulation runs")
	oneSeed   = flag.Int64("seed", -1, "run only this seed, and print what happens")
)

// usualSeeds runs fewer under the race detector, which is ten times slower and has nothing to find in one goroutine.
func usualSeeds(n uint64) uint64 {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return n / 10
	}
	return n
}

func TestSimulation(t *testing.T) {
	if *oneSeed >= 0 {
		_, broken := simulate(uint64(*oneSeed), noBug, t.Output())
		require.Empty(t, broken)
		return
	}
	var next, failures, records, installs, reconfigurations, terms atomic.Uint64
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for seed := next.Add(1) - 1; seed < *seedCount && failures.Load() < 10; seed = next.Add(1) - 1 {
				w, broken := simulate(seed, noBug, nil)
				if broken != "" {
					failures.Add(1)
					t.Errorf("%s\nreplay: go test ./internal/replica/core -run 'TestSimulation$' -seed %d", broken, seed)
				}
				records.Add(uint64(len(w.history) / simRecordBytes))
				installs.Add(uint64(w.installs))
				reconfigurations.Add(uint64(w.reconfigurations))
				terms.Add(uint64(len(w.leaders)))
			}
		})
	}
	wg.Wait()
	t.Logf("%d records, %d leaders, %d snapshots installed, %d reconfigurations", records.Load(), terms.Load(), installs.Load(), reconfigurations.Load())
	for _, count := range []*atomic.Uint64{&records, &installs, &reconfigurations, &terms} {
		assert.Greater(t, count.Load(), *seedCount/8, "the seeds exercise too little")
	}
}

func TestSimulationReplaysFromItsSeed(t *testing.T) {
	for seed := range uint64(5) {
		first, _ := simulate(seed, noBug, nil)
		second, _ := simulate(seed, noBug, nil)
		require.Equal(t, first.hash, second.hash)
		require.Equal(t, first.history, second.history)
	}
}

// simulate runs one seed: faults under load, then calm. It returns the broken promise, if any.
func simulate(seed uint64, planted bug, trace io.Writer) (w *world, broken string) {
	w = newWorld(seed, planted, trace)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			broken = string(cause)
			w.describe()
		default:
			panic(fmt.Sprintf("seed %d: %v", seed, cause))
		}
	}()
	w.loss = pick(w, 0, 0, 0.01, 0.05)
	w.repeat = pick(w, 0, 0.02, 0.1)
	w.delay = pick(w, 200*time.Microsecond, 2*time.Millisecond, 20*time.Millisecond)
	w.snapshotBytes = pick[int64](w, 1<<10, 4<<10, 1<<20)
	w.found(pick(w, 1, 1, 2, 3, 3, 3, 3, 5))
	w.load()
	// A seed that dwells on a few kinds of fault gets deeper into their races.
	var faults []func(*process)
	for range pick(w, 3, 6, 30) {
		faults = append(faults, pick(w, allFaults...))
	}
	for range 25 {
		w.runFor(w.upTo(pick(w, 5*time.Millisecond, 100*time.Millisecond, time.Second)))
		w.disturb(pick(w, faults...))
	}
	w.heal()
	w.checkExpiries()
	return w, ""
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

// found starts the first members. One alone is a standalone server.
func (w *world) found(size int) {
	for _, h := range w.hosts {
		h.seeds = listing(0, 1, 2, 3, 4, 5)
	}
	for _, h := range w.hosts[:size] {
		if h.seeds = h.seeds[:size]; size == 1 {
			h.seeds = nil
		}
		w.after(w.upTo(50*time.Millisecond), h.start)
	}
}

func (w *world) load() {
	if w.calm {
		return
	}
	if procs := w.running(); len(procs) > 0 {
		p := pick(w, procs...)
		p.later(0, func() { p.write(1 + w.rand.IntN(4)) })
	}
	w.after(w.upTo(pick(w, time.Millisecond, time.Millisecond, 150*time.Millisecond)), w.load)
}

// leader returns the process that leads in the highest term, or nil.
func (w *world) leader() (leader *process) {
	for _, p := range w.running() {
		if p.node.leading != nil && (leader == nil || p.node.state.Term > leader.node.state.Term) {
			leader = p
		}
	}
	return leader
}

var allFaults = []func(*process){
	(*process).crash, (*process).crash, (*process).crashAll, (*process).breakDisk, (*process).stallDisk, (*process).freeze, (*process).stallMachine,
	(*process).cutOff, (*process).partition, (*process).dropLink, (*process).wipe, (*process).transfer, (*process).leave,
	(*process).reconfigure, (*process).reconfigure, (*process).reconfigure, (*process).expire, (*process).expire,
}

func (w *world) disturb(fault func(*process)) {
	procs := w.running()
	if len(procs) == 0 {
		return
	}
	p := pick(w, procs...)
	if leader := w.leader(); leader != nil && w.chance(0.4) {
		p = leader
	}
	p.later(0, func() { p.write(2) })                  // so that the fault meets records in flight
	if serial := p.node.roster.Serial; w.chance(0.3) { // or a change of membership that is half done
		w.runUntil(300*time.Millisecond, func() bool { return p.node.roster.Serial != serial })
	}
	w.runFor(w.upTo(4 * w.delay))
	if p.proc == p {
		fault(p)
	}
}

func (p *process) crash() {
	p.kill()
	p.after(p.upTo(pick(p.world, 10*time.Millisecond, 2*time.Second)), p.start)
}

func (p *process) crashAll() {
	for _, other := range p.running() {
		other.crash()
	}
}

func (p *process) breakDisk() { p.failDiskAfter(p.rand.IntN(30)) }

func (p *process) stallDisk() {
	p.note("server.%d's disk stalls", p.slot)
	p.stalled = p.now.Add(p.upTo(2 * time.Second))
}

// stallMachine also cuts the member off for a while, so that a snapshot may overtake the entries that wait.
func (p *process) stallMachine() {
	p.note("server.%d's machine stalls", p.slot)
	p.stuck = p.now.Add(p.upTo(4 * time.Second))
	if p.chance(0.5) {
		p.later(p.upTo(time.Second), p.cutOff)
	}
}

func (p *process) freeze() {
	p.note("server.%d freezes", p.slot)
	p.frozen = p.now.Add(p.upTo(2 * time.Second))
}

func (w *world) block(blocked func(from, to member.Slot) bool) {
	for _, from := range w.hosts {
		for _, to := range w.hosts {
			w.blocked[from.slot][to.slot] = blocked(from.slot, to.slot)
		}
	}
	if w.calm {
		clear(w.blocked[:])
	}
	w.note("blocked: %v", w.blocked)
	now := w.blocked
	w.after(w.upTo(2*time.Second), func() {
		if w.blocked == now {
			w.note("unblocked")
			clear(w.blocked[:])
		}
	})
}

func (p *process) cutOff() {
	direction := p.rand.IntN(4)
	p.block(func(from, to member.Slot) bool {
		return from == p.slot && direction != 0 || to == p.slot && direction != 1
	})
}

func (p *process) partition() {
	side := p.rand.Uint32()
	p.block(func(from, to member.Slot) bool { return side>>from&1 != side>>to&1 })
}

func (p *process) dropLink() { p.closeLink(p.slot, pick(p.world, p.hosts[:]...).slot) }

// wipe destroys a disk, unless that would cost some configuration its majority for good.
func (p *process) wipe() {
	leader := p.leader()
	if leader == nil || !p.settled(leader) || leader.node.roster.voters() < 3 {
		return
	}
	p.note("server.%d is wiped", p.slot)
	p.crash()
	p.disk, p.seeds = new(waltest.Disk), leader.node.roster.Members
	if memberAt(p.seeds, p.slot) == nil {
		p.seeds = listing(0, 1, 2, 3, 4, 5)
	}
}

// settled reports whether every listed member is running, in its proper seat, and knows it.
func (w *world) settled(leader *process) bool {
	r := leader.node.roster
	if len(r.Members) == 0 {
		return true
	}
	for _, m := range r.Members {
		p, s := w.hosts[m.Slot].proc, r.seatAt(m.Slot)
		if p == nil || s == nil || s.ID != p.node.id || s.Voter == m.Observer || p.node.roster.Serial != r.Serial {
			return false
		}
	}
	return len(r.Seats) == len(r.Members)
}

func (p *process) reconfigure() {
	var members []member.Member
	current := p.node.roster.Members
	for _, m := range listing(0, 1, 2, 3, 4, 5) {
		listed := memberAt(current, m.Slot) != nil || len(current) == 0 && m.Slot == p.slot
		if listed != p.chance(0.25) {
			m.Observer = p.chance(0.15)
			members = append(members, m)
		}
	}
	if _, err := SortMembers(members); err != nil {
		return
	}
	for _, m := range members {
		p.after(p.upTo(time.Second), p.hosts[m.Slot].start)
	}
	p.later(p.upTo(300*time.Millisecond), func() {
		p.note("server.%d reconfigures to %v", p.slot, members)
		p.node.Reconfigure(p.now, members, pick(p.world, AnyVersion, p.node.roster.Version), func(err error) {
			if p.note("server.%d's reconfiguration: %v", p.slot, err); err == nil {
				p.reconfigurations++
			}
		})
	})
}

func (p *process) transfer() {
	p.later(0, func() { _ = p.node.Transfer(p.now, pick(p.world, p.hosts[:]...).slot) })
}

// leave stops the process as a signal would.
func (p *process) leave() {
	p.note("server.%d leaves", p.slot)
	p.later(0, func() { p.node.Leave(p.now) })
	p.later(p.upTo(50*time.Millisecond), func() { p.node.Checkpoint() })
	p.later(p.upTo(100*time.Millisecond), p.crash)
}

// expire logs a record as a server does when it finds a member silent.
func (p *process) expire() {
	p.later(0, func() {
		id, wr := p.newWriter()
		wr.proposed = 1
		p.expiries = append(p.expiries, expiry{wr, pick(p.world, p.running()...).slot, p.now, math.MaxInt})
		p.node.ProposeAsLeader(p.node.state.Term, simRecord(id, 1))
		p.node.Advance(p.now)
	})
}

// heal ends all faults, after which every listed member must serve again.
func (w *world) heal() {
	w.note("calm")
	w.calm = true
	clear(w.blocked[:])
	for _, h := range w.hosts {
		h.start()
	}
	w.runFor(500 * time.Millisecond)
	wrote := map[*writer]bool{}
	healthy := func() bool {
		leader := w.leader()
		if leader == nil || !w.settled(leader) {
			return false
		}
		return !slices.ContainsFunc(leader.node.roster.Seats, func(s seat) bool {
			p := w.hosts[s.Slot].proc
			m := p.machine
			if m.boot != 0 && !wrote[m.writer] {
				wrote[m.writer] = true
				p.write(1)
			}
			return m.boot == 0 || m.writer.applied < m.writer.proposed || m.size < len(w.history) || w.now.Sub(p.node.Confirmed()) > 4*simTick+8*w.delay
		})
	}
	for range 300 {
		if w.runFor(100 * time.Millisecond); healthy() {
			return
		}
	}
	w.violate("no recovery after the faults ended")
}

func (w *world) describe() {
	for _, p := range w.running() {
		n := p.node
		w.note("server.%d id %d: %+v last %d boot %d unapplied %d\n  %+v", p.slot, n.id, n.Status(), n.last, p.machine.boot, len(n.outbox.batches), *n.roster)
	}
}
