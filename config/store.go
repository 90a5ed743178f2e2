package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

const (
	// DefaultRoot is where Spring Cloud Zookeeper looks for settings.
	DefaultRoot = "/config"
	// MaxDocumentBytes lets a document and the version that it replaces share one
	// request. A larger one is refused with client.ErrTooLarge.
	MaxDocumentBytes = 500 << 10
)

// Revision names one state of a document, for a write that must not overwrite any
// other. Unlike a Version it never repeats, even if the document is deleted and made
// again. It is the Mzxid of the document's node.
type Revision int64

// What a write may expect in place of a Document's Revision.
const (
	Any    Revision = -1 // whatever is there
	Absent Revision = -2 // no document: Set creates one and never replaces one
)

// Options adjust a Store.
type Options struct {
	// Root is the parent of the documents. Unset, it is DefaultRoot.
	Root string
	// ACL is the access list of new documents. Unset, it is the client's own.
	ACL []znode.ACL
	// Unchecked stores any bytes, as Nacos and Consul do.
	Unchecked bool
}

// Store is the documents under one root. It holds no state of its own.
//
// A document is the node ROOT/NAME, and its data is the bytes as given. Errors wrap
// znode.ErrNoNode for a missing document or version, znode.ErrBadVersion for a
// conflict, and znode.ErrInvalidPath for a name that no document can have.
type Store struct {
	tree    client.Tree
	options Options
}

// NewStore returns the store in tree, which is usually a *client.Client.
func NewStore(tree client.Tree, options Options) *Store {
	options.Root = cmp.Or(options.Root, DefaultRoot)
	return &Store{tree, options}
}

// Document is one version of a document.
type Document struct {
	Name     string
	Data     []byte
	Version  int32    // 0 when it was created, and one more for each change
	Revision Revision // unset for an earlier version
	Modified time.Time

	// Hidden marks, in a History, a version whose Data the caller may not read.
	Hidden bool
}

func newDocument(name string, data []byte, stat znode.Stat) Document {
	return Document{Name: name, Data: data, Version: stat.Version, Revision: Revision(stat.Mzxid), Modified: time.UnixMilli(stat.Mtime)}
}

// check is for the last read before a write. The server compares only versions, so it
// would take a document that has been made again for d.
func (d *Document) check(now znode.Stat) error {
	if Revision(now.Mzxid) != d.Revision {
		return znode.ErrBadVersion
	}
	return nil
}

func childPath(root, name string) (string, error) {
	path := znode.Join(root, name)
	if name == "" || strings.Contains(name, "/") {
		return "", fmt.Errorf("%w %q: a name under %s cannot be empty or hold a slash", znode.ErrInvalidPath, name, root)
	}
	return path, znode.CheckPath(path)
}

// List returns the names under the root, sorted. Those with no Format may be
// documents too, or the tops of Spring's nodes.
func (s *Store) List(ctx context.Context) ([]string, error) {
	names, _, err := s.tree.Children(ctx, s.options.Root)
	if errors.Is(err, znode.ErrNoNode) {
		return nil, nil
	}
	slices.Sort(names)
	return names, err
}

// Get returns a document as it is now.
func (s *Store) Get(ctx context.Context, name string) (Document, error) {
	path, err := childPath(s.options.Root, name)
	if err != nil {
		return Document{}, err
	}
	data, stat, err := s.tree.Get(ctx, path)
	if err != nil {
		return Document{}, err
	}
	return newDocument(name, data, stat), nil
}

// Set checks data's syntax and stores it, if the document is at the revision
// expected. The version that it replaces joins the history in the same transaction.
// Equal bytes make no new version.
//
// Replacing a document takes the read, write, create and delete permissions on it.
func (s *Store) Set(ctx context.Context, name string, data []byte, expected Revision) (Document, error) {
	return s.set(ctx, name, data, expected, nil)
}

// Replace is Set for a document that exists, in one transaction with the operations in
// with. If there are any, even equal bytes make a new version. If one is refused, the
// *client.Error has its Index among them.
func (s *Store) Replace(ctx context.Context, name string, data []byte, expected Revision, with ...client.Op) (Document, error) {
	if expected == Any || expected == Absent {
		return Document{}, fmt.Errorf("%w: replacing %s takes its revision", client.ErrInvalidArgument, name)
	}
	return s.set(ctx, name, data, expected, with)
}

