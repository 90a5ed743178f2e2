package client

import (
	"bytes"
	"context"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/roost/roost/znode"
)

// Op is one operation of a transaction. Make it with CreateOp, SetOp, DeleteOp
// or CheckOp.
type Op struct {
	Kind    OpKind
	Path    string
	Data    []byte
	Version int32
	Options CreateOptions
}

// OpKind says what an Op does.
type OpKind string

// The kinds of Op.
const (
	OpCreate OpKind = "create"
	OpSet    OpKind = "set"
	OpDelete OpKind = "delete"
	OpCheck  OpKind = "check"
)

// CreateOp is Create in a transaction, where the container and TTL modes and
// the making of parents are not available.
func CreateOp(path string, data []byte, options CreateOptions) Op {
	return Op{Kind: OpCreate, Path: path, Data: data, Options: options}
}

// SetOp is Set in a transaction.
func SetOp(path string, data []byte, version int32) Op {
	return Op{Kind: OpSet, Path: path, Data: data, Version: version}
}

// DeleteOp is Delete in a transaction.
func DeleteOp(path string, version int32) Op { return Op{Kind: OpDelete, Path: path, Version: version} }

// CheckOp fails a transaction unless the node exists, with that Stat.Version if
// version is not znode.AnyVersion.
func CheckOp(path string, version int32) Op { return Op{Kind: OpCheck, Path: path, Version: version} }

// Result is what a write returned. In a transaction, a CreateOp gives only the
// Path and a SetOp only the Stat.
type Result struct {
	Path string
	Stat znode.Stat
}

// multiHeaderSize is the bytes before each operation, and after the last.
const multiHeaderSize = 9

// Multi applies all of ops, in order and as one change, or none of them. If one
// is refused, the Error has its Index.
func (t *tree) Multi(ctx context.Context, ops ...Op) ([]Result, error) {
	fault := func(i int, err error) error {
		return &Error{Op: "transaction: " + string(ops[i].Kind), Path: ops[i].Path, Index: i, Err: err}
	}
	requests, size := make([]any, len(ops)), multiHeaderSize
	for i, op := range ops {
		request, opSize, err := t.opRequest(op)
		if err != nil {
			return nil, fault(i, err)
		}
		requests[i], size = request, size+multiHeaderSize+opSize
	}
	replies, err := write(ctx, t, size, func(l *link) ([]zk.MultiResponse, error) {
		replies, err := l.library.Multi(requests...)
		return replies, l.translate(err)
	})
	if err != nil {
		if i := slices.IndexFunc(replies, func(r zk.MultiResponse) bool { return r.Error != nil }); i >= 0 && i < len(ops) {
			return nil, fault(i, err)
		}
		return nil, &Error{Op: "transaction", Index: -1, Err: err}
	}
	results := make([]Result, len(replies))
	for i, reply := range replies {
		if reply.String != "" {
			results[i].Path = t.relative(reply.String)
		}
		if reply.Stat != nil {
			results[i].Stat = znode.Stat(*reply.Stat)
		}
	}
	return results, nil
}

// opRequest returns op as the library takes it, and its encoded size.
func (t *tree) opRequest(op Op) (request any, size int, err error) {
	if op.Kind == OpCreate {
		// The server would commit these, and the library then fail to read the reply.
		if op.Options.Mode == znode.Container || op.Options.Mode.IsTTL() || op.Options.Parents != NoParents {
			return nil, 0, badArguments("a transaction cannot make container nodes, TTL nodes or parents")
		}
		return t.createRequest(op.Path, op.Data, op.Options)
	}
	full, err := t.resolve(op.Path)
	size = 4 + len(full) + 4
	switch op.Kind {
	case OpSet:
		return &zk.SetDataRequest{Path: full, Data: bytes.Clone(op.Data), Version: op.Version}, size + 4 + len(op.Data), err
	case OpDelete:
		return &zk.DeleteRequest{Path: full, Version: op.Version}, size, err
	default:
		return &zk.CheckVersionRequest{Path: full, Version: op.Version}, size, err
	}
}
