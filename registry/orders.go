package registry

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/roost/roost/client"
	"github.com/roost/roost/znode"
)

// A drain or a deregistration reaches a Registration through its node, which may go
// before an owner that is cut off has read it. So each is also noted in the data of
// the service's node, where the owner looks before it registers again.
type orders struct {
	Format int     `json:"roost"`
	Latest []order `json:"orders"` // oldest first, and one for each node
}

// maxOrders keeps a service's node, which each watcher reads at each drain, near 8 KB.
const maxOrders = 100

// order is what one version of an instance's node asked of its owner.
type order struct {
	Czxid     int64 `json:"czxid"`
	Session   int64 `json:"session"` // an import brings orders to servers that use their zxids again
	Version   int32 `json:"version"`
	Drained   bool  `json:"drained,omitempty"`
	Dismissed bool  `json:"dismissed,omitempty"`
}

func (o order) isFor(node znode.Stat) bool {
	return o.Czxid == node.Czxid && o.Session == node.EphemeralOwner
}

// parseOrders reports false for data that is someone else's.
func parseOrders(data []byte) (o orders, ok bool) {
	if len(data) == 0 {
		return orders{Format: 1}, true
	}
	if json.Unmarshal(data, &o) != nil || o.Format != 1 {
		return orders{}, false
	}
	return o, true
}

// storeOrder writes in over the node that stat describes, and its order along with it
// if the service's node is ours to write.
func storeOrder(ctx context.Context, tree client.Tree, in *Instance, stat znode.Stat) error {
	record, err := in.Encode()
	if err != nil {
		return err
	}
	service, _ := znode.Split(in.source.node)
	data, serviceStat, err := tree.Get(ctx, service)
	o, ok := parseOrders(data)
	if err == nil && ok {
		o.Latest = slices.DeleteFunc(o.Latest, func(old order) bool { return old.isFor(stat) })
		latest := order{stat.Czxid, stat.EphemeralOwner, stat.Version + 1, in.Drained, in.source.dismissed}
		o.Latest = append(o.Latest[max(0, len(o.Latest)+1-maxOrders):], latest)
		data, _ = json.Marshal(o) // numbers and booleans
		_, err = tree.Multi(ctx, client.SetOp(service, data, serviceStat.Version), client.SetOp(in.source.node, record, stat.Version))
	}
	if !ok || errors.Is(err, znode.ErrNoAuth) {
		_, err = tree.Set(ctx, in.source.node, record, stat.Version)
	}
	return err
}

// giveWay pauses after a write that lost a race. All of a service's orders go through
// one node, so n that tried again at once would take n² requests.
func giveWay(ctx context.Context, try int) {
	select {
	case <-time.After(rand.N(min(time.Millisecond<<(2*min(try, 5)), time.Second))): //nolint:gosec // Jitter needs no secrecy.
	case <-ctx.Done():
	}
}

// missedOrder returns the order for the node at path that is later than seen, or nil.
func missedOrder(ctx context.Context, tree client.Tree, path string, seen znode.Stat) (*order, error) {
	service, _ := znode.Split(path)
	data, _, err := tree.Get(ctx, service)
	if errors.Is(err, znode.ErrNoNode) || errors.Is(err, znode.ErrNoAuth) {
		return nil, nil
	}
	o, _ := parseOrders(data)
	if i := slices.IndexFunc(o.Latest, func(o order) bool { return o.isFor(seen) && o.Version > seen.Version }); i >= 0 {
		return &o.Latest[i], nil
	}
	return nil, err
}
