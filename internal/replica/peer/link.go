package peer

import (
	"encoding/binary"
	"net"
	"sync"
	"time"

	"github.com/roost/roost/internal/replica/core"
	"github.com/roost/roost/internal/socket"
)

const (
	// maxQueuedBytes bounds what a peer that does not read costs us. Past it the
	// link is closed, and whatever matters is sent again on the next one.
	maxQueuedBytes = 2 * core.MaxMessageBytes
	// keepBufferBytes is the largest buffer that is kept for later messages.
	keepBufferBytes = 2 << 20
)

// link is a session that carries messages.
type link struct {
	*session
	closed   chan struct{}
	tryWrite func([]byte) int // writes what the kernel takes at once

	mu            sync.Mutex
	queued, spare []byte
	claimed       bool // somebody is going to write, or is writing, all that is queued
}

func newLink(s *session) *link {
	return &link{session: s, closed: make(chan struct{}), tryWrite: socket.TryWriter(s.conn)}
}

// queue reports whether the caller must see to it that flush is called.
func (l *link) queue(message []byte) (claimed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queued) > maxQueuedBytes {
		l.raw.Close()
		return false
	}
	l.queued = append(binary.LittleEndian.AppendUint32(l.queued, uint32(len(message))), message...)
	claimed, l.claimed = !l.claimed, true
	return claimed
}

// next trades a buffer that has been written for the queued one. If that is
// empty, it returns nil and gives up the claim.
func (l *link) next(written []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if written != nil && cap(written) <= keepBufferBytes {
		l.spare = written[:0]
	}
	if l.claimed = len(l.queued) > 0; !l.claimed {
		return nil
	}
	buf := l.queued
	l.queued, l.spare = l.spare, nil
	return buf
}

// flush writes on the caller's goroutine, which saves a wake-up, for as long as that needs no waiting.
func (l *link) flush() {
	for buf := l.next(nil); buf != nil; buf = l.next(buf) {
		if n := l.tryWrite(buf); n < len(buf) {
			go l.finish(buf, n)
			return
		}
	}
}

func (l *link) finish(buf []byte, written int) {
	for ; buf != nil; buf, written = l.next(buf), 0 {
		if _, err := l.conn.Write(buf[written:]); err != nil {
			l.raw.Close()
			return
		}
	}
}

// patient is a connection on which each Read and Write has a time limit of its own.
type patient struct {
	conn    net.Conn
	timeout time.Duration
}

func (p patient) Read(b []byte) (int, error) {
	if err := p.conn.SetReadDeadline(time.Now().Add(p.timeout)); err != nil {
		return 0, err
	}
	return p.conn.Read(b)
}

func (p patient) Write(b []byte) (int, error) {
	if err := p.conn.SetWriteDeadline(time.Now().Add(p.timeout)); err != nil {
		return 0, err
	}
	return p.conn.Write(b)
}
