package server

import (
	"fmt"
	"slices"
	"time"

	"github.com/roost/roost/internal/admin"
	"github.com/roost/roost/internal/backup"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// A backup holds a frozen tree, which keeps in memory all that is changed or
// deleted meanwhile. So there is one at a time, and its connection is closed if
// it lasts maxBackupTime or, like any other, stops reading.
const maxBackupTime = 30 * time.Minute

// freeze holds up requests only while it copies the sessions and the access lists.
func (s *Server) freeze() *state.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Snapshot()
}

// beginBackup refuses, or else must be followed by sendBackup.
func (s *Server) beginBackup() error {
	if s.backingUp.Swap(true) {
		return admin.Refuse(znode.ErrNodeExists, "another backup of this server is being taken")
	}
	return nil
}

// sendBackup streams the state at the pace that the client takes it. Opening
// its session went through the log, so no write acknowledged before is missing.
func (c *conn) sendBackup(xid int32) error {
	limit := time.AfterFunc(maxBackupTime, func() { c.abort(fmt.Errorf("its backup took over %v", maxBackupTime)) })
	defer limit.Stop()
	out, snapshot := partWriter{c, xid}, c.srv.freeze()
	err := out.send(admin.Response{}.Encode())
	if err == nil {
		err = backup.Encode(out, snapshot, time.Now())
	}
	snapshot.Release()
	c.srv.backingUp.Store(false) // before the client can know, and ask again
	if err != nil {
		return err
	}
	c.srv.cfg.Logger.Info("sent a backup", "client", c.peer.String(), "zxid", fmt.Sprintf("%#x", snapshot.Zxid()))
	return out.send([]byte{})
}

// partWriter sends a long answer as a series of replies.
type partWriter struct {
	*conn
	xid int32
}

func (w partWriter) Write(b []byte) (int, error) {
	for part := range slices.Chunk(b, admin.MaxPartBytes) {
		if err := w.send(part); err != nil {
			return 0, err
		}
	}
	return len(b), nil
}

func (w partWriter) send(part []byte) error {
	if err := w.respondAside(w.xid, 0, znode.OK, wire.AppendBytes(nil, part)); err != nil {
		return err
	}
	err := w.yield()
	w.resume()
	return err
}
