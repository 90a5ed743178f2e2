package zkimport

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"hash/adler32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// This file writes ZooKeeper's formats. The module interop reads the real thing.

func header(magic string) []byte { return wire.AppendLong(wire.AppendInt([]byte(magic), 2), int64(-1)) }

func sealed(b []byte) []byte {
	return wire.AppendString(wire.AppendLong(b, int64(adler32.Checksum(b))), "/")
}

// beginSnapshot numbers the access lists from 1.
func beginSnapshot(sessions []int64, acls ...[]znode.ACL) []byte {
	b := wire.AppendInt(header(snapshotMagic), len(sessions))
	for _, id := range sessions {
		b = wire.AppendInt(wire.AppendLong(b, id), 4000)
	}
	b = wire.AppendInt(b, len(acls))
	for i, acl := range acls {
		b = wire.AppendACL(wire.AppendLong(b, int64(i+1)), acl)
	}
	return b
}

func ownerField(life znode.Lifetime) int64 {
	switch life.Kind {
	case znode.WithChildren:
		return math.MinInt64
	case znode.WhileModified:
		return -1<<56 | life.Value
	}
	return life.Value
}

func appendNode(b []byte, path string, acl int64, r znode.Record) []byte {
	b = wire.AppendBytes(wire.AppendString(b, strings.TrimSuffix(path, "/")), r.Data)
	for _, v := range []int64{acl, r.Created.Zxid, r.Modified.Zxid, r.Created.Time, r.Modified.Time} {
		b = wire.AppendLong(b, v)
	}
	b = wire.AppendInt(wire.AppendInt(wire.AppendInt(b, r.Version), r.Creates), r.Aversion)
	return wire.AppendLong(wire.AppendLong(b, ownerField(r.Lifetime)), r.Pzxid)
}

func endSnapshot(b []byte) []byte { return sealed(wire.AppendString(b, "/")) }

func withDigest(b []byte, zxid int64) []byte {
	return sealed(wire.AppendLong(wire.AppendInt(wire.AppendLong(b, zxid), 2), int64(0x1234567890)))
}

func withLastZxid(b []byte, zxid int64) []byte { return sealed(wire.AppendLong(b, zxid)) }

// snapshotOf has a root, and open nodes at the paths.
func snapshotOf(paths ...string) []byte {
	b := beginSnapshot(nil)
	for _, path := range append([]string{"/"}, paths...) {
		b = appendNode(b, path, openACLID, znode.Record{})
	}
	return endSnapshot(b)
}

func gzipped(b []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(b) // A buffer cannot fail.
	w.Close()
	return packed.Bytes()
}

func snapped(b []byte) []byte {
	packed := wire.AppendInt(wire.AppendInt([]byte(snappyMagic), 1), 1)
	for block := range slices.Chunk(b, 100) {
		packed = wire.AppendBytes(packed, snappy.Encode(nil, block))
	}
	return packed
}

func (c change) body() (b []byte) {
	if c.op != opCreateSession && c.op != wire.OpCloseSession && c.op != wire.OpError {
		b = wire.AppendString(b, c.path)
	}
	switch c.op {
	case wire.OpCreate, wire.OpCreate2:
		return wire.AppendInt(wire.AppendBool(wire.AppendACL(wire.AppendBytes(b, c.data), c.acl), c.life.Kind == znode.WithSession), c.version)
	case wire.OpCreateContainer:
		return wire.AppendInt(wire.AppendACL(wire.AppendBytes(b, c.data), c.acl), c.version)
	case wire.OpCreateTTL:
		return wire.AppendLong(wire.AppendInt(wire.AppendACL(wire.AppendBytes(b, c.data), c.acl), c.version), c.life.Value)
	case wire.OpSetData, wire.OpReconfig:
		return wire.AppendInt(wire.AppendBytes(b, c.data), c.version)
	case wire.OpSetACL:
		return wire.AppendInt(wire.AppendACL(b, c.acl), c.version)
	case wire.OpCheck, wire.OpError, opCreateSession:
		return wire.AppendInt(b, c.timeout)
	case wire.OpCloseSession:
		if c.paths != nil {
			return wire.AppendStrings(b, c.paths)
		}
	}
	return b
}

// encodeTxn makes a multi of several changes. The time is the zxid too.
func encodeTxn(zxid, session int64, changes ...change) []byte {
	b := wire.AppendLong(wire.AppendLong(wire.AppendInt(wire.AppendLong(nil, session), 0), zxid), zxid)
	if len(changes) == 1 {
		return append(wire.AppendInt(b, changes[0].op), changes[0].body()...)
	}
	b = wire.AppendInt(wire.AppendInt(b, wire.OpMulti), len(changes))
	for _, c := range changes {
		b = wire.AppendBytes(wire.AppendInt(b, c.op), c.body())
	}
	return b
}

func logOf(txns ...[]byte) []byte {
	b := header(logMagic)
	for _, t := range txns {
		b = append(wire.AppendBytes(wire.AppendLong(b, int64(adler32.Checksum(t))), t), recordEnd)
	}
	return b
}

// creates is a log that makes a node at each zxid, named for it.
func creates(zxids ...int64) []byte {
	var txns [][]byte
	for _, zxid := range zxids {
		txns = append(txns, encodeTxn(zxid, 1, change{op: wire.OpCreate, path: fmt.Sprintf("/%x", zxid), data: []byte("ABC"), version: unknownCreates}))
	}
	return logOf(txns...)
}

func padded(b []byte) []byte { return append(slices.Clone(b), make([]byte, 300)...) }

// files is a version-2 folder.
type files map[string][]byte

func (f files) write(t testing.TB) string {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, Folder), 0o700))
	for name, data := range f {
		require.NoError(t, os.WriteFile(filepath.Join(dir, Folder, name), data, 0o400))
	}
	return dir
}

func (f files) read(t *testing.T) (*Result, error) {
	return Read(t.Context(), Source{DataDir: f.write(t)})
}

func (f files) mustRead(t *testing.T) *Result {
	t.Helper()
	r, err := f.read(t)
	require.NoError(t, err)
	return r
}

// names lists the root's children, but for the built-in one.
func (r *Result) names() (names []string) {
	for ref := range r.State.Tree().Children(znode.Root) {
		if name := r.State.Tree().Name(ref); name != "zookeeper" {
			names = append(names, name)
		}
	}
	return names
}
