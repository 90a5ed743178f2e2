package state

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/roost/roost/znode"
)

// A quota on /p is two nodes that clients make under quotaPath + "/p". There is
// no other record of it.
const (
	limitsName = "zookeeper_limits" // count=N,bytes=N[=;byteHardLimit=N;countHardLimit=N]
	statsName  = "zookeeper_stats"  // count=N,bytes=N, kept by the server
)

type usage struct{ count, bytes int64 }

// quotaFor returns the node that holds the limits and stats of the nearest quota
// at or above path, or None.
func (s *State) quotaFor(path string) znode.Ref {
	if s.tree.NumChildren(s.quotas) == 0 {
		return znode.None
	}
	nearest, at := znode.None, s.quotas
	for name := range strings.SplitSeq(path[1:], "/") {
		if at = s.tree.Child(at, name); at == znode.None {
			break
		}
		if s.tree.Child(at, limitsName) != znode.None {
			nearest = at
		}
	}
	return nearest
}

// stats returns a quota's stats node and what that says. It is None if there is
// no quota, or its client has not made the node yet.
func (s *State) stats(quota znode.Ref) (znode.Ref, usage) {
	if quota == znode.None {
		return znode.None, usage{}
	}
	ref := s.tree.Child(quota, statsName)
	if ref == znode.None {
		return znode.None, usage{}
	}
	return ref, parseUsage(s.tree.Data(ref), "count", "bytes")
}

func (s *State) exceeds(quota znode.Ref, growth usage) bool {
	if s.request.Rules&RuleEnforceQuota == 0 {
		return false
	}
	ref, used := s.stats(quota)
	if ref == znode.None {
		return false
	}
	hard := parseUsage(s.tree.Data(s.tree.Child(quota, limitsName)), "countHardLimit", "byteHardLimit")
	over := func(used, growth, limit int64) bool { return growth != 0 && limit >= 0 && used+growth > limit }
	return over(used.count, growth.count, hard.count) || over(used.bytes, growth.bytes, hard.bytes)
}

func (s *State) charge(quota znode.Ref, growth usage) {
	if ref, used := s.stats(quota); ref != znode.None {
		s.setStats(ref, usage{used.count + growth.count, used.bytes + growth.bytes})
	}
}

// startQuota counts what is already there, if the new node is a quota's stats.
func (s *State) startQuota(ref znode.Ref, parentPath string) {
	if s.tree.Name(ref) != statsName || !strings.HasPrefix(parentPath, quotaPath+"/") {
		return
	}
	var used usage
	if top := s.tree.Find(parentPath[len(quotaPath):]); top != znode.None {
		for below := range s.tree.Subtree(top) {
			used.count++
			used.bytes += int64(len(s.tree.Data(below)))
		}
	}
	s.setStats(ref, used)
}

// setStats leaves the node's versions alone and fires no watch, as in ZooKeeper.
func (s *State) setStats(ref znode.Ref, used usage) {
	var stat znode.Stat
	s.tree.Stat(ref, &stat)
	text := fmt.Appendf(nil, "count=%d,bytes=%d", used.count, used.bytes)
	s.tree.SetData(ref, text, stat.Version, znode.Stamp{Zxid: stat.Mzxid, Time: stat.Mtime})
}

// parseUsage reads two of the KEY=N pairs in text. One that is missing or
// malformed is -1, which as a limit means none.
func parseUsage(text []byte, countKey, bytesKey string) usage {
	const longest = 256 // bytes; four pairs fit, and this runs on every write under a quota
	u := usage{-1, -1}
	for pair := range strings.FieldsFuncSeq(string(text[:min(len(text), longest)]), func(r rune) bool { return r == ',' || r == ';' }) {
		key, value, _ := strings.Cut(pair, "=")
		n, err := strconv.ParseInt(strings.TrimSuffix(value, "="), 10, 64)
		switch {
		case err != nil:
		case key == countKey:
			u.count = n
		case key == bytesKey:
			u.bytes = n
		}
	}
	return u
}
