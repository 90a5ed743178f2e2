package zkimport

import (
	"bytes"
	"context"
	"encoding/hex"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

func TestSnapshotsOfEveryReleaseAndCompressionAreRead(t *testing.T) {
	bare := slices.Clip(snapshotOf("/a"))
	for _, snapshot := range [][]byte{bare, withDigest(bare, 9), withLastZxid(bare, 9), withLastZxid(withDigest(bare, 9), 9)} {
		for name, data := range (files{"snapshot.9": snapshot, "snapshot.9.gz": gzipped(snapshot), "snapshot.9.snappy": snapped(snapshot)}) {
			r := files{name: data, "log.9": creates(9, 10), "snapshot.9.bak": nil}.mustRead(t)
			require.Equal(t, []string{"a"}, r.names(), "zxid 10 makes /a again")
			require.Empty(t, r.Notes)
			var got, want znode.Stat
			r.State.Tree().Stat(r.State.Tree().Find(state.ConfigPath), &got)
			fresh := state.New().Tree()
			fresh.Stat(fresh.Find(state.ConfigPath), &want)
			require.Equal(t, want, got)
		}
	}
}

func TestFilesAreOrderedByNumberAndOldOnesAreNotRead(t *testing.T) {
	r := files{
		"snapshot.f": []byte("junk"), "log.1": []byte("junk, and more of it"), "snapshot.10": snapshotOf("/old"),
		"log.f": padded(creates(0xf, 0x10, 0x11)), "log.12": creates(0x12), "log.13": nil, "log.14": padded(nil), "log.300000001": creates(0x300000001),
	}.mustRead(t)
	require.Equal(t, []string{"old", "11", "12", "300000001"}, r.names())
}

func TestTheZxidMovesPastEveryEpochOnDisk(t *testing.T) {
	source := files{"snapshot.200000000": snapshotOf(), "log.200000001": creates(0x200000001)}
	require.Equal(t, int64(3)<<32, source.mustRead(t).State.Zxid())

	source["currentEpoch"], source["acceptedEpoch"] = []byte("4"), []byte("11\r\n")
	r := source.mustRead(t)
	require.Equal(t, []int64{12 << 32, 4, 0x200000001}, []int64{r.State.Zxid(), r.Epoch, r.LastZxid})

	r, err := Read(t.Context(), Source{DataDir: filepath.Join(source.write(t), Folder), Zxid: 0x200000002})
	require.NoError(t, err)
	require.Equal(t, int64(0x200000002), r.State.Zxid())
	_, err = Read(t.Context(), Source{DataDir: source.write(t), Zxid: 0x200000001})
	require.ErrorContains(t, err, "must be above")

	source["acceptedEpoch"] = []byte("x")
	_, err = source.read(t)
	require.ErrorContains(t, err, "acceptedEpoch is damaged")
}

func TestWhatIsNotWholeIsRefused(t *testing.T) {
	ahead := endSnapshot(appendNode(beginSnapshot(nil), "/", openACLID, znode.Record{Pzxid: 4}))
	for name, source := range map[string]files{
		"the first log":                     {"snapshot.2": snapshotOf(), "log.4": creates(4)},
		"a log between two":                 {"snapshot.2": snapshotOf(), "log.3": creates(3), "log.5": creates(5)},
		"the middle of a log":               {"snapshot.2": snapshotOf(), "log.3": creates(3, 5)},
		"the start of an epoch":             {"snapshot.2": snapshotOf(), "log.100000002": creates(0x100000002)},
		"what a node has seen":              {"snapshot.2": ahead, "log.3": creates(3)},
		"what the digest has seen":          {"snapshot.2": withDigest(snapshotOf(), 4), "log.3": creates(3)},
		"what an unfinished snapshot holds": {"snapshot.2": snapshotOf(), "snapshot.4": snapshotOf()[:20], "log.3": creates(3)},
		"the end of an epoch":               {"snapshot.2": snapshotOf(), "snapshot.9": snapshotOf()[:20], "log.3": creates(3, 0x100000001)},
		"what a new leader sent":            {"snapshot.2": snapshotOf(), "snapshot.100000000": snapshotOf()[:20], "log.3": creates(3, 0x100000001)},
		"the snapshot":                      {"log.2": creates(2)},
	} {
		_, err := source.read(t)
		require.ErrorIs(t, err, ErrIncomplete, name)
	}
	require.Equal(t, []string{"1"}, files{"log.1": creates(1)}.mustRead(t).names(), "3.4 needs no snapshot")

	_, err := files{}.read(t)
	require.ErrorContains(t, err, "none of ZooKeeper's files")
	dataDir := files{"snapshot.2": snapshotOf("/a")}.write(t)
	_, err = Read(t.Context(), Source{DataDir: dataDir})
	require.ErrorIs(t, err, ErrNoLogs)
	r, err := Read(t.Context(), Source{DataDir: dataDir, SnapshotOnly: true})
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, r.names())
}

