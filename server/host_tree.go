package server

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/watch"
	"github.com/roost/roost/znode"
)

func (h *faceHost) Tree(caller *host.Caller) client.Tree { return &faceTree{h, &caller.Caller, 0} }

func (h *faceHost) LeaseTree(caller *host.Caller, id host.LeaseID) client.Tree {
	return &faceTree{h, &caller.Caller, id}
}

// faceTree implements client.Tree inside the server.
type faceTree struct {
	host   *faceHost
	caller *znode.Caller
	lease  host.LeaseID // 0 if it has none
}

func treeError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &client.Error{Op: op, Path: path, Err: err}
}

// read calls use with the node at path, if the caller has one of perms on it.
func (t *faceTree) read(ctx context.Context, op, path string, perms znode.Perm, use func(*znode.Tree, znode.Ref, znode.Error) znode.Error) (stat znode.Stat, _ error) {
	if err := cmp.Or(znode.CheckPath(path), ctx.Err()); err != nil {
		return stat, treeError(op, path, notSent(err))
	}
	h := t.host
	h.mu.RLock()
	defer h.mu.RUnlock()
	ref, code := h.state.Reach(path, t.caller, perms)
	if code == znode.OK {
		h.state.Tree().Stat(ref, &stat)
	}
	return stat, treeError(op, path, asError(use(h.state.Tree(), ref, code)))
}

func (t *faceTree) Get(ctx context.Context, path string) ([]byte, znode.Stat, error) {
	return t.GetW(ctx, path, nil)
}

func (t *faceTree) GetW(ctx context.Context, path string, w *client.Watcher) (data []byte, stat znode.Stat, err error) {
	stat, err = t.read(ctx, "get", path, znode.PermRead, func(tree *znode.Tree, ref znode.Ref, code znode.Error) znode.Error {
		if code == znode.OK {
			data = tree.Data(ref)
			t.watch(w, path, watch.Data)
		}
		return code
	})
	return bytes.Clone(data), stat, err
}

func (t *faceTree) Exists(ctx context.Context, path string) (bool, znode.Stat, error) {
	return t.ExistsW(ctx, path, nil)
}

func (t *faceTree) ExistsW(ctx context.Context, path string, w *client.Watcher) (exists bool, stat znode.Stat, err error) {
	stat, err = t.read(ctx, "stat", path, znode.PermRead, func(_ *znode.Tree, _ znode.Ref, code znode.Error) znode.Error {
		if exists = code == znode.OK; !exists && code != znode.ErrNoNode {
			return code
		}
		t.watch(w, path, watch.Data)
		return znode.OK
	})
	return exists, stat, err
}

func (t *faceTree) Children(ctx context.Context, path string) ([]string, znode.Stat, error) {
	return t.ChildrenW(ctx, path, nil)
}

func (t *faceTree) ChildrenW(ctx context.Context, path string, w *client.Watcher) (names []string, stat znode.Stat, err error) {
	stat, err = t.read(ctx, "list", path, znode.PermRead, func(tree *znode.Tree, ref znode.Ref, code znode.Error) znode.Error {
		if code == znode.OK {
			names = make([]string, 0, tree.NumChildren(ref))
			for child := range tree.Children(ref) {
				names = append(names, tree.Name(child))
			}
			t.watch(w, path, watch.Children)
		}
		return code
	})
	return names, stat, err
}

func (t *faceTree) ACL(ctx context.Context, path string) (acl []znode.ACL, stat znode.Stat, err error) {
	stat, err = t.read(ctx, "get the ACL of", path, znode.PermRead|znode.PermAdmin, func(tree *znode.Tree, ref znode.Ref, code znode.Error) znode.Error {
		if code == znode.OK {
			acl = slices.Clone(shownACL(t.caller, tree.ACL(ref)))
		}
		return code
	})
	return acl, stat, err
}

func (t *faceTree) Sync(ctx context.Context) error { return treeError("sync", "", t.host.Sync(ctx)) }

func (t *faceTree) Create(ctx context.Context, path string, data []byte, options client.CreateOptions) (string, error) {
	result, err := t.one(ctx, client.CreateOp(path, data, options))
	return result.Path, err
}

func (t *faceTree) CreateStat(ctx context.Context, path string, data []byte, options client.CreateOptions) (client.Result, error) {
	return t.one(ctx, client.CreateOp(path, data, options))
}

func (t *faceTree) Set(ctx context.Context, path string, data []byte, version int32) (znode.Stat, error) {
	result, err := t.one(ctx, client.SetOp(path, data, version))
	return result.Stat, err
}

func (t *faceTree) Delete(ctx context.Context, path string, version int32) error {
	_, err := t.one(ctx, client.DeleteOp(path, version))
	return err
}

func (t *faceTree) one(ctx context.Context, op client.Op) (client.Result, error) {
	results, _, err := t.transact(ctx, nil, []client.Op{op})
	if err != nil {
		return client.Result{}, treeError(string(op.Kind), op.Path, err)
	}
	return results[0], nil
}

func (t *faceTree) Multi(ctx context.Context, ops ...client.Op) ([]client.Result, error) {
	return t.multi(ctx, nil, ops)
}

func (t *faceTree) multi(ctx context.Context, grant []byte, ops []client.Op) ([]client.Result, error) {
	switch results, i, err := t.transact(ctx, grant, ops); {
	case err == nil:
		return results, nil
	case i < 0:
		return nil, &client.Error{Op: "transaction", Index: i, Err: err}
	default:
		return nil, &client.Error{Op: "transaction: " + string(ops[i].Kind), Path: ops[i].Path, Index: i, Err: err}
	}
}

func (t *faceTree) SetACL(ctx context.Context, path string, acl []znode.ACL, version int32) (znode.Stat, error) {
	const op = "set the ACL of"
	if err := znode.CheckPath(path); err != nil {
		return znode.Stat{}, treeError(op, path, notSent(err))
	}
	w := wire.Write{Op: wire.OpSetACL, Path: path, ACL: wire.AppendACL(nil, acl), Version: version}
	reply, err := t.send(ctx, nil, w.Op, w.Append(nil))
	if err != nil {
		return znode.Stat{}, treeError(op, path, err)
	}
	return reply.Stat(), nil
}
