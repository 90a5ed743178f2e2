package wal

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// markEvery is how many bytes of log share one record of the index in memory.
	markEvery = 64 << 10
	// keepBufferBytes is the largest frame buffer that is kept for the next Append.
	keepBufferBytes = 2 << 20
)

// ErrOutOfRange reports a request for entries that are compacted or not yet written.
var ErrOutOfRange = errors.New("the log does not hold that entry")

// Log is the write-ahead log. One goroutine at a time may Append, while others read.
type Log struct {
	disk         FS
	dir          string
	id           uint64
	random       func() uint64
	segmentBytes int64
	torn         bool

	buf    []byte   // owned by Append
	failed error    // owned by Append
	free   []string // owned by Maintain: files to reuse

	appended atomic.Int64 // bytes, since Open

	mu        sync.Mutex
	segments  []*segment // consecutive; any after active is a spare
	active    *segment
	end       int64 // where in active the next frame goes
	lastFrame extent
	obsolete  []*segment // compacted, but still on disk
	swept     uint64     // snapshots before this index have been removed
	state     State
	compacted Position // the entry before the first one that can be read
	last      uint64
	marks     []mark     // ascending; each segment's first frame and each rewrite starts one
	terms     []Position // ascending; the first entry of each term
}

type extent struct {
	seg          *segment
	offset, size int64
}

// mark says that consecutive frames hold the entries from first up to the next mark's.
type mark struct {
	first  uint64
	seg    *segment
	offset int64
}

// Update is one durable change to the log.
type Update struct {
	State   State
	Reset   bool        // State.Snapshot came from another member and replaces all entries
	Entries []*pb.Entry // consecutive; they supersede any with the same or a higher index

	MayFreeze bool // see File.AllowFreeze
}

// ID returns the random number that was given to the directory when it was made.
func (l *Log) ID() uint64 { return l.id }

// Torn reports whether Open found an unfinished frame at the end, and dropped it.
func (l *Log) Torn() bool { return l.torn }

// State returns the state of the latest Update.
func (l *Log) State() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// Quick reports whether a small Append is likely to be. Only the goroutine that appends may ask.
func (l *Log) Quick() bool { return l.active.file.Quick() }

// Bounds returns the indexes of the first and last entry. If there is none, first is last+1.
func (l *Log) Bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.compacted.Index + 1, l.last
}

// Term returns the term of an entry, or of the one before the first.
func (l *Log) Term(index uint64) (term uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index < l.compacted.Index || index > l.last {
		return 0, false
	}
	return l.term(index), true
}

func (l *Log) term(index uint64) uint64 {
	if index == l.compacted.Index {
		return l.compacted.Term
	}
	return l.terms[l.termOf(index)].Term
}

func (l *Log) termOf(index uint64) int {
	return sort.Search(len(l.terms), func(i int) bool { return l.terms[i].Index > index }) - 1
}

func (l *Log) markOf(index uint64) int {
	return sort.Search(len(l.marks), func(i int) bool { return l.marks[i].first > index }) - 1
}

// Append makes u durable with one write and one sync. After an error it always fails.
func (l *Log) Append(u Update) error {
	if l.failed == nil {
		if err := l.append(u); err != nil {
			l.failed = fmt.Errorf("cannot write the log: %w", err)
		}
	}
	return l.failed
}

