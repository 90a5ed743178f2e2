package state

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// write applies one operation and appends its result to s.reply, or changes
// nothing. The order of the tests is ZooKeeper's: clients can tell which error wins.
func (s *State) write(w *wire.Write) znode.Error {
	switch w.Op {
	case wire.OpSetData:
		return s.setData(w)
	case wire.OpDelete:
		return s.delete(w)
	case wire.OpSetACL:
		return s.setACL(w)
	case wire.OpCheck:
		return s.check(w)
	}
	return s.create(w)
}

func (s *State) create(w *wire.Write) znode.Error {
	life, code := s.lifetime(w)
	if code != znode.OK {
		return code
	}
	if !splittable(w.Path) {
		return znode.ErrBadArguments
	}
	acl := s.resolveACL(w.ACL)
	if acl == nil {
		return znode.ErrInvalidACL
	}
	parentPath, _ := znode.Split(w.Path)
	parent, code := s.reach(parentPath, znode.PermCreate)
	if code != znode.OK {
		return code
	}
	path := w.Path
	if w.Mode.IsSequential() {
		counter := s.tree.Creates(parent)
		if counter == math.MaxInt32 {
			return znode.ErrBadArguments // the names would repeat
		}
		digits := strconv.Itoa(int(counter))
		path += "0000000000"[len(digits):] + digits
	}
	_, name := znode.Split(path)
	switch {
	case !znode.ValidPath(path):
		return znode.ErrBadArguments
	case path == "/" || s.tree.Child(parent, name) != znode.None:
		return znode.ErrNodeExists
	case s.tree.Lifetime(parent).Kind == znode.WithSession:
		return znode.ErrNoChildrenForEphemerals
	}
	quota, growth := s.quotaFor(path), usage{count: 1, bytes: int64(len(w.Data))}
	if s.exceeds(quota, growth) {
		return znode.ErrQuotaExceeded
	}

	ref := s.tree.Add(parent, name, w.Data, acl, life, s.stamp())
	s.note(watch.Created, path, ref)
	s.note(watch.ChildrenChanged, parentPath, parent)
	if s.reply = wire.AppendString(s.reply, path); w.Op != wire.OpCreate {
		s.replyStat(ref)
	}
	s.charge(quota, growth)
	s.startQuota(ref, parentPath)
	return znode.OK
}

func (s *State) lifetime(w *wire.Write) (life znode.Lifetime, code znode.Error) {
	switch {
	case !w.Mode.Valid():
		code = znode.ErrBadArguments
	case w.Mode.IsTTL() && s.request.Rules&RuleNoTTL != 0:
		code = znode.ErrUnimplemented
	case w.Mode.IsTTL() != (w.Op == wire.OpCreateTTL),
		w.Mode.IsEphemeral() && s.request.Session == 0,
		w.Mode.IsTTL() && (w.TTL < 1 || w.TTL > znode.MaxTTL),
		w.Op == wire.OpCreateContainer && w.Mode != znode.Container:
		code = znode.ErrBadArguments
	case w.Mode.IsTTL():
		life = znode.Lifetime{Kind: znode.WhileModified, Value: w.TTL}
	case w.Mode.IsEphemeral():
		life = znode.Lifetime{Kind: znode.WithSession, Value: int64(s.request.Session)}
	case w.Mode == znode.Container:
		life = znode.Lifetime{Kind: znode.WithChildren}
	}
	return life, code
}

func splittable(path string) bool {
	return strings.IndexByte(path, '/') >= 0 && strings.IndexByte(path, 0) < 0
}

func (s *State) delete(w *wire.Write) znode.Error {
	if !splittable(w.Path) || w.Path == "/" || w.Path == systemPath || w.Path == quotaPath || w.Path == ConfigPath {
		return znode.ErrBadArguments
	}
	parentPath, _ := znode.Split(w.Path)
	if _, code := s.reach(parentPath, znode.PermDelete); code != znode.OK {
		return code
	}
	ref := s.tree.Find(w.Path)
	switch {
	case ref == znode.None:
		return znode.ErrNoNode
	case !s.deletable(ref, w.Version):
		return znode.ErrBadVersion
	case s.tree.NumChildren(ref) > 0:
		return znode.ErrNotEmpty
	}
	s.remove(ref, w.Path)
	return znode.OK
}

func (s *State) deletable(ref znode.Ref, version int32) bool {
	if version == znode.OwnVersion {
		return s.tree.Lifetime(ref) == znode.Lifetime{Kind: znode.WithSession, Value: int64(s.request.Session)}
	}
	return matches(version, s.tree.Version(ref))
}

func (s *State) remove(ref znode.Ref, path string) {
	parentPath, _ := znode.Split(path)
	s.note(watch.Deleted, path, ref)
	s.note(watch.ChildrenChanged, parentPath, s.tree.Parent(ref))
	freed := usage{count: -1, bytes: -int64(len(s.tree.Data(ref)))}
	s.tree.Remove(ref, s.zxid)
	s.charge(s.quotaFor(path), freed)
}

