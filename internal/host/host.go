// Package host is what a server offers to the faces inside its process: the
// Eureka, Consul, Nacos, DNS and console front ends. Using it costs no socket,
// session or goroutine per request.
//
// A face turns a request's credentials into a [Caller], reads the member's own
// copy of the tree through a [View] or from a cache that a [Subscription] feeds,
// and writes through a client.Tree. Whatever must vanish with its owner belongs
// to a [Lease].
package host

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

// ErrNoQuorum means that this member cannot reach a majority, or has stopped. From
// a write it comes with client.ErrNotSent or client.ErrUnknownOutcome.
var ErrNoQuorum = errors.New("this server has no quorum")

// Host is one running server. Its methods are safe for concurrent use.
type Host interface {
	// Authenticate applies the rules of a wire connection. It fails with
	// znode.ErrAuthRequired if the server demands more than was given, and with
	// znode.ErrAuthFailed for a token that means nothing. As in ZooKeeper, a wrong
	// password is no error: it proves an identity that no ACL names.
	Authenticate(Credentials) (*Caller, error)

	// Read calls f with the tree as of one zxid. It works without a quorum. No
	// write is applied meanwhile, so f must be quick, must not block, and must call
	// no method of the Host.
	Read(caller *Caller, f func(View))
	// Zxid returns the last change that this member has applied. It is 0 while the
	// member has no data, when an empty answer would be a wrong one.
	Zxid() int64
	// Size returns the tree's nodes, and the bytes of their names and data. It is cheap.
	Size() (nodes int, bytes int64)
	// Stale reports whether this member is out of touch with the majority, so that
	// what it reads may be old.
	Stale() bool
	// Sync waits until this member has applied every write that was acknowledged
	// to anyone before the call. It logs nothing, but costs an ensemble a round trip.
	// It fails with ErrNoQuorum within about two seconds.
	Sync(ctx context.Context) error
	// SyncQuietly is Sync for heartbeats. It sends nothing, and waits for the members'
	// next exchange, which takes up to about 100 ms.
	SyncQuietly(ctx context.Context) error
	// Subscribe has handle told of every change at or below path, which need not
	// exist. It ignores ACLs: each Change carries the list to check. handle runs on
	// a goroutine of the subscription, one Batch at a time, and may call the Host.
	Subscribe(path string, start Start, handle func(Batch)) Subscription

	// Tree acts as caller, and is free to make. Its reads are those of Read. Its
	// writes go through the log, and return once this member has applied them.
	// Unlike a network client's, its Multi also makes container nodes, TTL nodes
	// and parents, all atomically, and gives the Stat of each node that it creates.
	// It has no session, so it refuses to make ephemeral nodes.
	Tree(caller *Caller) client.Tree

	Leases
	Ensemble

	// Logger is the server's log.
	Logger() *slog.Logger
	// Context ends when the server stops. A face's own goroutines end with it.
	Context() context.Context
}

// Credentials are what a request presents. Any may be missing: the zero value is
// the anonymous caller, who may do only what ACLs allow to anyone.
type Credentials struct {
	// Addr gives the ip identity. Leave it unset where it can be forged, as in UDP.
	Addr netip.Addr
	// Certificate gives the x509 identity. TLS must have verified it.
	Certificate *x509.Certificate
	// User and Password give a digest identity, and a sasl one if they are a SASL user's.
	User, Password string
	// Token is the admin token, or "user:password". The admin token also works as
	// the Password of any User.
	Token string
}

// Caller is on whose behalf a face acts. It is never modified. Its May method
// checks an ACL.
type Caller struct {
	znode.Caller
	Addr  netip.Addr // invalid if it has no ip identity
	User  string     // the name that it gave, if any
	Admin bool       // it has proved the super identity or the admin token
}

// System returns the caller for the server's own work, such as storing the result
// of a health check. It passes every ACL, so no request may act as it.
func System() *Caller { return &Caller{Caller: znode.Caller{Super: true}, Admin: true} }

// Anyone reports whether acl lets every caller read, so that an answer built from
// the node may be shared between callers.
func Anyone(acl []znode.ACL) bool { return new(znode.Caller).May(znode.PermRead, acl) }
