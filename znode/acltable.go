package znode

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
)

type aclID uint32

// aclTable stores each distinct access list once, while any node has it.
type aclTable struct {
	entries []aclEntry
	ids     map[string]aclID
	free    []aclID
	recent  aclID // the last acquired, which is nearly always the next too
}

type aclEntry struct {
	list     []ACL // nil if the entry is free
	checksum uint32
	users    int
}

func newACLTable() aclTable { return aclTable{ids: map[string]aclID{}} }

func (a *aclTable) acquire(list []ACL) aclID {
	if len(a.entries) == 0 || a.entries[a.recent].users == 0 || !slices.Equal(a.entries[a.recent].list, list) {
		a.recent = a.intern(list)
	}
	a.entries[a.recent].users++
	return a.recent
}

func (a *aclTable) intern(list []ACL) aclID {
	key := aclKey(list)
	if id, ok := a.ids[string(key)]; ok {
		return id
	}
	entry := aclEntry{list: make([]ACL, len(list)), checksum: crc32.Checksum(key, castagnoli)}
	for i, e := range list {
		entry.list[i] = ACL{e.Perms, strings.Clone(e.Scheme), strings.Clone(e.ID)}
	}
	id := aclID(len(a.entries))
	if last := len(a.free) - 1; last >= 0 {
		id, a.free = a.free[last], a.free[:last]
		a.entries[id] = entry
	} else {
		a.entries = append(a.entries, entry)
	}
	a.ids[string(key)] = id
	return id
}

func (a *aclTable) release(id aclID) {
	entry := &a.entries[id]
	if entry.users--; entry.users == 0 {
		delete(a.ids, string(aclKey(entry.list)))
		*entry = aclEntry{}
		a.free = append(a.free, id)
	}
}

func aclKey(list []ACL) []byte {
	var key []byte
	for _, e := range list {
		key = binary.AppendVarint(key, int64(e.Perms))
		key = append(binary.AppendUvarint(key, uint64(len(e.Scheme))), e.Scheme...)
		key = append(binary.AppendUvarint(key, uint64(len(e.ID))), e.ID...)
	}
	return key
}
