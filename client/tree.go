package client

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/roost/roost/znode"
)

// Tree is the operations on nodes. Client and Conn both have them; see Client
// for what each does.
type Tree interface {
	Get(ctx context.Context, path string) ([]byte, znode.Stat, error)
	Exists(ctx context.Context, path string) (bool, znode.Stat, error)
	Children(ctx context.Context, path string) ([]string, znode.Stat, error)
	ACL(ctx context.Context, path string) ([]znode.ACL, znode.Stat, error)
	Sync(ctx context.Context) error

	GetW(ctx context.Context, path string, w *Watcher) ([]byte, znode.Stat, error)
	ExistsW(ctx context.Context, path string, w *Watcher) (bool, znode.Stat, error)
	ChildrenW(ctx context.Context, path string, w *Watcher) ([]string, znode.Stat, error)

	Create(ctx context.Context, path string, data []byte, options CreateOptions) (string, error)
	CreateStat(ctx context.Context, path string, data []byte, options CreateOptions) (Result, error)
	Set(ctx context.Context, path string, data []byte, version int32) (znode.Stat, error)
	SetACL(ctx context.Context, path string, acl []znode.ACL, version int32) (znode.Stat, error)
	Delete(ctx context.Context, path string, version int32) error
	Multi(ctx context.Context, ops ...Op) ([]Result, error)
}

// tree implements Tree over the links that pick chooses.
type tree struct {
	pick       func(context.Context) (*link, error)
	chroot     string
	acl        []znode.ACL
	maxRequest int
}

// resolve checks a caller's path and returns the server's name for it.
func (t *tree) resolve(path string) (string, error) {
	if err := znode.CheckPath(path); err != nil {
		return "", notSent(err)
	}
	if path == "/" && t.chroot != "" {
		return t.chroot, nil
	}
	return t.chroot + path, nil
}

// relative is the reverse of resolve.
func (t *tree) relative(path string) string {
	if path == t.chroot {
		return "/"
	}
	return strings.TrimPrefix(path, t.chroot)
}

// view is the answer to a read.
type view struct {
	exists   bool
	stat     znode.Stat
	data     []byte
	children []string
	acl      []znode.ACL
	fired    <-chan zk.Event // the library's watch, if one was set
}

// A query is one kind of read.
type query struct {
	name     string
	children bool // whether its watch is on the child list
	run      func(c *zk.Conn, path string, watch bool) (view, *zk.Stat, error)
}

var (
	getQuery = &query{name: "get", run: func(c *zk.Conn, path string, watch bool) (v view, stat *zk.Stat, err error) {
		if v.exists = true; watch {
			v.data, stat, v.fired, err = c.GetW(path)
		} else {
			v.data, stat, err = c.Get(path)
		}
		return v, stat, err
	}}
	existsQuery = &query{name: "stat", run: func(c *zk.Conn, path string, watch bool) (v view, stat *zk.Stat, err error) {
		if watch {
			v.exists, stat, v.fired, err = c.ExistsW(path)
		} else {
			v.exists, stat, err = c.Exists(path)
		}
		return v, stat, err
	}}
	childrenQuery = &query{name: "list", children: true, run: func(c *zk.Conn, path string, watch bool) (v view, stat *zk.Stat, err error) {
		if v.exists = true; watch {
			v.children, stat, v.fired, err = c.ChildrenW(path)
		} else {
			v.children, stat, err = c.Children(path)
		}
		return v, stat, err
	}}
	aclQuery = &query{name: "get the ACL of", run: func(c *zk.Conn, path string, _ bool) (v view, stat *zk.Stat, err error) {
		entries, stat, err := c.GetACL(path)
		for _, entry := range entries {
			v.acl = append(v.acl, znode.ACL{Perms: znode.Perm(entry.Perms), Scheme: entry.Scheme, ID: entry.ID})
		}
		return v, stat, err
	}}
)

func (q *query) on(l *link, path string, watch bool) (view, error) {
	v, stat, err := q.run(l.library, path, watch)
	if err != nil {
		return view{}, l.translate(err)
	}
	v.stat = znode.Stat(*stat)
	return v, nil
}

// query reads a node, and has w told of its next change unless w is nil.
func (t *tree) query(ctx context.Context, q *query, path string, w *Watcher) (view, error) {
	full, err := t.resolve(path)
	if err != nil {
		return view{}, callError(q.name, path, err)
	}
	v, err := read(ctx, t, 4+len(full)+1, func(l *link) (view, error) {
		if w == nil {
			return q.on(l, full, false)
		}
		return l.session.watches.read(l, q, full, w)
	})
	return v, callError(q.name, path, err)
}

