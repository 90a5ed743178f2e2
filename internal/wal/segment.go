package wal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	segmentMagic       = "roostwal"
	segmentSuffix      = ".seg"
	segmentHeaderBytes = 40 // magic, version, id, number, salt, checksum

	// The first segment starts empty, so that start-up waits for no filling.
	// It counts as full at firstSegmentBytes, and each next one is
	// segmentGrowth times larger: a store that sees little use stays small.
	firstSegmentBytes = 64 << 10
	segmentGrowth     = 16

	// maxFreeSegments bounds the old segments kept for reuse. Overwriting one
	// costs half the disk traffic of zero-filling a new one.
	maxFreeSegments = 6
)

type segment struct {
	number   uint64
	path     string
	file     File
	salt     uint64
	capacity int64 // once the frames reach it, the log moves on to the next segment
}

func numberedName(n uint64, suffix string) string { return fmt.Sprintf("%016x%s", n, suffix) }

// numbered returns, in order, the numbers of the files in dir that numberedName named.
func (l *Log) numbered(dir, suffix string) ([]uint64, error) {
	names, err := l.disk.List(dir)
	var numbers []uint64
	for _, name := range names {
		if n, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 16, 64); err == nil && name == numberedName(n, suffix) {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

func (l *Log) segmentPath(number uint64) string {
	return filepath.Join(l.dir, numberedName(number, segmentSuffix))
}

// encodeHeader lays out the start of a segment or a snapshot.
func encodeHeader(magic string, fields ...uint64) []byte {
	header := le.AppendUint32([]byte(magic), formatVersion)
	for _, field := range fields {
		header = le.AppendUint64(header, field)
	}
	return le.AppendUint32(header, crc32.Checksum(header, castagnoli))
}

func decodeHeader(r io.Reader, path, magic string, fields ...*uint64) error {
	header := make([]byte, len(magic)+4+8*len(fields)+4)
	if _, err := io.ReadFull(r, header); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return damaged(path, "its header is cut short")
	} else if err != nil {
		return err
	}
	rest, ok := strings.CutPrefix(string(header), magic)
	if !ok {
		return damaged(path, "it does not start with %q", magic)
	}
	values := []byte(rest)
	if err := checkVersion(path, le.Uint32(values)); err != nil {
		return err
	}
	if end := len(header) - 4; crc32.Checksum(header[:end], castagnoli) != le.Uint32(header[end:]) {
		return damaged(path, "its header fails its checksum")
	}
	for i, field := range fields {
		*field = le.Uint64(values[4+8*i:])
	}
	return nil
}

// makeSegment creates a segment without frames, from the file named free or
// else from size zeros. Writing over blocks that exist spares each later sync
// the file system's journal; blocks that are merely reserved would not.
func (l *Log) makeSegment(number uint64, size int64, free string) error {
	path := l.segmentPath(number)
	open, temp := l.disk.Create, path+tempSuffix
	if free != "" {
		open, temp, size = l.disk.Open, free, 0
	}
	return publish(l.disk, open, temp, path, func(w io.Writer) error {
		_, err := w.Write(encodeHeader(segmentMagic, l.id, number, l.random()|1))
		left := max(size-segmentHeaderBytes, 0)
		for zeros := make([]byte, min(left, 64<<10)); left > 0 && err == nil; left -= int64(len(zeros)) {
			_, err = w.Write(zeros[:min(left, int64(len(zeros)))])
		}
		return err
	})
}

// openSegment also returns the id of the member that wrote the segment.
func (l *Log) openSegment(number uint64) (seg *segment, id uint64, err error) {
	seg = &segment{path: l.segmentPath(number)}
	if seg.file, err = l.disk.Open(seg.path); err != nil {
		return nil, 0, err
	}
	err = decodeHeader(io.NewSectionReader(seg.file, 0, segmentHeaderBytes), seg.path, segmentMagic, &id, &seg.number, &seg.salt)
	if err == nil && seg.number != number {
		err = damaged(seg.path, "it calls itself segment %x", seg.number)
	}
	if err == nil {
		seg.capacity, err = seg.file.Size()
	}
	if err != nil {
		seg.file.Close()
		return nil, 0, err
	}
	seg.capacity = max(seg.capacity, min(firstSegmentBytes, l.segmentBytes))
	return seg, id, nil
}

// used reports whether the log directory holds more than an interrupted creation leaves.
func (l *Log) used() (bool, error) {
	numbers, err := l.numbered(l.dir, segmentSuffix)
	if err != nil || len(numbers) == 0 {
		return false, err
	}
	seg, _, err := l.openSegment(1)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	defer seg.file.Close()
	size, err := seg.file.Size()
	return size > segmentHeaderBytes || len(numbers) > 1, err
}

// NeedsMaintenance reports whether Maintain has work to do.
func (l *Log) NeedsMaintenance() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.needsSpare() || len(l.obsolete) > 0 || l.swept < l.state.Snapshot.Index
}

func (l *Log) needsSpare() bool {
	return l.active == l.segments[len(l.segments)-1] && l.end >= l.active.capacity/4
}

// Maintain removes compacted segments and old snapshots, and prepares the next
// segment. It may run beside every other method but itself and Close.
func (s *Store) Maintain() error {
	s.mu.Lock()
	obsolete, snapshot, active, needsSpare := s.obsolete, s.state.Snapshot.Index, s.active, s.needsSpare()
	sweep := s.swept < snapshot
	s.obsolete, s.swept = nil, snapshot
	s.mu.Unlock()

	if sweep {
		s.removeSnapshotsBefore(snapshot)
		_ = s.disk.Remove(s.SeedPath()) // Nearly always there is none. One that stays is ignored.
	}
	var err error
	for _, seg := range obsolete {
		if err = errors.Join(err, seg.file.Close()); err == nil {
			err = s.retire(seg)
		}
	}
	if err != nil || !needsSpare {
		return err
	}
	return s.addSpare(active)
}

// retire syncs the directory for each segment, so that a crash leaves no gap.
func (l *Log) retire(seg *segment) (err error) {
	if len(l.free) < maxFreeSegments && seg.capacity == l.segmentBytes {
		l.free = append(l.free, seg.path+tempSuffix)
		err = l.disk.Rename(seg.path, seg.path+tempSuffix)
	} else {
		err = l.disk.Remove(seg.path)
	}
	if err != nil {
		return err
	}
	return l.disk.SyncDir(l.dir)
}

func (l *Log) addSpare(active *segment) error {
	var free string
	if len(l.free) > 0 {
		free, l.free = l.free[0], l.free[1:]
	}
	if err := l.makeSegment(active.number+1, min(active.capacity*segmentGrowth, l.segmentBytes), free); err != nil {
		return err
	}
	spare, _, err := l.openSegment(active.number + 1)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, spare)
	return nil
}
