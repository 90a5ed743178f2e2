package zkimport

import (
	"bytes"
	"fmt"
	"hash/adler32"
	"io"
	"os"
	"slices"

	"github.com/roost/roost/internal/wire"
)

// A log is "ZKLG", int 2, long database id, then records, then zeros. A record is
// the Adler-32 of its transaction as a long, buf transaction, and recordEnd. The
// file is named for its first zxid.
const (
	logMagic          = "ZKLG"
	recordHeaderBytes = 12
	recordEnd         = 'B'
)

func (im *importer) replayLogs(logs []file) error {
	first := len(logs)
	if i := slices.IndexFunc(logs, func(f file) bool { return f.zxid > im.last+1 }); i >= 0 {
		first = i
	}
	for _, f := range logs[max(first-1, 0):] {
		r, err := os.Open(f.path)
		if err != nil {
			return err
		}
		err = im.replayLog(r, f.path)
		r.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) replayLog(r io.Reader, path string) error {
	s := newStream(r, path)
	header := s.some(headerBytes)
	if len(header) < headerBytes || isZero(header) && s.onlyZerosRemain() {
		return s.err // ZooKeeper was stopped as it began the file.
	}
	s.checkHeader(header, logMagic)
	for {
		start := s.offset
		record := im.readRecord(s)
		if record == nil {
			return s.err
		}
		t, ok := decodeTxn(record)
		switch {
		case !ok:
			return s.damaged(start, "the transaction there is malformed, or of an unknown type")
		case t.Zxid <= im.last:
		case !im.comesNext(t.Zxid):
			return fmt.Errorf("%w: after zxid %#x comes %#x, at byte %d of %s", ErrIncomplete, im.last, t.Zxid, start, path)
		case slices.ContainsFunc(t.changes, hasBadTTL):
			im.note("left out the transaction at byte %d of %s, whose TTL is impossible: it stops ZooKeeper, which never acknowledged it", start, path)
			im.last = t.Zxid
		default:
			im.apply(&t)
			im.last = t.Zxid
		}
		if err := im.count(); err != nil {
			return err
		}
	}
}

// comesNext is asked of every transaction: a follower that is sent a snapshot goes
// on in the same log, which then lacks all that the snapshot brought. Zxids do not
// show where an epoch ended, but the name of an unfinished snapshot may.
func (im *importer) comesNext(zxid int64) bool {
	skipped := func(named int64) bool { return im.last < named && named < zxid }
	return zxid == im.last+1 || epochOf(zxid) > epochOf(im.last) && counterOf(zxid) <= 1 && !slices.ContainsFunc(im.unfinished, skipped)
}

// readRecord returns the next transaction, or nil at the end or after a failure.
// ZooKeeper takes any record without its last byte for the end. Here that holds
// only if nothing follows it, since acknowledged writes would vanish otherwise.
func (im *importer) readRecord(s *stream) []byte {
	start := s.offset
	d := wire.NewDecoder(s.some(recordHeaderBytes))
	sum, size := d.Long(), int(d.Int())
	if size < 0 || size > maxTxnBytes {
		_ = s.damaged(start, "the record there claims %d bytes, and the limit is %d", size, maxTxnBytes)
		return nil
	}
	if size == 0 {
		if !s.onlyZerosRemain() {
			_ = s.damaged(start, "the log seems to end there, but more follows")
		}
		return nil
	}
	record := s.some(size + 1)
	ended := len(record) > size && record[size] == recordEnd
	switch {
	case ended && int64(adler32.Checksum(record[:size])) == sum:
		return record[:size]
	case ended:
		_ = s.damaged(start, "the record there fails its checksum")
	case endsEarly(record, sum):
		_ = s.damaged(start, "the record there has the wrong length")
	case len(record) > size && record[size] != 0 || !s.onlyZerosRemain():
		_ = s.damaged(start, "the record there does not end where it should")
	default:
		im.note("left out the unfinished transaction at byte %d of %s, as ZooKeeper would", start, s.path)
	}
	return nil
}

// endsEarly reports whether b starts with a whole record that has the checksum.
func endsEarly(b []byte, sum int64) bool {
	running := adler32.New()
	for {
		i := bytes.IndexByte(b, recordEnd)
		if i < 0 {
			return false
		}
		if running.Write(b[:i]); int64(running.Sum32()) == sum {
			return true
		}
		running.Write(b[i : i+1])
		b = b[i+1:]
	}
}