func (l *Log) append(u Update) error {
	at := extent{size: frameHeaderBytes + frameFixedBytes}
	for _, e := range u.Entries {
		at.size += entryHeaderBytes + int64(len(e.Data))
	}
	if at.size > maxFrameBytes {
		return fmt.Errorf("%d bytes do not fit in a frame", at.size)
	}

	l.mu.Lock()
	at.seg, at.offset = l.active, l.end
	f := frame{state: u.State, first: l.last + 1}
	// Seal while another frame like this one would not fit, so that the file need not grow.
	next := int(at.seg.number-l.segments[0].number) + 1
	var spare *segment
	if next < len(l.segments) && at.offset+at.size+max(at.size, at.seg.capacity/16) > at.seg.capacity {
		f.flags, spare = flagSeal, l.segments[next]
	}
	l.mu.Unlock()

	if u.Reset {
		f.flags, f.first = f.flags|flagReset, u.State.Snapshot.Index+1
	} else if len(u.Entries) > 0 {
		f.first = u.Entries[0].GetIndex()
	}
	buf := f.encode(slices.Grow(l.buf[:0], int(at.size)), u.Entries, at.seg.salt, at.offset)
	if cap(buf) <= keepBufferBytes {
		l.buf = buf
	}
	at.seg.file.AllowFreeze(u.MayFreeze)
	if _, err := at.seg.file.WriteAt(buf, at.offset); err != nil {
		return err
	}
	if err := at.seg.file.Sync(); err != nil {
		return err
	}

	l.appended.Add(at.size)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.end += at.size; spare != nil {
		l.active, l.end = spare, segmentHeaderBytes
	}
	if err := l.index(&f, at); err != nil {
		return err
	}
	if u.Reset {
		l.compacted = u.State.Snapshot
		l.release()
	}
	return nil
}

// index takes note of a frame that is on disk.
func (l *Log) index(f *frame, at extent) error {
	if f.flags&flagReset != 0 {
		l.marks, l.terms = nil, nil
	}
	if f.first == 0 || f.first >= 1<<63 || len(l.marks) > 0 && f.first > l.last+1 {
		return fmt.Errorf("entry %d follows entry %d", f.first, l.last)
	}
	if n := len(l.marks); n == 0 || f.first <= l.last || l.marks[n-1].seg != at.seg || at.offset-l.marks[n-1].offset >= markEvery {
		l.marks = append(l.marks[:l.markOf(f.first-1)+1], mark{f.first, at.seg, at.offset})
		l.terms = l.terms[:l.termOf(f.first-1)+1]
	}
	l.state, l.last, l.lastFrame = f.state, f.first-1, at
	return f.each(func(e Entry) bool {
		if n := len(l.terms); n == 0 || l.terms[n-1].Term != e.Term {
			l.terms = append(l.terms, e.Position)
		}
		l.last = e.Index
		return true
	})
}

// Scan visits the entries from lo up to but not including hi, until visit
// returns false. visit must not call the Log.
func (l *Log) Scan(lo, hi uint64, visit func(Entry) bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lo <= l.compacted.Index || hi > l.last+1 {
		return ErrOutOfRange
	}
	var r frameReader
	for i := l.markOf(lo); lo < hi; i++ {
		m, stop := l.marks[i], hi
		if i+1 < len(l.marks) {
			stop = min(stop, l.marks[i+1].first)
		}
		if r.seg != m.seg {
			if err := r.reset(m.seg); err != nil {
				return err
			}
		}
		for offset := m.offset; lo < stop; {
			f, size, err := r.frameAt(offset)
			if err != nil {
				return err
			}
			more := true
			if size == 0 || f.each(func(e Entry) bool {
				if e.Index == lo {
					lo, more = lo+1, visit(e)
				}
				return more && lo < stop
			}) != nil {
				return damaged(m.seg.path, "the frame at byte %d is no longer readable", offset)
			}
			if !more {
				return nil
			}
			offset += size
		}
	}
	return nil
}

// Compact forgets the entries up to index, but none that State's snapshot
// lacks. It does no I/O: Maintain removes the files.
func (l *Log) Compact(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index = min(index, l.state.Snapshot.Index); index > l.compacted.Index {
		l.compacted = Position{index, l.term(index)}
		l.release()
	}
}

// release gives up whatever precedes the mark of the first entry.
func (l *Log) release() {
	l.marks = slices.Delete(l.marks, 0, l.markOf(l.compacted.Index+1))
	l.terms = slices.Delete(l.terms, 0, max(l.termOf(l.compacted.Index+1), 0))
	n := int(l.marks[0].seg.number - l.segments[0].number)
	l.obsolete = append(l.obsolete, l.segments[:n]...)
	l.segments = slices.Delete(l.segments, 0, n)
}