func (s *State) setData(w *wire.Write) znode.Error {
	ref, code := s.reachValid(w.Path, znode.PermWrite)
	if code != znode.OK {
		return code
	}
	quota, growth := s.quotaFor(w.Path), usage{bytes: int64(len(w.Data) - len(s.tree.Data(ref)))}
	if s.exceeds(quota, growth) {
		return znode.ErrQuotaExceeded
	}
	version := s.tree.Version(ref)
	if !matches(w.Version, version) {
		return znode.ErrBadVersion
	}
	s.tree.SetData(ref, w.Data, nextVersion(version), s.stamp())
	s.note(watch.DataChanged, w.Path, ref)
	s.replyStat(ref)
	s.charge(quota, growth)
	return znode.OK
}

func (s *State) setACL(w *wire.Write) znode.Error {
	if !znode.ValidPath(w.Path) {
		return znode.ErrBadArguments
	}
	acl := s.resolveACL(w.ACL)
	if acl == nil {
		return znode.ErrInvalidACL
	}
	ref, code := s.reach(w.Path, znode.PermAdmin)
	if code != znode.OK {
		return code
	}
	var stat znode.Stat
	if s.tree.Stat(ref, &stat); !matches(w.Version, stat.Aversion) {
		return znode.ErrBadVersion
	}
	s.tree.SetACL(ref, acl, nextVersion(stat.Aversion))
	s.observer.ACLChanged(w.Path)
	s.replyStat(ref)
	return znode.OK
}

func (s *State) check(w *wire.Write) znode.Error {
	ref, code := s.reachValid(w.Path, znode.PermRead)
	if code == znode.OK && !matches(w.Version, s.tree.Version(ref)) {
		return znode.ErrBadVersion
	}
	return code
}

func matches(wanted, version int32) bool { return wanted == znode.AnyVersion || wanted == version }

// nextVersion skips AnyVersion and OwnVersion when a counter wraps: a write
// conditional on either would not test the version.
func nextVersion(version int32) int32 {
	if version++; version == znode.AnyVersion || version == znode.OwnVersion {
		version++
	}
	return version
}

// Reach finds the node at path, if the caller has one of perms on it.
func (s *State) Reach(path string, caller *znode.Caller, perms znode.Perm) (znode.Ref, znode.Error) {
	ref := s.tree.Find(path)
	if ref == znode.None {
		return znode.None, znode.ErrNoNode
	}
	if !caller.May(perms, s.tree.ACL(ref)) {
		return znode.None, znode.ErrNoAuth
	}
	return ref, znode.OK
}

func (s *State) reach(path string, perms znode.Perm) (znode.Ref, znode.Error) {
	return s.Reach(path, &s.request.caller, perms)
}

// reachValid validates path only if nothing is there: a node's path is valid.
func (s *State) reachValid(path string, perms znode.Perm) (znode.Ref, znode.Error) {
	ref, code := s.reach(path, perms)
	if code == znode.ErrNoNode && !znode.ValidPath(path) {
		code = znode.ErrBadArguments
	}
	return ref, code
}

func (s *State) replyStat(ref znode.Ref) {
	if s.origin.Local {
		var stat znode.Stat
		s.tree.Stat(ref, &stat)
		s.reply = wire.AppendStat(s.reply, &stat)
	}
}

// An access list that passes either limit is refused as invalid.
const (
	// maxACLEntries bounds one list, after the auth scheme has been expanded.
	maxACLEntries = 4096
	// maxExpandedBytes bounds what that scheme stands for in one whole request.
	// Its 16 bytes can stand for 64 KiB, which every member would have to store.
	maxExpandedBytes = 8 << 20
	// expandedEntryBytes is about what an entry takes in memory, beside its id.
	expandedEntryBytes = 48
)

var (
	openACL        = znode.OpenACL()
	encodedOpenACL = wire.AppendACL(nil, openACL)
)

// resolveACL returns the list to store for the one that a request gave, or nil
// if that is invalid.
func (s *State) resolveACL(encoded []byte) []znode.ACL {
	if bytes.Equal(encoded, encodedOpenACL) {
		return openACL
	}
	d := wire.NewDecoder(encoded)
	var acl []znode.ACL
	seen := map[znode.ACL]bool{}
	for _, entry := range d.ACL() {
		if seen[entry] {
			continue
		}
		seen[entry] = true
		before := len(acl)
		if entry.Scheme == znode.SchemeAuth {
			for _, id := range s.request.Identities {
				if id.Scheme != znode.SchemeIP {
					acl = append(acl, znode.ACL{Perms: entry.Perms, Scheme: id.Scheme, ID: id.ID})
					s.request.expanded += expandedEntryBytes + len(id.ID)
				}
			}
		} else if entry.Valid() && s.request.Rules.allowScheme(entry.Scheme) {
			acl = append(acl, entry)
		}
		if len(acl) == before || len(acl) > maxACLEntries || s.request.expanded > maxExpandedBytes {
			return nil
		}
	}
	return acl
}

// allowScheme refuses entries that no client could ever match.
func (r Rules) allowScheme(scheme string) bool {
	return (scheme != znode.SchemeSASL || r&RuleSASL != 0) && (scheme != znode.SchemeX509 || r&RuleX509 != 0)
}
