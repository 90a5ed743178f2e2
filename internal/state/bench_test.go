package state_test

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/state"
	"github.com/roost/roost/znode"
)

// BenchmarkLoad shows whether a node costs more to load in a larger tree.
func BenchmarkLoad(b *testing.B) {
	for _, nodes := range []int{500_000, 5_000_000} {
		b.Run(strconv.Itoa(nodes), func(b *testing.B) {
			s, acl, parent := state.New(), znode.OpenACL(), znode.Root
			for i := range nodes {
				if i%1000 == 0 {
					parent = s.Tree().Add(znode.Root, fmt.Sprint("p", i), nil, acl, znode.Lifetime{}, znode.Stamp{})
				}
				s.Tree().Add(parent, strconv.Itoa(i), nil, acl, znode.Lifetime{}, znode.Stamp{})
			}
			stored := bytes.NewBuffer(make([]byte, 0, 100*nodes))
			_, err := s.Snapshot().WriteTo(stored)
			require.NoError(b, err)
			for b.Loop() {
				_, err := state.Load(bytes.NewReader(stored.Bytes()))
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*nodes), "ns/node")
		})
	}
}
