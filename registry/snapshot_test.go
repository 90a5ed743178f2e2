package registry

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/roost/roost/client"
	"github.com/roost/roost/watch"
)

func change(kind watch.Type, id string) client.Change {
	return client.Change{Type: kind, Path: "/services/s/" + id, Data: []byte(`{"address":"h","port":1}`)}
}

func TestSnapshotsFollowAnyChangesInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, want := newRoster(), map[string]bool{}
		for range 5 {
			var update client.Update
			for _, id := range rapid.SliceOf(rapid.StringMatching("[a-f]")).Draw(t, "ids") {
				kind := rapid.SampledFrom([]watch.Type{watch.Created, watch.Deleted}).Draw(t, "kind")
				update.Changes = append(update.Changes, change(kind, id))
				if want[id] = true; kind == watch.Deleted {
					delete(want, id)
				}
			}
			var got []string
			for _, in := range r.apply(update).All {
				got = append(got, in.ID)
			}
			require.Equal(t, slices.Sorted(maps.Keys(want)), got)
		}
	})
}

func BenchmarkEveryInstanceGoesAtOnce(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		var came, went client.Update
		for i := range n {
			id := fmt.Sprintf("%06d", i)
			came.Changes, went.Changes = append(came.Changes, change(watch.Created, id)), append(went.Changes, change(watch.Deleted, id))
		}
		full := newRoster().apply(came).All
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				(&roster{instances: slices.Clone(full)}).apply(went)
			}
		})
	}
}
