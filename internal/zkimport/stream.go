package zkimport

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"

	"github.com/roost/roost/internal/wire"
)

const (
	// maxFieldBytes bounds a path, a node's data or an access list. ZooKeeper's own
	// limit is 1 MiB unless it is raised.
	maxFieldBytes = 64 << 20
	// maxTxnBytes is higher, since the end of a session lists all its ephemerals.
	maxTxnBytes = 256 << 20

	readAheadBytes = 256 << 10
	formatVersion  = 2
	headerBytes    = 16 // magic, int version, long database id
)

// stream reads the fields of a file that may be larger than memory. After a
// failure every field reads as zero, so check err once for each item.
type stream struct {
	path   string
	r      *bufio.Reader
	offset int64
	sum    hash.Hash32 // of all bytes taken, unless nil
	large  bytes.Buffer
	err    error
}

func newStream(r io.Reader, path string) *stream {
	return &stream{path: path, r: bufio.NewReaderSize(r, readAheadBytes)}
}

func (s *stream) damaged(offset int64, format string, args ...any) error {
	if s.err == nil {
		s.err = &Damage{Path: s.path, Offset: offset, Cause: fmt.Sprintf(format, args...)}
	}
	return s.err
}

// some returns the next n bytes, or fewer at the end. They last until the next call.
func (s *stream) some(n int) (b []byte) {
	var err error
	switch {
	case s.err != nil:
		return nil
	case n <= readAheadBytes:
		b, err = s.r.Peek(n)
		_, _ = s.r.Discard(len(b)) // They are in the buffer.
	default: // Memory grows with what is there, not with what a length claims.
		s.large.Reset()
		_, err = io.CopyN(&s.large, s.r, int64(n))
		b = s.large.Bytes()
	}
	if s.offset += int64(len(b)); s.sum != nil {
		s.sum.Write(b)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.failed(err)
	}
	return b
}

// failed tells the disk's faults from those that a decompressor finds.
func (s *stream) failed(err error) {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		s.err = err
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		s.cutShort()
	} else {
		_ = s.damaged(s.offset, "it cannot be decompressed any further (%v)", err)
	}
}

func (s *stream) cutShort() {
	if s.err == nil {
		s.err = &Damage{Path: s.path, Offset: s.offset, Cause: "it is cut short", cutShort: true}
	}
}

// take is some for bytes that must be there. It returns nil if they are not.
func (s *stream) take(n int) []byte {
	if b := s.some(n); len(b) == n {
		return b
	}
	s.cutShort()
	return nil
}

func (s *stream) fields(n int) wire.Decoder { return wire.NewDecoder(s.take(n)) }

func (s *stream) int() int32 {
	d := s.fields(4)
	return d.Int()
}

func (s *stream) long() int64 {
	d := s.fields(8)
	return d.Long()
}

// buffer lasts until the next call. Null is nil.
func (s *stream) buffer() []byte {
	switch n := s.int(); {
	case n == -1:
	case n < 0 || n > maxFieldBytes:
		_ = s.damaged(s.offset-4, "a field claims %d bytes, and the limit is %d", n, maxFieldBytes)
	default:
		return s.take(int(n))
	}
	return nil
}

func (s *stream) checkHeader(header []byte, magic string) {
	if !bytes.HasPrefix(header, []byte(magic)) {
		_ = s.damaged(0, "it does not start with %s", magic)
	} else if version := binary.BigEndian.Uint32(header[len(magic):]); version != formatVersion {
		_ = s.damaged(int64(len(magic)), "it is in format %d, and only %d is known", version, formatVersion)
	}
}

// onlyZerosRemain reads to the end.
func (s *stream) onlyZerosRemain() bool {
	for {
		if b := s.some(readAheadBytes); len(b) == 0 || !isZero(b) {
			return len(b) == 0
		}
	}
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }
