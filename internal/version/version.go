// Package version says which roost this is.
package version

import (
	"runtime/debug"
	"strings"
)

// release is set by the linker for a packaged build:
//
//	-ldflags "-X github.com/roost/roost/internal/version.release=1.2.3"
var release string

const (
	module     = "github.com/roost/roost"
	unreleased = "0.0.0-dev"
)

// String returns roost's semantic version, with no leading "v". In a program
// that embeds roost it is the version of the dependency.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if number, ok := strings.CutPrefix(m.Version, "v"); ok && m.Path == module {
				return number
			}
		}
	}
	return unreleased
}
