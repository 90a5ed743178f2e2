// Package interop tests roost against real peers: Apache ZooKeeper, its Java
// client, Curator, kazoo and go-zookeeper. It is a module of its own, so that
// roost's tests need nothing but Go.
//
// A test whose peer is not installed is skipped, or fails if CI=true.
package interop
