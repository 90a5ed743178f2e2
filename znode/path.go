package znode

import (
	"errors"
	"fmt"
	"strings"
)

// ErrInvalidPath is wrapped by every error from CheckPath.
var ErrInvalidPath = errors.New("invalid path")

// CheckPath says what, if anything, keeps path from naming a node.
func CheckPath(path string) error {
	if fault := pathFault(path); fault != "" {
		return fmt.Errorf("%w %q: %s", ErrInvalidPath, path, fault)
	}
	return nil
}

// ValidPath is CheckPath without the explanation, and never allocates.
func ValidPath(path string) bool { return pathFault(path) == "" }

func pathFault(path string) string {
	switch {
	case path == "/":
		return ""
	case path == "" || path[0] != '/':
		return "it must start with /"
	case path[len(path)-1] == '/':
		return "it must not end with /"
	}
	start := 1
	for i, r := range path {
		switch {
		case r == '/' && i > 0:
			if fault := nameFault(path[start:i]); fault != "" {
				return fault
			}
			start = i + 1
		case r >= 0x20 && r < 0x7f:
		case r <= 0x9f:
			return "it holds a control character"
		case r >= 0xd800 && r <= 0xf8ff, r >= 0xfff0: // malformed UTF-8 reads as U+FFFD
			return "it holds an emoji, a private-use character or malformed UTF-8"
		}
	}
	return nameFault(path[start:])
}

func nameFault(name string) string {
	switch name {
	case "":
		return "it has an empty part (//)"
	case ".", "..":
		return "it has a relative part (. or ..)"
	}
	return ""
}

// Split returns the text before and after path's last slash. The parent of a
// top-level node, and of the root itself, is "/".
func Split(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	if i <= 0 {
		return "/", path[i+1:]
	}
	return path[:i], path[i+1:]
}

// Join returns the path of parent's child name.
func Join(parent, name string) string {
	if parent == "/" {
		return "/" + name
	}
	return parent + "/" + name
}
