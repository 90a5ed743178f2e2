package zkimport

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// zooKeeper is a live server: a znode.Tree, which shares no code with the
// replay, and the log of what was done to it.
type zooKeeper struct {
	*rand.Rand
	tree     *znode.Tree
	zxid     int64
	sessions []int64
	acls     [][]znode.ACL
	log      [][]byte
}

func (z *zooKeeper) aclID(acl []znode.ACL) int64 {
	i := slices.IndexFunc(z.acls, func(known []znode.ACL) bool { return slices.Equal(known, acl) })
	if i < 0 {
		i, z.acls = len(z.acls), append(z.acls, acl)
	}
	return int64(i + 1)
}

func (z *zooKeeper) step() {
	z.zxid++
	session, changes := z.zxid, []change{{op: opCreateSession, timeout: 4000}}
	if n := z.IntN(20); n == 0 || len(z.sessions) == 0 {
		z.sessions = append(z.sessions, session)
	} else if session = z.sessions[z.IntN(len(z.sessions))]; n == 1 {
		changes[0] = change{op: wire.OpCloseSession, paths: []string{}}
		for _, ref := range z.tree.Ephemerals(session) {
			changes[0].paths = append(changes[0].paths, z.tree.Path(ref))
			z.tree.Remove(ref, z.zxid)
		}
		z.sessions = slices.DeleteFunc(z.sessions, func(id int64) bool { return id == session })
	} else if n < 6 {
		z.tree.Begin()
		changes = []change{z.write(session, 3), z.write(session, 3)}
		if changes[0].op == wire.OpError || changes[1].op == wire.OpError {
			z.tree.Rollback()
		} else {
			z.tree.Commit()
		}
	} else {
		changes[0] = z.write(session, 4)
	}
	z.log = append(z.log, encodeTxn(z.zxid, session, changes...))
}

// write picks among the first so many kinds: create, delete, setData, setACL.
func (z *zooKeeper) write(session int64, kinds int) change {
	c := change{data: [][]byte{nil, {}, fmt.Append(nil, z.zxid)}[z.IntN(3)], acl: []znode.ACL{{Perms: znode.Perm(z.IntN(32)), Scheme: "world", ID: "anyone"}}}
	for range 1 + z.IntN(3) {
		c.path += fmt.Sprint("/", z.IntN(2))
	}
	parentPath, name := znode.Split(c.path)
	parent, ref, at := z.tree.Find(parentPath), z.tree.Find(c.path), znode.Stamp{Zxid: z.zxid, Time: z.zxid}
	switch kind := z.IntN(kinds); {
	case ref == znode.None && parent != znode.None && z.tree.Lifetime(parent).Kind != znode.WithSession:
		c.life.Kind = znode.LifetimeKind(z.IntN(4))
		c.op, c.life.Value = []wire.Op{wire.OpCreate, wire.OpCreate2, wire.OpCreateContainer, wire.OpCreateTTL}[c.life.Kind], []int64{0, session, 0, 5000}[c.life.Kind]
		z.tree.Add(parent, name, c.data, c.acl, c.life, at)
		c.version = z.tree.Creates(parent)
	case ref == znode.None, kind < 2 && z.tree.NumChildren(ref) > 0:
		c.op = wire.OpError
	case kind < 2:
		c.op = wire.OpDelete
		z.tree.Remove(ref, z.zxid)
	case kind == 2:
		c.op, c.version = wire.OpSetData, z.tree.Version(ref)+1
		z.tree.SetData(ref, c.data, c.version, at)
	default:
		c.op, c.version = wire.OpSetACL, int32(z.zxid)
		z.tree.SetACL(ref, c.acl, c.version)
	}
	return c
}

func (z *zooKeeper) run(upTo int) {
	for range z.IntN(upTo) {
		z.step()
	}
}

