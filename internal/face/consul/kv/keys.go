package kv

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/roost/roost/client"
	"github.com/roost/roost/config"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/znode"
)

// A key that starts with sharedPrefix is the node of the same name, if there can be
// one. Every other key is under ownRoot, with each part escaped.
const (
	sharedPrefix = "config/"
	sharedRoot   = config.DefaultRoot
	ownRoot      = "/consul/kv"
	// oddRoot has the keys in sharedPrefix that are no node's name, such as a folder's.
	oddRoot = ownRoot + sharedRoot
	// emptyPart is the name for what follows the slash of "folder/". Escaping never gives it.
	emptyPart = "%"
)

// The limits, in bytes. Past them a write is refused.
const (
	MaxKey   = 1024
	MaxValue = 512 << 10
)

func checkKey(key string) error {
	if len(key) > MaxKey || !utf8.ValidString(key) {
		return fmt.Errorf("%w: a key must be UTF-8, of at most %d bytes", client.ErrInvalidArgument, MaxKey)
	}
	return nil
}

func isShared(path string) bool { return strings.HasPrefix(path, sharedRoot+"/") }

// canShare reports whether a node may have this path, and is no document's history.
func canShare(path string) bool {
	return znode.ValidPath(path) && !slices.ContainsFunc(strings.Split(path, "/"), nodename.IsHistory)
}

func pathOf(key string) string {
	if path := "/" + key; isShared(path) && canShare(path) {
		return path
	}
	return escapedPath(key)
}

func escapedPath(key string) string {
	parts := strings.Split(key, "/")
	for i, part := range parts {
		if parts[i] = nodename.Escape(part); part == "" {
			parts[i] = emptyPart
		}
	}
	return ownRoot + "/" + strings.Join(parts, "/")
}

// keyOf reverses pathOf and escapedPath. For a path that neither gives, it returns
// a key that has another.
func keyOf(path string) string {
	escaped, own := strings.CutPrefix(path, ownRoot+"/")
	if !own {
		return path[1:]
	}
	parts := strings.Split(escaped, "/")
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part) // emptyPart fails, and so gives ""
	}
	return strings.Join(parts, "/")
}

// partOf returns the last part of keyOf(path).
func partOf(path string) string {
	_, name := znode.Split(path)
	if !isShared(path) {
		name, _ = url.PathUnescape(name) // as in keyOf
	}
	return name
}

// flatName is a key as one node's name.
func flatName(key string) string { return nodename.Escape(key) }

// folders returns the nodes whose children lead to all the keys that start with prefix.
func folders(prefix string) []string {
	paths := []string{ownRoot}
	slash := strings.LastIndexByte(prefix, '/')
	if slash >= 0 {
		paths[0] = escapedPath(prefix[:slash])
	}
	if strings.HasPrefix(sharedPrefix, prefix) {
		return append(paths, sharedRoot)
	}
	if strings.HasPrefix(prefix, sharedPrefix) && canShare("/"+prefix[:slash]) {
		return append(paths, "/"+prefix[:slash])
	}
	return paths
}
