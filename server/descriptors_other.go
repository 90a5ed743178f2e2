//go:build !unix

package server

func descriptors() (open, limit int64, ok bool) { return 0, 0, false }
