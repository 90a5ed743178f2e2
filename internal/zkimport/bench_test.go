package zkimport

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/wire"
	"github.com/roost/roost/znode"
)

// BenchmarkRead grows a directory along each of its dimensions. The time for each
// byte should not grow with it.
func BenchmarkRead(b *testing.B) {
	snapshot := func(path func(i int) string) func(n int) files {
		return func(n int) files {
			paths := make([]string, n)
			for i := range paths {
				paths[i] = path(i)
			}
			return files{"snapshot.0": snapshotOf(paths...), "log.1": logOf()}
		}
	}
	// log has a pass over the items for each step.
	log := func(steps ...func(i int) change) func(n int) files {
		return func(n int) files {
			var txns [][]byte
			for _, step := range steps {
				for i := range n {
					txns = append(txns, encodeTxn(int64(len(txns)+1), int64(i+1), step(i)))
				}
			}
			return files{"snapshot.0": snapshotOf(), "log.1": logOf(txns...)}
		}
	}
	name := func(i int) string { return fmt.Sprint("/", i) }
	open := func(int) change { return change{op: opCreateSession, timeout: 4000} }
	own := func(i int) change {
		return change{op: wire.OpCreate, path: name(i), life: znode.Lifetime{Kind: znode.WithSession}}
	}
	for _, shape := range []struct {
		name  string
		usual int
		files func(n int) files
	}{
		{"nodes", 20_000, snapshot(name)},
		{"depth", 200, snapshot(func(i int) string { return strings.Repeat("/d", i+1) })},
		{"sessions", 5_000, log(open, own)},
		{"closes", 5_000, log(open, own, func(int) change { return change{op: wire.OpCloseSession} })},
		{"acls", 5_000, log(func(i int) change {
			return change{op: wire.OpCreate, path: name(i), acl: []znode.ACL{{Perms: znode.PermRead, Scheme: znode.SchemeSASL, ID: name(i)}}}
		})},
	} {
		for _, n := range []int{shape.usual, 10 * shape.usual} {
			b.Run(fmt.Sprintf("%s=%d", shape.name, n), func(b *testing.B) {
				source := shape.files(n)
				dir := source.write(b)
				b.SetBytes(int64(len(source["snapshot.0"]) + len(source["log.1"])))
				for b.Loop() {
					_, err := Read(b.Context(), Source{DataDir: dir})
					require.NoError(b, err)
				}
			})
		}
	}
}
