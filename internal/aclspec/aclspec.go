// Package aclspec reads and writes ACL entries in zkCli's form, scheme:id:perms.
package aclspec

import (
	"fmt"
	"strings"

	"github.com/roost/roost/znode"
)

// letters names the permissions in perms, in zkCli's order.
const letters = "cdrwa"

var perms = [len(letters)]znode.Perm{znode.PermCreate, znode.PermDelete, znode.PermRead, znode.PermWrite, znode.PermAdmin}

// idForms says what an id looks like in each scheme that constrains it.
var idForms = map[string]string{
	znode.SchemeWorld:  "anyone",
	znode.SchemeDigest: "USER:HASH",
	znode.SchemeIP:     "an address or a network, such as 10.0.0.0/8",
	znode.SchemeSASL:   "a user name",
	znode.SchemeX509:   "a certificate's subject",
}

// Parse reads one entry. A scheme that it does not know is left for the server
// to judge, since ZooKeeper takes more of them as plug-ins.
func Parse(text string) (znode.ACL, error) {
	first, last := strings.IndexByte(text, ':'), strings.LastIndexByte(text, ':')
	if first == last || first == 0 {
		return znode.ACL{}, fmt.Errorf("ACL entry %q is not of the form scheme:id:perms, such as world:anyone:r", text)
	}
	entry := znode.ACL{Scheme: text[:first], ID: text[first+1 : last]}
	for _, letter := range text[last+1:] {
		i := strings.IndexRune(letters, letter)
		if i < 0 {
			return znode.ACL{}, fmt.Errorf("ACL entry %q has the permission %q: use c (create), d (delete), r (read), w (write) or a (admin)", text, letter)
		}
		entry.Perms |= perms[i]
	}
	if form, known := idForms[entry.Scheme]; known && !entry.Valid() {
		return znode.ACL{}, fmt.Errorf("ACL entry %q has a bad id: in the %s scheme it is %s", text, entry.Scheme, form)
	}
	return entry, nil
}

// Format is the inverse of Parse.
func Format(entry znode.ACL) string { return entry.Scheme + ":" + entry.ID + ":" + Perms(entry.Perms) }

// Perms spells a set of permissions.
func Perms(set znode.Perm) string {
	var spelled []byte
	for i, perm := range perms {
		if set&perm != 0 {
			spelled = append(spelled, letters[i])
		}
	}
	return string(spelled)
}