// snapshot goes on serving between one node and the next, as ZooKeeper does.
func (z *zooKeeper) snapshot() []byte {
	for ref := range z.tree.Subtree(znode.Root) {
		z.aclID(z.tree.ACL(ref))
	}
	b := beginSnapshot(z.sessions, z.acls...)
	var visit func(path string)
	visit = func(path string) {
		z.run(40)
		ref := z.tree.Find(path)
		if ref == znode.None {
			return
		}
		var s znode.Stat
		z.tree.Stat(ref, &s)
		b = appendNode(b, path, z.aclID(z.tree.ACL(ref)), znode.Record{
			Data: z.tree.Data(ref), Lifetime: z.tree.Lifetime(ref), Creates: z.tree.Creates(ref), Version: s.Version, Aversion: s.Aversion,
			Created: znode.Stamp{Zxid: s.Czxid, Time: s.Ctime}, Modified: znode.Stamp{Zxid: s.Mzxid, Time: s.Mtime}, Pzxid: s.Pzxid,
		})
		var children []string
		for child := range z.tree.Children(ref) {
			children = append(children, z.tree.Path(child))
		}
		for _, child := range children {
			visit(child)
		}
	}
	visit("/")
	return withDigest(endSnapshot(b), z.zxid)
}

func TestAnyFuzzySnapshotAndItsLogGiveTheLiveTree(t *testing.T) {
	for seed := range uint64(600) {
		z := &zooKeeper{Rand: rand.New(rand.NewPCG(seed, 0)), tree: state.New().Tree()}
		z.run(100)
		begun := z.zxid
		snapshot := z.snapshot()
		z.run(3)

		im := &importer{ctx: t.Context()}
		require.NoError(t, im.loadSnapshot(bytes.NewReader(snapshot), file{zxid: begun}), "seed %d", seed)
		require.NoError(t, im.replayLog(bytes.NewReader(logOf(z.log...)), "log"), "seed %d", seed)
		got, err := im.convert(1 << 32)
		require.NoError(t, err, "seed %d", seed)
		require.Empty(t, im.notes, "seed %d", seed)
		require.Equal(t, z.tree.Digest(), got.Tree().Digest(), "seed %d", seed)
		require.Equal(t, len(z.sessions), got.Sessions().Len(), "seed %d", seed)
	}
}

// requireServable checks that whatever was accepted can be stored and loaded.
func requireServable(t *testing.T, im *importer) {
	s, err := im.convert(1 << 32)
	if err != nil {
		return
	}
	var stored bytes.Buffer
	_, err = s.Snapshot().WriteTo(&stored)
	require.NoError(t, err)
	_, err = state.Load(&stored)
	require.NoError(t, err)
}

func sampleServer() (z *zooKeeper, snapshot []byte) {
	z = &zooKeeper{Rand: rand.New(rand.NewPCG(1, 0)), tree: state.New().Tree()}
	for range 40 {
		z.step()
	}
	return z, z.snapshot()
}

func FuzzSnapshot(f *testing.F) {
	_, snapshot := sampleServer()
	f.Add(snapshot, uint8(0))
	f.Add(gzipped(snapshot), uint8(1))
	f.Add(snapped(snapshot), uint8(2))
	f.Add(snapshot[:len(snapshot)-digestTailBytes-sealBytes], uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, form uint8) {
		if form %= 4; form == 3 { // so that changes get past the checksum
			data = sealed(slices.Clone(data))
		}
		im := &importer{ctx: t.Context()}
		err := im.loadSnapshot(bytes.NewReader(data), file{path: []string{"", gzipSuffix, snappySuffix, ""}[form]})
		if err != nil {
			require.IsType(t, &Damage{}, err)
			return
		}
		im.addBuiltIns()
		requireServable(t, im)
	})
}

func FuzzLog(f *testing.F) {
	z, _ := sampleServer()
	for _, txn := range z.log[20:40] {
		f.Add(padded(logOf(z.log[:20]...)), txn)
	}
	f.Fuzz(func(t *testing.T, log, txn []byte) {
		im := &importer{ctx: t.Context(), database: newDatabase()}
		im.addBuiltIns()
		if im.replayLog(bytes.NewReader(log), "first") == nil && im.replayLog(bytes.NewReader(logOf(txn)), "second") == nil {
			requireServable(t, im)
		}
	})
}
