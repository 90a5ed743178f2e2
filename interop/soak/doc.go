// Package soak runs three real members with every protocol in use at once, under
// kills, freezes, partitions and a rolling restart.
//
//	go test ./soak -v -for 20m -timeout 30m
//
// It checks that nothing acknowledged is lost, every listener hears of every
// change, locks exclude, no live instance is evicted, every dead one is, and the
// trees end equal. A run of ten minutes or more also checks that memory,
// goroutines, descriptors and disk stay flat. It needs Linux.
package soak
