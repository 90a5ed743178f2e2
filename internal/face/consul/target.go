package consul

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

// An id is unique only on one agent, and Spring's are the same on every host. So a
// host whose own instance has gone must not reach another's by the same id, even
// if that is now the only one. A request means, in this order:
//
//  1. the instance that was registered from the caller's address;
//  2. the one that runs on the caller's machine, whoever registered it;
//  3. the only one with the id, if no other host would choose that id;
//  4. with ID~ADDRESS, the one at that address or registered from it.

// isLocal reports whether e was registered with the caller's agent.
func (c *call) isLocal(e *directory.Entry) bool {
	return e.Origin == host.Consul && e.From == c.caller.Addr
}

// The two kinds of id.
var byService, byCheck = directory.Key{}, directory.Key{OfCheck: true}

// find returns the instances with an id of one kind.
func (c *call) find(by directory.Key, id string) ([]*directory.Entry, error) {
	by.ID = id
	return c.catalog.Find(c.ctx, c.caller, by)
}

// own returns the instances with an id that were registered with the caller's agent.
func (c *call) own(id string) ([]*directory.Entry, error) {
	found, err := c.find(directory.Key{From: c.caller.Addr}, id)
	return those(found, c.isLocal), err
}

// errUnknownID is the registry.ErrNotFound of an id that no instance has at all.
var errUnknownID = fmt.Errorf("%w", registry.ErrNotFound)

// target returns the instance that the path means, and the id without any ~ADDRESS.
func (c *call) target(by directory.Key) (_ *directory.Entry, id string, _ error) {
	if id = c.r.PathValue("id"); id == "" {
		return nil, "", badRequest("the id is missing")
	}
	found, err := c.catalog.Locate(c.ctx, c.caller, directory.Key{ID: id, OfCheck: by.OfCheck, From: c.caller.Addr}, c.isLocal)
	if errors.Is(err, registry.ErrNotFound) {
		found, id, err = c.elsewhere(by, id)
	}
	if err != nil {
		return nil, "", err
	}
	if len(found) > 1 {
		return nil, "", fmt.Errorf("%w: %d instances have the id %.200q", registry.ErrConflict, len(found), id)
	}
	return found[0], id, nil
}

// elsewhere returns at least one instance that the caller did not register.
func (c *call) elsewhere(by directory.Key, id string) ([]*directory.Entry, string, error) {
	all, err := c.find(by, id)
	if err != nil {
		return nil, "", err
	}
	if found := those(all, c.runsHere); len(found) > 0 {
		return found, id, nil
	}
	if len(all) == 1 && hasUniqueID(all[0]) {
		return all, id, nil
	}
	if i := strings.LastIndexByte(id, '~'); i > 0 {
		if all, err = c.find(by, id[:i]); err != nil {
			return nil, "", err
		}
		address := id[i+1:]
		id = id[:i]
		if found := those(all, func(e *directory.Entry) bool { return e.Address == address || e.From.String() == address }); len(found) > 0 {
			return found, id, nil
		}
	}
	if len(all) == 0 {
		return nil, "", fmt.Errorf("%w: %.200q", errUnknownID, id)
	}
	address := all[0].Address
	if all[0].From.IsValid() {
		address = all[0].From.String()
	}
	return nil, "", fmt.Errorf("%w: %.200q is in use only at other addresses; to reach one of those, add it to the id, as in %.300q",
		registry.ErrNotFound, id, id+"~"+address)
}

func those(entries []*directory.Entry, keep func(*directory.Entry) bool) []*directory.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *directory.Entry) bool { return !keep(e) })
}

// runsHere takes ::1 and 127.0.0.1 for one machine, since localhost is either.
func (c *call) runsHere(e *directory.Entry) bool {
	if asker := c.caller.Addr; asker.IsLoopback() {
		return e.From.IsLoopback() && e.From.Is4() != asker.Is4()
	}
	return e.Address == c.caller.Addr.String()
}

var (
	randomID = regexp.MustCompile(`(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}`)
	// Spring turns each of these in an id into a dash.
	punctuation = regexp.MustCompile(`[^0-9A-Za-z]+`)
)

// hasUniqueID reports whether e's id belongs to a protocol with no agents, or holds
// a UUID or its own IP address and has not been seen to repeat.
func hasUniqueID(e *directory.Entry) bool {
	if e.Origin != host.Consul {
		return true
	}
	words := func(text string) string { return "-" + punctuation.ReplaceAllString(text, "-") + "-" }
	holds := func(addr netip.Addr) bool {
		return addr.IsGlobalUnicast() && strings.Contains(words(e.ID), words(addr.String()))
	}
	address, _ := netip.ParseAddr(e.Address) // a host name, such as a container's, may repeat
	return e.Alias == "" && (randomID.MatchString(e.ID) || holds(address) || holds(e.From))
}
