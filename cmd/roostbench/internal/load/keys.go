package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"unsafe"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// GetSet reads and writes nodes chosen at random. The given percentage of
// requests are writes.
func GetSet(s Shape, writePercent int) Workload {
	return Workload{s, func(root string, s Shape) job {
		k := &keys{
			Shape: s, writePercent: uint64(writePercent), nodes: make([]keyState, s.Keys),
			pathBuf: []byte(root + "/00000/000"), valueBuf: make([]byte, max(s.Size, labelSize)),
		}
		_, _ = rand.NewChaCha8([32]byte{}).Read(k.valueBuf) // never fails
		k.onGet, k.onSet = k.got, k.wasSet
		return k
	}}
}

const (
	keysPerParent = 1000
	leafSize      = len("/000")
	// A value starts with a label, which is its key and the stamp of the write
	// that set it. The rest is the same random bytes in every value.
	labelSize = 8
)

type keys struct {
	Shape
	writePercent uint64
	nodes        []keyState
	stamp        uint32
	random       rand.PCG
	pathBuf      []byte
	valueBuf     []byte
	onGet, onSet handler // made once: a method value allocates
}

// keyState is what the server has acknowledged about one node.
type keyState struct {
	writes  int32  // how many
	version int32  // the highest that any of them returned
	stamp   uint32 // of the write that returned it
	writer  uint32 // the number of that write's connection
}

// path returns the key's path, which is valid until the next call.
func (k *keys) path(key uint32) string {
	digits := k.pathBuf[len(k.pathBuf)-len("00000/000"):]
	for _, i := range [...]int{8, 7, 6, 4, 3, 2, 1, 0} {
		digits[i] = byte('0' + key%10)
		key /= 10
	}
	return unsafe.String(&k.pathBuf[0], len(k.pathBuf)) //nolint:gosec // A copy would be most of what a request costs us.
}

// value returns what a write stores, which is valid until the next call.
func (k *keys) value(key, stamp uint32) []byte {
	binary.LittleEndian.PutUint64(k.valueBuf, uint64(stamp)<<32|uint64(key))
	return k.valueBuf[:k.Size]
}

func (k *keys) prepare(ctx context.Context, l *loop, conns []*conn) error {
	err := l.each(ctx, conns, (k.Keys+keysPerParent-1)/keysPerParent, func(c *conn, i int) {
		k.path(uint32(i * keysPerParent))
		c.create(string(k.pathBuf[:len(k.pathBuf)-leafSize]), nil, znode.Persistent)
	})
	if err != nil {
		return err
	}
	return l.each(ctx, conns, k.Keys, func(c *conn, i int) {
		k.path(uint32(i))
		c.create(string(k.pathBuf), k.value(uint32(i), 0), znode.Persistent)
	})
}

func (k *keys) start(ctx context.Context, l *loop) error {
	conns, err := l.open(ctx, k.Connections)
	if err != nil {
		return err
	}
	for _, c := range conns {
		c.pipeline(k.Depth, func() bool {
			dice := k.random.Uint64()
			key := uint32(dice >> 32 * uint64(k.Keys) >> 32)
			if uint64(uint32(dice))*100>>32 < k.writePercent {
				k.stamp++
				c.set(k.path(key), k.value(key, k.stamp), request{handle: k.onSet, key: key, stamp: k.stamp})
			} else {
				c.read(wire.OpGetData, k.path(key), false, request{handle: k.onGet, key: key})
			}
			return true
		})
	}
	return nil
}

func (k *keys) wasSet(c *conn, r *reply) error {
	stat, node := r.Stat(), &k.nodes[r.key]
	if stat.Mzxid != r.Zxid || int(stat.DataLength) != k.Size || stat.Version == node.version {
		return fmt.Errorf("the Stat %+v is not that of a new write of %d bytes to %s", stat, k.Size, k.path(r.key))
	}
	node.writes++
	if stat.Version > node.version {
		node.version, node.stamp, node.writer = stat.Version, r.stamp, c.number
	}
	c.loop.completed(r.sent)
	return nil
}

func (k *keys) got(c *conn, r *reply) error {
	version, err := k.checkValue(r)
	if node := &k.nodes[r.key]; err == nil && version < node.version && node.writer == c.number {
		return fmt.Errorf("a session read version %d of %s after it wrote version %d", version, k.path(r.key), node.version)
	}
	c.loop.completed(r.sent)
	return err
}

// checkValue checks a reply to a read, and returns the node's version.
func (k *keys) checkValue(r *reply) (int32, error) {
	data, stat, node := r.Bytes(), r.Stat(), &k.nodes[r.key]
	stamp := node.stamp
	if stat.Version != node.version {
		// Another session's write is on its way, so any stamp may be right.
		var label [labelSize]byte
		copy(label[:], data)
		stamp = binary.LittleEndian.Uint32(label[4:])
	}
	if !bytes.Equal(data, k.value(r.key, stamp)) || int(stat.DataLength) != k.Size {
		return 0, fmt.Errorf("version %d of %s is not the data that was written", stat.Version, k.path(r.key))
	}
	return stat.Version, nil
}

func (k *keys) verify(ctx context.Context, l *loop, conns []*conn) error {
	check := func(_ *conn, r *reply) error {
		version, err := k.checkValue(r)
		if writes := k.nodes[r.key].writes; err == nil && version != writes {
			return fmt.Errorf("%s is at version %d after %d acknowledged writes", k.path(r.key), version, writes)
		}
		return err
	}
	return l.each(ctx, conns, k.Keys, func(c *conn, i int) {
		c.read(wire.OpGetData, k.path(uint32(i)), false, request{handle: check, key: uint32(i)})
	})
}
