package zkimport

import (
	"bytes"
	"cmp"
	"errors"
	"hash/adler32"
	"io"
	"math"
	"os"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// A snapshot, in the wire encoding:
//
//	header    "ZKSN", int 2, long -1
//	sessions  [long id, int timeout]
//	ACLs      [long id, [ACL]]
//	nodes     str path, buf data, long ACL id, long czxid, mzxid, ctime, mtime,
//	          int version, creates, aversion, long owner, pzxid
//	end       str "/", a seal
//	from 3.6  long zxid, int version, long digest, a seal; optional
//	from 3.9  long zxid, a seal; optional
//
// Parents come first, and the root's path is empty. A seal is the Adler-32 of all
// that precedes it, as a long, then str "/".
const (
	snapshotMagic = "ZKSN"
	openACLID     = -1 // is not in the table

	nodeFixedBytes  = 68
	sealBytes       = 13
	digestTailBytes = 20 + sealBytes
	zxidTailBytes   = 8 + sealBytes
)

func (im *importer) loadSnapshotFile(f file) error {
	r, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer r.Close()
	return im.loadSnapshot(r, f)
}

// loadSnapshot sets the database, if it succeeds.
func (im *importer) loadSnapshot(r io.Reader, f file) error {
	r, err := decompress(r, f.path)
	s := newStream(r, f.path)
	if errors.Is(err, io.EOF) {
		s.cutShort()
	} else if err != nil {
		s.failed(err)
	}
	s.sum = adler32.New()
	if header := s.take(headerBytes); header != nil {
		s.checkHeader(header, snapshotMagic)
	}
	db := newDatabase()
	for n := s.int(); n > 0 && s.err == nil; n-- {
		id, timeout := s.long(), s.int()
		db.sessions[id] = timeout
	}
	acls := map[int64][]znode.ACL{openACLID: znode.OpenACL()}
	for n := s.int(); n > 0 && s.err == nil; n-- {
		id := s.long()
		acls[id] = readACL(s)
	}
	for s.err == nil && db.readNode(s, acls) {
		if err := im.count(); err != nil {
			return err
		}
	}
	if db.root == nil {
		_ = s.damaged(s.offset, "it has no root")
	}
	readSeal(s)
	db.seen = max(db.seen, readTails(s))
	if s.err == nil {
		im.database, db.last = db, f.zxid
	}
	return s.err
}

func readACL(s *stream) (acl []znode.ACL) {
	start := s.offset
	for n := s.int(); n > 0 && s.err == nil; n-- {
		entry := znode.ACL{Perms: znode.Perm(s.int())}
		entry.Scheme = string(s.buffer())
		entry.ID = string(s.buffer())
		if acl = append(acl, entry); s.offset-start > maxFieldBytes {
			_ = s.damaged(start, "an access list is over %d bytes long", maxFieldBytes)
		}
	}
	return orOpen(acl)
}

// readNode reports whether there was one.
func (db *database) readNode(s *stream, acls map[int64][]znode.ACL) bool {
	start := s.offset
	path := string(s.buffer())
	if path == "/" {
		return false
	}
	n := &node{path: cmp.Or(path, "/")}
	n.Data = bytes.Clone(s.buffer())
	d := s.fields(nodeFixedBytes)
	if d.Rest() == nil {
		return false
	}
	n.ACL = acls[d.Long()] // If it is newer than the table, a transaction will supply it.
	n.Created.Zxid, n.Modified.Zxid, n.Created.Time, n.Modified.Time = d.Long(), d.Long(), d.Long(), d.Long()
	n.Version, n.Creates, n.Aversion = d.Int(), d.Int(), d.Int()
	n.Lifetime, n.Pzxid = storedLifetime(d.Long()), d.Long()
	if n.Creates < 0 { // It has wrapped. roost then refuses sequential names, which would repeat.
		n.Creates = math.MaxInt32
	}
	if n.path != state.ConfigPath { // whose mzxid is the membership's version
		db.seen = max(db.seen, n.Created.Zxid, n.Modified.Zxid, n.Pzxid)
	}
	switch parent := db.parentOf(n.path); {
	case path == "" && db.root == nil:
		db.attach(nil, n)
	case parent == nil || db.nodes[n.path] != nil:
		_ = s.damaged(start, "the node %.200q comes twice, or before its parent", n.path)
	default:
		db.attach(parent, n)
	}
	return true
}

// storedLifetime reads the field that holds a session's id or, in its top three
// bytes, the mark of a container or a TTL node.
func storedLifetime(owner int64) znode.Lifetime {
	const ttlMark, oldTTLMark = 0xff0000, 0x800000 // The old one is of release 3.5.3.
	switch mark := uint64(owner) >> 40; {
	case owner == 0:
		return znode.Lifetime{}
	case owner == math.MinInt64:
		return znode.Lifetime{Kind: znode.WithChildren}
	case mark == ttlMark, mark == oldTTLMark:
		return znode.Lifetime{Kind: znode.WhileModified, Value: owner & znode.MaxTTL}
	}
	return znode.Lifetime{Kind: znode.WithSession, Value: owner}
}

func readSeal(s *stream) {
	start, want := s.offset, s.sum.Sum32()
	if d := s.fields(sealBytes); d.Long() != int64(want) || d.Text() != "/" {
		_ = s.damaged(start, "the checksum there does not match the bytes before it")
	}
}

// readTails returns the newest zxid that they name. Only their length tells them apart.
func readTails(s *stream) (zxid int64) {
	if s.err != nil {
		return 0
	}
	rest, err := s.r.Peek(digestTailBytes + zxidTailBytes + 1)
	if err == nil {
		_ = s.damaged(s.offset, "more follows its end than any release writes")
	} else if !errors.Is(err, io.EOF) {
		s.failed(err)
	}
	// The first bytes of a digest's tail are no seal, which ends in a slash.
	sizes := []int{digestTailBytes, zxidTailBytes}
	if len(rest) == zxidTailBytes && bytes.HasSuffix(rest, wire.AppendString(nil, "/")) {
		sizes = sizes[1:]
	}
	for left := len(rest); left > 0 && s.err == nil; left, sizes = left-sizes[0], sizes[1:] {
		d := s.fields(sizes[0] - sealBytes)
		zxid = max(zxid, d.Long())
		readSeal(s)
	}
	return zxid
}
