// Package client talks to roost and to Apache ZooKeeper.
//
// A [Client] keeps one session open, moves it to another server when a
// connection fails, and opens a new one when it is lost. It is safe for
// concurrent use: share one between all the locks, registrations and watches of
// a program. A [Conn] is a single session, for work that must not carry over
// into the next one.
//
// # Failures
//
// Every call returns when its context ends, and until then waits for a
// connection. Reads are retried; writes never are. A failed write is one of:
//
//   - [ErrNotSent]: it did not leave this process, and changed nothing.
//   - A [znode.Error]: the server refused it, and it changed nothing.
//   - [ErrUnknownOutcome]: it may have been applied. It cannot overtake a later
//     call in the same session, so Sync and a read tell which.
//
// # Watches
//
// GetW, ExistsW and ChildrenW set one-shot watches, which report to a [Watcher]
// and last as long as their session. [Client.WatchNode], [Client.WatchChildren],
// [Client.WatchChildData] and [Client.WatchTree] are continuous: they last
// through reconnects and lost sessions.
package client
