package znode

import (
	"crypto/sha1" //nolint:gosec // The digest scheme is defined on SHA-1.
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"
)

// Perm is a set of permissions.
type Perm int32

// The permissions. Create and Delete govern a node's children.
const (
	PermRead Perm = 1 << iota
	PermWrite
	PermCreate
	PermDelete
	PermAdmin
	PermAll = PermRead | PermWrite | PermCreate | PermDelete | PermAdmin
)

// The schemes of ACL entries and identities.
const (
	SchemeWorld  = "world"  // the one id "anyone"
	SchemeAuth   = "auth"   // stands for the caller's identities, and is never stored
	SchemeDigest = "digest" // ids come from DigestID
	SchemeIP     = "ip"     // an address, with an optional /prefix in an ACL
	SchemeSASL   = "sasl"   // a SASL user name
	SchemeX509   = "x509"   // a client certificate's subject
)

// ACL is one entry of a node's access list. Lists are not inherited, and one
// matching entry that has the permission is enough.
type ACL struct {
	Perms  Perm
	Scheme string
	ID     string
}

// OpenACL returns the list that lets anyone do anything.
func OpenACL() []ACL { return []ACL{{PermAll, SchemeWorld, "anyone"}} }

// DigestID returns the digest-scheme id that the credentials "user:password" prove.
func DigestID(credentials string) string {
	user, _, _ := strings.Cut(credentials, ":")
	sum := sha1.Sum([]byte(credentials)) //nolint:gosec // As above.
	return user + ":" + base64.StdEncoding.EncodeToString(sum[:])
}

// Identity is something that a connection has proved about itself.
type Identity struct {
	Scheme string
	ID     string
}

// Caller is on whose behalf a request runs.
type Caller struct {
	Identities []Identity
	Super      bool // passes every check

	remembers bool
	verdicts  map[question]bool
}

type question struct {
	list  *ACL
	perms Perm
}

// Remember makes May keep its verdicts on long lists, so that a request with
// thousands of items cannot have one list searched thousands of times. From then on
// the caller is for one goroutine at a time, and only for lists from a Tree. Call it
// again when the identities change.
func (c *Caller) Remember() { c.remembers, c.verdicts = true, nil }

// May reports whether acl grants the caller at least one of perms.
func (c *Caller) May(perms Perm, acl []ACL) bool {
	if c.Super {
		return true
	}
	const shortList, maxVerdicts = 8, 1024
	if !c.remembers || len(acl) <= shortList {
		return c.search(perms, acl)
	}
	q := question{&acl[0], perms} // a tree's lists never change
	verdict, known := c.verdicts[q]
	if !known {
		if c.verdicts == nil || len(c.verdicts) >= maxVerdicts {
			c.verdicts = map[question]bool{}
		}
		verdict = c.search(perms, acl)
		c.verdicts[q] = verdict
	}
	return verdict
}

func (c *Caller) search(perms Perm, acl []ACL) bool {
	for i := range acl {
		if entry := &acl[i]; entry.Perms&perms != 0 && (entry.Scheme == SchemeWorld || c.is(entry)) {
			return true
		}
	}
	return false
}

func (c *Caller) is(entry *ACL) bool {
	return slices.ContainsFunc(c.Identities, func(id Identity) bool {
		if id.Scheme != entry.Scheme {
			return false
		}
		if id.Scheme != SchemeIP {
			return id.ID == entry.ID
		}
		network, ok := parseNetwork(entry.ID)
		addr, err := netip.ParseAddr(id.ID)
		return ok && err == nil && network.Contains(addr)
	})
}

func parseNetwork(id string) (netip.Prefix, bool) {
	if strings.Contains(id, "/") {
		network, err := netip.ParsePrefix(id)
		return network, err == nil
	}
	addr, err := netip.ParseAddr(id)
	return netip.PrefixFrom(addr, addr.BitLen()), err == nil
}

// Valid reports whether the entry could be stored: its scheme is known and its
// id has that scheme's form.
func (a ACL) Valid() bool {
	switch a.Scheme {
	case SchemeWorld:
		return a.ID == "anyone"
	case SchemeDigest:
		return strings.Count(strings.TrimRight(a.ID, ":"), ":") == 1
	case SchemeIP:
		_, ok := parseNetwork(a.ID)
		return ok
	case SchemeSASL, SchemeX509:
		return a.ID != ""
	}
	return false
}
