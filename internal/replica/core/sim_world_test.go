package core

import (
	"bytes"
	"container/heap"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal"
	"github.com/roost/roost/internal/wal/waltest"
)

const (
	simTick  = 50 * time.Millisecond
	simSlots = 6
)

var (
	simEpoch  = time.Unix(1_800_000_000, 0)
	errDisk   = errors.New("the disk failed")
	errNoLink = errors.New("the transfer broke off")
)

// world runs real Nodes on a simulated clock, network and disks. Everything follows from its seed.
type world struct {
	rand   *rand.Rand
	bug    bug
	trace  io.Writer
	now    time.Time
	events eventHeap
	count  uint64
	hash   uint32 // of every message, to show that a seed replays
	hosts  [simSlots]*host

	calm          bool // no more faults
	loss, repeat  float64
	delay         time.Duration
	blocked       [simSlots][simSlots]bool
	links         [simSlots][simSlots]*simLink
	snapshotBytes int64
	withhold      func(to member.Slot, m *pb.Message) bool // a scenario's say in raft's messages, which it may also change

	checker
}

// host is a machine, which outlives processes and data directories.
type host struct {
	*world
	slot    member.Slot
	disk    *waltest.Disk
	seeds   []member.Member
	proc    *process
	frozen  time.Time // until
	stalled time.Time // its disk, until
}

type process struct {
	*host
	node    *Node
	machine *simMachine
	armed   time.Time
	stuck   time.Time // its Machine, until
}

type simLink struct {
	ends  [2]*process
	heard [2]time.Time
	due   [2]time.Time // the last message to each end
}

type event struct {
	at  time.Time
	seq uint64
	run func()
}

type eventHeap []event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h eventHeap) Less(i, j int) bool {
	return h[i].at.Before(h[j].at) || h[i].at.Equal(h[j].at) && h[i].seq < h[j].seq
}
func (h *eventHeap) Push(e any) { *h = append(*h, e.(event)) }
func (h *eventHeap) Pop() any {
	e := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return e
}

// violation is a broken promise. It unwinds the run.
type violation string

func (w *world) violate(format string, args ...any) {
	panic(violation(fmt.Sprintf("at %v: ", w.now.Sub(simEpoch)) + fmt.Sprintf(format, args...)))
}

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%12v %s\n", w.now.Sub(simEpoch), fmt.Sprintf(format, args...))
	}
}

func (w *world) after(d time.Duration, run func()) {
	w.count++
	heap.Push(&w.events, event{w.now.Add(d), w.count, run})
}

// runUntil reports whether done became true within limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for end := w.now.Add(limit); !done(); {
		if len(w.events) == 0 || w.events[0].at.After(end) {
			w.now = end
			return false
		}
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
	}
	return true
}

func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

func (w *world) chance(p float64) bool { return !w.calm && w.rand.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration {
	return 1 + time.Duration(w.rand.Int64N(int64(d)))
}

// latency is short, but now and then very long.
func (w *world) latency(usual time.Duration) time.Duration {
	if w.chance(0.005) {
		return w.upTo(700 * time.Millisecond)
	}
	return w.upTo(usual)
}

func newWorld(seed uint64, planted bug, trace io.Writer) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), bug: planted, trace: trace, now: simEpoch, delay: 200 * time.Microsecond}
	w.checker = newChecker(w)
	for i := range w.hosts {
		w.hosts[i] = &host{world: w, slot: member.Slot(i), disk: new(waltest.Disk)}
	}
	w.tendLinks()
	return w
}

func listing(slots ...int) (members []member.Member) {
	for _, slot := range slots {
		members = append(members, member.Member{Slot: member.Slot(slot), PeerAddr: fmt.Sprintf("host%d:1", slot)})
	}
	return members
}

func (w *world) running() (procs []*process) {
	for _, h := range w.hosts {
		if h.proc != nil {
			procs = append(procs, h.proc)
		}
	}
	return procs
}

func (h *host) logger() *slog.Logger {
	if h.trace == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(h.trace, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Duration("at", h.now.Sub(simEpoch))
		}
		return a
	}})).With("server", h.slot)
}

