package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/roost/roost/internal/member"
)

// A call and its reply share the links with the node's messages. Each is its kind,
// the sender's cluster, the caller's number for the call, and a body.
const (
	kindCall  = 128
	kindReply = 129

	callHeaderBytes = 1 + 8 + 8
	// MaxCallBytes bounds a request and an answer. A longer answer arrives empty.
	MaxCallBytes = 16 << 20
	// maxAnswering bounds the calls being answered at once. Further ones are dropped.
	maxAnswering = 256
)

type calls struct {
	mu        sync.Mutex
	last      uint64
	waiting   map[uint64]call
	answering int
}

type call struct {
	to    member.Slot
	reply chan []byte
}

// Call returns what Config.Answer on another member makes of request. It passes
// through no log and is sent once, so if either message is lost it waits for ctx.
func (r *Replica) Call(ctx context.Context, to member.Slot, request []byte) ([]byte, error) {
	if len(request) > MaxCallBytes {
		return nil, fmt.Errorf("a call of %d bytes exceeds the limit of %d", len(request), MaxCallBytes)
	}
	cs, c := &r.calls, call{to, make(chan []byte, 1)}
	cs.mu.Lock()
	if cs.waiting == nil {
		// From the clock, so that a reply meant for an earlier process matches nothing.
		cs.waiting, cs.last = map[uint64]call{}, uint64(time.Now().UnixNano())
	}
	cs.last++
	number := cs.last
	cs.waiting[number] = c
	cs.mu.Unlock()
	defer func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		delete(cs.waiting, number)
	}()

	r.sendCall(to, kindCall, number, request)
	select {
	case reply := <-c.reply:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.done:
		return nil, r.stopped()
	}
}

func (r *Replica) sendCall(to member.Slot, kind byte, number uint64, body []byte) {
	_, cluster := (*network)(r).Identity()
	message := binary.LittleEndian.AppendUint64(append(make([]byte, 0, callHeaderBytes+len(body)), kind), cluster)
	r.mesh.Send(to, append(binary.LittleEndian.AppendUint64(message, number), body...))
	r.mesh.Flush()
}

func (r *Replica) receiveCall(from member.Slot, message []byte) {
	if len(message) < callHeaderBytes {
		return
	}
	theirs, number := binary.LittleEndian.Uint64(message[1:]), binary.LittleEndian.Uint64(message[9:])
	if _, ours := (*network)(r).Identity(); theirs != ours && theirs != 0 && ours != 0 {
		return
	}
	cs, body := &r.calls, bytes.Clone(message[callHeaderBytes:])
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch c, waiting := cs.waiting[number]; {
	case message[0] == kindReply && waiting && c.to == from:
		delete(cs.waiting, number)
		c.reply <- body
	case message[0] == kindCall && cs.answering < maxAnswering:
		cs.answering++
		r.background.Go(func() { r.answerCall(from, number, body) }) // raft's messages must not wait behind it
	}
}

func (r *Replica) answerCall(from member.Slot, number uint64, request []byte) {
	var reply []byte
	if r.cfg.Answer != nil {
		reply = r.cfg.Answer(request)
	}
	if len(reply) > MaxCallBytes {
		reply = nil
	}
	r.sendCall(from, kindReply, number, reply)
	r.calls.mu.Lock()
	defer r.calls.mu.Unlock()
	r.calls.answering--
}
