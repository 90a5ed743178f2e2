package zkimport

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

// convert uses up the database.
func (im *importer) convert(zxid int64) (*state.State, error) {
	delete(im.sessions, 0)
	for _, id := range slices.Sorted(maps.Keys(im.owned)) {
		if _, live := im.sessions[id]; !live && len(im.owned[id]) > 0 {
			im.note("left out the ephemeral nodes of the session %v, which had ended, as ZooKeeper would", session.ID(id))
			im.endSession(id, im.last)
		}
	}
	var sessions []session.Session
	for id, timeout := range im.sessions {
		sessions = append(sessions, session.Session{
			ID: session.ID(id), Password: derivePassword(id), Timeout: time.Duration(max(timeout, 1)) * time.Millisecond, Member: session.NoMember, Generation: 1,
		})
	}

	im.nodes = nil
	var loader znode.Loader
	foreign := map[string]bool{}
	for n := im.root; n != nil; n = n.following(im.root) {
		if n.ACL == nil {
			return nil, fmt.Errorf("the access list of %.200q is in neither the snapshot nor the logs", n.path)
		}
		for _, entry := range n.ACL {
			if !knownScheme(entry.Scheme) && !foreign[entry.Scheme] {
				foreign[entry.Scheme] = true
				im.note("access lists with the scheme %.40q, as on %.200q, are kept, but no client of roost can match those entries", entry.Scheme, n.path)
			}
		}
		if err := loader.Add(&n.Record); err != nil {
			return nil, fmt.Errorf("cannot import %.200q: %w", n.path, err)
		}
		n.Data = nil // The tree has a copy.
	}
	return state.Adopt(loader.Tree(), sessions, zxid)
}

func knownScheme(scheme string) bool {
	return slices.Contains([]string{znode.SchemeWorld, znode.SchemeDigest, znode.SchemeIP, znode.SchemeSASL, znode.SchemeX509}, scheme)
}

// derivePassword returns what ZooKeeper gave the session's client, and never
// stored: the first bytes of a java.util.Random that is seeded with the id.
func derivePassword(id int64) (password session.Password) {
	const secret, multiplier, addend, mask = 0xb3415c00, 0x5deece66d, 0xb, 1<<48 - 1
	seed := uint64(id) ^ secret ^ multiplier
	for i := 0; i < len(password); i += 4 {
		seed = (seed*multiplier + addend) & mask
		binary.LittleEndian.PutUint32(password[i:], uint32(seed>>16))
	}
	return password
}
