package wal

import "io"

// load checks every segment and builds the index.
func (l *Log) load() error {
	numbers, err := l.numbered(l.dir, segmentSuffix)
	if err != nil {
		return err
	}
	if len(numbers) == 0 {
		return damaged(l.dir, "it has no segments")
	}
	var r frameReader
	for i, number := range numbers {
		if want := numbers[0] + uint64(i); number != want {
			return damaged(l.dir, "%s is missing", numberedName(want, segmentSuffix))
		}
		seg, id, err := l.openSegment(number)
		if err != nil {
			return err
		}
		l.segments = append(l.segments, seg)
		if id != l.id {
			return damaged(seg.path, "it belongs to another data directory")
		}
		if err := r.reset(seg); err != nil {
			return err
		}
		if l.active == nil {
			err = l.loadSegment(&r)
		} else {
			err = l.checkUnwritten(&r, segmentHeaderBytes)
		}
		if err != nil {
			return err
		}
	}
	if l.active == nil {
		return damaged(l.dir, "%s is missing", numberedName(numbers[len(numbers)-1]+1, segmentSuffix))
	}
	return l.checkExtent()
}

// loadSegment indexes a segment's frames. Unless the last one seals it, the log ends here.
func (l *Log) loadSegment(r *frameReader) error {
	for offset := int64(segmentHeaderBytes); ; {
		f, size, err := r.frameAt(offset)
		if err != nil {
			return err
		}
		if size == 0 {
			l.active, l.end = r.seg, offset
			if err := l.checkUnwritten(r, offset+1); err != nil {
				return err
			}
			start, err := r.bytesAt(offset, 8)
			l.torn = start != nil && le.Uint64(start) == r.seg.salt
			return err
		}
		if err := l.index(&f, extent{r.seg, offset, size}); err != nil {
			return damaged(r.seg.path, "at byte %d, %v", offset, err)
		}
		if offset += size; f.flags&flagSeal != 0 {
			return nil
		}
	}
}

// checkUnwritten tells a torn end from damage. A frame is begun only once the
// one before it is synced, so any later frame shows that the end was once intact.
func (l *Log) checkUnwritten(r *frameReader, offset int64) error {
	begun, err := r.frameBegun(offset)
	if begun {
		return damaged(l.active.path, "the frame at byte %d is unreadable, before the end of the log", l.end)
	}
	return err
}

// checkExtent makes sure that the snapshot and the entries leave no hole.
func (l *Log) checkExtent() error {
	snapshot := l.state.Snapshot
	if len(l.marks) == 0 {
		if l.segments[0].number != 1 {
			return damaged(l.dir, "its first segments are missing")
		}
		return nil
	}
	first := l.marks[0].first
	if first > snapshot.Index+1 || l.last < snapshot.Index || l.state.Commit > l.last || l.state.Commit < snapshot.Index {
		return damaged(l.dir, "it has entries %d to %d, but the snapshot ends at %d and %d are committed", first, l.last, snapshot.Index, l.state.Commit)
	}
	if l.compacted = snapshot; first <= snapshot.Index {
		l.compacted = Position{first, l.terms[0].Term}
	}
	return nil
}

// rewriteLastFrame writes the frame again instead of only syncing it. If its
// sync failed, Linux keeps the bytes readable but no longer counts them as dirty.
func (l *Log) rewriteLastFrame() error {
	at := l.lastFrame
	if at.seg == nil {
		return nil
	}
	if _, err := io.Copy(io.NewOffsetWriter(at.seg.file, at.offset), io.NewSectionReader(at.seg.file, at.offset, at.size)); err != nil {
		return err
	}
	return at.seg.file.Sync()
}