func (h *host) start() {
	if h.proc != nil {
		return
	}
	h.note("server.%d starts", h.slot)
	p := &process{host: h}
	p.machine = &simMachine{process: p, mustHave: len(h.history)}
	if h.chance(0.1) {
		h.failDiskAfter(h.rand.IntN(12))
	}
	var disk wal.FS = h.disk
	if h.bug == ackBeforeSync {
		disk = lateSyncs{disk}
	}
	store, err := wal.Open(wal.Options{Dir: "data", FS: disk, SegmentBytes: 2 << 10, Random: h.rand.Uint64})
	if err == nil {
		p.node, err = Open(Config{
			Slot: h.slot, Seeds: h.seeds, Tick: simTick, ElectionTicks: 10, Level: 1,
			SnapshotBytes: h.snapshotBytes, Rand: h.rand, Logger: h.logger(),
		}, store, p.machine, p, h.now)
	}
	if err != nil {
		h.stopped(err)
		return
	}
	h.proc = p
	p.settle()
	h.after(h.upTo(5*time.Millisecond), h.dialAll)
}

// failDiskAfter lets some calls through, so that a crash can fall between any two.
func (h *host) failDiskAfter(calls int) {
	h.disk.Intercept(func(waltest.Op, string) error {
		if calls--; calls < 0 && !h.calm {
			return errDisk
		}
		return nil
	})
}

// stopped deals with a process that ended by itself.
func (h *host) stopped(err error) {
	h.note("server.%d stopped: %v", h.slot, err)
	h.kill()
	switch {
	case errors.Is(err, ErrRemoved):
		h.disk = new(waltest.Disk)
		h.seeds = listing(0, 1, 2, 3, 4, 5) // never all empty, so it cannot found a cluster
	case !errors.Is(err, errDisk):
		h.violate("server.%d stopped: %v", h.slot, err)
	}
	h.after(h.upTo(time.Second), h.start)
}

// kill ends the process, and as often as not the power.
func (h *host) kill() {
	if h.chance(0.5) {
		h.note("server.%d loses power", h.slot)
		h.disk.LosePower(h.rand)
	} else {
		h.note("server.%d is killed", h.slot)
		h.disk.Kill()
	}
	h.proc, h.frozen, h.stalled = nil, time.Time{}, time.Time{}
	for _, other := range h.hosts {
		if !h.chance(0.3) { // Otherwise the other end finds out by a timeout.
			h.closeLink(h.slot, other.slot)
		}
	}
}

// later runs an event of the process, unless it has died, and not while it is frozen.
func (p *process) later(d time.Duration, run func()) {
	p.after(d, func() {
		switch {
		case p.proc != p:
		case p.frozen.After(p.now):
			p.later(p.frozen.Sub(p.now), run)
		default:
			run()
			p.settle()
		}
	})
}

// settle does a driver's duties after a call of the Node.
func (p *process) settle() {
	if p.proc != p {
		return
	}
	if err := p.node.Err(); err != nil {
		p.stopped(err)
		return
	}
	p.observe(p)
	for job := p.node.NextJob(); job != nil; job = p.node.NextJob() {
		p.run(job)
	}
	if at := p.node.Deadline(); !at.Equal(p.armed) {
		p.armed = at
		p.later(max(at.Sub(p.now), 0), func() {
			if p.armed.Equal(at) {
				p.armed = time.Time{}
				p.node.Advance(p.now)
			}
		})
	}
}

func (p *process) run(job Job) {
	wait := p.latency(time.Millisecond)
	switch job.(type) {
	case *writeJob:
		wait += max(p.stalled.Sub(p.now), 0)
	case *applyJob:
		wait += max(p.stuck.Sub(p.now), 0)
	case *saveJob, *maintenanceJob:
		wait = p.latency(40 * time.Millisecond)
	}
	p.later(wait, func() {
		if apply, ok := job.(*applyJob); ok && p.bug == noDeduplication {
			applyWithoutDeduplication(apply)
		} else {
			job.Run()
		}
		p.later(p.upTo(100*time.Microsecond), func() { p.node.Finish(p.now, job) })
	})
}

