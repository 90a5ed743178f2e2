package wal

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"time"
)

const (
	snapshotMagic  = "roostsnp"
	snapshotSuffix = ".snap"

	chunkHeaderBytes = 8 // length, checksum of all contents so far
	maxChunkBytes    = 256 << 10
)

// EncodeSnapshot writes to w the snapshot at a position, whose contents fill
// provides. It returns the size of the contents.
func EncodeSnapshot(w io.Writer, at Position, fill func(io.Writer) error) (int64, error) {
	return EncodeAs(snapshotMagic, w, at, fill)
}

// EncodeAs is EncodeSnapshot for another kind of file, which starts with magic
// and gives the two numbers in its header a meaning of its own.
func EncodeAs(magic string, w io.Writer, at Position, fill func(io.Writer) error) (int64, error) {
	if _, err := w.Write(encodeHeader(magic, at.Index, at.Term)); err != nil {
		return 0, err
	}
	chunks := &chunkWriter{w: w, chunk: make([]byte, chunkHeaderBytes, 4096)}
	err := fill(chunks)
	if err == nil && len(chunks.chunk) > chunkHeaderBytes {
		err = chunks.flush()
	}
	if err == nil {
		err = chunks.flush() // an empty chunk marks the end
	}
	return chunks.size, err
}

type chunkWriter struct {
	w     io.Writer
	chunk []byte
	sum   uint32
	size  int64
	err   error
}

func (c *chunkWriter) Write(p []byte) (int, error) {
	const full = chunkHeaderBytes + maxChunkBytes
	written := 0
	for written < len(p) && c.err == nil {
		n := min(len(p)-written, full-len(c.chunk))
		c.chunk = append(c.chunk, p[written:written+n]...)
		if written += n; len(c.chunk) == full {
			c.err = c.flush()
		}
	}
	return written, c.err
}

func (c *chunkWriter) flush() error {
	if c.err != nil {
		return c.err
	}
	data := c.chunk[chunkHeaderBytes:]
	c.sum, c.size = crc32.Update(c.sum, castagnoli, data), c.size+int64(len(data))
	le.PutUint32(c.chunk, uint32(len(data)))
	le.PutUint32(c.chunk[4:], seal(c.sum, len(data)))
	_, err := c.w.Write(c.chunk)
	c.chunk = c.chunk[:chunkHeaderBytes]
	return err
}

// seal inverts the final checksum, so that a run of zeros cannot pass for the end.
func seal(sum uint32, chunkBytes int) uint32 {
	if chunkBytes == 0 {
		return ^sum
	}
	return sum
}

// SnapshotReader yields a snapshot's contents. It hands out only bytes that
// have passed their checksum, and io.EOF only at the true end.
type SnapshotReader struct {
	Position
	name  string
	r     io.Reader
	file  File
	chunk []byte
	rest  []byte
	sum   uint32
	size  int64
	err   error
}

// DecodeSnapshot reads what EncodeSnapshot wrote, and nothing beyond it. Errors call the source name.
func DecodeSnapshot(r io.Reader, name string) (*SnapshotReader, error) {
	return DecodeAs(snapshotMagic, r, name)
}