func (s *Store) set(ctx context.Context, name string, data []byte, expected Revision, with []client.Op) (Document, error) {
	if len(data) > MaxDocumentBytes {
		return Document{}, fmt.Errorf("%s is %w: it has %d bytes, and the limit is %d", name, client.ErrTooLarge, len(data), MaxDocumentBytes)
	}
	if !s.options.Unchecked {
		if err := Check(name, data); err != nil {
			return Document{}, err
		}
	}
	data = append([]byte{}, data...) // never null, which Java readers trip over
	var stored Document
	err := s.change(ctx, name, expected, func(path string, old *Document) error {
		switch {
		case old == nil:
			made, err := s.tree.CreateStat(ctx, path, data, client.CreateOptions{ACL: s.options.ACL, Parents: client.PersistentParents})
			stored = newDocument(name, data, made.Stat)
			return raced(err)
		case len(with) > 0 || !bytes.Equal(old.Data, data):
			stat, err := s.replace(ctx, path, old, data, with)
			stored = newDocument(name, data, stat)
			return err
		}
		stored = *old
		return nil
	})
	if err != nil {
		return Document{}, err
	}
	return stored, nil
}

// Delete removes a document and its history, if it is at the revision expected.
func (s *Store) Delete(ctx context.Context, name string, expected Revision) error {
	return s.change(ctx, name, expected, func(path string, old *Document) error {
		if old == nil {
			return fmt.Errorf("%s: %w", path, znode.ErrNoNode)
		}
		kept, stat, err := s.kept(ctx, path)
		if err = cmp.Or(err, old.check(stat)); err != nil {
			return raced(err)
		}
		ops := append([]client.Op{client.CheckOp(path, old.Version)}, dropAll(kept)...)
		_, err = s.commit(ctx, append(ops, client.DeleteOp(path, old.Version)), nil)
		return err
	})
}

// maxTries is how often a write that follows a read may lose to other writers.
const maxTries = 1000

// errRaced marks a refusal that calls for a new read.
var errRaced = errors.New("others keep changing it")

func raced(err error) error {
	if errors.Is(err, znode.ErrBadVersion) || errors.Is(err, znode.ErrNodeExists) || errors.Is(err, znode.ErrNoNode) {
		return fmt.Errorf("%w: %w", errRaced, err)
	}
	return err
}

// change calls write with the document, or nil if there is none, once that is as expected.
func (s *Store) change(ctx context.Context, name string, expected Revision, write func(path string, old *Document) error) error {
	path, err := childPath(s.options.Root, name)
	if err == nil {
		err = s.tree.Sync(ctx) // the caller may have read its revision from a server that is ahead of ours
	}
	if err != nil {
		return err
	}
	for range maxTries {
		var old Document
		switch old, err = s.Get(ctx, name); {
		case errors.Is(err, znode.ErrNoNode) && expected != Absent && expected != Any:
			return fmt.Errorf("%w: %s was expected at revision %d, but does not exist", znode.ErrBadVersion, name, expected)
		case errors.Is(err, znode.ErrNoNode):
			err = write(path, nil)
		case err != nil:
		case expected == Absent:
			return fmt.Errorf("%w: %s exists already, at version %d", znode.ErrBadVersion, name, old.Version)
		case expected != Any && expected != old.Revision:
			return fmt.Errorf("%w: %s has changed, and is now at version %d", znode.ErrBadVersion, name, old.Version)
		default:
			err = write(path, &old)
		}
		if !errors.Is(err, errRaced) {
			break
		}
	}
	return err
}

// commit applies the store's own operations and then the caller's, whose failures
// are for the caller to judge.
func (s *Store) commit(ctx context.Context, own, with []client.Op) ([]client.Result, error) {
	results, err := s.tree.Multi(ctx, slices.Concat(own, with)...)
	if fault, ok := errors.AsType[*client.Error](err); ok && fault.Index >= len(own) {
		fault.Index -= len(own)
	} else if ok && fault.Index >= 0 {
		fault.Index = -1
		_, name := znode.Split(fault.Path)
		if nodename.IsHistory(name) { // the name is a secret, and would mean nothing to a person
			fault.Op, fault.Path = "keep the history of", own[0].Path
		}
		return nil, raced(err)
	}
	return results, err
}
