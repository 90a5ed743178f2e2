package znode

import (
	"hash/maphash"
	"math/bits"
)

// index finds a node by its parent and name. It is a set of open-addressed
// tables, not a map: it holds no pointers for the collector to scan and no
// second copy of the names, and growing one of its shards is too quick to stall
// a write.
type index struct {
	seed   maphash.Seed // random, so that no client can choose colliding names
	shards [256]shard
	// While gathering, each shard's slots are a plain list, and only add and build
	// may be called.
	gathering bool
}

type shard struct {
	slots []slot // a power of two long, at most three quarters full
	used  int
}

type slot struct {
	hash uint32
	ref  Ref // None if the slot is empty
}

func newIndex() index { return index{seed: maphash.MakeSeed()} }

func (x *index) locate(parent Ref, name string) (*shard, uint32) {
	h := mix(maphash.String(x.seed, name)^uint64(parent), 0x9e3779b97f4a7c15)
	return &x.shards[h>>56], uint32(h)
}

func (x *index) find(parent Ref, name string, t *Tree) Ref {
	s, hash := x.locate(parent, name)
	if s.used == 0 {
		return None
	}
	mask := uint32(len(s.slots) - 1)
	for i := hash & mask; s.slots[i].ref != None; i = (i + 1) & mask {
		if at := s.slots[i]; at.hash == hash {
			if n := t.node(at.ref); n.parent == parent && n.name() == name {
				return at.ref
			}
		}
	}
	return None
}

func (x *index) add(parent Ref, name string, ref Ref) {
	s, hash := x.locate(parent, name)
	if x.gathering {
		s.slots = append(s.slots, slot{hash, ref})
		return
	}
	if s.used++; s.used*4 > len(s.slots)*3 {
		old := s.slots
		s.slots = make([]slot, max(8, 2*len(old)))
		for _, at := range old {
			if at.ref != None {
				s.place(at)
			}
		}
	}
	s.place(slot{hash, ref})
}

// build ends the gathering, or else returns a node that has another's parent and
// name. Filling one shard at a time keeps the work in the processor's cache, where
// adding each node to a large index would miss it every time.
func (x *index) build(t *Tree) (twin Ref) {
	for i := range x.shards {
		s := &x.shards[i]
		gathered := s.slots
		if s.used = len(gathered); s.used == 0 {
			continue
		}
		s.slots = make([]slot, 1<<bits.Len(uint(s.used*4/3)))
		mask := uint32(len(s.slots) - 1)
		for _, at := range gathered {
			j := at.hash & mask
			for ; s.slots[j].ref != None; j = (j + 1) & mask {
				if other := s.slots[j]; other.hash == at.hash {
					if a, b := t.node(at.ref), t.node(other.ref); a.parent == b.parent && a.name() == b.name() {
						return at.ref
					}
				}
			}
			s.slots[j] = at
		}
	}
	x.gathering = false
	return None
}

func (s *shard) place(at slot) {
	mask := uint32(len(s.slots) - 1)
	i := at.hash & mask
	for s.slots[i].ref != None {
		i = (i + 1) & mask
	}
	s.slots[i] = at
}

func (x *index) remove(parent Ref, name string, ref Ref) {
	s, hash := x.locate(parent, name)
	mask := uint32(len(s.slots) - 1)
	hole := hash & mask
	for s.slots[hole].ref != ref {
		hole = (hole + 1) & mask
	}
	// Pull back each later entry that probed past the hole, or find would stop short of it.
	for i := (hole + 1) & mask; s.slots[i].ref != None; i = (i + 1) & mask {
		if (i-s.slots[i].hash)&mask >= (i-hole)&mask {
			s.slots[hole], hole = s.slots[i], i
		}
	}
	s.slots[hole] = slot{}
	s.used--
}