// DecodeAs is DecodeSnapshot for what EncodeAs wrote.
func DecodeAs(magic string, r io.Reader, name string) (*SnapshotReader, error) {
	s := &SnapshotReader{name: name, r: r}
	if err := decodeHeader(r, name, magic, &s.Index, &s.Term); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *SnapshotReader) Read(p []byte) (int, error) {
	if len(s.rest) == 0 && s.err == nil {
		s.err = s.nextChunk()
	}
	if s.err != nil {
		return 0, s.err
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *SnapshotReader) nextChunk() error {
	var header [chunkHeaderBytes]byte
	if err := s.fill(header[:]); err != nil {
		return err
	}
	length := le.Uint32(header[:])
	if length > maxChunkBytes {
		return damaged(s.name, "the chunk after %d bytes of contents is too long", s.size)
	}
	s.chunk = slices.Grow(s.chunk[:0], int(length))[:length]
	if err := s.fill(s.chunk); err != nil {
		return err
	}
	if s.sum = crc32.Update(s.sum, castagnoli, s.chunk); seal(s.sum, len(s.chunk)) != le.Uint32(header[4:]) {
		return damaged(s.name, "the chunk after %d bytes of contents fails its checksum", s.size)
	}
	if length == 0 {
		return io.EOF
	}
	s.rest, s.size = s.chunk, s.size+int64(length)
	return nil
}

func (s *SnapshotReader) fill(p []byte) error {
	_, err := io.ReadFull(s.r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return damaged(s.name, "it is cut short after %d bytes of contents", s.size)
	}
	return err
}

// Size returns how many bytes of contents have been checked so far.
func (s *SnapshotReader) Size() int64 { return s.size }

// Close closes the file, if the reader came from OpenSnapshot.
func (s *SnapshotReader) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

func (s *Store) snapshotPath(index uint64) string {
	return filepath.Join(s.snapDir, numberedName(index, snapshotSuffix))
}

// SaveSnapshot durably writes a snapshot file and returns the size of its
// contents. The file counts only once an Update names it.
func (s *Store) SaveSnapshot(at Position, fill func(io.Writer) error) (size int64, err error) {
	temp := filepath.Join(s.snapDir, numberedName(s.temps.Add(1), tempSuffix))
	err = publish(s.disk, s.disk.Create, temp, s.snapshotPath(at.Index), func(w io.Writer) (err error) {
		size, err = EncodeSnapshot(w, at, func(w io.Writer) error {
			return fill(&politeWriter{w: w, log: s.Log, logged: s.appended.Load(), woke: time.Now()})
		})
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("cannot write a snapshot: %w", err)
	}
	return size, nil
}

// politeWriter rests between writes while the log is growing. A snapshot would
// otherwise take a whole core, and much of the disk, from clients that are waiting.
// It does not rest while the log has grown by more than it has written itself,
// since none of the log can be removed until it is done.
type politeWriter struct {
	w      io.Writer
	log    *Log
	logged int64 // the log's appended bytes at the previous write
	lead   int64 // bytes written, less those logged meanwhile
	woke   time.Time
}

func (p *politeWriter) Write(b []byte) (int, error) {
	n, err := p.w.Write(b)
	time.Sleep(p.rest(n, time.Since(p.woke)))
	p.woke = time.Now()
	return n, err
}

func (p *politeWriter) rest(written int, worked time.Duration) time.Duration {
	const restPerWork, longestRest = 7, 5 * time.Millisecond
	growth := p.log.appended.Load() - p.logged
	p.logged, p.lead = p.logged+growth, p.lead+int64(written)-growth
	if growth == 0 || p.lead < 0 {
		return 0
	}
	return min(restPerWork*worked, longestRest)
}

// OpenSnapshot opens the snapshot at a position.
func (s *Store) OpenSnapshot(at Position) (*SnapshotReader, error) {
	path := s.snapshotPath(at.Index)
	f, err := s.disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(s.dir, "%s is missing", path)
	} else if err != nil {
		return nil, err
	}
	r, err := DecodeSnapshot(bufio.NewReader(io.NewSectionReader(f, 0, math.MaxInt64)), path)
	if err == nil && r.Position != at {
		err = damaged(path, "it is of entry %d in term %d, where the log expects term %d", r.Index, r.Term, at.Term)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	r.file = f
	return r, nil
}

// removeSnapshotsBefore leaves what it cannot remove for the next time:
// Windows refuses while the file is being sent to another member.
func (s *Store) removeSnapshotsBefore(index uint64) {
	indexes, _ := s.numbered(s.snapDir, snapshotSuffix)
	for _, i := range indexes {
		if i < index {
			_ = s.disk.Remove(s.snapshotPath(i))
		}
	}
}
