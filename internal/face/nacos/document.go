package nacos

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5" //nolint:gosec // The protocol compares documents by it.
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

// docKey names a document as one client spells it, which is how it must be told of it.
type docKey struct {
	DataID string `json:"dataId"`
	Group  string `json:"group"`
	Tenant string `json:"tenant"`
}

// path returns the document's node.
func (k docKey) path() (string, error) {
	s, err := newScope(k.Tenant, k.Group)
	if err = cmp.Or(err, checkName("dataId", k.DataID)); err != nil {
		return "", err
	}
	if strings.Contains(k.DataID, "/") || !znode.ValidPath("/"+k.DataID) {
		return "", badRequest("dataId %q holds a slash, or is otherwise no node's name", k.DataID)
	}
	if s.isDefault() {
		return znode.Join(config.DefaultRoot, k.DataID), nil
	}
	return strings.Join([]string{directory.GroupDocumentsRoot, nodename.Escape(s.namespace), nodename.Escape(s.group), k.DataID}, "/"), nil
}

// contentType goes by the name, as it does for every other reader of the document.
func (k docKey) contentType() string {
	if ext := strings.ToLower(path.Ext(k.DataID)); ext == ".xml" || ext == ".html" {
		return ext[1:]
	}
	return cmp.Or(string(config.FormatOf(k.DataID)), "text")
}

// text is what a client gets for a document. If it could not decode that, its
// digest would never match, and it would fetch the document again for ever.
func text(data []byte) []byte {
	if utf8.Valid(data) {
		return data
	}
	return bytes.ToValidUTF8(data, []byte("\uFFFD"))
}

// digest is empty for a missing document. Nacos has no empty ones, so they count as missing.
func digest(data []byte) string {
	if len(data) == 0 {
		return ""
	}
	sum := md5.Sum(text(data)) //nolint:gosec // As above.
	return hex.EncodeToString(sum[:])
}

// catchUp comes before a client's read of documents. Clients take any other digest
// for a newer one, so a member that is behind would roll their settings back.
// Refused, they try another member, and keep what they have.
func (f *Face) catchUp(ctx context.Context) error {
	return f.patiently(ctx, func() error { return f.host.Sync(ctx) })
}

// node reads this member's copy. A missing node has no data.
func (f *Face) node(caller *host.Caller, path string) (node host.Node, err error) {
	f.host.Read(caller, func(v host.View) { node, err = v.Get(path) })
	if err != nil && !errors.Is(err, znode.ErrNoNode) {
		return host.Node{}, fmt.Errorf("%s: %w", path, err)
	}
	return node, nil
}

// document is one as clients read it.
type document struct {
	Content      string `json:"content"`
	MD5          string `json:"md5"`
	ContentType  string `json:"contentType"`
	LastModified int64  `json:"lastModified"`
}

// get fails with znode.ErrNoNode for a missing document.
func (f *Face) get(ctx context.Context, caller *host.Caller, k docKey, tag string) (document, error) {
	path, err := k.path()
	if err != nil {
		return document{}, err
	}
	if tag != "" {
		return document{}, unsupported("a document's tag")
	}
	if err := f.catchUp(ctx); err != nil {
		return document{}, err
	}
	node, err := f.node(caller, path)
	if err == nil && len(node.Data) == 0 {
		err = fmt.Errorf("%s: %w", path, znode.ErrNoNode)
	}
	if err != nil {
		return document{}, err
	}
	return document{string(text(node.Data)), f.topics.find(path).digest(&node), k.contentType(), node.Stat.Mtime}, nil
}

// change calls write with the store that holds a document.
func (f *Face) change(ctx context.Context, caller *host.Caller, k docKey, write func(store *config.Store, path string) error) error {
	path, err := k.path()
	if err != nil {
		return err
	}
	root, _ := znode.Split(path)
	return f.patiently(ctx, func() error {
		if err := f.host.Sync(ctx); err != nil { // the ACL to inherit may be new
			return err
		}
		return write(config.NewStore(f.host.Tree(caller), config.Options{Root: root, ACL: f.dir.InheritedACL(caller, path), Unchecked: true}), path)
	})
}

// publish stores content, if casMD5 is empty or the digest of what it replaces.
// Otherwise it fails with znode.ErrBadVersion. option gives the request's other fields.
func (f *Face) publish(ctx context.Context, caller *host.Caller, k docKey, content, casMD5 string, option func(string) string) error {
	// To ignore one would release to everyone what was meant for a few, or lose a key.
	for _, name := range [...]string{"tag", "betaIps", "grayName", "encryptedDataKey"} {
		if option(name) != "" {
			return unsupported("publishing with " + name)
		}
	}
	if content == "" {
		return badRequest("content is empty")
	}
	return f.change(ctx, caller, k, func(store *config.Store, path string) error {
		expected := config.Any
		if casMD5 != "" {
			old, err := store.Get(ctx, k.DataID)
			if err != nil && !errors.Is(err, znode.ErrNoNode) {
				return err
			}
			if expected = old.Revision; digest(old.Data) != casMD5 {
				return fmt.Errorf("%w: %s no longer has the content that casMd5 names", znode.ErrBadVersion, k.DataID)
			}
		}
		if err := f.dir.MakeParents(ctx, caller, path); err != nil {
			return err
		}
		_, err := store.Set(ctx, k.DataID, []byte(content), expected)
		return err
	})
}

// remove deletes a document with its history, if it is there.
func (f *Face) remove(ctx context.Context, caller *host.Caller, k docKey, tag string) error {
	if tag != "" {
		return unsupported("a document's tag")
	}
	return f.change(ctx, caller, k, func(store *config.Store, _ string) error {
		if err := store.Delete(ctx, k.DataID, config.Any); !errors.Is(err, znode.ErrNoNode) {
			return err
		}
		return nil
	})
}
