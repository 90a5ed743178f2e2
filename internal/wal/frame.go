package wal

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"

	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	frameHeaderBytes = 16      // salt, length of the body, checksum
	frameFixedBytes  = 1 + 8*8 // flags, State, index of the first entry
	entryHeaderBytes = 13      // term, type, length

	// maxFrameBytes is far above what flow control lets gather between two syncs.
	maxFrameBytes = 1 << 30

	flagSeal  = 1 << 0 // the log continues in the next segment
	flagReset = 1 << 1 // the snapshot replaces all earlier entries

	readAheadBytes = 128 << 10
)

// Position names an entry of the log.
type Position struct{ Index, Term uint64 }

// State is what a member must remember besides its entries.
type State struct {
	Term, Vote, Commit uint64
	Boot               uint64
	Cluster            uint64
	Snapshot           Position // zero if the log starts at index 1
}

// Entry is an entry as Scan finds it. Data is valid only during the callback.
type Entry struct {
	Position
	Type pb.EntryType
	Data []byte
}

// frame is one write to the log. It supersedes all entries from first on.
type frame struct {
	flags   byte
	state   State
	first   uint64
	entries []byte
}

func (f *frame) fields() [8]*uint64 {
	s := &f.state
	return [...]*uint64{&s.Term, &s.Vote, &s.Commit, &s.Boot, &s.Cluster, &s.Snapshot.Index, &s.Snapshot.Term, &f.first}
}

// encode overwrites buf with the frame as it stands at offset in a segment.
func (f *frame) encode(buf []byte, entries []*pb.Entry, salt uint64, offset int64) []byte {
	buf = le.AppendUint64(le.AppendUint64(buf[:0], salt), 0)
	buf = append(buf, f.flags)
	for _, field := range f.fields() {
		buf = le.AppendUint64(buf, *field)
	}
	for _, e := range entries {
		buf = append(le.AppendUint64(buf, e.GetTerm()), byte(e.GetType()))
		buf = append(le.AppendUint32(buf, uint32(len(e.Data))), e.Data...)
	}
	body := buf[frameHeaderBytes:]
	le.PutUint32(buf[8:], uint32(len(body)))
	le.PutUint32(buf[12:], frameSum(salt, offset, body))
	f.entries = body[frameFixedBytes:]
	return buf
}

// frameSum depends on the salt, or a write torn just after the salt would bring
// a recycled file's old frame back to life.
func frameSum(salt uint64, offset int64, body []byte) uint32 {
	return crc32.Update(uint32(salt>>32)^uint32(offset), castagnoli, body)
}

var errMalformed = errors.New("an entry overruns its frame")

// each visits the frame's entries until visit returns false.
func (f *frame) each(visit func(Entry) bool) error {
	for rest, index := f.entries, f.first; len(rest) > 0; index++ {
		if len(rest) < entryHeaderBytes || int64(le.Uint32(rest[9:])) > int64(len(rest)-entryHeaderBytes) {
			return errMalformed
		}
		end := entryHeaderBytes + int(le.Uint32(rest[9:]))
		if !visit(Entry{Position{index, le.Uint64(rest)}, pb.EntryType(rest[8]), rest[entryHeaderBytes:end]}) {
			break
		}
		rest = rest[end:]
	}
	return nil
}

// frameReader reads one segment at a time through a buffer that it reuses.
type frameReader struct {
	seg    *segment
	size   int64
	buf    []byte
	buffed int64 // the offset of buf in the file
}

func (r *frameReader) reset(seg *segment) (err error) {
	r.seg, r.buf = seg, r.buf[:0]
	r.size, err = seg.file.Size()
	return err
}

// bytesAt returns n bytes, valid until the next call, or nil if the file ends first.
func (r *frameReader) bytesAt(offset, n int64) ([]byte, error) {
	if offset+n > r.size {
		return nil, nil
	}
	if offset < r.buffed || offset+n > r.buffed+int64(len(r.buf)) {
		want := min(max(n, readAheadBytes), r.size-offset)
		if int64(cap(r.buf)) < want {
			r.buf = make([]byte, want)
		}
		r.buf, r.buffed = r.buf[:want], offset
		if _, err := io.ReadFull(io.NewSectionReader(r.seg.file, offset, want), r.buf); err != nil {
			r.buf = r.buf[:0]
			return nil, err
		}
	}
	return r.buf[offset-r.buffed:][:n], nil
}

// frameAt returns the frame at offset and its size, or size 0 if there is no intact one.
func (r *frameReader) frameAt(offset int64) (f frame, size int64, err error) {
	header, err := r.bytesAt(offset, frameHeaderBytes)
	if header == nil || le.Uint64(header) != r.seg.salt {
		return f, 0, err
	}
	length, sum := int64(le.Uint32(header[8:])), le.Uint32(header[12:])
	if length < frameFixedBytes || length > maxFrameBytes {
		return f, 0, nil
	}
	body, err := r.bytesAt(offset+frameHeaderBytes, length)
	if body == nil || frameSum(r.seg.salt, offset, body) != sum {
		return f, 0, err
	}
	f.flags, f.entries = body[0], body[frameFixedBytes:]
	for i, field := range f.fields() {
		*field = le.Uint64(body[1+8*i:])
	}
	return f, frameHeaderBytes + length, nil
}

// frameBegun reports whether any frame, intact or not, starts at or after offset.
// Neither clients' data nor a recycled file's old frames contain the salt.
func (r *frameReader) frameBegun(offset int64) (bool, error) {
	salt := le.AppendUint64(nil, r.seg.salt)
	for ; offset+int64(len(salt)) <= r.size; offset += readAheadBytes - int64(len(salt)) {
		chunk, err := r.bytesAt(offset, min(readAheadBytes, r.size-offset))
		if err != nil || bytes.Contains(chunk, salt) {
			return err == nil, err
		}
	}
	return false, nil
}
