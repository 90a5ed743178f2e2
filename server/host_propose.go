package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/replica"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

const (
	// firstFaceTicket and those above it name a face's write, not a connection.
	firstFaceTicket state.Ticket = 1 << 63
	// maxFaceWrites bounds the faces' unanswered writes. Further ones are refused
	// as znode.ErrThrottled.
	maxFaceWrites = 10_000
)

// proposals are the faces' writes that wait for the applier.
type proposals struct {
	mu      sync.Mutex
	issued  state.Ticket
	waiting map[state.Ticket]chan<- verdict
}

// verdict is the state machine's reply to one request.
type verdict struct {
	code znode.Error
	body []byte
}

func (p *proposals) add(reply chan<- verdict) (_ state.Ticket, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) >= maxFaceWrites {
		return 0, false
	}
	if p.waiting == nil {
		p.waiting = map[state.Ticket]chan<- verdict{}
	}
	p.issued++
	p.waiting[firstFaceTicket+p.issued] = reply
	return firstFaceTicket + p.issued, true
}

// take returns nil if the writer has left.
func (p *proposals) take(ticket state.Ticket) chan<- verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	reply := p.waiting[ticket]
	delete(p.waiting, ticket)
	return reply
}

func (p *proposals) answer(ticket state.Ticket, code znode.Error, body []byte) {
	if reply := p.take(ticket); reply != nil {
		reply <- verdict{code, bytes.Clone(body)}
	}
}

func notSent(reason error) error { return fmt.Errorf("%w: %w", client.ErrNotSent, reason) }

func unknownOutcome(reason error) error {
	return fmt.Errorf("%w: %w", client.ErrUnknownOutcome, reason)
}

// submit logs one request from sender, in one proposal with the records before
// it, and returns the body of its reply.
func (h *faceHost) submit(ctx context.Context, before []byte, sender state.Sender, op wire.Op, body []byte) ([]byte, error) {
	boot := h.boot.Load()
	switch size := wire.RequestHeaderSize + len(body); {
	case size > h.cfg.MaxRequestBytes:
		return nil, notSent(fmt.Errorf("request %w: it has %d bytes, and the limit (jute.maxbuffer) is %d", client.ErrTooLarge, size, h.cfg.MaxRequestBytes))
	case ctx.Err() != nil:
		return nil, notSent(ctx.Err())
	case boot == nil || h.Stale():
		return nil, notSent(host.ErrNoQuorum)
	}
	reply := make(chan verdict, 1)
	var ok bool
	if sender.Ticket, ok = h.proposals.add(reply); !ok {
		return nil, znode.ErrThrottled
	}
	defer h.proposals.take(sender.Ticket)

	record := sender.BeginRequests(slices.Clip(before))
	record = wire.EndFrame(append(wire.BeginRequest(record, 0, op), body...), len(record))
	if err := h.replica.Propose(*boot, wire.EndFrame(record, len(before))); err != nil {
		return nil, notSent(fmt.Errorf("%w: %w", host.ErrNoQuorum, err))
	}
	patience := time.NewTicker(2 * tick)
	defer patience.Stop()
	for {
		select {
		case v := <-reply:
			return v.body, asError(v.code)
		case <-ctx.Done():
			return nil, unknownOutcome(ctx.Err())
		case <-patience.C:
			if len(reply) == 0 && (h.boot.Load() != boot || h.Stale()) { // a new boot is told no old result
				return nil, unknownOutcome(host.ErrNoQuorum)
			}
		}
	}
}

func (h *faceHost) Sync(ctx context.Context) error {
	for !h.Stale() {
		if h.replica.Alone() {
			return nil
		}
		round, cancel := context.WithTimeout(ctx, quorumLost)
		err := h.replica.Sync(round)
		switch cancel(); {
		case err == nil, ctx.Err() != nil:
			return err
		case errors.Is(err, replica.ErrClosed):
			return host.ErrNoQuorum
		}
	}
	return host.ErrNoQuorum
}

func (h *faceHost) SyncQuietly(ctx context.Context) error {
	for asked := time.Now(); !h.Stale(); {
		if h.replica.Alone() || h.replica.Confirmed().After(asked) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tick / 2):
		}
	}
	return host.ErrNoQuorum
}