func (p *process) peer() Peer { return Peer{p.slot, p.node.id} }

// Send implements Network.
func (p *process) Send(to member.Slot, message []byte) {
	if p.bug == leaseWithoutQuorum {
		answerProbesAtOnce(p.node)
	}
	p.hash = crc32.Update(p.hash, crc32.IEEETable, message)
	l := p.links[p.slot][to]
	if l == nil || !slices.Contains(l.ends[:], p) || p.blocked[p.slot][to] || p.chance(p.loss) {
		return
	}
	if p.withhold != nil {
		if m, _ := decodeMessage(message); m.raft != nil {
			if p.withhold(to, m.raft) {
				return
			}
			message = m.appendTo(nil)
		}
	}
	side := 1 - slices.Index(l.ends[:], p)
	receiver, message := l.ends[side], slices.Clone(message)
	for again := true; again; again = p.chance(p.repeat) {
		delay := p.latency(p.delay)
		if p.calm { // in order, as over TCP
			delay = max(delay, l.due[side].Sub(p.now))
			l.due[side] = p.now.Add(delay)
		}
		receiver.later(delay, func() {
			l.heard[side] = p.now
			receiver.node.Receive(p.now, p.peer(), message)
		})
	}
}

// SendSnapshot implements Network.
func (p *process) SendSnapshot(to member.Slot, offer Offer) {
	p.later(p.latency(20*time.Millisecond), func() {
		var stream bytes.Buffer
		err, receiver := p.node.WriteSnapshot(&stream, offer), p.hosts[to].proc
		if err == nil && (receiver == nil || p.blocked[p.slot][to]) {
			err = errNoLink
		}
		if err == nil {
			if p.chance(0.1) {
				stream.Truncate(p.rand.IntN(stream.Len()))
			}
			var received Offer
			if received, err = receiver.node.ReadSnapshot(&stream); err == nil {
				receiver.later(p.latency(p.delay), func() { receiver.node.SnapshotReceived(p.now, received) })
			}
		}
		p.later(p.latency(20*time.Millisecond), func() { p.node.SnapshotSent(p.now, offer, err) })
	})
}

func (w *world) tendLinks() {
	for _, h := range w.hosts {
		for _, other := range w.hosts[:h.slot] {
			const timeout = 2 * time.Second
			if l := w.links[h.slot][other.slot]; l != nil && (w.now.Sub(l.heard[0]) > timeout || w.now.Sub(l.heard[1]) > timeout) {
				w.closeLink(h.slot, other.slot)
			}
		}
		h.dialAll()
	}
	w.after(w.upTo(300*time.Millisecond), w.tendLinks)
}

func (h *host) dialAll() {
	if h.proc == nil || h.frozen.After(h.now) {
		return
	}
	addrs := h.proc.node.Addresses()
	for _, other := range h.hosts {
		a, b := h.proc, other.proc
		if other == h || b == nil || addrs[other.slot] == "" || other.frozen.After(h.now) || h.blocked[h.slot][other.slot] || h.blocked[other.slot][h.slot] {
			continue
		}
		if l := h.links[h.slot][other.slot]; l != nil && slices.Contains(l.ends[:], a) && slices.Contains(l.ends[:], b) {
			continue
		}
		if _, listens := b.node.Addresses()[other.slot]; listens {
			l := &simLink{ends: [2]*process{a, b}, heard: [2]time.Time{h.now, h.now}}
			h.links[h.slot][other.slot], h.links[other.slot][h.slot] = l, l
			a.later(0, func() { a.node.LinkUp(h.now, b.peer()) })
			b.later(0, func() { b.node.LinkUp(h.now, a.peer()) })
		}
	}
}

func (w *world) closeLink(a, b member.Slot) {
	l := w.links[a][b]
	if l == nil {
		return
	}
	w.links[a][b], w.links[b][a] = nil, nil
	for side, p := range l.ends {
		p.later(w.upTo(w.delay), func() {
			if w.links[a][b] == nil {
				p.node.LinkDown(w.now, l.ends[1-side].slot)
			}
		})
	}
}
