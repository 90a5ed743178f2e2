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
	name    string
	path    string
	data    []byte
	version int32
	options CreateOptions
}

// CreateOp is Create in a transaction, where the container and TTL modes and
// the making of parents are not available.
func CreateOp(path string, data []byte, options CreateOptions) Op {
	return Op{name: "create", path: path, data: data, options: options}
}

// SetOp is Set in a transaction.
func SetOp(path string, data []byte, version int32) Op {
	return Op{name: "set", path: path, data: data, version: version}
}

// DeleteOp is Delete in a transaction.
func DeleteOp(path string, version int32) Op { return Op{name: "delete", path: path, version: version} }

// CheckOp fails a transaction unless the node exists, with that Stat.Version if
// version is not znode.AnyVersion.
func CheckOp(path string, version int32) Op { return Op{name: "check", path: path, version: version} }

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
		return &Error{Op: "transaction: " + ops[i].name, Path: ops[i].path, Index: i, Err: err}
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
	if op.name == "create" {
		// The server would commit these, and the library then fail to read the reply.
		if op.options.Mode == znode.Container || op.options.Mode.IsTTL() || op.options.Parents != NoParents {
			return nil, 0, badArguments("a transaction cannot make container nodes, TTL nodes or parents")
		}
		return t.createRequest(op.path, op.data, op.options)
	}
	full, err := t.resolve(op.path)
	size = 4 + len(full) + 4
	switch op.name {
	case "set":
		return &zk.SetDataRequest{Path: full, Data: bytes.Clone(op.data), Version: op.version}, size + 4 + len(op.data), err
	case "delete":
		return &zk.DeleteRequest{Path: full, Version: op.version}, size, err
	default:
		return &zk.CheckVersionRequest{Path: full, Version: op.version}, size, err
	}
}
