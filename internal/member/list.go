package member

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// ParseList reads a whole ensemble and returns it in order of slot. An empty
// list is no error; any other must pass Check.
func ParseList(lines []string) ([]Member, error) {
	var members []Member
	for _, line := range lines {
		m, err := Parse(line)
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	if len(members) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.Slot, b.Slot) })
	if err := Check(members); err != nil {
		return nil, err
	}
	return members, nil
}

// Check says why the members could not form an ensemble.
func Check(members []Member) error {
	slots, addrs := map[Slot]bool{}, map[string]Slot{}
	for _, m := range members {
		if slots[m.Slot] {
			return fmt.Errorf("server.%d is listed twice", m.Slot)
		}
		if other, taken := addrs[m.PeerAddr]; taken {
			return fmt.Errorf("server.%d and server.%d both have the address %s: give each its own host or port", other, m.Slot, m.PeerAddr)
		}
		slots[m.Slot], addrs[m.PeerAddr] = true, m.Slot
	}
	if !slices.ContainsFunc(members, func(m Member) bool { return !m.Observer }) {
		return errors.New("an ensemble needs at least one member that is not an observer")
	}
	return nil
}
