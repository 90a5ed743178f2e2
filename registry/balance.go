package registry

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// Policy is how instances share the traffic.
type Policy int

// The policies. Only Weighted looks at weights.
const (
	RoundRobin Policy = iota // each in turn
	Random                   // each equally likely
	Weighted                 // at random, in proportion to Instance.Weight
)

// Balance says how to pick an instance. The zero value is round robin over all
// that are up.
type Balance struct {
	Policy Policy
	Zone   string // if any instance in this zone is up, pick among those only
}

// Pick chooses one of the instances that are up, or returns nil if there is
// none. It is for a single choice: a Cache picks faster, and keeps the turn.
func (s Snapshot) Pick(balance Balance) *Instance {
	return newPicker(s.Up, balance).pick(newTurn())
}

// picker is the instances that a Balance chooses among.
type picker struct {
	policy    Policy
	instances []*Instance
	sums      []float64 // under Weighted, the running total of the weights
}

func newPicker(up []*Instance, balance Balance) picker {
	p := picker{policy: balance.Policy, instances: up}
	if balance.Zone != "" {
		local := slices.DeleteFunc(slices.Clone(up), func(in *Instance) bool { return in.Zone != balance.Zone })
		if len(local) > 0 {
			p.instances = local
		}
	}
	if p.policy == Weighted {
		var sum float64
		for _, in := range p.instances {
			sum += in.Weight
			p.sums = append(p.sums, sum)
		}
	}
	return p
}

// newTurn starts anywhere, or all clients would begin with the same instance.
func newTurn() *atomic.Uint64 {
	turn := new(atomic.Uint64)
	turn.Store(uint64(rand.Uint32())) //nolint:gosec // Balancing needs no secrecy.
	return turn
}

//nolint:gosec // Balancing needs no secrecy.
func (p picker) pick(turn *atomic.Uint64) *Instance {
	n := len(p.instances)
	switch {
	case n == 0:
		return nil
	case p.policy == Random:
		return p.instances[rand.IntN(n)]
	case p.policy == Weighted:
		i, _ := slices.BinarySearch(p.sums, rand.Float64()*p.sums[n-1])
		return p.instances[i]
	}
	return p.instances[turn.Add(1)%uint64(n)]
}