// Get returns a node's data and Stat.
func (t *tree) Get(ctx context.Context, path string) ([]byte, znode.Stat, error) {
	return t.GetW(ctx, path, nil)
}

// GetW is Get, and tells w once when the node's data changes or the node is
// deleted. It sets no watch if it fails, as it does for a missing node.
func (t *tree) GetW(ctx context.Context, path string, w *Watcher) ([]byte, znode.Stat, error) {
	v, err := t.query(ctx, getQuery, path, w)
	return v.data, v.stat, err
}

// Exists reports whether a node exists, and its Stat if so.
func (t *tree) Exists(ctx context.Context, path string) (bool, znode.Stat, error) {
	return t.ExistsW(ctx, path, nil)
}

// ExistsW is Exists, and tells w once when the node is created, changed or deleted.
func (t *tree) ExistsW(ctx context.Context, path string, w *Watcher) (bool, znode.Stat, error) {
	v, err := t.query(ctx, existsQuery, path, w)
	return v.exists, v.stat, err
}

// Children returns the names of a node's children, in no order, and its Stat.
func (t *tree) Children(ctx context.Context, path string) ([]string, znode.Stat, error) {
	return t.ChildrenW(ctx, path, nil)
}

// ChildrenW is Children, and tells w once when a child comes or goes or the
// node is deleted. It sets no watch if it fails, as it does for a missing node.
func (t *tree) ChildrenW(ctx context.Context, path string, w *Watcher) ([]string, znode.Stat, error) {
	v, err := t.query(ctx, childrenQuery, path, w)
	return v.children, v.stat, err
}

// ACL returns a node's access list and Stat.
func (t *tree) ACL(ctx context.Context, path string) ([]znode.ACL, znode.Stat, error) {
	v, err := t.query(ctx, aclQuery, path, nil)
	return v.acl, v.stat, err
}

// Sync waits until this client's server has caught up with the leader, so that
// later reads see every write that was acknowledged to anyone before the call.
func (t *tree) Sync(ctx context.Context) error {
	_, err := read(ctx, t, 4+1, func(l *link) (string, error) {
		path, err := l.library.Sync("/")
		return path, l.translate(err)
	})
	return callError("sync", "", err)
}

// update runs a write to an existing node, whose request has size bytes between
// the path and the version.
func (t *tree) update(ctx context.Context, op, path string, size int, do func(c *zk.Conn, path string) (*zk.Stat, error)) (znode.Stat, error) {
	full, err := t.resolve(path)
	if err != nil {
		return znode.Stat{}, callError(op, path, err)
	}
	stat, err := write(ctx, t, 4+len(full)+size+4, func(l *link) (znode.Stat, error) {
		stat, err := do(l.library, full)
		if err != nil || stat == nil {
			return znode.Stat{}, l.translate(err)
		}
		return znode.Stat(*stat), nil
	})
	return stat, callError(op, path, err)
}

// Set replaces a node's data, if its Stat.Version is version or version is
// znode.AnyVersion.
func (t *tree) Set(ctx context.Context, path string, data []byte, version int32) (znode.Stat, error) {
	data = bytes.Clone(data)
	return t.update(ctx, "set", path, 4+len(data), func(c *zk.Conn, path string) (*zk.Stat, error) {
		return c.Set(path, data, version)
	})
}

// SetACL replaces a node's access list, if its Stat.Aversion is version or
// version is znode.AnyVersion.
func (t *tree) SetACL(ctx context.Context, path string, acl []znode.ACL, version int32) (znode.Stat, error) {
	entries, size := libraryACL(acl)
	return t.update(ctx, "set the ACL of", path, size, func(c *zk.Conn, path string) (*zk.Stat, error) {
		return c.SetACL(path, entries, version)
	})
}

// Delete removes a node that has no children, if its Stat.Version is version or
// version is znode.AnyVersion.
func (t *tree) Delete(ctx context.Context, path string, version int32) error {
	_, err := t.update(ctx, "delete", path, 0, func(c *zk.Conn, path string) (*zk.Stat, error) {
		return nil, c.Delete(path, version)
	})
	return err
}

// libraryACL returns a copy of acl in the library's type, and its encoded size.
func libraryACL(acl []znode.ACL) (entries []zk.ACL, size int) {
	entries, size = slices.Grow(entries, len(acl)), 4
	for _, entry := range acl {
		entries = append(entries, zk.ACL{Perms: int32(entry.Perms), Scheme: entry.Scheme, ID: entry.ID})
		size += 4 + 4 + len(entry.Scheme) + 4 + len(entry.ID)
	}
	return entries, size
}
