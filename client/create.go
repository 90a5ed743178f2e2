package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/roost/roost/znode"
)

// CreateOptions describe a new node. The zero value makes a persistent node
// under an existing parent.
type CreateOptions struct {
	Mode    znode.Mode
	TTL     time.Duration // for the TTL modes, and only for them
	ACL     []znode.ACL   // unset, it is Config.ACL
	Parents Parents
}

// Parents says what Create does about missing ancestors. Those that it makes
// are empty and have Config.ACL. A missing chroot is made too, always persistent.
type Parents int

// The ways to deal with missing ancestors.
const (
	NoParents         Parents = iota // fail with znode.ErrNoNode
	PersistentParents                // make them
	ContainerParents                 // make them, to be removed once they are empty again
)

// maxParentTries is how often Create makes the parents, which others may be
// removing just as fast.
const maxParentTries = 100

// Create makes a node and returns its path, which in a sequential mode ends in
// the counter that the server added.
func (t *tree) Create(ctx context.Context, path string, data []byte, options CreateOptions) (string, error) {
	made, err := t.CreateStat(ctx, path, data, options)
	return made.Path, err
}

// CreateStat is Create, and returns the new node's Stat too, at no extra cost.
func (t *tree) CreateStat(ctx context.Context, path string, data []byte, options CreateOptions) (Result, error) {
	r, size, err := t.createRequest(path, data, options)
	if err != nil {
		return Result{}, callError("create", path, err)
	}
	made, err := t.create(ctx, r, size, options.TTL)
	for try := 0; errors.Is(err, znode.ErrNoNode) && options.Parents != NoParents && try < maxParentTries; try++ {
		if err = t.createParent(ctx, r.Path, options.Parents); err == nil {
			made, err = t.create(ctx, r, size, options.TTL)
		}
	}
	if err != nil {
		return Result{}, callError("create", path, err)
	}
	made.Path = t.relative(made.Path)
	return made, nil
}

// createRequest checks a create, and returns it with its encoded size.
func (t *tree) createRequest(path string, data []byte, options CreateOptions) (*zk.CreateRequest, int, error) {
	full, err := t.resolve(path)
	if options.Mode.IsSequential() && strings.HasPrefix(path, "/") && znode.ValidPath(path+"0") {
		full, err = t.chroot+path, nil // the counter completes the name
	}
	ttl := options.TTL.Milliseconds()
	switch {
	case err != nil:
		return nil, 0, err
	case !options.Mode.Valid():
		return nil, 0, badArguments("%d is not a create mode", options.Mode)
	case options.Mode.IsTTL() && (ttl < 1 || ttl > znode.MaxTTL):
		return nil, 0, badArguments("the TTL is %v, and must be between 1ms and 34 years", options.TTL)
	case !options.Mode.IsTTL() && options.TTL != 0:
		return nil, 0, badArguments("a TTL needs one of the TTL modes")
	}
	if options.ACL == nil {
		options.ACL = t.acl
	}
	acl, aclSize := libraryACL(options.ACL)
	size := 4 + len(full) + 4 + len(data) + aclSize + 4
	if options.Mode.IsTTL() {
		size += 8
	}
	return &zk.CreateRequest{Path: full, Data: bytes.Clone(data), Acl: acl, Flags: int32(options.Mode)}, size, nil
}

func badArguments(format string, args ...any) error {
	return notSent(fmt.Errorf("%w: %s", ErrInvalidArgument, fmt.Sprintf(format, args...)))
}

func (t *tree) create(ctx context.Context, r *zk.CreateRequest, size int, ttl time.Duration) (Result, error) {
	return write(ctx, t, size, func(l *link) (made Result, err error) {
		var reply string
		switch mode := znode.Mode(r.Flags); {
		case mode == znode.Container:
			reply, err = l.library.CreateContainer(r.Path, r.Data, r.Flags, r.Acl)
		case mode.IsTTL():
			reply, err = l.library.CreateTTL(r.Path, r.Data, r.Flags, r.Acl, ttl)
		default:
			reply, err = l.library.Create(r.Path, r.Data, r.Flags, r.Acl)
		}
		if err == nil {
			made, err = splitCreateReply(reply)
		}
		return made, l.translate(err)
	})
}

// createParent makes the missing ancestors of a server's path. It works upwards
// first, as we may have no right to create anything near the root.
func (t *tree) createParent(ctx context.Context, path string, parents Parents) error {
	parent, _ := znode.Split(path)
	acl, aclSize := libraryACL(t.acl)
	r := &zk.CreateRequest{Path: parent, Data: []byte{}, Acl: acl}
	if parents == ContainerParents && len(parent) > len(t.chroot) {
		r.Flags = int32(znode.Container)
	}
	size := 4 + len(parent) + 4 + aclSize + 4
	_, err := t.create(ctx, r, size, 0)
	if errors.Is(err, znode.ErrNoNode) && parent != "/" {
		if err = t.createParent(ctx, parent, parents); err == nil {
			_, err = t.create(ctx, r, size, 0)
		}
	}
	if errors.Is(err, znode.ErrNodeExists) || errors.Is(err, errLinkDown) {
		return nil // creating the child will show whether it is there
	}
	return err
}