func TestAnUnfinishedSnapshotGivesWayToAnOlderOne(t *testing.T) {
	whole := withDigest(snapshotOf("/1"), 1)
	for name, data := range (files{"snapshot.1": whole, "snapshot.1.gz": gzipped(whole), "snapshot.1.snappy": snapped(whole)}) {
		for size := range data {
			im := &importer{ctx: t.Context()}
			err := im.loadSnapshot(bytes.NewReader(data[:size]), file{path: name})
			if name != "snapshot.1" || size != len(whole)-digestTailBytes { // which is a whole snapshot of 3.5
				require.ErrorContains(t, err, "it is cut short", "%d bytes of %s", size, name)
			}
		}
		r := files{"snapshot.0": snapshotOf(), name: data[:len(data)/2], "log.1": creates(1, 2, 0x100000001)}.mustRead(t)
		require.Equal(t, []string{"1", "2", "100000001"}, r.names())
		require.Contains(t, r.Notes[0], name+" was never finished")
	}
}

func TestEveryFlippedBitOfASnapshotIsNoticed(t *testing.T) {
	whole := withLastZxid(withDigest(snapshotOf("/a", "/a/b"), 0), 0)
	for bit := range 8 * len(whole) {
		data := slices.Clone(whole)
		data[bit/8] ^= 1 << (bit % 8)
		err := (&importer{ctx: t.Context()}).loadSnapshot(bytes.NewReader(data), file{path: "f"})
		require.ErrorContains(t, err, "f is damaged at byte ", "bit %d", bit)
	}
	whole[60] ^= 1
	_, err := files{"snapshot.0": snapshotOf(), "snapshot.1": whole, "log.1": creates(1)}.read(t)
	require.ErrorContains(t, err, "snapshot.1 is damaged")
}

func replayed(t *testing.T, log []byte) (*importer, error) {
	im := &importer{ctx: t.Context(), database: newDatabase()}
	im.addBuiltIns()
	return im, im.replayLog(bytes.NewReader(log), "f")
}

func TestEveryFlippedBitOfALogNamesItsRecord(t *testing.T) {
	whole, recordBytes := creates(1, 2, 3), len(creates(1))-headerBytes
	for _, log := range [][]byte{whole, padded(whole)} {
		for bit := 8 * headerBytes; bit < 8*len(whole); bit++ {
			data := slices.Clone(log)
			data[bit/8] ^= 1 << (bit % 8)
			_, err := replayed(t, data)
			var damage *Damage
			require.ErrorAs(t, err, &damage, "bit %d", bit)
			require.Equal(t, bit/8-(bit/8-headerBytes)%recordBytes, int(damage.Offset), "bit %d", bit)
		}
	}
	hole := slices.Clone(whole)
	clear(hole[headerBytes+recordBytes:][:recordBytes])
	_, err := replayed(t, hole)
	require.ErrorContains(t, err, "more follows")
	_, err = replayed(t, logOf(encodeTxn(1, 1, change{op: 99})))
	require.ErrorContains(t, err, "at byte 16: the transaction there is malformed, or of an unknown type")
}

func TestATornLastRecordIsLeftOut(t *testing.T) {
	whole := creates(1, 2)
	for size := len(creates(1)); size < len(whole); size++ {
		for _, log := range [][]byte{whole[:size], padded(whole[:size])} {
			im, err := replayed(t, log)
			require.NoError(t, err, "%d bytes", size)
			require.Equal(t, int64(1), im.last)
		}
	}
}

