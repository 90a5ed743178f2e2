package config

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/fanout"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

// An earlier version is a child of its document, named
//
//	.history1-VERSION-UNIXMILLIS-SECRET
//
// where the 1 is the format. It may be read by those who could read the document
// when it was replaced. ACLs are not inherited, so that alone would leave it open
// when the document is closed later. The random SECRET prevents that: the name can
// be learned only by listing the document, which takes the right to read it.
var historyName = regexp.MustCompile(`^\.history1-(-?\d{1,10})-(-?\d{1,18})-\w+$`)

// HistoryLength is how many earlier versions of a document are kept.
const HistoryLength = 20

// keptVersion is an earlier version, without its data.
type keptVersion struct {
	Document
	path string
}

// kept lists a document's earlier versions, newest first.
func (s *Store) kept(ctx context.Context, path string) (versions []keptVersion, document znode.Stat, _ error) {
	children, document, err := s.tree.Children(ctx, path)
	_, name := znode.Split(path)
	for _, child := range children {
		if m := historyName.FindStringSubmatch(child); m != nil {
			version, _ := strconv.ParseInt(m[1], 10, 32) // the pattern admits only numbers
			millis, _ := strconv.ParseInt(m[2], 10, 64)
			versions = append(versions, keptVersion{Document{Name: name, Version: int32(version), Modified: time.UnixMilli(millis)}, znode.Join(path, child)})
		}
	}
	// By time first, since an export and import keeps these nodes but starts the count again.
	slices.SortFunc(versions, func(a, b keptVersion) int {
		return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(b.Version, a.Version))
	})
	return versions, document, err
}

func dropAll(versions []keptVersion) (ops []client.Op) {
	for i := range versions {
		ops = append(ops, client.DeleteOp(versions[i].path, znode.AnyVersion))
	}
	return ops
}

// replace sets a document and keeps its old version.
func (s *Store) replace(ctx context.Context, path string, old *Document, data []byte, with []client.Op) (znode.Stat, error) {
	kept, _, err := s.kept(ctx, path)
	if err != nil {
		return znode.Stat{}, raced(err)
	}
	acl, stat, err := s.tree.ACL(ctx, path)
	if err = cmp.Or(err, old.check(stat)); err != nil {
		return znode.Stat{}, raced(err)
	}
	node := znode.Join(path, fmt.Sprintf("%s%d-%d-%s", nodename.HistoryPrefix, old.Version, old.Modified.UnixMilli(), rand.Text()))
	commit := func(acl []znode.ACL) ([]client.Result, error) {
		ops := []client.Op{client.SetOp(path, data, old.Version), client.CreateOp(node, old.Data, client.CreateOptions{ACL: acl})}
		return s.commit(ctx, append(ops, dropAll(kept[min(len(kept), HistoryLength-1):])...), with)
	}
	readers, complete := readersOf(acl)
	var results []client.Result
	if !complete { // the writer at least is a reader, and can be named without its hash
		results, err = commit(append(readers, znode.ACL{Perms: znode.PermRead, Scheme: znode.SchemeAuth}))
	}
	if complete || errors.Is(err, znode.ErrInvalidACL) { // or the writer has no identity but its address
		results, err = commit(readers)
	}
	if err != nil {
		return znode.Stat{}, err
	}
	return results[0].Stat, nil
}

// readersOf returns a list that lets acl's readers read, and do nothing else. It is
// incomplete if the server hid digests, as it does from all but a node's admins.
func readersOf(acl []znode.ACL) (readers []znode.ACL, complete bool) {
	complete = true
	for _, entry := range acl {
		switch entry.Perms &= znode.PermRead; {
		case entry.Perms != 0 && entry.Scheme == znode.SchemeWorld:
			return []znode.ACL{entry}, true
		case entry.Perms != 0 && entry.Scheme == znode.SchemeDigest && strings.HasSuffix(entry.ID, ":x"):
			complete = false
		default: // kept even with no permission, since a list cannot be empty
			readers = append(readers, entry)
		}
	}
	return readers, complete
}

// History returns a document and its earlier versions, newest first. A change that
// bypassed Set leaves a gap, for the version that it replaced.
func (s *Store) History(ctx context.Context, name string) ([]Document, error) {
	return s.versions(ctx, name, func(int32) bool { return true })
}

// GetVersion returns one of the versions that History lists.
func (s *Store) GetVersion(ctx context.Context, name string, version int32) (Document, error) {
	found, err := s.versions(ctx, name, func(v int32) bool { return v == version })
	switch {
	case err != nil:
		return Document{}, err
	case len(found) == 0:
		return Document{}, fmt.Errorf("version %d is not in the history of %s: %w", version, name, znode.ErrNoNode)
	case found[0].Hidden:
		return Document{}, fmt.Errorf("version %d of %s: %w", version, name, znode.ErrNoAuth)
	}
	return found[0], nil
}

func (s *Store) versions(ctx context.Context, name string, wanted func(version int32) bool) (found []Document, err error) {
	for range maxTries {
		var now Document
		var kept []keptVersion
		if now, err = s.Get(ctx, name); err == nil {
			kept, _, err = s.kept(ctx, znode.Join(s.options.Root, name))
		}
		if err != nil {
			return nil, err
		}
		// One that is not older than now was replaced since we read that.
		kept = slices.DeleteFunc(kept, func(k keptVersion) bool {
			return !wanted(k.Version) || k.Version >= now.Version && !k.Modified.Before(now.Modified)
		})
		err = fanout.Each(len(kept), func(i int) (err error) {
			kept[i].Data, _, err = s.tree.Get(ctx, kept[i].path)
			if kept[i].Hidden = errors.Is(err, znode.ErrNoAuth); kept[i].Hidden {
				return nil
			}
			return err
		})
		if errors.Is(err, znode.ErrNoNode) {
			continue // a writer has just dropped the oldest
		} else if err != nil {
			break
		}
		if wanted(now.Version) {
			found = append(found, now)
		}
		for i := range kept {
			found = append(found, kept[i].Document)
		}
		break
	}
	return found, err
}

// Rollback is Set with the bytes of the version to, so it makes a new version.
func (s *Store) Rollback(ctx context.Context, name string, to int32, expected Revision) (Document, error) {
	earlier, err := s.GetVersion(ctx, name, to)
	if err != nil {
		return Document{}, err
	}
	return s.Set(ctx, name, earlier.Data, expected)
}

// Diff returns the changes between two versions as a unified diff, which is empty
// if they differ at most in their encoding and line ends.
func Diff(before, after Document) string {
	label := func(d *Document) string { return fmt.Sprintf("%s (version %d)", d.Name, d.Version) }
	text := diff.Diff(label(&before), []byte(decode(before.Data)), label(&after), []byte(decode(after.Data)))
	_, unified, _ := strings.Cut(string(text), "\n") // the first line only repeats the labels
	return unified
}
