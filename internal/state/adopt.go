package state

import (
	"fmt"

	"github.com/roost/roost/session"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

// Unobserved is the Observer of a state that no client can see.
var Unobserved Observer = unobserved{}

type unobserved struct{}

func (unobserved) Changed(watch.Event, []znode.ACL)           {}
func (unobserved) ACLChanged(string)                          {}
func (unobserved) Replied(Ticket, int32, znode.Error, []byte) {}
func (unobserved) Connected(Ticket, Outcome, session.Session) {}
func (unobserved) SessionAttached(session.Session)            {}
func (unobserved) SessionEnded(session.ID)                    {}

// Adopt makes a new service's state of another's tree and sessions. It takes
// over tree, in which every ephemeral must belong to one of the sessions, and
// counts afresh what each quota covers.
func Adopt(tree *znode.Tree, sessions []session.Session, zxid int64) (*State, error) {
	s := &State{tree: tree, zxid: zxid}
	for _, live := range sessions {
		s.sessions.Put(live)
	}
	if err := s.findBuiltIns(); err != nil {
		return nil, fmt.Errorf("the tree %w", err)
	}
	for ref := range tree.Subtree(s.quotas) {
		if stats := tree.Child(ref, statsName); stats != znode.None && tree.Child(ref, limitsName) != znode.None {
			s.startQuota(stats, tree.Path(ref))
		}
	}
	s.forgetEnsemble()
	return s, nil
}

func (s *State) findBuiltIns() error {
	for _, path := range []string{systemPath, quotaPath, ConfigPath} {
		if ref := s.tree.Find(path); ref == znode.None || s.tree.Lifetime(ref).Kind != znode.Forever {
			return fmt.Errorf("lacks %s", path)
		}
	}
	s.quotas = s.tree.Find(quotaPath)
	return nil
}

// StartOver makes an old copy of the state fit for a new service, whose first
// change is zxid. It ends every session, since no watch could show its client
// that the tree has gone back.
func (s *State) StartOver(zxid int64) {
	s.zxid, s.observer = zxid, Unobserved
	for _, live := range s.sessions.All() {
		s.endSession(live.ID)
	}
	s.forgetEnsemble()
}

// forgetEnsemble keeps clients that follow ConfigPath from going to the old servers.
func (s *State) forgetEnsemble() {
	if len(s.tree.Data(s.tree.Find(ConfigPath))) > 0 {
		s.SetConfig([]byte{}, Unobserved)
	}
}

// Zxid returns the id of the last change that the snapshot holds.
func (s *Snapshot) Zxid() int64 { return s.zxid }

// ForgetPasswords blanks the snapshot's session passwords, so that a copy of it
// lets nobody take over a session.
func (s *Snapshot) ForgetPasswords() {
	for i := range s.sessions {
		s.sessions[i].Password = session.Password{}
	}
}
