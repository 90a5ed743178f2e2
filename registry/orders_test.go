package registry_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/conformance"
	"github.com/roost/roost/registry"
)

func BenchmarkDrainAllAtOnce(b *testing.B) {
	for _, n := range []int{30, 300, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			c, stop := conformance.ScratchClient()
			defer stop()
			r := registry.New(c, registry.Options{})
			for i := range n {
				_, err := r.Register(b.Context(), registry.Instance{Service: "web", ID: fmt.Sprint(i), Address: "h", Port: 80})
				require.NoError(b, err)
			}
			for b.Loop() {
				var all sync.WaitGroup
				for i := range n {
					all.Go(func() {
						assert.NoError(b, r.Update(b.Context(), "web", fmt.Sprint(i), func(in *registry.Instance) { in.Drained = !in.Drained }))
					})
				}
				all.Wait()
			}
		})
	}
}
