package subtree

import (
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/znode"
)

func TestAWalkHoldsFewLargeNodesAndVisitsEachOnce(t *testing.T) {
	t.Parallel()
	large := Data{Base64: make([]byte, 1<<20)}
	names, want := []string{}, []string{"/"}
	for i := range 2 * readBatch {
		if names = append(names, fmt.Sprintf("%04d", i)); i != 7 {
			want = append(want, "/"+names[i])
		}
	}
	var held atomic.Int64
	var visited []string
	err := walk("/", func(path string) (r Record, children []string, _ error) {
		switch path {
		case "/":
			children = append(children, append(names, "broken")...)
		case "/0007":
			return r, nil, znode.ErrNoNode
		case "/broken":
			return r, nil, io.ErrUnexpectedEOF
		}
		held.Add(1)
		return Record{Path: path, Data: large}, children, nil
	}, func(r Record) error {
		require.Less(t, held.Add(-1), int64(readBatch/2))
		visited = append(visited, r.Path)
		return nil
	})
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, want, visited)
}
