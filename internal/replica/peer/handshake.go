package peer

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/replica/core"
	"github.com/roost/roost/internal/wal"
)

// The handshake, inside TLS if that is configured:
//
//	caller    intro
//	answerer  intro
//	caller    HMAC-SHA256(secret, "call", both intros)
//	answerer  HMAC-SHA256(secret, "answer", both intros)
//
// The caller goes first, so that a stranger who connects gets nothing to test guesses against.
type intro struct {
	Magic    [8]byte
	Version  uint32
	Stream   bool
	From, To member.Slot
	ID       uint64
	Cluster  uint64
	Nonce    [32]byte
}

const protocolVersion = 1

var magic = [8]byte([]byte("roostnet"))

var errSecret = errors.New("the two servers do not share a peer secret")

// session is an authenticated connection.
type session struct {
	conn    net.Conn
	raw     net.Conn // under any TLS, whose Close can block
	peer    core.Peer
	dialler member.Slot
	stream  bool
}

func (m *Mesh) intro(to member.Slot, stream bool) intro {
	i := intro{Magic: magic, Version: protocolVersion, Stream: stream, From: m.cfg.Slot, To: to}
	i.ID, i.Cluster = m.handler.Identity()
	rand.Read(i.Nonce[:])
	return i
}

func readIntro(r io.Reader) (i intro, err error) {
	if err := binary.Read(r, binary.LittleEndian, &i); err != nil {
		return i, fmt.Errorf("no greeting, as when a member is stopping or only one end uses TLS: %w", err)
	}
	if i.Magic != magic || i.ID < wal.MinID {
		return i, errors.New("it is not a roost member, or only one end uses TLS")
	}
	if i.Version != protocolVersion {
		return i, fmt.Errorf("it speaks version %d of the peer protocol, and this release speaks %d", i.Version, protocolVersion)
	}
	return i, nil
}

func (m *Mesh) proof(role string, caller, answerer intro) []byte {
	mac := hmac.New(sha256.New, m.credentials.Load().key)
	mac.Write([]byte(role))
	_ = binary.Write(mac, binary.LittleEndian, []intro{caller, answerer}) // A hash takes any write.
	return mac.Sum(nil)
}

func checkProof(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return fmt.Errorf("the handshake broke off, as it does when %w: %w", errSecret, err)
	}
	if !hmac.Equal(got, want) {
		return errSecret
	}
	return nil
}

func (m *Mesh) call(raw net.Conn, addr string, to member.Slot, stream bool) (*session, error) {
	s := &session{conn: raw, raw: raw, dialler: m.cfg.Slot, stream: stream}
	if m.cfg.TLS != nil {
		config, err := m.cfg.TLS()
		if err != nil {
			return nil, err
		}
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(addr)
		}
		s.conn = tls.Client(raw, config)
	}
	if err := raw.SetDeadline(time.Now().Add(m.cfg.Timeout)); err != nil {
		return nil, err
	}
	mine := m.intro(to, stream)
	if err := binary.Write(s.conn, binary.LittleEndian, mine); err != nil {
		return nil, err
	}
	theirs, err := readIntro(s.conn)
	if err != nil {
		return nil, err
	}
	if _, err := s.conn.Write(m.proof("call", mine, theirs)); err != nil {
		return nil, err
	}
	if err := checkProof(s.conn, m.proof("answer", mine, theirs)); err != nil {
		return nil, err
	}
	return s, s.establish(mine, theirs)
}

func (m *Mesh) answer(raw net.Conn) (*session, error) {
	s := &session{conn: raw, raw: raw}
	checkName := func(member.Slot) error { return nil }
	if m.cfg.TLS != nil {
		config, err := m.cfg.TLS()
		if err != nil {
			return nil, err
		}
		secure := tls.Server(raw, config)
		if s.conn = secure; !config.InsecureSkipVerify {
			checkName = func(slot member.Slot) error { return m.checkCallersName(secure, slot) }
		}
	}
	if err := raw.SetDeadline(time.Now().Add(m.cfg.Timeout)); err != nil {
		return nil, err
	}
	theirs, err := readIntro(s.conn)
	if err != nil {
		return nil, err
	}
	if err := checkName(theirs.From); err != nil {
		return nil, err
	}
	mine := m.intro(theirs.From, theirs.Stream)
	if err := binary.Write(s.conn, binary.LittleEndian, mine); err != nil {
		return nil, err
	}
	if err := checkProof(s.conn, m.proof("call", theirs, mine)); err != nil {
		return nil, err
	}
	if _, err := s.conn.Write(m.proof("answer", theirs, mine)); err != nil {
		return nil, err
	}
	s.dialler, s.stream = theirs.From, theirs.Stream
	return s, s.establish(mine, theirs)
}

// establish checks that two authenticated members belong together. Both reach the same verdict.
func (s *session) establish(mine, theirs intro) error {
	switch {
	case theirs.From != mine.To || theirs.To != mine.From:
		return fmt.Errorf("it is server.%d and expected server.%d; this is server.%d and expected server.%d", theirs.From, theirs.To, mine.From, mine.To)
	case theirs.From == mine.From:
		return fmt.Errorf("it is server.%d too", mine.From)
	case theirs.ID == mine.ID:
		return errors.New("its data directory is a copy of this one; start a new member with an empty directory")
	case theirs.Cluster != 0 && mine.Cluster != 0 && theirs.Cluster != mine.Cluster:
		return core.ErrForeign
	}
	s.peer = core.Peer{Slot: theirs.From, ID: theirs.ID}
	return s.raw.SetDeadline(time.Time{})
}
