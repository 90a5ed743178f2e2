package server

import (
	"sync"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

const (
	// maxListBytes bounds a list of names in one reply: some millions of them.
	maxListBytes = 256 << 20
	// maxCachedListBytes bounds the cache, which is emptied when it is full. The
	// newest list is kept whatever its size.
	maxCachedListBytes = 8 << 20
	// minCachedChildren is the shortest list that is quicker to find than to build.
	minCachedChildren = 16
)

// listCache keeps encoded child lists. One change wakes all of a list's watchers,
// and each asks for the same list.
type listCache struct {
	mu       sync.Mutex
	byParent map[znode.Ref]cachedList
	bytes    int
}

type cachedList struct {
	pzxid   int64 // also tells apart the nodes that have had one Ref
	encoded []byte
}

// get returns the node's children, encoded, and their size if they were not in
// the cache. The list is nil past maxListBytes. The caller holds Server.mu.
func (lc *listCache) get(tree *znode.Tree, ref znode.Ref, stat *znode.Stat) (list []byte, built int) {
	if stat.NumChildren < minCachedChildren {
		list = encodeChildren(tree, ref)
		return list, len(list)
	}
	lc.mu.Lock()
	cached := lc.byParent[ref]
	lc.mu.Unlock()
	if cached.encoded != nil && cached.pzxid == stat.Pzxid {
		return cached.encoded, 0
	}
	list = encodeChildren(tree, ref)

	lc.mu.Lock()
	defer lc.mu.Unlock()
	if lc.bytes += len(list) - len(lc.byParent[ref].encoded); lc.bytes > maxCachedListBytes || lc.byParent == nil {
		lc.byParent, lc.bytes = map[znode.Ref]cachedList{}, len(list)
	}
	lc.byParent[ref] = cachedList{stat.Pzxid, list}
	return list, len(list)
}

func encodeChildren(tree *znode.Tree, parent znode.Ref) []byte {
	size := wire.LengthSize
	for child := range tree.Children(parent) {
		if size += wire.LengthSize + len(tree.Name(child)); size > maxListBytes {
			return nil
		}
	}
	list := wire.AppendInt(make([]byte, 0, size), tree.NumChildren(parent))
	for child := range tree.Children(parent) {
		list = wire.AppendString(list, tree.Name(child))
	}
	return list
}