func TestSessionsKeepTheirPasswordsAndEphemerals(t *testing.T) {
	const live, closed, closedWithDigest, gone = 0x100003a2b5c0001, 2, 3, 4
	owned := func(b []byte, path string, owner int64) []byte {
		return appendNode(b, path, openACLID, znode.Record{Lifetime: znode.Lifetime{Kind: znode.WithSession, Value: owner}})
	}
	b := appendNode(beginSnapshot([]int64{live, closed, closedWithDigest}), "/", openACLID, znode.Record{})
	b = owned(owned(owned(owned(b, "/live", live), "/closed", closed), "/digest", closedWithDigest), "/orphan", gone)
	r := files{"snapshot.0": endSnapshot(b), "log.1": logOf(
		encodeTxn(1, closed, change{op: wire.OpCloseSession}),
		wire.AppendLong(wire.AppendInt(encodeTxn(2, closedWithDigest, change{op: wire.OpCloseSession}), 2), int64(0x7234567890)),
	)}.mustRead(t)

	require.Equal(t, []string{"live"}, r.names())
	require.Len(t, r.Notes, 1)
	require.Contains(t, r.Notes[0], "session 0x4")
	sessions := r.State.Sessions().All()
	require.Len(t, sessions, 1)
	require.Equal(t, 4*time.Second, sessions[0].Timeout)
	require.Equal(t, "f9e54b9f1bf733562994e905901c1875", hex.EncodeToString(sessions[0].Password[:]), "as java.util.Random gives it")
}

func TestOdditiesAreKeptOrReported(t *testing.T) {
	plugin := []znode.ACL{{Perms: znode.PermAll, Scheme: "plugin", ID: "x"}}
	b := appendNode(beginSnapshot(nil, plugin), "/", openACLID, znode.Record{Creates: math.MinInt32})
	b = appendNode(b, "/guarded", 1, znode.Record{})
	b = appendNode(b, "/ttl353", openACLID, znode.Record{Lifetime: znode.Lifetime{Value: math.MinInt64 | 5000}})
	r := files{"snapshot.0": endSnapshot(slices.Clone(b)), "log.1": logOf(
		encodeTxn(1, 1, change{op: wire.OpCreateTTL, path: "/fatal", life: znode.Lifetime{Value: -1}}),
		encodeTxn(2, 1, change{op: wire.OpReconfig, path: state.ConfigPath, data: []byte("server.1=old:2888:3888"), version: -1}),
	)}.mustRead(t)

	tree := r.State.Tree()
	require.Equal(t, []string{"guarded", "ttl353"}, r.names())
	require.Equal(t, plugin, tree.ACL(tree.Find("/guarded")))
	require.Equal(t, znode.Lifetime{Kind: znode.WhileModified, Value: 5000}, tree.Lifetime(tree.Find("/ttl353")))
	require.Equal(t, int32(math.MaxInt32), tree.Creates(znode.Root))
	require.Empty(t, tree.Data(tree.Find(state.ConfigPath)))
	require.Len(t, r.Notes, 2)
	require.Contains(t, r.Notes[0], "TTL is impossible")
	require.Contains(t, r.Notes[1], `"plugin"`)

	_, err := files{"snapshot.0": endSnapshot(appendNode(b, "/lost", 7, znode.Record{})), "log.1": creates(1)}.read(t)
	require.ErrorContains(t, err, `the access list of "/lost"`)
}

func TestALongReadNoticesARunningServerAndACancelledContext(t *testing.T) {
	var zxids []int64
	for zxid := range int64(2000) {
		zxids = append(zxids, zxid+1)
	}
	dir := files{"log.1": creates(zxids...)}.write(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Read(ctx, Source{DataDir: dir, Progress: func(int) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)

	_, err = Read(t.Context(), Source{DataDir: dir, Progress: func(int) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, Folder, "log.7d1"), creates(2001), 0o600))
	}})
	require.ErrorContains(t, err, "stop ZooKeeper first")
}
