package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/session"
	"github.com/roost/roost/znode"
)

// A face's write is always a multi. The parents that this member's copy lacks are
// created in that same multi, so a refusal leaves none behind. If the copy proves
// to have been out of date, the refusal has brought it up to date for the next try.

const (
	// maxParentTries is how often that may happen, as others make and remove parents.
	maxParentTries = 100
	// maxNewParents bounds the ancestors that one transaction makes.
	maxNewParents = 1000
)

// step is one item of the multi that is sent.
type step struct {
	wire.Write
	op     int  // which of the caller's operations it is for
	parent bool // it makes an ancestor
}

// transact applies ops. If one is at fault it returns its index, and else -1.
// grant, if set, is the record that makes the tree's lease.
func (t *faceTree) transact(ctx context.Context, grant []byte, ops []client.Op) (_ []client.Result, fault int, _ error) {
	for try := 1; ; try, grant = try+1, nil {
		steps, fault, err := t.plan(ops)
		if err != nil {
			return nil, fault, notSent(err)
		}
		var body []byte
		for i := range steps {
			body = steps[i].Append(wire.AppendMultiHeader(body, steps[i].Op, -1))
		}
		reply, err := t.send(ctx, grant, wire.OpMulti, wire.AppendMultiEnd(body))
		if err != nil {
			return nil, -1, err
		}
		results, failed, code := readMulti(reply, steps, len(ops))
		if code == znode.OK {
			return results, -1, nil
		}
		outdated := code == znode.ErrNodeExists && failed.parent || code == znode.ErrNoNode && makesParents(&ops[failed.op])
		if !outdated || try == maxParentTries {
			return nil, failed.op, code
		}
	}
}

func makesParents(op *client.Op) bool {
	return op.Kind == client.OpCreate && op.Options.Parents != client.NoParents
}

func (t *faceTree) plan(ops []client.Op) (steps []step, fault int, _ error) {
	h := t.host
	h.mu.RLock()
	defer h.mu.RUnlock()
	planned, parents := map[string]bool{}, 0
	for i := range ops {
		op := &ops[i]
		w, err := t.encode(op)
		if err != nil {
			return nil, i, err
		}
		first := len(steps)
		for path, _ := znode.Split(op.Path); makesParents(op) && !planned[path] && h.state.Tree().Find(path) == znode.None; path, _ = znode.Split(path) {
			if parents++; parents > maxNewParents {
				return nil, i, fmt.Errorf("%w: it would make over %d parents", client.ErrInvalidArgument, maxNewParents)
			}
			parent := wire.Write{Op: wire.OpCreate2, Path: path, Data: []byte{}, ACL: wire.AppendACL(nil, znode.OpenACL())}
			if op.Options.Parents == client.ContainerParents {
				parent.Op, parent.Mode = wire.OpCreateContainer, znode.Container
			}
			steps, planned[path] = append(steps, step{parent, i, true}), true
		}
		slices.Reverse(steps[first:])
		if steps = append(steps, step{w, i, false}); op.Kind == client.OpCreate && !op.Options.Mode.IsSequential() {
			planned[op.Path] = true
		}
	}
	return steps, -1, nil
}

func (t *faceTree) encode(op *client.Op) (wire.Write, error) {
	w := wire.Write{Path: op.Path, Data: op.Data, Version: op.Version, Mode: op.Options.Mode, TTL: op.Options.TTL.Milliseconds()}
	if !w.Mode.IsSequential() || !znode.ValidPath(w.Path+"0") { // a counter completes the name
		if err := znode.CheckPath(w.Path); err != nil {
			return w, err
		}
	}
	switch {
	case op.Kind == client.OpSet:
		w.Op = wire.OpSetData
	case op.Kind == client.OpDelete:
		w.Op = wire.OpDelete
	case op.Kind == client.OpCheck:
		w.Op = wire.OpCheck
	case op.Kind != client.OpCreate || !w.Mode.Valid() || w.Mode.IsTTL() != (w.TTL != 0):
		return w, fmt.Errorf("%w: the operation, its mode or its TTL", client.ErrInvalidArgument)
	case w.Mode.IsEphemeral() && t.lease == 0:
		return w, fmt.Errorf("%w: an ephemeral node needs a session or a lease", client.ErrInvalidArgument)
	case w.Mode.IsTTL():
		w.Op = wire.OpCreateTTL
	case w.Mode == znode.Container:
		w.Op = wire.OpCreateContainer
	default:
		w.Op = wire.OpCreate2
	}
	if acl := op.Options.ACL; acl != nil {
		w.ACL = wire.AppendACL(nil, acl)
	} else if w.Op.IsCreate() {
		w.ACL = wire.AppendACL(nil, znode.OpenACL())
	}
	return w, nil
}

// send logs one request as the tree's caller and lease.
func (t *faceTree) send(ctx context.Context, grant []byte, op wire.Op, body []byte) (*wire.Decoder, error) {
	h := t.host
	sender := state.Sender{Session: session.ID(t.lease), Generation: leaseGeneration, Rules: h.cfg.rules(t.caller), Identities: t.caller.Identities}
	if t.lease != 0 && grant == nil {
		if err := h.confirmLease(ctx, t.lease); err != nil { // or a face could write as a client's session
			return nil, err
		}
	}
	reply, err := h.submit(ctx, grant, sender, op, body)
	if errors.Is(err, znode.ErrSessionExpired) {
		err = host.ErrNoLease
	}
	return new(wire.NewDecoder(reply)), err
}

// readMulti returns the results of the caller's operations, or the step that failed.
func readMulti(reply *wire.Decoder, steps []step, ops int) (results []client.Result, failed *step, code znode.Error) {
	results = make([]client.Result, ops)
	for i := range steps {
		switch op, _ := reply.MultiHeader(); op {
		case wire.OpError:
			if code := znode.Error(reply.Int()); code != znode.OK {
				return nil, &steps[i], code
			}
		case wire.OpCreate2: // an operation's own step comes after its parents', and overwrites them
			results[steps[i].op] = client.Result{Path: reply.Text(), Stat: reply.Stat()}
		case wire.OpSetData:
			results[steps[i].op].Stat = reply.Stat()
		}
	}
	return results, nil, znode.OK
}
