package registry

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func loadedCache(balance Balance, up ...*Instance) *Cache {
	c := &Cache{balance: balance, turn: newTurn()}
	c.view.Store(&view{replaced: make(chan struct{})})
	c.show(Snapshot{Up: up, Loaded: true}, nil)
	return c
}

var threeInstances = []*Instance{{ID: "a", Weight: 1, Zone: "east"}, {ID: "b", Weight: 2, Zone: "east"}, {ID: "c", Weight: 7}}

func TestPoliciesShareTheTraffic(t *testing.T) {
	const picks = 60_000
	for _, test := range []struct {
		balance Balance
		shares  map[string]float64
		slack   float64 // ten standard deviations
	}{
		{Balance{}, map[string]float64{"a": 1. / 3, "b": 1. / 3, "c": 1. / 3}, 1e-9},
		{Balance{Zone: "east"}, map[string]float64{"a": .5, "b": .5}, 1e-9},
		{Balance{Policy: Random, Zone: "mars"}, map[string]float64{"a": 1. / 3, "b": 1. / 3, "c": 1. / 3}, .02},
		{Balance{Policy: Weighted}, map[string]float64{"a": .1, "b": .2, "c": .7}, .02},
		{Balance{Policy: Weighted, Zone: "east"}, map[string]float64{"a": 1. / 3, "b": 2. / 3}, .02},
	} {
		c, shares := loadedCache(test.balance, threeInstances...), map[string]float64{}
		for range picks {
			in, err := c.Pick(t.Context())
			require.NoError(t, err)
			shares[in.ID] += 1. / picks
		}
		require.InDeltaMapValues(t, test.shares, shares, test.slack, "%+v", test.balance)
	}
}

func TestPickAllocatesNothing(t *testing.T) {
	ctx := t.Context()
	for _, policy := range []Policy{RoundRobin, Random, Weighted} {
		c := loadedCache(Balance{Policy: policy, Zone: "east"}, threeInstances...)
		var picked *Instance
		require.Zero(t, testing.AllocsPerRun(100, func() { picked, _ = c.Pick(ctx) }))
		require.NotNil(t, picked)
	}
}
