package core

import (
	"encoding/binary"
	"errors"

	"github.com/roost/roost/internal/member"
)

var le = binary.LittleEndian

// An entry of the log is the leader's clock followed by batches.
const (
	entryHeaderBytes = 8
	batchHeaderBytes = 1 + 3*8 + 4
)

type batchKind byte

const (
	batchRecords batchKind = 1 + iota // from Propose; a boot's first one is empty
	batchMembers                      // a membersChange
	batchLeader                       // from ProposeAsLeader; it has no proposer or place
)

// batch is the unit of resending. It never changes once it has a place.
type batch struct {
	kind     batchKind
	proposer uint64
	place
	data []byte
}

// place orders one proposer's batches.
type place struct {
	Boot Boot   `json:"boot"`
	Seq  uint64 `json:"seq"`
}

// follows reports whether p is the very next place after last.
func (p place) follows(last place) bool {
	return p.Boot == last.Boot && p.Seq == last.Seq+1 || p.Boot > last.Boot && p.Seq == 1
}

// membersChange is a logged Reconfigure.
type membersChange struct {
	IfVersion uint64          `json:"ifVersion"`
	Slot      member.Slot     `json:"slot"` // the proposer's; a standalone server commits to one only now
	Members   []member.Member `json:"members"`
}

func (b batch) appendTo(buf []byte) []byte {
	buf = le.AppendUint64(append(buf, byte(b.kind)), b.proposer)
	buf = le.AppendUint64(le.AppendUint64(buf, uint64(b.Boot)), b.Seq)
	return append(le.AppendUint32(buf, uint32(len(b.data))), b.data...)
}

var errMalformed = errors.New("it is malformed")

// cutBatch splits off the first batch, whose data aliases buf.
func cutBatch(buf []byte) (b batch, rest []byte, err error) {
	if len(buf) < batchHeaderBytes || int64(le.Uint32(buf[25:])) > int64(len(buf)-batchHeaderBytes) {
		return b, nil, errMalformed
	}
	end := batchHeaderBytes + int(le.Uint32(buf[25:]))
	b = batch{batchKind(buf[0]), le.Uint64(buf[1:]), place{Boot(le.Uint64(buf[9:])), le.Uint64(buf[17:])}, buf[batchHeaderBytes:end:end]}
	if b.kind < batchRecords || b.kind > batchLeader {
		return b, nil, errMalformed
	}
	return b, buf[end:], nil
}
