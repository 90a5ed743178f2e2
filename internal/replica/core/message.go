package core

import (
	"encoding/json"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/internal/member"
	"github.com/roost/roost/internal/wal"
)

// A message is its kind, the sender's cluster (0 while it has no data) and a body.
// Kinds from 128 up belong to package replica.
type messageKind byte

const (
	kindRaft     messageKind = 1 + iota // a raftpb.Message
	kindHello                           // a hello, as JSON, every tick
	kindBatch                           // the oldest seq that the sender has not seen applied, the number of new records, then a batch
	kindProbe                           // a nonce, then 1 if the probe counts
	kindAnswer                          // a probe's nonce, then the index to apply
	kindTransfer                        // the id that should lead, then 0

	messageHeaderBytes = 1 + 8

	// MaxMessageBytes allows for the largest record and what may share a message with it.
	MaxMessageBytes = MaxRecordBytes + 4*maxBatchBytes
)

// hello is what a member tells every other about itself.
type hello struct {
	Level     uint32          `json:"level"`
	Seeds     []member.Member `json:"seeds,omitempty"` // only while it has no data
	Bootstrap bool            `json:"bootstrap,omitempty"`
	Leaving   bool            `json:"leaving,omitempty"`
	RosterAt  wal.Position    `json:"rosterAt"`
	Checks    [2]check        `json:"checks"`
	Retired   bool            `json:"retired,omitempty"`  // the receiver has been removed
	Seed      *wal.Rank       `json:"seed,omitempty"`     // of its seed, while it has no other data
	Unseated  bool            `json:"unseated,omitempty"` // there is a roster, and the receiver is not on it
}

// message is a decoded message. Only the fields of its kind are set.
type message struct {
	kind    messageKind
	cluster uint64
	raft    *pb.Message
	hello   *hello
	batch   batch
	a, b    uint64
}

func (m message) appendTo(buf []byte) []byte {
	buf = le.AppendUint64(append(buf, byte(m.kind)), m.cluster)
	switch m.kind {
	case kindRaft:
		buf, err := proto.MarshalOptions{}.MarshalAppend(buf, m.raft)
		if err != nil {
			panic(err)
		}
		return buf
	case kindHello:
		return append(buf, mustJSON(m.hello)...)
	case kindBatch:
		return m.batch.appendTo(le.AppendUint64(le.AppendUint64(buf, m.a), m.b))
	default:
		return le.AppendUint64(le.AppendUint64(buf, m.a), m.b)
	}
}

// decodeMessage returns a message whose batch, if it has one, aliases data.
func decodeMessage(data []byte) (m message, err error) {
	if len(data) < messageHeaderBytes {
		return m, errMalformed
	}
	m.kind, m.cluster = messageKind(data[0]), le.Uint64(data[1:])
	switch body := data[messageHeaderBytes:]; {
	case m.kind == kindRaft:
		m.raft = new(pb.Message)
		if err = proto.Unmarshal(body, m.raft); err == nil {
			err = checkRaft(m.raft)
		}
	case m.kind == kindHello:
		m.hello = new(hello)
		err = json.Unmarshal(body, m.hello)
	case m.kind == kindBatch && len(body) >= 16:
		m.a, m.b = le.Uint64(body), le.Uint64(body[8:])
		if m.batch, body, err = cutBatch(body[16:]); len(body) > 0 || m.batch.kind == batchLeader {
			err = errMalformed
		}
	case m.kind >= kindProbe && m.kind <= kindTransfer && len(body) == 16:
		m.a, m.b = le.Uint64(body), le.Uint64(body[8:])
	default:
		err = errMalformed
	}
	return m, err
}

// checkRaft refuses what no member sends, since raft trusts its input.
func checkRaft(m *pb.Message) error {
	switch m.GetType() {
	case pb.MsgApp, pb.MsgAppResp, pb.MsgSnap, pb.MsgTimeoutNow,
		pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp:
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		if n := len(m.Context); n != 0 && n != 8 {
			return errMalformed
		}
	default:
		return fmt.Errorf("members do not send %v", m.GetType())
	}
	for i, e := range m.Entries {
		if e.GetIndex() != m.GetIndex()+1+uint64(i) {
			return errMalformed
		}
	}
	if m.GetTerm() == 0 {
		return errMalformed
	}
	return nil
}
