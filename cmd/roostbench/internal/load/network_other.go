//go:build !linux

package load

func newFastestNetwork() (network, error) { return newPortableNetwork() }
